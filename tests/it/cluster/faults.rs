//! Executors that die or are cut off, a bucket that fails, a cancel, and a scheduler that is gone.

use std::collections::BTreeMap;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::network::{Network, set_link};
use super::{Cluster, Executor, REGISTERED, Setup, parquet_file};
use crate::app::{endless, job_path, numbered, until};
use crate::bucket::{Fault, Proxy, s3_variables};

const STAGE_KINDS: [&str; 10] = [
    "count", "distinct", "group", "join", "merge", "range", "read", "scan", "send", "sort",
];

/// A job with every kind of stage, from two folders to a partitioned one and a dataset.
struct Sweep {
    cluster: Cluster,
    expected: [String; 3],
    /// The last stage of each kind.
    stages: Vec<String>,
}

fn spec(engine: &str) -> Value {
    json!({
        "from": {"connection": "lake", "path": "a/", "as": "a"},
        "joins": [{"connection": "lake", "path": "b/", "as": "b", "type": "full", "on": "id"}],
        "group_by": ["name", "b", "year"],
        "select": ["name", "b", "year", {"expr": "sum(amount)", "as": "total"}],
        "order_by": ["total"], "distinct_on": ["name", "total"], "report": true, "engine": engine,
        "output": {"format": "parquet", "partition_by": ["year"]},
        "send_to": {"connection": "lake", "path": "out/", "mode": "replace"},
        "save_as": {"name": "saved", "mode": "replace"},
    })
}

/// The rows in the folder, those in the dataset, and the report.
fn outputs(cluster: &Cluster, job: &Value) -> [String; 3] {
    assert_eq!(job["status"], "succeeded", "{job}");
    let sent = cluster.run_on("embedded", &json!({"from": {"connection": "lake", "path": "out/"}}));
    let report = cluster.app.get(&job_path(job, "/report")).ok();
    [
        cluster.app.result(&sent).text(),
        cluster.app.content("saved"),
        report.text(),
    ]
}

impl Sweep {
    fn start(setup: Setup) -> Self {
        let cluster = Cluster::start(Setup {
            flags: &["--cluster-task-size", "256KiB"],
            ..setup
        });
        for year in [2023, 2024] {
            let ids = (0..6000).map(|row| (row * 7 + year) % 3000);
            cluster.put(&format!("a/year={year}/part.parquet"), parquet_file(ids));
            let ids = (0..2000).map(|row| row * 2 + year as usize % 2);
            cluster.put(&format!("b/{year}.csv"), numbered("b", ids));
        }
        let expected = outputs(&cluster, &cluster.app.run(&spec("embedded")));
        assert!(outputs(&cluster, &cluster.app.run(&spec("cluster"))) == expected);
        let mut started = cluster.logged("task started");
        started.sort_by_key(|line| line["timestamp"].to_string());
        let by_kind = |line: &Value| {
            let stage = line["stage"].as_str().unwrap().to_owned();
            (stage.split(' ').next().unwrap().to_owned(), stage)
        };
        let stages = BTreeMap::from_iter(started.iter().map(by_kind));
        assert!(stages.keys().eq(STAGE_KINDS), "{stages:?}");
        Self {
            cluster,
            expected,
            stages: stages.into_values().collect(),
        }
    }

