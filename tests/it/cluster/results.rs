//! The cluster gives what the embedded engine does.

use std::slice;

use serde_json::{Value, json};

use super::{Cluster, Setup, parquet_file};
use crate::app::{job_path, numbered, until};
use crate::random_joins::{LARGE, SMALL, run_trials};

pub(super) const SMALL_TASKS: Setup = Setup {
    in_bucket: false,
    executor_memory: "1GiB",
    flags: &["--cluster-task-size", "128KiB"],
    network: super::Network::Loopback,
    has_tls: false,
};

#[test]
fn the_job_cases_and_random_joins_give_the_same_rows_in_the_same_order() {
    let cluster = Cluster::start(Setup::default());
    let apps = slice::from_ref(&cluster.app);
    crate::cases::run_jobs(apps, "cluster");
    let strategies = ["auto", "partitioned", "sort_merge"];
    run_trials(apps, 30, SMALL, &strategies, "cluster");
    crate::random_fuzzy::run_trials(apps, 8, 24, "cluster");
    crate::random_groups::run_trials(apps, 15, 12, "cluster");
    crate::windows::run_trials(apps, 15, 14, "cluster");
    for executor in &cluster.executors {
        assert!(!executor.process.lines_with("task ended").is_empty());
    }
}

#[test]
fn executors_spill_within_their_memory() {
    let cluster = Cluster::start(Setup {
        executor_memory: "256KiB",
        ..Setup::default()
    });
    let apps = slice::from_ref(&cluster.app);
    let mut jobs = run_trials(apps, 14, LARGE, &["auto", "partitioned"], "cluster");
    // The service runs a join with these, and it has memory enough.
    let runs_on_executors = |join: &Value| join["otherwise"] == json!([]) && join["order_by"] == json!([]);
    jobs.retain(|job| job["spec"]["joins"].as_array().unwrap().iter().all(runs_on_executors));
    assert!(jobs.iter().filter(|job| job["spilled_bytes"] != 0).count() * 2 > jobs.len());
}

/// The rows, the columns, the kinds of warnings and the report.
fn outputs(cluster: &Cluster, engine: &str, spec: &Value) -> Value {
    let job = cluster.run_on(engine, spec);
    let warnings = job["warnings"].as_array().unwrap().iter();
    json!([
        job["result"]["columns"],
        job["result"]["rows"],
        Vec::from_iter(warnings.map(|warning| [&warning["code"], &warning["column"]])),
        cluster.app.get(&job_path(&job, "/report")).json()["joins"],
        job["result"]["url"].as_str().map(|url| cluster.app.get(url).text()),
    ])
}

#[track_caller]
pub(super) fn assert_same(cluster: &Cluster, spec: &Value) {
    let [embedded, distributed] = ["embedded", "cluster"].map(|engine| outputs(cluster, engine, spec));
    let [embedded, distributed] = [embedded, distributed].map(|outputs| outputs.to_string());
    assert!(embedded == distributed, "{spec}\n{embedded:.2000}\n{distributed:.2000}");
}

/// Six rows in ten have one `id`, and the others' are spelled in two ways.
pub(super) fn upload_events(cluster: &Cluster) {
    let mut rng = fastrand::Rng::with_seed(5);
    let mut events = String::from("n,id,code,amount,note\n");
    for n in 0..24_000 {
        let id = match rng.u8(..20) {
            0 => String::new(),
            1..=12 => "7".into(),
            13 => format!("{}.0", rng.u32(..3000)),
            _ => rng.u32(..3000).to_string(),
        };
        let code = format!("{}{}", rng.choice(["k", "K"]).unwrap(), rng.u32(..2500));
        events += &format!(
            "{n},{id},{code},{}.{:02},{:-<24}\n",
            rng.u32(..50),
            rng.u32(..100),
            n % 11
        );
    }
    cluster.app.upload("events", events);
    let row = |n: usize| format!("{},k{},{},{:-<200}\n", n % 2900, n % 2000, n % 40, n);
    let users = String::from_iter((0..4000).map(row));
    cluster.app.upload("users", format!("id,code,amount,bio\n{users}"));
}

