//! Fuzzy joins at their limits, in one call, and while they run.

use serde_json::{Value, json};

use crate::app::{App, job_path, until};

fn names(names: impl Iterator<Item = String>) -> String {
    names
        .enumerate()
        .fold("id,name\n".into(), |file, (id, name)| file + &format!("{id},{name}\n"))
}

fn self_join(fields: Value) -> Value {
    let mut join = fields;
    join["dataset"] = json!("t");
    join["as"] = json!("u");
    json!({"from": "t", "joins": [join], "select": ["t.id", "u.id"]})
}

#[test]
fn one_call_takes_fuzzy_keys_in_the_query_or_in_a_part_of_that_name() {
    let app = App::start(&[]);
    let parts = [
        ("fuzzy", "payee=name"),
        ("a", "payee,land\nKestral Marine,NO\n"),
        ("b", "name,land\nKestrel Marine,SE\nKestrel Marine AS,NO\n"),
    ];
    for (query, parts) in [("fuzzy=payee%3Dname&on=land", &parts[1..]), ("on=land", &parts[..])] {
        assert_eq!(
            app.join_files(query, parts).ok().text(),
            "payee,land,name\nKestral Marine,NO,Kestrel Marine AS\n"
        );
    }
}

#[test]
fn a_key_may_have_ten_thousand_bytes() {
    let app = App::start(&[]);
    let mut rng = fastrand::Rng::with_seed(1);
    for (length, code) in [(10_000, Value::Null), (10_001, json!("too_large"))] {
        app.upload(
            "t",
            names((0..5).map(|_| (0..length).map(|_| rng.alphanumeric()).collect())),
        );
        let job = app.run(&self_join(json!({"fuzzy": {"on": "name"}})));
        assert_eq!(job["error"]["code"], code);
        assert!(job["result"]["rows"] == 5 || job["error"]["pointer"] == "/joins/0/fuzzy/on");
    }
}

#[test]
fn many_rows_of_one_key_are_one_candidate() {
    let app = App::start(&[]);
    app.upload("t", names(std::iter::repeat_n("Acme Ltd".into(), 30_000)));
    let job = app.run(&self_join(json!({"fuzzy": {"on": "name"}, "multiple": "first"})));
    assert_eq!(job["result"]["rows"], 30_000);
}

#[test]
fn pair_goes_past_the_hundred_best_keys_of_a_row() {
    let app = App::start(&[]);
    app.upload(
        "t",
        names((1000..1250).map(|number| format!("Harbour Clinic {number}"))),
    );
    let keys = json!([{"left": {"expr": "'Harbour Clinic'"}, "right": "name"}]);
    let job = app.run(&self_join(
        json!({"fuzzy": {"on": keys, "threshold": 0.05}, "multiple": "pair"}),
    ));
    assert_eq!(job["result"]["rows"], 250);
}

#[test]
fn progress_follows_the_search_and_a_cancel_stops_it() {
    let app = App::start(&[]);
    let mut rng = fastrand::Rng::with_seed(1);
    app.upload(
        "t",
        names((0..40_000).map(|_| (0..30).map(|_| rng.char('a'..='k')).collect())),
    );
    let keys = json!([{"left": {"expr": "left(name, 15) || 'x' || left(name, 9)"}, "right": "name"}]);
    let job = app.submit(&self_join(json!({"fuzzy": {"on": keys, "threshold": 0.1, "top": 100}})));
    let mut progress = 0.0;
    until(|| {
        progress = app.get(&job_path(&job, "")).json()["progress"].as_f64().unwrap();
        progress > 0.03
    });
    assert!(progress < 0.5, "{progress}");
    app.call("POST", &job_path(&job, "/cancel"), "").ok();
    app.process.wait_for("job ended", 1);
    until(|| app.get("/metrics").text().contains("joind_memory_reserved_bytes 0\n"));
}
