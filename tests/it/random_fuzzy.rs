//! Seeded random fuzzy joins against scoring every pair.

use serde_json::json;

use crate::app::{App, job_path, with_and_without_optimizer};
use crate::cases::holds;
use crate::naive_fuzzy;
use crate::random_joins::{assert_lines, assert_unmatched_rows_are_those_counted, scale};

/// The servers take the trials in turn.
pub fn run_trials(apps: &[App], count: u64, size: usize, engine: &str) {
    for (seed, client) in (0..count * scale()).zip(apps.iter().cycle()) {
        let mut trial = naive_fuzzy::trial(seed, size);
        for (name, file) in &trial.files {
            client.upload(&format!("{name}?header=true&type.name=text&type.land=integer"), file);
        }
        trial.spec["engine"] = json!(engine);
        trial.spec["report"] = json!(true);
        let job = client.run(&trial.spec);
        assert_eq!(job["status"], "succeeded", "seed {seed}: {job}");
        let context = format!("seed {seed}: {}", trial.spec);
        assert_lines(&client.result(&job).text(), &trial.lines, true, &context);
        let report = client.get(&job_path(&job, "/report")).ok().json();
        assert_unmatched_rows_are_those_counted(client, &job, &report);
        assert!(
            holds(&report["joins"][0], &trial.report),
            "{context}\n{report}\nshould hold {}",
            trial.report
        );
    }
}

#[test]
fn small_fuzzy_joins_give_the_rows_and_counts_of_scoring_every_pair() {
    run_trials(&with_and_without_optimizer(&[]), 200, 24, "embedded");
}

/// No more than 512 right rows join a slice at a time, and this limit has no room for a second such piece.
#[test]
fn fuzzy_joins_in_slices_give_them_too() {
    let apps = with_and_without_optimizer(&["--memory-limit", "256KiB"]);
    run_trials(&apps, 14, 1300, "embedded");
}
