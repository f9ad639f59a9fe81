//! The optimizer changes plans, and nothing that a job gives: each job here also runs with `--no-optimizer`.

use serde_json::{Value, json};

use crate::app::{App, Client, job_path};

/// Two servers with the same datasets.
pub struct Servers {
    pub optimizing: App,
    plain: App,
}

pub fn table(header: &str, rows: usize, row: impl Fn(usize) -> String) -> String {
    (0..rows).fold(format!("{header}\n"), |table, n| table + &row(n) + "\n")
}

pub fn plan(client: &Client, spec: &Value) -> Value {
    client.call("POST", "/v1/plans", spec.to_string()).ok().json()
}

/// Each scan as its input, and each other step as its operator.
pub fn outline(shown: &Value) -> String {
    let word = |step: &Value| {
        let field = if step["operator"] == "scan" {
            "input"
        } else {
            "operator"
        };
        step[field].as_str().unwrap().to_owned()
    };
    Vec::from_iter(shown["steps"].as_array().unwrap().iter().map(word)).join(" ")
}

impl Servers {
    pub fn start(flags: &[&str], tables: &[(&str, String)]) -> Self {
        let (optimizing, plain) = (App::start(flags), App::start(&["--no-optimizer"]));
        for (name, file) in tables {
            for app in [&optimizing, &plain] {
                app.upload(&format!("{name}?header=true&summary_rows=keep"), file);
            }
        }
        Self { optimizing, plain }
    }

    pub fn outline(&self, spec: &Value) -> String {
        outline(&plan(&self.optimizing, spec))
    }

    /// Returns the job of the server that optimizes.
    #[track_caller]
    pub fn assert_same(&self, spec: &Value) -> Value {
        let apps = [&self.optimizing, &self.plain];
        let [job, as_written] = apps.map(|app| app.run(spec));
        for field in ["status", "error", "warnings"] {
            assert_eq!(job[field], as_written[field], "{spec}");
        }
        if job["status"] == "succeeded" {
            assert_eq!(
                job["joins"].as_array().map(Vec::len),
                as_written["joins"].as_array().map(Vec::len)
            );
            let paths = if spec["report"] == true {
                &["/result", "/report"][..]
            } else {
                &["/result"]
            };
            for path in paths {
                let own = self.optimizing.get(&job_path(&job, path)).ok().body;
                assert!(
                    own == self.plain.get(&job_path(&as_written, path)).ok().body,
                    "{path} of {spec}"
                );
            }
        }
        job
    }
}

fn small_tables() -> Servers {
    let rows = |n: usize| format!("{n},{},199{}-03-15,{}", n % 4, n % 7, ["dark green", "red", ""][n % 3]);
    Servers::start(
        &[],
        &["a", "b", "c"].map(|name| (name, table("id,n,day,colour", 20, rows))),
    )
}

fn chain(filter: &str) -> Value {
    json!({"from": "a", "joins": [{"dataset": "b", "on": "id"}, {"dataset": "c", "on": "id"}], "where": filter})
}

#[test]
fn a_filter_that_cannot_fail_moves_to_the_lowest_step_that_has_its_columns() {
    let servers = small_tables();
    for (filter, steps) in [
        (
            "b.day >= DATE '1994-01-01' AND b.day < '1996-01-01'",
            "a b filter join c join",
        ),
        (
            "b.day < DATE '1994-01-01' + INTERVAL '1' year",
            "a b filter join c join",
        ),
        ("b.n BETWEEN 1.5 - 0.5 AND 2", "a b filter join c join"),
        (
            "b.n IN (1, 3) AND c.colour NOT IN ('red', 'blue')",
            "a b filter join c filter join",
        ),
        (
            "a.colour LIKE '%green%' AND c.colour = 'dark green'",
            "a filter b join c filter join",
        ),
        ("a.n = 1 OR b.n = 2", "a b join filter c join"),
        ("b.n <> 0 AND 6 / b.n > 2", "a b filter join c join filter"),
        ("6 / (a.n - b.n) > 2 AND a.n <> b.n", "a b join c join filter"),
        ("a.n > 1 / 0", "a b join c join filter"),
        ("a.n > 1 AND 'true'", "a b join c join filter"),
    ] {
        assert_eq!(servers.outline(&chain(filter)), steps, "{filter}");
        servers.assert_same(&chain(filter));
    }
}

#[test]
fn a_filter_stays_above_a_join_that_fills_its_columns_with_nulls() {
    let servers = small_tables();
    let mut spec = chain("b.n IS NULL");
    spec["joins"][0] = json!({"dataset": "b", "on": "id", "type": "left", "where": "n > 1"});
    assert_eq!(servers.outline(&spec), "a b filter join filter c join");
    assert_eq!(servers.assert_same(&spec)["result"]["rows"], 10);
}

#[test]
fn a_filter_moves_into_a_query_unless_its_rows_are_counted() {
    let servers = small_tables();
    let mut query = chain("a.n < 3");
    query["select"] = json!(["id", {"column": "b.colour", "as": "shade"}]);
    for (select, steps) in [
        ("id", "a filter b filter join c join"),
        ("q._row", "a filter b join c join filter"),
    ] {
        let spec = json!({"from": {"query": query, "as": "q"}, "where": "shade = 'red'", "select": [select]});
        assert_eq!(servers.outline(&spec), steps);
        servers.assert_same(&spec);
    }
}

#[test]
fn a_job_keeps_the_rows_and_the_time_of_each_step_of_its_plan() {
    let mut app = small_tables().optimizing;
    let spec = chain("b.n = 1");
    let (planned, job) = (plan(&app, &spec), app.run(&spec));
    assert_eq!(outline(&job), outline(&planned));
    assert_eq!(figures(&planned, "estimated_rows"), [20.0, 20.0, 2.0, 2.0, 20.0, 2.0]);
    assert!(figures(&planned, "rows").is_empty());
    assert_eq!(figures(&job, "rows").get(5), Some(&5.0));
    let seconds = figures(&job, "seconds");
    assert!(seconds.len() == 6 && seconds.iter().sum::<f64>() > 0.0, "{job}");
    app.restart();
    assert_eq!(app.get(&job_path(&job, "")).json()["steps"], job["steps"]);
}

#[test]
fn estimates_follow_the_values_of_a_large_dataset_through_appends_and_unions() {
    const ROWS: usize = 200_000;
    let app = App::start(&[]);
    let note = "x".repeat(90);
    let file = |first: usize| table("id,kind,note", ROWS, |n| format!("{},k{},{note}", first + n, n % 4));
    let assert_shares = |from: Value, rows: usize| {
        for (filter, share) in [
            ("kind = 'k1'", 0.25),
            ("id >= 20000 AND id < 30000", 10_000.0 / rows as f64),
        ] {
            let estimates = figures(&plan(&app, &json!({"from": from, "where": filter})), "estimated_rows");
            let ratio = estimates[1] / (share * rows as f64);
            assert!((0.8..1.25).contains(&ratio), "{filter} of {from}: {estimates:?}");
        }
    };
    app.upload("t", file(0));
    assert_shares(json!("t"), ROWS);
    app.call("POST", "/v1/datasets/t/rows", file(ROWS)).ok();
    assert_shares(json!("t"), 2 * ROWS);
    app.upload("few", "id,kind,note\n400000,k1,x\n");
    assert_shares(json!({"union": ["t", "few"]}), 2 * ROWS + 1);
}

fn figures(shown: &Value, field: &str) -> Vec<f64> {
    let steps = shown["steps"].as_array().unwrap().iter();
    steps.filter_map(|step| step[field].as_f64()).collect()
}
