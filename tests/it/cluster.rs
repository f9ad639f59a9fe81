//! Real schedulers and executors, and a real S3 server: SeaweedFS's `weed`, which must be on the PATH.

use std::net::TcpStream;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::app::{App, Client, Process, endless, free_port, job_path, joind, numbered, until};
use crate::bucket::{S3Server, s3_variables};
use crate::random_joins::{LARGE, SMALL, run_trials};

struct Cluster {
    app: App,
    executors: Vec<Process>,
    scheduler: Process,
    folder: TempDir,
    url: String,
    memory: String,
    variables: Vec<(String, String)>,
    started: usize,
}

impl Cluster {
    fn start(storage: Option<&str>, variables: &[(String, String)], memory: &str) -> Self {
        let (folder, address) = (TempDir::new().unwrap(), format!("127.0.0.1:{}", free_port()));
        let (url, mut command) = (format!("http://{address}"), joind());
        command.args(["scheduler", "--listen", &address, "--executor-timeout", "4s"]);
        let scheduler = Process::start(command.env("JOIND_LOG", "warn,joind=info,ballista_scheduler=info"));
        until(|| TcpStream::connect(&address).is_ok());
        let shared = folder.path().join("shared");
        let flags = [
            "--cluster",
            &url,
            "--storage",
            storage.unwrap_or(shared.to_str().unwrap()),
            "--cluster-above",
            "1MiB",
        ];
        let app = App::start_in(TempDir::new().unwrap(), &flags, variables);
        let (memory, variables) = (memory.into(), variables.into());
        let mut cluster = Self {
            app,
            executors: Vec::new(),
            scheduler,
            folder,
            url,
            memory,
            variables,
            started: 0,
        };
        cluster.add_executor();
        cluster.add_executor();
        cluster
    }

    fn add_executor(&mut self) {
        let (listen, tasks, mut command) = (format!("127.0.0.1:{}", free_port()), free_port().to_string(), joind());
        command.args([
            "executor",
            "--scheduler",
            &self.url,
            "--listen",
            &listen,
            "--task-port",
            &tasks,
            "--slots",
            "1",
        ]);
        command
            .args(["--memory-limit", &self.memory, "--work-dir"])
            .arg(self.folder.path().join(tasks));
        self.executors
            .push(Process::start(command.envs(self.variables.iter().cloned())));
        self.started += 1;
        self.scheduler.wait_for("register executor request", self.started);
    }

    /// The first executor to log `text` from now on, once `start` has been called.
    fn first_to_log<T>(&self, text: &str, start: impl FnOnce() -> T) -> (usize, T) {
        let counts = || self.executors.iter().map(|executor| executor.lines_with(text).len());
        let before: Vec<_> = counts().collect();
        let started = start();
        let mut first = None;
        until(|| {
            first = counts().zip(&before).position(|(now, before)| now > *before);
            first.is_some()
        });
        (first.unwrap(), started)
    }

    fn local() -> Self {
        Self::start(None, &[], "1GiB")
    }
}

/// A full join that takes a few seconds, and its result from the embedded engine.
fn large_join(client: &Client) -> (Value, Vec<u8>) {
    for (name, step) in [("a", 7919), ("b", 104_729)] {
        client.upload(name, numbered(name, (0..300_000).map(|n| n * step % 400_009)));
    }
    let spec = |engine| json!({"from": "a", "joins": [{"dataset": "b", "type": "full", "on": "id"}], "engine": engine});
    (spec("auto"), client.result(&client.run(&spec("embedded"))).body)
}

