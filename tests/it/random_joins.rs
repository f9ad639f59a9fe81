//! Seeded random joins against the nested loop: every type, strategy and option, and the match report.
//! `JOIND_TEST_SCALE=20` runs twenty times as many.

use serde_json::{Value, json};

use crate::app::{App, Client, job_path, with_and_without_optimizer};
use crate::cases::holds;
use crate::naive::{self, Size, Trial};

pub fn scale() -> u64 {
    std::env::var("JOIND_TEST_SCALE").map_or(1, |scale| scale.parse().unwrap())
}

pub const SMALL: Size = Size {
    rows: 14,
    row_bytes: 60,
};
pub const LARGE: Size = Size {
    rows: 1200,
    row_bytes: 60,
};
/// Each table takes about ten blocks.
const WIDE: Size = Size {
    rows: 1200,
    row_bytes: 2000,
};

const OPTIONS: &str = "header=true&type.n=integer&type.j=integer&type.t=integer";

/// Stores a dataset again as arrays, by way of a typed format.
fn retype(client: &Client, name: &str, format: &str) {
    client.upload(
        name,
        client
            .get(&format!("/v1/datasets/{name}/content?format={format}"))
            .ok()
            .body,
    );
}

/// Uploads in two pieces, so that the rows are in more than one segment.
fn upload(client: &Client, name: &str, file: &str) {
    let lines = Vec::from_iter(file.split_inclusive('\n'));
    let (first, second) = lines.split_at(lines.len() / 2 + 1);
    client.upload(&format!("{name}?{OPTIONS}"), first.concat());
    client
        .call(
            "POST",
            &format!("/v1/datasets/{name}/rows?{OPTIONS}"),
            [&lines[..1], second].concat().concat(),
        )
        .ok();
}

pub fn assert_unmatched_rows_are_those_counted(client: &Client, job: &Value, report: &Value) {
    for (position, join) in report["joins"].as_array().unwrap().iter().enumerate() {
        for side in ["left", "right"] {
            let path = job_path(job, &format!("/unmatched?join={position}&side={side}&format=jsonl"));
            let rows = client.get(&path).ok().text().lines().count();
            assert_eq!(join[side]["unmatched_rows"], rows, "{path}: {}", job["spec"]);
        }
    }
}

#[track_caller]
pub fn assert_lines(result: &str, expected: &[String], is_ordered: bool, context: &str) {
    let mut lines = Vec::from_iter(result.lines());
    let mut expected = Vec::from_iter(expected.iter().map(String::as_str));
    if !is_ordered {
        lines.sort();
        expected.sort();
    }
    let first = lines.iter().zip(&expected).find(|(line, expected)| line != expected);
    assert_eq!((first, lines.len()), (None, expected.len()), "{context}");
}

/// Runs a trial once under each strategy. The last of `apps` runs one of those jobs, and the first all others.
/// Returns the jobs.
fn check(apps: &[App], seed: u64, trial: &Trial, strategies: &[&str], engine: &str) -> Vec<Value> {
    let mut rng = fastrand::Rng::with_seed(seed);
    for (name, file) in &trial.files {
        upload(&apps[0], name, file);
        if let Some(format) = ["parquet", "arrow", "avro"].get(rng.usize(..8)) {
            retype(&apps[0], name, format);
        }
        for app in &apps[1..] {
            app.upload(&format!("{name}?{OPTIONS}"), file);
        }
    }
    let job_of_last = rng.u64(..strategies.len() as u64);
    let keyed = Vec::from_iter((0..trial.keyed.len()).filter(|position| trial.keyed[*position]));
    let run = |(n, strategy): (u64, &&str)| {
        let server = if n == job_of_last { apps.len() - 1 } else { 0 };
        let client = &apps[server].client;
        let mut spec = trial.spec.clone();
        for &position in &keyed {
            spec["joins"][position]["strategy"] = json!(strategy);
        }
        let (ordered, report) = (
            !(seed + n).is_multiple_of(3) || !spec["limit"].is_null(),
            (seed + n).is_multiple_of(2),
        );
        (spec["keep_order"], spec["report"], spec["engine"]) = (json!(ordered), json!(report), json!(engine));
        let context = format!("seed {seed}, server {server}: {spec}");
        let job = client.run(&spec);
        assert!(
            job["status"] == "succeeded" && job["engine"] == engine,
            "{context}\n{job}"
        );
        if engine == "embedded" && *strategy != "auto" {
            for &position in &keyed {
                assert_eq!(job["joins"][position]["strategy"], *strategy, "{context}");
            }
        }
        assert_lines(&client.result(&job).text(), &trial.lines, ordered, &context);
        if report {
            let report = client.get(&job_path(&job, "/report")).ok().json();
            assert!(
                holds(&report, &trial.report),
                "{context}\n{report}\nshould hold {}",
                trial.report
            );
            // The service finds these rows by itself, whichever engine ran the job.
            if engine == "embedded" && seed.is_multiple_of(3) {
                assert_unmatched_rows_are_those_counted(client, &job, &report);
            }
        }
        job
    };
    (0..).zip(strategies).map(run).collect()
}

pub fn run_trials(apps: &[App], count: u64, size: Size, strategies: &[&str], engine: &str) -> Vec<Value> {
    let trials = (0..)
        .filter_map(|seed| Some((seed, naive::trial(seed, size)?)))
        .take((count * scale()) as usize);
    trials
        .flat_map(|(seed, trial)| check(apps, seed, &trial, strategies, engine))
        .collect()
}

#[test]
fn small_joins_give_the_rows_and_counts_of_a_nested_loop() {
    run_trials(
        &with_and_without_optimizer(&[]),
        200,
        SMALL,
        &["auto", "broadcast", "partitioned", "sort_merge"],
        "embedded",
    );
}

#[test]
fn joins_that_must_spill_give_them_too() {
    let apps = with_and_without_optimizer(&["--memory-limit", "256KiB"]);
    let jobs = run_trials(&apps, 25, LARGE, &["auto", "partitioned", "sort_merge"], "embedded");
    for job in jobs.iter().filter(|job| {
        job["inputs"]
            .as_array()
            .unwrap()
            .iter()
            .all(|input| input["rows"] == 1200)
    }) {
        // These hold nothing of the right side but its keys, which fit.
        let filters = |join: &Value| join["type"] == "semi" || join["type"] == "anti";
        let light = job["spec"]["limit"] == 0 || job["spec"]["joins"].as_array().unwrap().iter().all(filters);
        assert!(light || job["spilled_bytes"].as_u64() > Some(0), "{job}");
    }
    assert!(jobs.iter().filter(|job| job["spilled_bytes"] != 0).count() * 2 > jobs.len());
    assert_eq!(apps.map(|app| app.count_files("temp")), [0, 0]);
}

#[test]
fn wide_rows_in_several_blocks_give_them_in_memory_and_while_threads_spill() {
    for (memory, spills) in [("1GiB", false), ("4MiB", true)] {
        let apps = with_and_without_optimizer(&["--memory-limit", memory]);
        let jobs = run_trials(&apps, 12, WIDE, &["auto", "partitioned"], "embedded");
        assert_eq!(jobs.iter().any(|job| job["spilled_bytes"] != 0), spills);
    }
}
