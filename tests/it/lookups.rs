//! Lookups, and the indexes that they and jobs keep.

use serde_json::{Value, json};

use crate::app::{App, Client, numbered, until};
use crate::random_joins::{SMALL, scale};
use crate::{naive, naive_fuzzy};

fn look_up(client: &Client, body: impl ToString) -> String {
    client.call("POST", "/v1/join", body.to_string()).ok().text()
}

fn by_id(rows: Value, dataset: &str) -> Value {
    json!({"from": {"rows": rows}, "joins": [{"dataset": dataset, "type": "left", "on": "id"}]})
}

fn metric(client: &Client, name: &str) -> u64 {
    let text = client.get("/metrics").text();
    let value = text
        .lines()
        .find_map(|line| line.strip_prefix(&format!("joind_{name} ")));
    value.unwrap().parse().unwrap()
}

/// The same job, with the rows of its first dataset in its body.
fn as_lookup(client: &Client, spec: &Value) -> Option<Value> {
    let mut lookup = spec.clone();
    let mut first = match &spec["from"] {
        Value::String(name) => json!({"dataset": name}),
        input => input.clone(),
    };
    let name = first.as_object_mut()?.remove("dataset")?;
    first["rows"] = client
        .get(&format!("/v1/datasets/{}/content?format=json", name.as_str()?))
        .json();
    first["rows"].get(0)?;
    if first["as"].is_null() {
        first["as"] = name;
    }
    lookup["from"] = first;
    Some(lookup)
}

/// Many jobs meet the same datasets, so an index that was kept under a key of another would show.
fn check_against_fresh_indexes(tables: &[(String, String)], query: &str, specs: impl Iterator<Item = Value>) {
    let keeping = App::start(&[]);
    let fresh = App::start(&["--no-kept-indexes"]);
    for (name, file) in tables {
        keeping.upload(&format!("{name}?{query}"), file);
        fresh.upload(&format!("{name}?{query}"), file);
    }
    let mut compared = 0;
    for mut spec in specs {
        spec["output"] = json!({"format": "jsonl"});
        let expected = fresh.call("POST", "/v1/join", spec.to_string());
        if expected.status != 200 {
            continue;
        }
        let lookup = as_lookup(&fresh, &spec);
        for body in lookup.iter().chain(&lookup).chain([&spec]) {
            assert_eq!(look_up(&keeping, body), expected.text(), "{spec}");
        }
        compared += u64::from(lookup.is_some());
    }
    assert!(compared > 50 && metric(&keeping, "index_hits_total") > compared);
    assert_eq!(metric(&fresh, "index_builds_total"), 0);
}

#[test]
fn kept_indexes_give_the_rows_of_fresh_ones_for_every_kind_of_match() {
    let trials = || (0..250 * scale()).filter_map(|seed| naive::trial(seed, SMALL));
    let rows_of_shortest = |trial: &naive::Trial| trial.files.iter().map(|(_, file)| file.lines().count()).min();
    let tables = trials()
        .max_by_key(|trial| (trial.files.len(), rows_of_shortest(trial)))
        .unwrap()
        .files;
    let tables = Vec::from_iter(tables.into_iter().map(|(name, file)| (name.to_string(), file)));
    let query = "header=true&type.n=integer&type.j=integer&type.t=integer";
    check_against_fresh_indexes(&tables, query, trials().map(|trial| trial.spec));
}

#[test]
fn kept_fuzzy_indexes_do_too() {
    let trials = || (0..120 * scale()).map(|seed| naive_fuzzy::trial(seed, 24));
    let size = |trial: &naive_fuzzy::Trial| trial.files.iter().map(|(_, file)| file.len()).min();
    let tables = trials().max_by_key(size).unwrap().files;
    let tables = Vec::from_iter(tables.into_iter().map(|(name, file)| (name.to_string(), file)));
    let query = "header=true&type.name=text&type.land=integer";
    check_against_fresh_indexes(&tables, query, trials().map(|trial| trial.spec));
}

