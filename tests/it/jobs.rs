//! The life of datasets and jobs.

use serde_json::json;

use crate::app::{App, endless, job_path, numbered};

#[test]
fn a_result_can_be_paged_and_fetched_in_ranges() {
    let app = App::start(&[]);
    app.upload("long", "id,n\n12345678901234567890,1\n2,2\n");
    let job = app.run(&json!({"from": "long"}));
    let page = app.get(&job_path(&job, "/rows?limit=1&numbers=string")).json();
    assert_eq!(
        (&page["rows"], &page["next"]),
        (&json!([["12345678901234567890", "1"]]), &json!(1))
    );
    let stretch = app.with("range", "bytes=3-6").get(&job_path(&job, "/result"));
    assert_eq!((stretch.status, stretch.text().as_str()), (206, "n\n12"));
}

#[test]
fn one_call_joins_files_and_keeps_nothing() {
    let app = App::start(&[]);
    let files = [("u", "1;Ines\n2;Omar"), ("t", "user,town\n2,Graz\n")];
    let answer = app.join_files("on=id=user&type=left&u.columns=id,name", &files).ok();
    assert_eq!(answer.text(), "id,name,user,town\n1,Ines,,\n2,Omar,2,Graz\n");
    assert_eq!(app.count_files("files"), 0);
}

#[test]
fn a_job_reads_its_inputs_as_they_were_and_a_cancel_frees_its_worker() {
    let app = App::start(&["--workers", "1"]);
    let blocker = app.submit(&endless(&app));
    app.upload("table", "id,n\n1,1\n");
    let waiting = app.submit(&json!({"from": "table"}));
    app.upload("table", "id,n\n2,2\n");
    assert_eq!(app.get(&job_path(&waiting, "/result")).code(), "job_not_finished");
    assert_eq!(
        app.call("POST", &job_path(&blocker, "/cancel"), "").json()["status"],
        "cancelled"
    );
    assert_eq!(app.result(&app.ended(&waiting)).text(), "id,n\n1,1\n");
}

#[test]
fn a_rerun_of_a_day_does_not_double_it() {
    let app = App::start(&[]);
    let spec = json!({"from": "night", "save_as": {"name": "all", "mode": "replace_matching", "by": ["day"]}});
    for night in ["day,n\n1,10\n2,20\n", "day,n\n2,21\n2,22\n", "n,day\n2.5,3\n"] {
        app.upload("night", night);
        assert_eq!(app.run(&spec)["status"], "succeeded");
    }
    assert_eq!(app.content("all"), "day,n\n1,10\n2,21\n2,22\n3,2.5\n");
}

#[test]
fn replacing_rows_drops_no_value_of_a_column_that_the_result_lacks() {
    let app = App::start(&[]);
    app.upload("all", "id,n,note\n1,10,kept\n2,20,\n");
    let replace = |rows: &str, select: serde_json::Value| {
        app.upload("new", rows);
        let save = json!({"name": "all", "mode": "replace_matching", "by": ["id"], "new_columns": "allow"});
        app.run(&json!({"from": "new", "select": select, "save_as": save}))
    };
    assert_eq!(
        replace("id,n\n1,11\n", json!(["*"]))["error"]["code"],
        "schema_mismatch"
    );
    assert_eq!(replace("id,N\n2,21\n3,31\n", json!(["*"]))["status"], "succeeded");
    assert_eq!(app.content("all"), "id,n,note\n1,10,kept\n2,21,\n3,31,\n");
    replace("id,n\n1,11\n", json!(["*", {"expr": "NULL", "as": "note"}]));
    assert_eq!(app.content("all"), "id,n,note\n2,21,\n3,31,\n1,11,\n");
}

#[test]
fn replacing_rows_tells_when_keys_begin_to_repeat() {
    let app = App::start(&[]);
    app.upload("all", "id,n\n1,10\n2,20\n");
    let spec = json!({"from": "new", "save_as": {"name": "all", "mode": "replace_matching", "by": ["id"]}});
    for (rows, warning) in [
        ("id,n\n2,21\n", None),
        ("id,n\n2,22\n2,23\n", Some("rows_multiplied")),
        ("id,n\n3,30\n3,31\n", None),
    ] {
        app.upload("new", rows);
        assert_eq!(app.run(&spec)["warnings"][0]["code"].as_str(), warning, "{rows}");
    }
}

#[test]
fn an_idempotency_key_gives_one_job_even_after_a_restart() {
    let mut app = App::start(&[]);
    app.upload("table", "id,n\n1,1\n");
    let first = app.with("idempotency-key", "k").submit(&json!({"from": "table"}));
    app.restart();
    let client = app.with("idempotency-key", "k");
    assert_eq!(client.submit(&json!({"from": "table"}))["id"], first["id"]);
    assert_eq!(
        client
            .call("POST", "/v1/jobs", r#"{"from": "table", "limit": 1}"#)
            .code(),
        "idempotency_conflict"
    );
}

#[test]
fn a_join_of_billions_of_rows_is_measured_without_being_run() {
    let app = App::start(&[]);
    app.upload("same", "k,n\n".to_owned() + &"1,1\n".repeat(500_000));
    let join = json!({"dataset": "same", "as": "b", "on": "k"});
    let job = app.run(&json!({"from": "same", "joins": [join], "report": true, "output": {"format": "none"}}));
    assert_eq!(job["result"]["rows"], 250_000_000_000_u64);
    assert_eq!(job["warnings"][0]["code"], "rows_multiplied");
}

#[test]
fn likely_keys_are_found_by_their_values() {
    let app = App::start(&[]);
    app.upload("orders", "id,buyer\n100,2\n101,2\n102,3\n103,9\n");
    app.upload("people", numbered("name", 0..5));
    let best = &app.get("/v1/datasets/orders/keys?with=people").json()["items"][0];
    assert!(crate::cases::holds(
        best,
        &json!({"left": "buyer", "right": "id", "match_rate": 0.75, "relationship": "many_to_one"})
    ));
}

#[test]
fn quantities_that_happen_to_be_ids_rank_below_the_real_key() {
    let app = App::start(&[]);
    let orders = (0..200).fold("quantity,buyer\n".to_owned(), |file, n| {
        file + &format!("{},{}\n", n % 5 + 1, n % 110)
    });
    app.upload("orders", orders);
    app.upload("people", numbered("name", 0..100));
    assert_eq!(
        app.get("/v1/datasets/orders/keys?with=people").json()["items"][0]["left"],
        "buyer"
    );
}

#[test]
fn metrics_count_jobs_and_the_log_names_them() {
    let app = App::start(&[]);
    app.upload("table", "id,n\n1,1\n");
    let job = app.run(&json!({"from": "table"}));
    assert!(
        app.process
            .wait_for("job ended", 1)
            .contains(job["id"].as_str().unwrap())
    );
    assert!(
        app.get("/metrics").headers["content-type"]
            .to_str()
            .unwrap()
            .starts_with("application/openmetrics-text")
    );
    assert!(
        app.get("/metrics")
            .text()
            .contains("joind_jobs_finished_total{status=\"succeeded\"} 1")
    );
}
