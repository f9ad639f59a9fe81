//! Real schedulers and executors, and a real S3 server: SeaweedFS's `weed`, which must be on the PATH.

use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::app::{App, Client, PATIENCE, Process, endless, job_path, joind, numbered};

/// A free port below those that the system hands out, so that no connection takes it meanwhile.
fn port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(0);
    let first = 10_000 + std::process::id() as u16 % 100 * 200;
    let mut ports = std::iter::repeat_with(|| first + NEXT.fetch_add(1, Ordering::Relaxed));
    ports.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

/// Waits for a program that says nothing when it is ready.
fn until(mut ready: impl FnMut() -> bool) {
    let start = Instant::now();
    while !ready() {
        assert!(start.elapsed() < PATIENCE);
        std::thread::sleep(Duration::from_millis(50));
    }
}

struct Cluster {
    app: App,
    executors: Vec<Process>,
    scheduler: Process,
    folder: TempDir,
}

impl Cluster {
    fn start(storage: Option<&str>, variables: &[(String, String)], memory: &str) -> Self {
        let (folder, address) = (TempDir::new().unwrap(), format!("127.0.0.1:{}", port()));
        let (url, mut command) = (format!("http://{address}"), joind());
        command.args(["scheduler", "--listen", &address, "--executor-timeout", "6s"]);
        let scheduler = Process::start(command.env("JOIND_LOG", "warn,joind=info,ballista_scheduler=info"));
        until(|| TcpStream::connect(&address).is_ok());
        let executor = |name: &str| {
            let (listen, tasks, mut command) = (format!("127.0.0.1:{}", port()), port().to_string(), joind());
            command.args(["executor", "--scheduler", &url, "--listen", &listen, "--task-port", &tasks, "--slots", "1"]);
            command.args(["--memory-limit", memory, "--work-dir"]).arg(folder.path().join(name));
            Process::start(command.envs(variables.iter().cloned()))
        };
        let executors = vec![executor("first"), executor("second")];
        scheduler.wait_for("register executor request", 2);
        let shared = folder.path().join("shared");
        let flags =
            ["--cluster", &url, "--storage", storage.unwrap_or(shared.to_str().unwrap()), "--cluster-above", "1MiB"];
        Self { app: App::start_in(TempDir::new().unwrap(), &flags, variables), executors, scheduler, folder }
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
    crate::random_joins::run_trials(&cluster.app, 50, 14, &["auto", "partitioned", "sort_merge"], "cluster");
    assert!(cluster.executors.iter().all(|executor| !executor.lines_with("task ended").is_empty()));
    let parts = std::fs::read_dir(cluster.folder.path().join("shared")).unwrap().map(|entry| entry.unwrap().path());
    let parts: Vec<_> = parts.filter(|path| path.extension().is_some()).collect();
    // A task of a job that has failed may still make its folder.
    assert!(std::fs::read_dir(&parts[0]).unwrap().count() < 10);
}

#[test]
fn executors_spill_within_their_memory() {
    let cluster = Cluster::start(None, &[], "256KiB");
    let jobs = crate::random_joins::run_trials(&cluster.app, 10, 1200, &["auto", "partitioned"], "cluster");
    assert!(jobs.iter().filter(|job| job["spilled_bytes"] != 0).count() * 2 > jobs.len());
}

#[test]
fn a_killed_executor_costs_no_row_and_doubles_none() {
    let mut cluster = Cluster::local();
    let (spec, expected) = large_join(&cluster.app);
    let job = cluster.app.submit(&spec);
    // By its second task, it holds shuffled rows that the other needs.
    cluster.executors[0].wait_for("task started", 2);
    cluster.executors[0].kill();
    let job = cluster.app.ended(&job);
    assert_eq!(job["engine"], "cluster", "{job}");
    assert!(cluster.app.result(&job).body == expected);
}

#[test]
fn a_cancel_reaches_the_executors() {
    let cluster = Cluster::local();
    let mut spec = endless(&cluster.app);
    spec["engine"] = json!("cluster");
    let job = cluster.app.submit(&spec);
    cluster.executors.iter().for_each(|executor| _ = executor.wait_for("task started", 1));
    cluster.app.call("POST", &job_path(&job, "/cancel"), "").ok();
    cluster.executors.iter().for_each(|executor| assert!(executor.wait_for("task ended", 1).contains("cancelled")));
}

#[test]
fn without_its_scheduler_a_job_fails_clearly_and_small_ones_still_run() {
    let mut cluster = Cluster::local();
    let mut spec = endless(&cluster.app);
    spec["engine"] = json!("cluster");
    let running = cluster.app.submit(&spec);
    cluster.executors[0].wait_for("task started", 1);
    cluster.scheduler.kill();
    for job in [cluster.app.ended(&running), cluster.app.run(&spec)] {
        assert!(
            crate::cases::holds(&job["error"], &json!({"code": "unavailable", "detail": "scheduler does not answer"})),
            "{job}"
        );
    }
    let small = cluster.app.run(&json!({"from": "many"}));
    assert_eq!((&small["status"], &small["engine"]), (&json!("succeeded"), &json!("embedded")));
}

/// An S3 server with the bucket `tables`, and the variables that reach it and nothing else.
fn s3_server(folder: &TempDir) -> (Process, Vec<(String, String)>) {
    let config = json!({"identities": [{"name": "test", "credentials": [{"accessKey": "test", "secretKey": "secret"}], "actions": ["Admin", "Read", "Write", "List"]}]});
    std::fs::write(folder.path().join("s3.json"), config.to_string()).unwrap();
    let (mut command, s3, filer) = (Command::new("weed"), port(), port());
    command.current_dir(folder).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    command.args([
        "server",
        "-dir=.",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-s3",
        "-s3.config=s3.json",
        "-master.volumeSizeLimitMB=64",
        "-volume.max=50",
    ]);
    for (role, own) in [("s3", s3), ("filer", filer), ("master", port()), ("volume", port())] {
        command.args([format!("-{role}.port={own}"), format!("-{role}.port.grpc={}", port())]);
    }
    let (server, filer) = (Process::start(&mut command), Client::new(&format!("http://127.0.0.1:{filer}")));
    until(|| filer.try_call("PUT", "/buckets/tables/ready", b"x").is_ok_and(|answer| answer.status < 300));
    until(|| TcpStream::connect(("127.0.0.1", s3)).is_ok());
    let endpoint = format!("http://127.0.0.1:{s3}");
    let variables =
        [("ENDPOINT", &*endpoint), ("ALLOW_HTTP", "true"), ("ACCESS_KEY_ID", "test"), ("SECRET_ACCESS_KEY", "secret")];
    (server, variables.map(|(name, value)| (format!("AWS_{name}"), value.into())).into())
}

#[test]
fn datasets_results_and_parts_can_be_in_a_bucket() {
    let folder = TempDir::new().unwrap();
    let (_server, variables) = s3_server(&folder);
    let mut cluster = Cluster::start(Some("s3://tables/joind"), &variables, "1GiB");
    let (spec, expected) = large_join(&cluster.app);
    let job = cluster.app.run(&spec);
    assert_eq!(job["engine"], "cluster", "{job}");
    cluster.app.restart();
    assert!(cluster.app.result(&job).body == expected);
    assert_eq!(cluster.app.count_files("files"), 0);

    for path in cluster.app.get("/v1/jobs").json()["items"].as_array().unwrap().iter().map(|job| job_path(job, "")) {
        cluster.app.call("DELETE", &path, "").ok();
    }
    ["a", "b"].iter().for_each(|name| _ = cluster.app.call("DELETE", &format!("/v1/datasets/{name}"), "").ok());
    cluster.app.restart();
    assert!(cluster.app.get("/metrics").text().contains("joind_storage_bytes 0\n"));
}
