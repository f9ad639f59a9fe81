//! The optimizer changes how a job runs, and nothing that it gives. Seeded chains of joins are checked against plain
//! loops, with all its rules and with none.

use serde_json::{Value, json};

use crate::app::{App, job_path, with_and_without_optimizer};
use crate::cases::holds;
use crate::naive_chains::{self, Failure, Trial};
use crate::random_joins::{assert_lines, scale};

#[test]
fn a_filter_is_pushed_below_a_join_unless_the_optimizer_is_off() {
    let spec = json!({"from": "a", "joins": [{"dataset": "b", "on": "id"}], "where": "price > 5"});
    let operators = with_and_without_optimizer(&[]).map(|app| {
        app.upload("a", "id,name\n1,Ada\n");
        app.upload("b", "id,price\n1,7\n");
        let plan = app.call("POST", "/v1/plans", spec.to_string()).ok().json();
        let steps = plan["steps"].as_array().unwrap().iter();
        Vec::from_iter(steps.map(|step| step["operator"].as_str().unwrap())).join(" ")
    });
    assert_eq!(operators, ["scan scan filter join", "scan scan join filter"]);
}

#[test]
fn a_regular_expression_is_pushed_below_a_join_unless_that_could_hide_a_failure() {
    let app = App::start(&[]);
    app.upload("a", "id,name\n1,Ada\n");
    app.upload("b", "id,price\n1,7\n");
    for (condition, expected) in [
        ("name !~ '^B'", "scan filter scan join"),
        ("name ~ name", "scan scan join filter"),
        ("1 / price > 0 AND name ~ '^A'", "scan scan join filter"),
    ] {
        let spec = json!({"from": "a", "joins": [{"dataset": "b", "on": "id"}], "where": condition});
        let plan = app.call("POST", "/v1/plans", spec.to_string()).ok().json();
        let steps = plan["steps"].as_array().unwrap().iter();
        let operators = Vec::from_iter(steps.map(|step| step["operator"].as_str().unwrap()));
        assert_eq!(operators.join(" "), expected, "{condition}");
    }
}

/// Returns the job.
fn check(app: &App, is_optimized: bool, seed: u64, trial: &Trial) -> Value {
    let context = format!("seed {seed}, optimized {is_optimized}: {}", trial.spec);
    let job = app.run(&trial.spec);
    if job["status"] != "succeeded" {
        assert!(
            trial.failure != Failure::Never && job["error"]["code"] == "bad_value",
            "{context}\n{}",
            job["error"]
        );
        return job;
    }
    assert!(
        trial.failure == Failure::Never || is_optimized && trial.failure == Failure::InRejectedRows,
        "{context}\nshould divide by zero"
    );
    let is_ordered = trial.spec["keep_order"] == true;
    assert_lines(&app.result(&job).text(), &trial.lines, is_ordered, &context);
    if trial.spec["report"] == true {
        let report = app.get(&job_path(&job, "/report")).ok().json();
        assert!(
            holds(&report, &trial.report),
            "{context}\n{report}\nshould hold {}",
            trial.report
        );
    }
    job
}

/// Runs `trials` jobs on each of `table_sets` sets of tables, and returns them as the optimizer ran them.
fn run_trials(flags: &[&str], table_sets: u64, trials: u64, size: usize) -> Vec<Value> {
    let [optimized, as_written] = with_and_without_optimizer(flags);
    let mut jobs = Vec::new();
    for set in 0..table_sets * scale() {
        let tables = naive_chains::tables(set, size);
        for table in &tables {
            let options = "header=true&type.k=integer&type.j=integer&type.t=integer&summary_rows=keep";
            for app in [&optimized, &as_written] {
                app.upload(&format!("{}?{options}", table.name), &table.file);
            }
        }
        for seed in set * trials..(set + 1) * trials {
            if let Some(trial) = naive_chains::trial(seed, &tables) {
                check(&as_written, false, seed, &trial);
                jobs.push(check(&optimized, true, seed, &trial));
            }
        }
    }
    jobs
}

#[test]
fn chains_of_joins_give_the_rows_reports_and_failures_of_plain_loops() {
    let jobs = run_trials(&[], 8, 20, 15);
    let with_rows = jobs.iter().filter(|job| job["result"]["rows"].as_u64() > Some(0));
    let failed = jobs.iter().filter(|job| job["status"] == "failed");
    assert!(with_rows.count() * 3 > jobs.len() && failed.count() * 10 > jobs.len());
}

#[test]
fn chains_of_joins_in_several_blocks_give_them_while_they_spill() {
    let jobs = run_trials(&["--memory-limit", "512KiB"], 2, 6, 3000);
    assert!(jobs.iter().filter(|job| job["spilled_bytes"] != 0).count() * 2 > jobs.len());
}
