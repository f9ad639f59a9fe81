//! When a view is refreshed, and what it shows of that.

use serde_json::{Value, json};

use crate::app::{Answer, App, Client, endless, job_path, joind, until};
use crate::stored::change_catalog;

/// The clock does not start it while a test runs.
const LEAP_DAY: &str = "0 6 29 2 *";

fn try_put(client: &Client, name: &str, job: &Value, refresh: &Value) -> Answer {
    let body = json!({"job": job, "refresh": refresh});
    client.call("PUT", &format!("/v1/views/{name}"), body.to_string())
}

pub fn saving(job: &Value, target: &str, mode: &str) -> Value {
    let mut job = job.clone();
    job["save_as"] = json!({"name": target, "mode": mode});
    job
}

/// A view that is refreshed on writes, into the dataset with its own name.
#[track_caller]
pub fn follow(client: &Client, name: &str, job: &Value) {
    try_put(client, name, &saving(job, name, "replace"), &json!("on_write")).ok();
}

/// The view's last job, once that has ended. The view is stale only if it did not succeed.
#[track_caller]
pub fn refreshed(client: &Client, name: &str) -> Value {
    let view = client.get(&format!("/v1/views/{name}?wait=60")).ok().json();
    let job = client.get(&job_path(&json!({"id": view["last_job"]}), "")).ok().json();
    assert!(!job["finished_at"].is_null(), "{job}");
    assert_eq!(view["stale"], job["status"] != "succeeded", "{view} {job}");
    job
}

#[track_caller]
pub fn append(client: &Client, name: &str, rows: &str) {
    client.call("POST", &format!("/v1/datasets/{name}/rows"), rows).ok();
}

/// Takes the only worker until the job that it returns is cancelled.
pub fn occupy(client: &Client) -> Value {
    let job = client.submit(&endless(client));
    until(|| client.get(&job_path(&job, "")).json()["status"] == "running");
    job
}

pub fn cancel(client: &Client, job: &Value) {
    client.call("POST", &job_path(job, "/cancel"), "").ok();
}

fn view(client: &Client, name: &str) -> Value {
    client.get(&format!("/v1/views/{name}")).ok().json()
}

fn runs(client: &Client, name: &str) -> usize {
    let jobs = client.get("/v1/jobs").ok().json();
    let items = jobs["items"].as_array().unwrap();
    items.iter().filter(|job| job["view"] == name).count()
}

#[test]
fn a_job_that_cannot_run_again_by_itself_gets_no_refresh() {
    let app = App::start(&[]);
    app.upload("t", "id\n1\n");
    let plain = json!({"from": "t"});
    let good = saving(&plain, "out", "replace");
    let with_param = saving(&json!({"from": "t", "where": "id = $id"}), "out", "replace");
    let sending = json!({"from": "t", "send_to": {"connection": "lake", "path": "a.csv"}});
    let importing = saving(
        &json!({"from": {"connection": "lake", "path": "a.csv"}}),
        "out",
        "replace",
    );
    let once = json!({"from": "t", "save_as": {"name": "out", "mode": "replace", "if_match": "x"}});
    let on_write = || json!("on_write");
    let cases = [
        (&plain, on_write(), "invalid_job", "/refresh"),
        (
            &saving(&plain, "out", "create"),
            on_write(),
            "invalid_job",
            "/job/save_as",
        ),
        (&sending, json!({"cron": "@daily"}), "invalid_job", "/job/send_to"),
        (&once, on_write(), "invalid_job", "/job/save_as/if_match"),
        (&with_param, on_write(), "invalid_job", "/job/params"),
        (&importing, on_write(), "invalid_job", "/refresh"),
        (&good, json!("always"), "invalid_request", "/refresh"),
        (&good, json!({"cron": "0 25 * * *"}), "invalid_request", "/refresh/cron"),
        (&good, json!({"cron": "0 6 30 2 *"}), "invalid_request", "/refresh/cron"),
        (&good, json!({"cron": "é"}), "invalid_request", "/refresh/cron"),
        (
            &good,
            json!({"cron": "@daily", "zone": "Oslo"}),
            "invalid_request",
            "/refresh/zone",
        ),
    ];
    for (job, refresh, code, pointer) in cases {
        let answer = try_put(&app, "v", job, &refresh);
        assert_eq!(answer.code(), code, "{job} {refresh}");
        assert_eq!(answer.json()["pointer"], pointer, "{job} {refresh}");
    }
    assert_eq!(app.get("/v1/views/v").status, 404);
}