    /// Runs the job for each stage, and calls `strike` with an executor on which a task of it has reached `moment`.
    /// `mend` is called once the job has ended.
    fn run(&mut self, moment: &str, strike: impl Fn(&mut Cluster, usize), mend: impl Fn(&mut Cluster, usize)) {
        let cluster = &mut self.cluster;
        for stage in (0..crate::random_joins::scale()).flat_map(|_| &self.stages) {
            let line = format!(r#""task {moment}","stage":"{stage}""#);
            let (victim, job) = cluster.first_to_log(&line, || cluster.app.submit(&spec("cluster")));
            strike(cluster, victim);
            let job = cluster.app.ended(&job);
            println!("{line}: {} attempts", job["attempts"]);
            assert!(outputs(cluster, &job) == self.expected, "{line}: {job}");
            mend(cluster, victim);
        }
    }
}

fn kill(cluster: &mut Cluster, victim: usize) {
    cluster.executors.remove(victim).process.kill();
}

#[test]
fn an_executor_that_is_killed_as_a_task_starts_costs_no_row_and_doubles_none() {
    Sweep::start(Setup::default()).run("started", kill, |cluster, _| cluster.add_executor());
}

#[test]
fn nor_does_one_that_is_replaced_as_a_task_ends() {
    let replace = |cluster: &mut Cluster, victim| {
        kill(cluster, victim);
        cluster.add_executor();
    };
    Sweep::start(Setup::default()).run("ended", replace, |_, _| ());
}

#[test]
#[ignore = "it runs under .ci/with-namespaces"]
fn on_hosts_of_their_own_executors_may_be_killed_or_cut_off() {
    let mut sweep = Sweep::start(Setup {
        in_bucket: true,
        network: Network::Namespaces(0),
        has_tls: true,
        ..Setup::default()
    });
    sweep.run("ended", kill, |cluster, _| cluster.add_executor());
    let cut = |cluster: &mut Cluster, victim: usize| set_link(&cluster.executors[victim].host, false);
    let restore = |cluster: &mut Cluster, victim: usize| {
        set_link(&cluster.executors[victim].host, true);
        let tasks = || cluster.executors[victim].process.lines_with("task started").len();
        let before = tasks();
        until(|| {
            cluster.run_on("cluster", &json!({"from": "saved"}));
            tasks() > before
        });
    };
    sweep.run("started", cut, restore);
}

#[test]
fn an_executor_that_was_taken_for_dead_comes_back_and_ends_on_a_signal() {
    let mut cluster = Cluster::without_executors(Setup::default());
    cluster.add_executor();
    cluster.app.upload("t", numbered("name", 0..10));
    let process = &mut cluster.executors[0].process;
    process.signal(Signal::STOP);
    cluster.scheduler.wait_for("heartbeat timed out", 1);
    process.signal(Signal::CONT);
    cluster.scheduler.wait_for(REGISTERED, 2);
    cluster.run_on("cluster", &json!({"from": "t"}));
    let process = &mut cluster.executors[0].process;
    process.terminate();
    assert_eq!(process.lines_with("starts again").len(), 1);
}

#[test]
fn a_task_tries_again_where_the_bucket_fails() {
    let mut cluster = Cluster::without_executors(Setup {
        in_bucket: true,
        ..Setup::default()
    });
    let proxy = Proxy::default();
    cluster.variables = s3_variables(proxy.listen(cluster.s3.as_ref().unwrap().port));
    cluster.add_executor();
    cluster.put("t.csv", numbered("name", 0..30_000));
    let spec = json!({
        "from": {"connection": "lake", "path": "t.csv"},
        "send_to": {"connection": "lake", "path": "out/", "mode": "replace"},
    });
    // The client of S3 gives up at once on this status. Each round lets one more request through first.
    for passing in 0.. {
        proxy.plan_after(passing, Fault::Status(400), 1);
        let job = cluster.run_on("cluster", &spec);
        let has_failed = proxy.met() == 1;
        proxy.plan(Fault::Drop, 0);
        assert_eq!(job["attempts"], 1, "request {passing}");
        let sent = cluster.run_on("embedded", &json!({"from": {"connection": "lake", "path": "out/"}}));
        assert!(cluster.app.result(&sent).text() == numbered("name", 0..30_000));
        if !has_failed {
            assert!(passing > 10);
            break;
        }
    }
}

#[test]
fn a_cancel_reaches_the_executors() {
    let cluster = Cluster::start(Setup::default());
    let mut spec = endless(&cluster.app);
    spec["engine"] = json!("cluster");
    // There are more rounds than slots, so each cancel must also give its slots back.
    for _ in 0..4 {
        let (_, job) = cluster.first_to_log("task started", || cluster.app.submit(&spec));
        cluster.app.call("POST", &job_path(&job, "/cancel"), "").ok();
        // Any executor may have got a task, and only one whose slice has no rows ends by itself.
        until(|| cluster.logged("task ended").len() == cluster.logged("task started").len());
    }
}

#[test]
fn without_its_scheduler_a_job_fails_clearly_and_small_ones_still_run() {
    let mut cluster = Cluster::start(Setup::default());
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
    for Executor { process, .. } in &mut cluster.executors {
        process.wait_for(r#""executing""#, 2);
        assert!(process.child.try_wait().unwrap().is_none());
    }
}
