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

fn figures(shown: &Value, field: &str) -> Vec<f64> {
    let steps = shown["steps"].as_array().unwrap().iter();
    steps.filter_map(|step| step[field].as_f64()).collect()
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