#[test]
fn a_refresh_that_would_feed_itself_is_refused_by_the_put_that_closes_the_circle() {
    let app = App::start(&[]);
    app.upload("part_1", "id\n1\n");
    let id = app.upload("t", "id\n1\n")["id"].clone();
    let is_refused = |name: &str, job: &Value, refresh: Value| {
        let answer = try_put(&app, name, job, &refresh);
        assert_eq!(answer.code(), "invalid_job", "{job}");
        assert!(answer.text().contains("would feed itself"), "{}", answer.text());
    };
    try_put(&app, "inner", &json!({"from": "t"}), &Value::Null).ok();
    for (job, target) in [
        (json!({"from": "t"}), "t"),
        (json!({"from": id}), "t"),
        (json!({"sql": "SELECT * FROM T"}), "t"),
        (json!({"from": {"query": {"from": "t"}}}), "t"),
        (json!({"from": {"view": "inner"}}), "t"),
        (json!({"from": {"union": ["part_*"]}}), "part_all"),
    ] {
        is_refused("v", &saving(&job, target, "append"), json!("on_write"));
        is_refused("v", &saving(&job, target, "replace"), json!({"cron": LEAP_DAY}));
    }
    follow(&app, "first", &json!({"from": {"view": "inner"}}));
    refreshed(&app, "first");
    follow(&app, "second", &json!({"from": "first"}));
    refreshed(&app, "second");
    is_refused(
        "third",
        &saving(&json!({"from": "second"}), "t", "replace"),
        json!("on_write"),
    );
    is_refused("inner", &json!({"from": "second"}), Value::Null);
    assert_eq!(view(&app, "inner")["job"], json!({"from": "t"}));

    // No PUT closes this one.
    let id = app.upload("u", "id\n1\n")["id"].clone();
    try_put(
        &app,
        "log",
        &saving(&json!({"from": id}), "log", "append"),
        &json!("on_write"),
    )
    .ok();
    refreshed(&app, "log");
    app.call("DELETE", "/v1/datasets/log", "").ok();
    app.call("PATCH", "/v1/datasets/u", r#"{"name": "log"}"#).ok();
    assert_eq!(refreshed(&app, "log")["error"]["code"], "invalid_job");
    assert_eq!(app.content("log"), "id\n1\n");
}

#[test]
fn every_kind_of_write_reaches_a_view_through_views_queries_and_patterns() {
    let app = App::start(&[]);
    app.upload("part_1", "id\n1\n");
    app.upload("unread", "id\n9\n");
    let inner = json!({"from": {"query": {"from": {"union": ["part_*"]}}}});
    try_put(&app, "inner", &inner, &Value::Null).ok();
    follow(&app, "outer", &json!({"from": {"view": "inner"}}));
    refreshed(&app, "outer");
    follow(&app, "last", &json!({"sql": "SELECT id FROM \"outer\""}));
    let saver = saving(&json!({"from": "unread"}), "part_1", "append").to_string();
    let other_inner = json!({"job": {"from": "unread"}}).to_string();
    for (method, path, body, ids) in [
        ("POST", "datasets/part_1/rows", "id\n2\n", "1 2"),
        ("PUT", "datasets/part_2", "id\n3\n", "1 2 3"),
        ("PUT", "datasets/part_2", "id\n4\n", "1 2 4"),
        ("POST", "datasets/part_1/rows?by=id", "id\n1\n", "2 1 4"),
        ("POST", "datasets/part_1/deletions?by=id", "id\n2\n", "1 4"),
        ("POST", "jobs?wait=60", saver.as_str(), "1 9 4"),
        ("PATCH", "datasets/part_2", r#"{"name": "aside"}"#, "1 9"),
        ("PATCH", "datasets/aside", r#"{"name": "part_0"}"#, "4 1 9"),
        ("DELETE", "datasets/part_1", "", "4"),
        ("PUT", "views/inner", other_inner.as_str(), "9"),
    ] {
        app.call(method, &format!("/v1/{path}"), body).ok();
        for name in ["outer", "last"] {
            refreshed(&app, name);
            assert_eq!(app.content(name), format!("id\n{}\n", ids.replace(' ', "\n")), "{path}");
        }
    }
    let before = refreshed(&app, "outer");
    append(&app, "part_0", "id\n5\n");
    assert_eq!(refreshed(&app, "outer")["id"], before["id"]);
}

#[test]
fn a_view_is_stale_once_someone_else_changes_the_dataset_that_it_replaces() {
    let app = App::start(&[]);
    app.upload("t", "id\n1\n");
    let job = json!({"from": "t"});
    for (method, path, body) in [("POST", "v/rows", "id\n2\n"), ("DELETE", "v", "")] {
        follow(&app, "v", &job);
        let last = refreshed(&app, "v");
        app.call(method, &format!("/v1/datasets/{path}"), body).ok();
        let waited = app.get("/v1/views/v?wait=60").json();
        assert_eq!((&waited["stale"], &waited["last_job"]), (&json!(true), &last["id"]));
    }
    try_put(&app, "log", &saving(&job, "log", "append"), &json!("on_write")).ok();
    refreshed(&app, "log");
    append(&app, "log", "id\n2\n");
    assert_eq!(view(&app, "log")["stale"], false);
}

#[test]
fn a_write_starts_a_refresh_although_nobody_asks() {
    let app = App::start(&[]);
    app.upload("t", "id\n1\n");
    follow(&app, "v", &json!({"from": "t"}));
    app.process.wait_for("job ended", 1);
    append(&app, "t", "id\n2\n");
    app.process.wait_for("job ended", 2);
    assert_eq!(app.content("v"), "id\n1\n2\n");
}

#[test]
fn a_burst_of_writes_makes_few_runs_which_take_their_turn_and_survive_a_kill() {
    let mut app = App::start(&["--workers", "1"]);
    app.upload("t", "id\n0\n");
    let blocker = occupy(&app);
    let counting = json!({"sql": "SELECT count(*) AS n FROM t"});
    try_put(&app, "v", &saving(&counting, "counts", "append"), &json!("on_write")).ok();
    until(|| runs(&app, "v") == 1);
    for id in 1..30 {
        append(&app, "t", &format!("id\n{id}\n"));
    }
    app.restart();
    assert_eq!(app.get("/v1/views/v?wait=0.1").ok().json()["stale"], true);
    assert_eq!(runs(&app, "v"), 1);
    cancel(&app, &blocker);
    refreshed(&app, "v");
    assert_eq!(app.content("counts"), "n\n1\n30\n");
}

#[test]
fn a_failed_run_keeps_the_last_rows_shows_its_cause_and_waits_for_a_write() {
    let app = App::start(&[]);
    app.upload("t", "id,n\n1,2\n");
    follow(
        &app,
        "v",
        &json!({"from": "t", "select": [{"expr": "4 % n", "as": "rest"}]}),
    );
    refreshed(&app, "v");
    for (file, code) in [("id,m\n1,2\n", "unknown_column"), ("id,n\n1,0\n", "bad_value")] {
        app.upload("t", file);
        let failed = refreshed(&app, "v");
        assert_eq!(failed["error"]["code"], code);
        assert!(failed["error"]["detail"].as_str().unwrap().contains("The view v"));
        assert_eq!(refreshed(&app, "v")["id"], failed["id"]);
        assert_eq!(app.content("v"), "rest\n0\n");
    }
    app.call("DELETE", "/v1/datasets/t", "").ok();
    assert_eq!(refreshed(&app, "v")["error"]["code"], "unknown_dataset");
    app.upload("t", "id,n\n1,3\n");
    refreshed(&app, "v");
    assert_eq!((app.content("v").as_str(), runs(&app, "v")), ("rest\n1\n", 5));
}

#[test]
fn replacing_or_deleting_a_view_cancels_its_refresh() {
    let app = App::start(&[]);
    let slow = endless(&app);
    let started = || {
        follow(&app, "v", &slow);
        until(|| !view(&app, "v")["last_job"].is_null());
        json!({"id": view(&app, "v")["last_job"]})
    };
    let job = started();
    follow(&app, "v", &json!({"from": "many", "limit": 1}));
    assert_eq!(refreshed(&app, "v")["status"], "succeeded");
    assert_eq!(app.ended(&job)["status"], "cancelled");
    let job = started();
    app.call("DELETE", "/v1/views/v", "").ok();
    assert_eq!(app.ended(&job)["status"], "cancelled");
}

#[test]
fn the_clock_starts_runs_and_those_that_it_missed_are_made_once() {
    let mut app = App::start(&[]);
    app.upload("t", "id\n1\n");
    let schedule = json!({"cron": LEAP_DAY, "zone": "Europe/Oslo"});
    try_put(&app, "v", &saving(&json!({"from": "t"}), "log", "append"), &schedule).ok();
    let first = refreshed(&app, "v");
    let next_run = view(&app, "v")["next_run"].clone();
    assert!(next_run.as_str().unwrap().ends_with("-02-29T05:00:00Z"), "{next_run}");
    app.upload("t", "id\n2\n");
    let waited = app.get("/v1/views/v?wait=60").json();
    assert_eq!((&waited["stale"], &waited["last_job"]), (&json!(true), &first["id"]));

    app.process.kill();
    change_catalog(&app.folder, "UPDATE refreshes SET next_run = 0");
    for _ in 0..2 {
        app.restart();
        refreshed(&app, "v");
        assert_eq!(app.content("log"), "id\n1\n2\n");
    }
    assert_eq!(view(&app, "v")["next_run"], next_run);

    let job = saving(&json!({"from": "t"}), "copy", "replace");
    try_put(&app, "often", &job, &json!({"cron": "* * * * * *"})).ok();
    app.process.wait_for("job ended", 3);
    assert_eq!(app.content("copy"), "id\n2\n");
}

#[test]
fn a_refresh_sends_all_rows_and_keeps_no_result() {
    let (app, lake) = (App::start(&[]), tempfile::tempdir().unwrap());
    let url = format!("file://{}", lake.path().display());
    let mut command = joind();
    command.args(["connections", "add", "lake", &url, "--write", "--data-dir"]);
    assert!(command.arg(app.folder.path()).output().unwrap().status.success());
    app.upload("t", "id\n1\n");
    let job = json!({"from": "t", "send_to": {"connection": "lake", "path": "t.csv", "mode": "replace"}});
    try_put(&app, "v", &saving(&job, "copy", "replace"), &json!("on_write")).ok();
    refreshed(&app, "v");
    append(&app, "t", "id\n2\n");
    let job = refreshed(&app, "v");
    assert_eq!(
        std::fs::read_to_string(lake.path().join("t.csv")).unwrap(),
        "id\n1\n2\n"
    );
    assert_eq!(app.content("copy"), "id\n1\n2\n");
    assert_eq!(app.get(&job_path(&job, "/result")).code(), "no_result");
}
