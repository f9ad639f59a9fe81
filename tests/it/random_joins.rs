//! Seeded random joins against the nested loop: every type, strategy and option, and the match report.
//! `JOIND_TEST_SCALE=20` runs twenty times as many.

use serde_json::{Value, json};

use crate::app::{App, Client, job_path};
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
    let (lines, query) = (
        Vec::from_iter(file.split_inclusive('\n')),
        "header=true&type.n=integer&type.j=integer&type.t=integer",
    );
    let (first, second) = lines.split_at(lines.len() / 2 + 1);
    client.upload(&format!("{name}?{query}"), first.concat());
    client
        .call(
            "POST",
            &format!("/v1/datasets/{name}/rows?{query}"),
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

/// Such a job takes minutes without optimisation, so only a long run of the tests repeats its work.
fn is_costly(job: &Value) -> bool {
    scale() == 1 && job["spilled_bytes"].as_u64() > Some(100 << 20)
}

/// Runs a trial under each strategy. Returns the jobs.
fn check(client: &Client, seed: u64, trial: &Trial, strategies: &[&str], engine: &str) -> Vec<Value> {
    let mut rng = fastrand::Rng::with_seed(seed);
    for (name, file) in &trial.files {
        upload(client, name, file);
        if let Some(format) = ["parquet", "arrow", "avro"].get(rng.usize(..8)) {
            retype(client, name, format);
        }
    }
    let run = |(n, strategy): (u64, &&str)| {
        let mut spec = trial.spec.clone();
        for (join, _) in spec["joins"]
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .zip(&trial.keyed)
            .filter(|(_, keyed)| **keyed)
        {
            join["strategy"] = json!(strategy);
        }
        let (ordered, report) = (
            !(seed + n).is_multiple_of(3) || !spec["limit"].is_null(),
            (seed + n).is_multiple_of(2),
        );
        (spec["keep_order"], spec["report"], spec["engine"]) = (json!(ordered), json!(report), json!(engine));
        let job = client.run(&spec);
        assert_eq!(
            (&job["status"], &job["engine"]),
            (&json!("succeeded"), &json!(engine)),
            "seed {seed}: {job}"
        );
        let (mut lines, mut expected) = (
            Vec::from_iter(client.result(&job).text().lines().map(String::from)),
            trial.lines.clone(),
        );
        if !ordered {
            lines.sort();
            expected.sort();
        }
        let first = lines.iter().zip(&expected).find(|(line, expected)| line != expected);
        assert_eq!((first, lines.len()), (None, expected.len()), "seed {seed}: {spec}");
        if report {
            let report = client.get(&job_path(&job, "/report")).ok().json();
            assert!(
                holds(&report, &trial.report),
                "seed {seed}: {spec}\n{report}\nshould hold {}",
                trial.report
            );
            // The service finds these rows by itself, whichever engine ran the job.
            if engine == "embedded" && seed.is_multiple_of(3) && !is_costly(&job) {
                assert_unmatched_rows_are_those_counted(client, &job, &report);
            }
        }
        job
    };
    let mut jobs = Vec::new();
    for numbered in (0..).zip(strategies) {
        if !jobs.iter().any(is_costly) {
            jobs.push(run(numbered));
        }
    }
    jobs
}

pub fn run_trials(client: &Client, count: u64, size: Size, strategies: &[&str], engine: &str) -> Vec<Value> {
    let trials = (0..)
        .filter_map(|seed| Some((seed, naive::trial(seed, size)?)))
        .take((count * scale()) as usize);
    trials
        .flat_map(|(seed, trial)| check(client, seed, &trial, strategies, engine))
        .collect()
}

#[test]
fn small_joins_give_the_rows_and_counts_of_a_nested_loop() {
    run_trials(
        &App::start(&[]),
        200,
        SMALL,
        &["auto", "broadcast", "partitioned", "sort_merge"],
        "embedded",
    );
}

#[test]
fn joins_that_must_spill_give_them_too() {
    let app = App::start(&["--memory-limit", "256KiB"]);
    let jobs = run_trials(&app, 25, LARGE, &["auto", "partitioned", "sort_merge"], "embedded");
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
    assert_eq!(app.count_files("temp"), 0);
}

#[test]
fn wide_rows_in_several_blocks_give_them_in_memory_and_while_threads_spill() {
    for (memory, spills) in [("1GiB", false), ("4MiB", true)] {
        let app = App::start(&["--memory-limit", memory]);
        let jobs = run_trials(&app, 12, WIDE, &["auto", "partitioned"], "embedded");
        assert_eq!(jobs.iter().any(|job| job["spilled_bytes"] != 0), spills);
    }
}