/// A field that is null or left out has no type, so the same condition is searched by other comparisons.
#[test]
fn no_lookup_depends_on_the_lookups_before_it() {
    let keeping = App::start(&[]);
    let fresh = App::start(&["--no-kept-indexes"]);
    for app in [&keeping, &fresh] {
        app.upload("t", "id,v,n\n1,b,1\n2,m,5\n3,x,9\n4,M,5\n5,,\n");
    }
    let texts = [json!("b"), json!("m"), json!("X"), Value::Null];
    let numbers = [json!(1), json!(5), json!(5.5), json!(1e20), Value::Null];
    let conditions = [
        ("v >= coalesce(a, '') AND v <= coalesce(b, 'zz')", &texts[..]),
        (
            "lower(v) >= coalesce(a, '') AND upper(v) >= coalesce(b, '')",
            &texts[..],
        ),
        ("v = a OR v > b", &texts[..]),
        ("n >= coalesce(a, 0) AND n <= coalesce(b, 99)", &numbers[..]),
        ("n + 1 > coalesce(a, 0) AND n * 2 > coalesce(b, 0)", &numbers[..]),
        ("abs(n - coalesce(a, 5)) <= coalesce(b, 4)", &numbers[..]),
    ];
    let options = [
        json!({}),
        json!({"type": "left", "multiple": "last"}),
        json!({"multiple": "first", "order_by": [{"column": "n", "desc": true}]}),
        json!({"otherwise": [{"condition": "id = 5"}]}),
    ];
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..600 * scale() {
        let (condition, values) = conditions[rng.usize(..conditions.len())];
        let mut row = json!({"call": 1});
        for field in ["a", "b"] {
            if let Some(value) = values.get(rng.usize(..=values.len())) {
                row[field] = value.clone();
            }
        }
        let mut join = options[rng.usize(..options.len())].clone();
        join["dataset"] = json!("t");
        join["condition"] = json!(condition.replace("(a,", "(t1.a,").replace("(b,", "(t1.b,"));
        let body = json!({"from": {"rows": [row]}, "joins": [join], "select": ["id"]}).to_string();
        let [found, expected] = [&keeping, &fresh].map(|app| app.call("POST", "/v1/join", &body).text());
        assert_eq!(found, expected, "{body}");
    }
    assert!(metric(&keeping, "index_hits_total") > 200);
}

