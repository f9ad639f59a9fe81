//! A refresh gives the bytes of a whole run, and joins only the new rows where it may.

use fastrand::Rng;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::app::{App, Client};
use crate::random_joins::scale;
use crate::refreshes::{append, cancel, follow, occupy, refreshed};

const HEADER: &str = "k,id,n,tags\n";
const ROWS: &str = "1,1,5,a|b\n2,2,7,b\n3,1,2,\n";

fn joining(options: Value) -> Value {
    let mut join = json!({"dataset": "people", "on": "id"});
    (join.as_object_mut().unwrap()).extend(options.as_object().unwrap().clone());
    json!({"from": "events", "joins": [join]})
}

/// Jobs in which rows that are appended to `events` only add rows at the end.
fn appendable_jobs() -> Vec<Value> {
    let tags = json!({"column": "tags", "split": "|", "as": "tag"});
    vec![
        joining(json!({})),
        joining(json!({"type": "left", "indicator": "side", "strategy": "partitioned"})),
        joining(json!({"type": "semi"})),
        joining(json!({"type": "anti"})),
        joining(json!({"multiple": "last"})),
        joining(json!({"type": "left", "otherwise": [{"on": "k"}], "rule": "how"})),
        joining(json!({"asof": {"left": "k", "right": "k"}})),
        json!({"from": {"dataset": "events", "unnest": tags}, "where": "k > 1", "select": ["k", "tag"]}),
        json!({"from": {"union": ["people", "events"], "source_column": "file", "as": "events"}}),
        json!({"sql": "WITH later AS (SELECT * FROM events WHERE k > 1) SELECT later.n, c FROM later \
            LEFT JOIN (SELECT id, count(*) AS c FROM people GROUP BY id) counts USING (id)"}),
        json!({"sql": "SELECT k FROM events WHERE id IN (SELECT id FROM people)"}),
    ]
}

fn other_jobs() -> Vec<Value> {
    vec![
        joining(json!({"type": "full"})),
        joining(json!({"type": "right"})),
        joining(json!({"multiple": "pair"})),
        joining(json!({"min_match": {"right": 0.0}})),
        joining(json!({"on": "k", "expect": "one_to_one"})),
        joining(json!({"dataset": "events", "as": "again"})),
        json!({"from": "events", "joins": [{"dataset": "people", "on": "id"}], "report": true}),
        json!({"from": {"union": ["events", "people"], "as": "events"}}),
        json!({"from": "events", "select": ["k", {"expr": "_row", "as": "position"}]}),
        json!({"from": {"query": {"from": "events"}}, "select": [{"expr": "_row", "as": "position"}]}),
        json!({"from": "events", "select": ["id"], "distinct": true}),
        json!({"from": "events", "order_by": ["id"]}),
        json!({"from": "events", "limit": 3}),
        json!({"sql": "SELECT k, count(*) OVER () AS c FROM events"}),
        json!({"sql": "SELECT k FROM events WHERE k < (SELECT max(k) FROM events)"}),
        json!({"sql": "WITH e AS (SELECT k, id FROM events) SELECT a.k, b.k AS other FROM e a JOIN e b USING (id)"}),
    ]
}

fn with_tables(app: App) -> App {
    for name in ["events", "people"] {
        app.upload(name, format!("{HEADER}{ROWS}"));
    }
    app
}

/// The view's last job, once its dataset has been compared with a whole run.
#[track_caller]
fn checked(client: &Client, name: &str, job: &Value) -> Value {
    let refresh = refreshed(client, name);
    assert_eq!(refresh["status"], "succeeded", "{refresh}");
    let whole = client.result(&client.run(job)).text();
    assert_eq!(client.content(name), whole, "{job}");
    assert_eq!(refresh["result"]["rows"], whole.lines().count() - 1, "{job}");
    refresh
}

#[test]
fn only_new_rows_are_joined_where_the_job_allows_it() {
    let app = with_tables(App::start(&[]));
    let appendable = appendable_jobs().into_iter().map(|job| (job, true));
    let jobs = Vec::from_iter(appendable.chain(other_jobs().into_iter().map(|job| (job, false))));
    for (position, (job, _)) in jobs.iter().enumerate() {
        follow(&app, &format!("v{position}"), job);
        checked(&app, &format!("v{position}"), job);
    }
    // The key gains a digit.
    append(&app, "events", &format!("{HEADER}10,1,3,c|a\n11,3,,\n"));
    for (position, (job, is_appendable)) in jobs.iter().enumerate() {
        let refresh = checked(&app, &format!("v{position}"), job);
        let rows_read = refresh["rows_read"]["events"].as_u64();
        assert_eq!(rows_read == Some(2), *is_appendable, "{job} {rows_read:?}");
    }
    let plain = app.run(&joining(json!({"as": "p"})));
    assert_eq!(plain["rows_read"], json!({"events": 5, "p": 3}));
}

