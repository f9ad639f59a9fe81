//! Runs the cases in `tests/cases/`. A file has `tables` that its jobs read, and `jobs` or `uploads`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::app::{App, Client, in_project, job_path, with_and_without_optimizer};

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
struct File {
    tables: BTreeMap<String, String>,
    jobs: Vec<Case>,
    uploads: Vec<Case>,
}

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
struct Case {
    name: String,
    job: Value,
    file: String,
    query: String,
    /// The whole result, or the dataset as CSV.
    gives: Option<String>,
    /// The type of each column, separated by spaces.
    types: Option<String>,
    /// Every warning's code, separated by spaces.
    warns: Option<String>,
    /// Some of the problem document.
    fails: Option<Value>,
    /// Some of the match report.
    report: Option<Value>,
}

/// Whether `whole` has all that `part` has. Of a `detail`, `part` may give a stretch.
pub fn holds(whole: &Value, part: &Value) -> bool {
    let member = |(name, part): (&String, &Value)| match (whole[name].as_str(), part.as_str()) {
        (Some(detail), Some(stretch)) if name == "detail" => detail.contains(stretch),
        _ => holds(&whole[name], part),
    };
    match (whole, part) {
        (_, Value::Object(part)) => part.iter().all(member),
        (Value::Array(whole), Value::Array(part)) => {
            whole.len() == part.len() && whole.iter().zip(part).all(|(a, b)| holds(a, b))
        }
        _ => whole == part,
    }
}

fn words(list: &Value, field: &str) -> String {
    list.as_array()
        .into_iter()
        .flatten()
        .filter_map(|item| item[field].as_str())
        .collect::<Vec<_>>()
        .join(" ")
}

impl Case {
    /// `seen` is the dataset or the job, and `problem` null where there was none.
    fn faults(&self, seen: &Value, problem: &Value, columns: &Value, content: impl FnOnce() -> String) -> Vec<String> {
        if self.fails.is_some() || !problem.is_null() {
            let expected = self.fails.as_ref().is_some_and(|part| holds(problem, part));
            return Vec::from_iter((!expected).then(|| format!("{}: the problem is {problem}", self.name)));
        }
        let checks = [
            (&self.gives, self.gives.as_ref().map(|_| content()).unwrap_or_default()),
            (&self.types, words(columns, "type")),
            (&self.warns, words(&seen["warnings"], "code")),
        ];
        let wrong = checks
            .into_iter()
            .filter(|(expected, found)| expected.as_ref().is_some_and(|expected| expected != found));
        wrong
            .map(|(expected, found)| format!("{}: {found:?} should be {expected:?}", self.name))
            .collect()
    }

    fn run_job(&self, client: &Client, spec: &Value) -> Vec<String> {
        let answer = client.call("POST", "/v1/jobs", spec.to_string());
        let job = if answer.status == 202 {
            client.ended(&answer.json())
        } else {
            json!({"error": answer.json()})
        };
        let mut faults = self.faults(&job, &job["error"], &job["result"]["columns"], || {
            client.result(&job).text()
        });
        if let Some(part) = self.report.as_ref().filter(|_| faults.is_empty()) {
            let report = client.get(&job_path(&job, "/report")).json();
            faults
                .extend((!holds(&report["joins"][0], part)).then(|| format!("{}: the report is {report}", self.name)));
        }
        faults
    }

    /// The job, and the same with each other strategy where all its joins have keys.
    fn specs(&self, engine: &str) -> Vec<Value> {
        let joins = self.job["joins"].as_array().filter(|joins| {
            joins
                .iter()
                .all(|join| !join["on"].is_null() && join["strategy"].is_null())
        });
        let forced = |strategy: Option<&str>| {
            let mut spec = self.job.clone();
            (0..joins.map_or(0, Vec::len))
                .zip(strategy.into_iter().cycle())
                .for_each(|(n, name)| spec["joins"][n]["strategy"] = json!(name));
            spec["engine"] = json!(engine);
            spec
        };
        [None, Some("partitioned"), Some("sort_merge")]
            .into_iter()
            .take(if joins.is_some() { 3 } else { 1 })
            .map(forced)
            .collect()
    }
}

fn files() -> Vec<File> {
    let read = |entry: std::io::Result<std::fs::DirEntry>| {
        let path = entry.unwrap().path();
        serde_norway::from_slice(&std::fs::read(&path).unwrap()).unwrap_or_else(|e| panic!("{}: {e}", path.display()))
    };
    std::fs::read_dir(in_project("tests/cases"))
        .unwrap()
        .map(read)
        .collect()
}

/// Every server runs each job as it is written. The first also runs it under the other strategies.
pub fn run_jobs(apps: &[App], engine: &str) {
    let mut faults = Vec::new();
    for file in files() {
        for (name, table) in &file.tables {
            for app in apps {
                app.upload(name, table);
            }
        }
        for case in &file.jobs {
            let specs = case.specs(engine);
            for (server, app) in apps.iter().enumerate() {
                for spec in if server == 0 { &specs[..] } else { &specs[..1] } {
                    let found = case.run_job(app, spec).into_iter();
                    faults.extend(found.map(|fault| format!("server {server}: {fault}")));
                }
            }
        }
    }
    faults.dedup();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn job_cases() {
    run_jobs(&with_and_without_optimizer(&[]), "auto");
}

#[test]
fn upload_cases() {
    let app = App::start(&[]);
    let run = |case: Case| {
        let answer = app.call("PUT", &format!("/v1/datasets/case?{}", case.query), &case.file);
        let (seen, failed) = (answer.json(), answer.status >= 400);
        case.faults(
            &seen,
            if failed { &seen } else { &Value::Null },
            &seen["columns"],
            || app.content("case"),
        )
    };
    let faults: Vec<_> = files()
        .into_iter()
        .flat_map(|file| file.uploads)
        .flat_map(run)
        .collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