#[test]
fn the_job_cases_and_random_joins_give_the_same_rows_in_the_same_order() {
    let cluster = Cluster::local();
    crate::cases::run_jobs(&cluster.app, "cluster");
    run_trials(
        &cluster.app,
        50,
        SMALL,
        &["auto", "partitioned", "sort_merge"],
        "cluster",
    );
    crate::random_fuzzy::run_trials(&cluster.app, 8, 24, "cluster");
    crate::random_groups::run_trials(&cluster.app, 15, 12, "cluster");
    assert!(
        cluster
            .executors
            .iter()
            .all(|executor| !executor.lines_with("task ended").is_empty())
    );
    let parts = std::fs::read_dir(cluster.folder.path().join("shared"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let parts: Vec<_> = parts.filter(|path| path.extension().is_some()).collect();
    // A task of a job that has failed may still make its folder.
    assert!(std::fs::read_dir(&parts[0]).unwrap().count() < 10);
}

#[test]
fn executors_spill_within_their_memory() {
    let cluster = Cluster::start(None, &[], "256KiB");
    let mut jobs = run_trials(&cluster.app, 14, LARGE, &["auto", "partitioned"], "cluster");
    // The service runs a join with these, and it has memory enough.
    let runs_on_executors = |join: &Value| join["otherwise"] == json!([]) && join["order_by"] == json!([]);
    jobs.retain(|job| job["spec"]["joins"].as_array().unwrap().iter().all(runs_on_executors));
    assert!(jobs.iter().filter(|job| job["spilled_bytes"] != 0).count() * 2 > jobs.len());
}

/// Kills an executor as a task of each stage starts on it, and as one ends.
fn kill_in_every_stage(replace: bool) {
    let mut cluster = Cluster::local();
    cluster.app.upload("a", numbered("a", (0..60_000).map(|n| n % 300)));
    cluster.app.upload("b", numbered("b", (0..900).map(|n| n % 310)));
    let join = json!({"dataset": "b", "type": "full", "on": "id", "strategy": "partitioned"});
    let spec = |engine| json!({"from": "a", "joins": [join], "engine": engine});
    let expected = cluster.app.result(&cluster.app.run(&spec("embedded"))).body;
    assert!(cluster.app.result(&cluster.app.run(&spec("cluster"))).body == expected);
    let started = cluster
        .executors
        .iter()
        .flat_map(|executor| executor.lines_with("task started"));
    let stage_of = |line: String| {
        serde_json::from_str::<Value>(&line).unwrap()["stage"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let stages: std::collections::BTreeSet<_> = started.map(stage_of).collect();
    assert_eq!(stages.len(), 4, "two scans, the join and the merge: {stages:?}");
    let mut attempts = Vec::new();
    for stage in (0..crate::random_joins::scale()).flat_map(|_| &stages) {
        for moment in ["started", "ended"] {
            let line = format!(r#""task {moment}","stage":"{stage}""#);
            let (victim, job) = cluster.first_to_log(&line, || cluster.app.submit(&spec("cluster")));
            cluster.executors.remove(victim).kill();
            if replace {
                cluster.add_executor();
            }
            let job = cluster.app.ended(&job);
            assert_eq!(job["status"], "succeeded", "{line}: {job}");
            assert!(cluster.app.result(&job).body == expected, "{line}: {job}");
            attempts.push(job["attempts"].to_string());
            if !replace {
                cluster.add_executor();
            }
        }
    }
    println!(
        "{} kills; the jobs took these attempts: {}",
        attempts.len(),
        attempts.join(" ")
    );
}

#[test]
fn a_killed_executor_costs_no_row_and_doubles_none() {
    kill_in_every_stage(false);
}

#[test]
fn nor_does_one_that_is_replaced() {
    kill_in_every_stage(true);
}

#[test]
fn a_cancel_reaches_the_executors() {
    let cluster = Cluster::local();
    let mut spec = endless(&cluster.app);
    spec["engine"] = json!("cluster");
    // There are more rounds than slots, so each cancel must also give its slots back.
    for _ in 0..4 {
        let (_, job) = cluster.first_to_log("task started", || cluster.app.submit(&spec));
        cluster.app.call("POST", &job_path(&job, "/cancel"), "").ok();
        // Any executor may have got a task, and only one whose slice has no rows ends by itself.
        let count = |text| {
            cluster
                .executors
                .iter()
                .map(|executor| executor.lines_with(text).len())
                .sum::<usize>()
        };
        until(|| count("task ended") == count("task started"));
    }
}

#[test]
fn without_its_scheduler_a_job_fails_clearly_and_small_ones_still_run() {
    let mut cluster = Cluster::local();
    let mut spec = endless(&cluster.app);
    spec["engine"] = json!("cluster");
    let (_, running) = cluster.first_to_log("task started", || cluster.app.submit(&spec));
    cluster.scheduler.kill();
    for job in [cluster.app.ended(&running), cluster.app.run(&spec)] {
        assert!(
            crate::cases::holds(
                &job["error"],
                &json!({"code": "unavailable", "detail": "scheduler does not answer"})
            ),
            "{job}"
        );
    }
    let small = cluster.app.run(&json!({"from": "many"}));
    assert_eq!(
        (&small["status"], &small["engine"]),
        (&json!("succeeded"), &json!("embedded"))
    );
}

#[test]
fn datasets_results_and_parts_can_be_in_a_bucket() {
    let server = S3Server::start();
    let variables = s3_variables(server.port);
    let mut cluster = Cluster::start(Some("s3://tables/joind"), &variables, "1GiB");
    let (spec, expected) = large_join(&cluster.app);
    let job = cluster.app.run(&spec);
    assert_eq!(job["engine"], "cluster", "{job}");
    cluster.app.restart();
    assert!(cluster.app.result(&job).body == expected);
    assert_eq!(cluster.app.count_files("files"), 0);

    for path in cluster.app.get("/v1/jobs").json()["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|job| job_path(job, ""))
    {
        cluster.app.call("DELETE", &path, "").ok();
    }
    ["a", "b"]
        .iter()
        .for_each(|name| _ = cluster.app.call("DELETE", &format!("/v1/datasets/{name}"), "").ok());
    until(|| cluster.app.get("/metrics").text().contains("joind_storage_bytes 0\n"));
}