#[test]
fn any_other_change_makes_the_next_run_whole() {
    let app = with_tables(App::start(&[]));
    let job = joining(json!({"type": "left"}));
    follow(&app, "v", &job);
    checked(&app, "v", &job);
    let file = |rows: &str| format!("{HEADER}{rows}");
    for (method, path, body) in [
        ("POST", "people/rows", file("4,3,1,c\n")),
        ("POST", "people/rows?by=k", file("4,2,1,c\n")),
        ("POST", "events/rows?by=k", file("1,2,9,z\n")),
        ("POST", "events/deletions?by=k", "k\n2\n".into()),
        ("PUT", "events", file(ROWS)),
        ("POST", "events/rows", file("4,1,1.5,\n")),
        ("POST", "events/rows", file("5,1,2,NULL\n")),
        ("PATCH", "events", r#"{"read": {"null": "NULL"}}"#.into()),
        ("POST", "v/deletions?by=k", "k\n1\n".into()),
        ("PUT", "v", "other\n1\n".into()),
        ("DELETE", "v", String::new()),
    ] {
        let before = app.get("/v1/datasets/v").json()["id"].clone();
        app.call(method, &format!("/v1/datasets/{path}"), body).ok();
        append(&app, "events", &file("6,1,1,a\n"));
        checked(&app, "v", &job);
        // A whole run makes a new dataset.
        assert_ne!(app.get("/v1/datasets/v").json()["id"], before, "{path}");
        append(&app, "events", &file("7,2,1,a\n"));
        assert_eq!(checked(&app, "v", &job)["rows_read"]["events"], 1, "{path}");
    }
}

#[test]
fn max_rows_counts_the_old_rows_too() {
    let app = with_tables(App::start(&[]));
    follow(&app, "v", &json!({"from": "events", "max_rows": 4}));
    refreshed(&app, "v");
    append(&app, "events", &format!("{HEADER}4,1,1,\n"));
    assert_eq!(refreshed(&app, "v")["rows_read"]["events"], 1);
    append(&app, "events", &format!("{HEADER}5,1,1,\n"));
    assert_eq!(refreshed(&app, "v")["error"]["code"], "too_many_rows");
    assert_eq!(app.get("/v1/datasets/v").json()["rows"], 4);
}

#[test]
fn a_refresh_outlasts_a_full_queue_compaction_and_a_kill() {
    let variables = [("JOIND_LOG".into(), "joind=debug".into())];
    let flags = ["--workers", "1", "--max-queued", "1"];
    let mut app = with_tables(App::start_in(TempDir::new().unwrap(), &flags, &variables));
    let job = joining(json!({"type": "left"}));
    follow(&app, "v", &job);
    let first = checked(&app, "v", &job);
    let running = occupy(&app);
    let waiting = app.submit(&running["spec"]);
    for k in 4..7 {
        append(&app, "events", &format!("{HEADER}{k},2,1,a\n"));
    }
    app.process.wait_for("segments merged", 1);
    app.restart();
    let view = app.get("/v1/views/v?wait=0.1").json();
    assert_eq!((&view["stale"], &view["last_job"]), (&json!(true), &first["id"]));
    cancel(&app, &waiting);
    cancel(&app, &running);
    assert_eq!(checked(&app, "v", &job)["rows_read"]["events"], 3);
}

/// Rows whose keys do not repeat.
fn random_file(rng: &mut Rng) -> String {
    let first = rng.u32(1..30);
    (first..first + rng.u32(1..6)).fold(HEADER.to_owned(), |file, k| {
        let n = match rng.u8(..40) {
            0 => "1.50",
            1 => "many",
            2..8 => "",
            _ => "7",
        };
        let tags = ["a", "a|b", "c"][rng.usize(..3)];
        file + &format!("{k},{},{n},{tags}\n", rng.u8(1..6))
    })
}

#[test]
fn random_writes_to_every_input_give_the_bytes_of_a_whole_run() {
    let mut app = with_tables(App::start(&[]));
    let mut rng = Rng::with_seed(7);
    let mut jobs = appendable_jobs();
    jobs.extend(other_jobs().into_iter().step_by(5));
    for (position, job) in jobs.iter().enumerate() {
        follow(&app, &format!("v{position}"), job);
    }
    let mut incremental_runs = 0;
    for round in 0..15 * scale() {
        // Four small segments are enough for compaction.
        for _ in 0..rng.u8(1..6) {
            let table = if rng.u8(..8) == 0 { "people" } else { "events" };
            let (method, rest, body) = match rng.u8(..14) {
                0 => ("PUT", "", random_file(&mut rng)),
                1 => ("POST", "/rows?by=k", random_file(&mut rng)),
                2 => ("POST", "/deletions?by=k", format!("k\n{}\n", rng.u32(1..30))),
                _ => ("POST", "/rows", random_file(&mut rng)),
            };
            app.call(method, &format!("/v1/datasets/{table}{rest}"), body).ok();
        }
        if round % 3 == 0 {
            // It queues the refreshes, so that the kill meets them at any stage.
            app.get(&format!("/v1/views/v0?wait=0.0{}", rng.u8(1..10))).ok();
            app.restart();
        }
        for (position, job) in jobs.iter().enumerate() {
            let refresh = checked(&app, &format!("v{position}"), job);
            incremental_runs += usize::from(refresh["engine_reason"].as_str().unwrap().contains("new rows"));
        }
    }
    assert!(incremental_runs > 0);
}
