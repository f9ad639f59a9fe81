//! Large jobs, the quota, and executors of another build.

use serde_json::json;

use super::{Cluster, Setup};
use crate::app::{JOIND, job_path, numbered, until};
use crate::cases::holds;

#[test]
fn a_table_of_many_wide_appends_is_submitted() {
    let cluster = Cluster::start(Setup::default());
    let line = |cell: &dyn Fn(usize) -> String| Vec::from_iter((0..100).map(cell)).join(",") + "\n";
    let header = line(&|column| format!("a_column_with_a_long_name_{column}"));
    // A union is never compacted, so the job has all 250 segments.
    for number in 0..250 {
        let row = line(&|column| (number * column).to_string());
        cluster.app.upload(&format!("day_{number:03}"), header.clone() + &row);
    }
    let union = |alias| json!({"union": ["day_*"], "as": alias, "on": "a_column_with_a_long_name_1"});
    let spec = json!({"from": {"union": ["day_*"]}, "joins": [union("b"), union("c")]});
    let [embedded, distributed] = ["embedded", "cluster"].map(|engine| cluster.run_on(engine, &spec));
    assert!(cluster.app.result(&embedded).body == cluster.app.result(&distributed).body);
}

#[test]
fn a_stage_of_the_most_tasks_leaves_the_scheduler_small() {
    let cluster = Cluster::start(Setup {
        flags: &["--cluster-task-size", "1"],
        ..Setup::default()
    });
    cluster.app.upload("t", numbered("name", 0..1000));
    let job = cluster.run_on("cluster", &json!({"from": "t"}));
    assert!(job["engine_reason"].as_str().unwrap().contains("2048 tasks"), "{job}");
    assert_eq!(cluster.app.result(&job).text(), numbered("name", 0..1000));
    let status = std::fs::read_to_string(format!("/proc/{}/status", cluster.scheduler.child.id())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    let kibibytes: u64 = peak.trim().trim_end_matches(" kB").parse().unwrap();
    assert!(kibibytes < 300 << 10, "{peak}");
}

#[test]
fn parts_count_towards_the_quota_and_are_removed() {
    let cluster = Cluster::start(Setup {
        flags: &["--max-storage", "3MiB", "--cluster-task-size", "256KiB"],
        ..Setup::default()
    });
    cluster.app.upload("t", numbered("name", 0..60_000));
    let before = cluster.stored_bytes();
    let files = || std::fs::read_dir(cluster.folder.path().join("shared")).unwrap();
    let folder = files()
        .map(|entry| entry.unwrap().path())
        .find(|path| path.is_dir())
        .unwrap();
    let count_files = || std::fs::read_dir(&folder).unwrap().count();
    let files_before = count_files();
    // It keeps nothing, but the rows of its sort lie in the storage for a while. No task's pass the quota alone.
    let spec = json!({"from": "t", "order_by": ["name"], "output": {"format": "none"}, "engine": "cluster"});
    let job = cluster.app.run(&spec);
    assert_eq!(job["error"]["code"], "storage_full", "{job}");
    let are_removed = || cluster.stored_bytes() == before && count_files() == files_before;
    until(are_removed);
    let mut smaller = spec.clone();
    smaller["where"] = json!("id < 9000");
    let job = cluster.run_on("cluster", &smaller);
    cluster.app.call("DELETE", &job_path(&job, ""), "").ok();
    until(are_removed);
}

#[test]
fn an_executor_of_another_build_of_the_same_version_is_refused() {
    let mut cluster = Cluster::without_executors(Setup::default());
    let other = cluster.folder.path().join("joind");
    // Another process makes the copy, so that no child of this one inherits it open for writing.
    let mut copy = std::process::Command::new("sh");
    copy.args(["-c", r#"cp "$0" "$1" && echo >> "$1""#, JOIND]).arg(&other);
    assert!(copy.status().unwrap().success());
    cluster.add_executor_of(other);
    cluster.app.upload("t", numbered("name", 0..10));
    let job = cluster.app.run(&json!({"from": "t", "engine": "cluster"}));
    let refusal = json!({"code": "unavailable", "detail": "Run one build on all"});
    assert!(holds(&job["error"], &refusal), "{job}");
}
