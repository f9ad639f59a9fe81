//! Seeded random fuzzy joins against scoring every pair.

use serde_json::json;

use crate::app::{App, Client, job_path};
use crate::cases::holds;
use crate::naive_fuzzy;
use crate::random_joins::scale;

pub fn run_trials(client: &Client, count: u64, size: usize, engine: &str) {
    for seed in 0..count * scale() {
        let mut trial = naive_fuzzy::trial(seed, size);
        for (name, file) in &trial.files {
            client.upload(&format!("{name}?header=true&type.name=text&type.land=integer"), file);
        }
        trial.spec["engine"] = json!(engine);
        trial.spec["report"] = json!(true);
        let job = client.run(&trial.spec);
        assert_eq!(job["status"], "succeeded", "seed {seed}: {job}");
        let result = client.result(&job).text();
        let first = result
            .lines()
            .zip(&trial.lines)
            .find(|(line, expected)| line != expected);
        assert_eq!(
            (first, result.lines().count()),
            (None, trial.lines.len()),
            "seed {seed}: {}",
            trial.spec
        );
        let report = client.get(&job_path(&job, "/report")).ok().json();
        crate::random_joins::assert_unmatched_rows_are_those_counted(client, &job, &report);
        assert!(
            holds(&report["joins"][0], &trial.report),
            "seed {seed}: {}\n{report}\nshould hold {}",
            trial.spec,
            trial.report
        );
    }
}

#[test]
fn small_fuzzy_joins_give_the_rows_and_counts_of_scoring_every_pair() {
    run_trials(&App::start(&[]), 200, 24, "embedded");
}

/// No more than 512 right rows join a slice at a time, and this limit has no room for a second such piece.
#[test]
fn fuzzy_joins_in_slices_give_them_too() {
    run_trials(&App::start(&["--memory-limit", "256KiB"]), 14, 1300, "embedded");
}