#[test]
fn groups_sorts_and_reports_over_many_tasks_give_the_same() {
    let cluster = Cluster::start(SMALL_TASKS);
    upload_events(&cluster);
    let total = json!({"expr": "sum(amount)", "as": "total"});
    let mut specs = vec![
        json!({"group_by": ["id"], "select": ["id", total, {"expr": "string_agg(code, '')", "as": "codes"}]}),
        json!({"group_by": ["note"], "select": ["note", {"expr": "count(DISTINCT code)", "as": "codes"}, total]}),
        json!({"group_by": [], "select": [total, {"expr": "count(*)", "as": "rows"}]}),
        json!({"where": "n < 0", "group_by": [], "select": [total]}),
        json!({"select": ["id", "note"], "distinct": true}),
        json!({"order_by": [{"column": "amount", "desc": true}], "distinct_on": ["code"]}),
        json!({"order_by": ["id"]}),
        json!({"order_by": ["note", "code"], "limit": 15_000}),
        json!({"order_by": ["id"], "limit": 700}),
        json!({"where": "n < 0", "order_by": ["id"]}),
    ];
    for join in [
        json!({"on": "id", "type": "left"}),
        json!({"on": "id", "type": "anti"}),
        json!({"on": "id", "multiple": "last", "changes": "changed"}),
        json!({"on": "code", "type": "full"}),
        json!({"on": "id", "type": "right", "condition": "events.amount < users.amount"}),
    ] {
        let mut join = join;
        join["dataset"] = json!("users");
        specs.push(json!({"joins": [join], "select": ["n", "events.id", "events.code"], "report": true}));
        specs.push(json!({"joins": [join], "report": true, "output": {"format": "none"}}));
    }
    for mut spec in specs {
        spec["from"] = json!("events");
        assert_same(&cluster, &spec);
    }
}