#[test]
fn every_kind_of_match_is_built_once() {
    let app = App::start(&[]);
    app.upload(
        "t",
        "id,name,low,high,day\n1,Ada Lind,0,9,2026-01-01\n2,Bo Ek,10,19,2026-02-01\n",
    );
    for join in [
        json!({"on": "id"}),
        json!({"condition": "n BETWEEN low AND high"}),
        json!({"asof": {"left": "at", "right": "day"}}),
        json!({"fuzzy": {"on": "name"}}),
        json!({"on": "name", "otherwise": [{"on": "id"}]}),
        json!({"condition": "n >= low", "multiple": "first", "order_by": [{"column": "day", "desc": true}]}),
    ] {
        let mut spec = json!({"from": {"rows": [{"id": 2, "name": "Bo Eck", "n": 12, "at": "2026-03-01"}]}, "joins": [join], "select": ["high"]});
        spec["joins"][0]["dataset"] = json!("t");
        assert_eq!(look_up(&app, &spec).replace('\n', ""), r#"[{"high":19}]"#, "{spec}");
        let builds = metric(&app, "index_builds_total");
        spec["from"]["rows"] = json!([{"at": "2026-01-09", "other": 1, "n": 3, "name": "Ada Lind", "id": 1}]);
        assert_eq!(look_up(&app, &spec).replace('\n', ""), r#"[{"high":9}]"#, "{spec}");
        assert_eq!(metric(&app, "index_builds_total"), builds, "{spec}");
    }
    app.call("DELETE", "/v1/datasets/t", "").ok();
    until(|| metric(&app, "index_bytes") == 0);
}

#[test]
fn values_come_back_as_they_were_sent() {
    let app = App::start(&[]);
    app.upload("t", "id,name\n1,Ada\n");
    let values = [
        "1",
        "1.50",
        "-0",
        "1e400",
        "1E-7",
        "123456789012345678901234567890123456789012",
        "true",
        "null",
        r#""""#,
        r#""1""#,
        r#""NA""#,
        r#""NaN""#,
        r#""\\N""#,
        r#"" a\n\"b\",""#,
        r#""2026-01-31""#,
        r#""2026-01-31 09:30""#,
        "[]",
        "{}",
        r#"[1,"x",null]"#,
        r#"{"a":{"b":1.0}}"#,
    ];
    for first in values {
        for second in values {
            let rows = format!(r#"[{{"id":1,"v":{first}}},{{"v":{second}}}]"#);
            let body =
                format!(r#"{{"from": {{"rows": {rows}}}, "joins": [{{"dataset": "t", "type": "left", "on": "id"}}]}}"#);
            let expected = format!(r#"[{{"id":1,"v":{first},"name":"Ada"}},{{"id":null,"v":{second},"name":null}}]"#);
            assert_eq!(look_up(&app, &body).replace('\n', ""), expected);
        }
    }
    let body = r#"{"from": {"rows": [{"v": 1.50}, {"v": "x"}]}, "output": {"format": "jsonl"}}"#;
    let job = app.call("POST", "/v1/jobs?wait=60", body).json();
    assert_eq!(app.result(&job).text(), "{\"v\":1.50}\n{\"v\":\"x\"}\n");
}

#[test]
fn a_field_that_all_rows_lack_is_null_but_a_misspelled_column_is_not() {
    let app = App::start(&[]);
    app.upload("t", "id,name\n1,Ada\n");
    let selecting = |rows: Value, select: Value| {
        let mut spec = by_id(rows, "t");
        spec["select"] = select;
        app.call("POST", "/v1/join", spec.to_string())
    };
    assert_eq!(
        selecting(json!([{}]), json!(["name", "t1.note"])).json(),
        json!([{"name": null, "note": null}])
    );
    assert_eq!(selecting(json!([]), json!(["event", "name"])).json(), json!([]));
    assert_eq!(selecting(json!([{"id": 1}]), json!(["nmae"])).code(), "unknown_column");
    assert_eq!(selecting(json!([1]), json!(["name"])).json()["pointer"], "/from/rows");
}

#[test]
fn callers_that_miss_together_share_one_build_and_see_each_write() {
    let app = App::start(&[]);
    app.upload("t", numbered("n", 0..200_000));
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| look_up(&app, by_id(json!([{"id": 7}]), "t")));
        }
    });
    assert_eq!(
        (metric(&app, "index_builds_total"), metric(&app, "index_hits_total")),
        (1, 7)
    );
    for round in 0..20 {
        let row = format!("id,v\n{round},{round}\n");
        match round % 3 {
            0 => drop(app.upload("u", row)),
            _ => drop(app.call("POST", "/v1/datasets/u/rows", row).ok()),
        }
        let found = app.call("POST", "/v1/join", by_id(json!([{"id": round}]), "u").to_string());
        assert_eq!(found.json()[0]["v"], round);
    }
}

#[test]
fn an_index_gives_way_and_a_table_that_does_not_fit_is_scanned() {
    let app = App::start(&["--memory-limit", "16MiB"]);
    app.upload("small", numbered("a", 0..20_000));
    app.upload("large", numbered("b", 0..600_000));
    look_up(&app, by_id(json!([{"id": 7}]), "small"));
    assert!(metric(&app, "index_bytes") > 0);
    let job = app.run(&json!({"from": "large", "order_by": ["b"], "output": {"format": "none"}}));
    assert_eq!((&job["status"], metric(&app, "index_bytes")), (&json!("succeeded"), 0));
    let rows = app
        .call(
            "POST",
            "/v1/join",
            by_id(json!([{"id": 599_999}, {"id": -1}]), "large").to_string(),
        )
        .json();
    assert!(!rows[0]["b"].is_null() && rows[1]["b"].is_null(), "{rows}");
    assert_eq!(metric(&app, "index_bytes"), 0);
}

#[test]
fn a_read_only_key_looks_rows_up_until_it_is_revoked() {
    let app = App::start(&[]);
    app.upload("t", numbered("n", 0..10));
    let key = app.keys(&["create", "--workspace", "default", "--read-only"]);
    let reader = app.with("authorization", &format!("Bearer {}", key.trim()));
    let many = Vec::from_iter((0..9_000).map(|n| json!({"id": n % 10})));
    for rows in [&many[..1], &many[..2_500], &many] {
        let answer = reader.call("POST", "/v1/join", by_id(json!(rows), "t").to_string());
        assert_eq!(answer.json().as_array().unwrap().len(), rows.len());
    }
    app.keys(&["revoke", key.trim()]);
    assert_eq!(
        reader
            .call("POST", "/v1/join", by_id(json!([]), "t").to_string())
            .status,
        401
    );
}