#[test]
fn a_hot_key_is_split_over_the_tasks() {
    let cluster = Cluster::start(SMALL_TASKS);
    upload_events(&cluster);
    let join = json!({"dataset": "users", "on": "id", "multiple": "first"});
    cluster.run_on("cluster", &json!({"from": "events", "joins": [join]}));
    let ended = cluster.logged(r#""task ended","stage":"join"#);
    let sizes = Vec::from_iter(ended.iter().map(|line| line["sent_bytes"].as_u64().unwrap()));
    assert!(sizes.iter().max().unwrap() * 3 < sizes.iter().sum(), "{sizes:?}");
}

#[test]
fn files_that_are_read_in_pieces_have_the_types_of_all_rows() {
    let cluster = Cluster::start(SMALL_TASKS);
    let rows = |cell: &str| String::from_iter((0..4000).map(|n| format!("{n};{cell};row {n}\n")));
    let csv = |cell: &str| format!("n;value;text\n{}", rows(cell));
    // Each with whether its pieces agree.
    let folders = [
        ("same", vec![csv("1"), csv("22"), csv("")], true),
        ("wider", vec![csv(""), csv("12345"), csv("0.25")], true),
        ("late_text", vec![csv("1"), csv("2"), csv("3") + "0;x;y\n"], false),
        ("zeros", vec![csv("1"), csv("01")], false),
        ("markers", vec![csv("1"), csv("NA")], false),
        ("commas", vec![csv("1.500"), csv("2,5")], false),
        ("days", vec![csv("01/02/2024"), csv("13/02/2024")], false),
        (
            "reordered",
            vec![csv("1"), csv("2").replacen("n;value", "value;n", 1)],
            false,
        ),
    ];
    let rereads = || cluster.app.process.lines_with("pieces of a table disagree").len();
    let check = |path: &str, agrees: bool| {
        let before = (rereads(), cluster.logged(r#""task ended","stage":"read"#).len());
        let from = json!({"connection": "lake", "path": path});
        assert_same(&cluster, &json!({"from": from, "output": {"format": "jsonl"}}));
        assert_eq!(rereads() == before.0, agrees, "{path}");
        assert!(
            cluster.logged(r#""task ended","stage":"read"#).len() > before.1 + 1,
            "{path}"
        );
    };
    for (folder, files, agrees) in folders {
        for (month, file) in (9..).zip(files) {
            cluster.put(&format!("{folder}/month={month:02}/part.csv"), file);
        }
        check(&format!("{folder}/"), agrees);
    }
    for month in ["09", "10"] {
        cluster.put(&format!("typed/month={month}/part.parquet"), parquet_file(0..9000));
    }
    check("typed/", true);
    check("typed/month=09/part.parquet", true);
    cluster.put("misnamed.parquet", csv("1"));
    check("misnamed.parquet", false);
}

#[test]
fn from_bucket_to_bucket_the_executors_write_the_parts_and_the_segments() {
    let mut cluster = Cluster::start(Setup {
        in_bucket: true,
        ..SMALL_TASKS
    });
    // Each half of it is too large to be fetched whole.
    cluster.put("a.parquet", parquet_file(0..40_000));
    cluster
        .app
        .upload("b", numbered("b", (0..20_000).map(|n| n * 7919 % 50_021)));
    let lake = |path: &str| json!({"connection": "lake", "path": path});
    let spec = json!({"from": lake("a.parquet"), "joins": [{"dataset": "b", "type": "full", "on": "id"}]});
    let with = |field: &str, value: Value| {
        let mut spec = spec.clone();
        spec[field] = value;
        spec
    };
    let expected = cluster.app.result(&cluster.run_on("embedded", &spec)).text();

    let saving = cluster.run_on("cluster", &with("save_as", json!("saved")));
    let sending = cluster.run_on("cluster", &with("send_to", lake("out/")));
    cluster.app.restart();
    assert!(cluster.app.result(&saving).text() == expected && cluster.app.content("saved") == expected);
    let sent = cluster.run_on("embedded", &json!({"from": lake("out/")}));
    assert!(cluster.app.result(&sent).text() == expected);

    assert_eq!(cluster.app.get(&job_path(&sending, "/result")).code(), "no_result");
    let files = cluster.app.get(&job_path(&sending, "/files")).json()["items"].clone();
    let (header, rows) = expected.split_once('\n').unwrap();
    let part = |file: &Value| {
        let path = job_path(&sending, &format!("/files/{}", file["path"].as_str().unwrap()));
        cluster.app.get(&path).ok().text()[header.len() + 1..].to_owned()
    };
    assert!(files[1].is_object() && String::from_iter(files.as_array().unwrap().iter().map(part)) == rows);
    let page = |job| cluster.app.get(&job_path(job, "/rows?offset=39990")).json()["rows"].clone();
    assert_eq!(page(&sending), page(&saving));
    assert_eq!(cluster.app.count_files("files"), 0);

    for job in cluster.app.get("/v1/jobs").json()["items"].as_array().unwrap() {
        cluster.app.call("DELETE", &job_path(job, ""), "").ok();
    }
    for name in ["b", "saved"] {
        cluster.app.call("DELETE", &format!("/v1/datasets/{name}"), "").ok();
    }
    until(|| cluster.stored_bytes() == 0);
}

#[test]
fn tasks_leave_dead_rows_out_and_number_the_others() {
    let cluster = Cluster::start(SMALL_TASKS);
    upload_events(&cluster);
    // They are too few for compaction to drop them.
    let keys = (0..20)
        .chain(5000..8000)
        .fold("n\n".to_owned(), |file, n| file + &format!("{n}\n"));
    let deleted = cluster.app.call("POST", "/v1/datasets/events/deletions?by=n", keys);
    assert_eq!(deleted.ok().json()["rows"], 20_980);
    let joins = json!([{"dataset": "users", "type": "left", "on": "id"}]);
    assert_same(
        &cluster,
        &json!({"from": "events", "joins": joins, "select": ["events._row", "n", "bio"]}),
    );
}
