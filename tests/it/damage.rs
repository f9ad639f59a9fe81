//! Stored data that was changed or lost is never served as whole, and is never made worse.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::json;
use tempfile::TempDir;

use crate::app::{App, Process, job_path, joind, numbered};

fn stored_files(app: &App) -> Vec<PathBuf> {
    fs::read_dir(app.folder.path().join("files"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect()
}

fn check(folder: &Path) -> Output {
    joind().arg("check").arg("--data-dir").arg(folder).output().unwrap()
}

async fn change_catalog(folder: &Path, statement: &'static str) {
    let catalog = sqlx::SqlitePool::connect(folder.join("catalog.sqlite").to_str().unwrap())
        .await
        .unwrap();
    sqlx::query(statement).execute(&catalog).await.unwrap();
    catalog.close().await;
}

#[test]
fn every_changed_byte_of_every_stored_file_is_noticed() {
    let app = App::start(&[]);
    app.upload("pay?on_bad_row=skip", "id,amount\n1,1000.00\n2,3,4\n");
    app.upload("typed", app.get("/v1/datasets/pay/content?format=parquet").body);
    let job = app.run(&json!({"from": "pay"}));
    let paths = ["pay/content", "pay/rejects", "typed/content"].map(|path| format!("/v1/datasets/{path}"));
    let paths = [&paths[..], &[job_path(&job, "/result"), job_path(&job, "/rows")]].concat();
    let whole: Vec<_> = paths.iter().map(|path| app.get(path).ok().body).collect();
    assert!(check(app.folder.path()).status.success());

    for file in stored_files(&app) {
        let original = fs::read(&file).unwrap();
        let flipped = |at: usize| [&original[..at], &[original[at] ^ (1 << (at % 8))], &original[at + 1..]].concat();
        let step = original.len().div_ceil(100);
        let cut = [original[..original.len() - 1].to_vec(), Vec::new()];
        for damaged in (0..original.len()).step_by(step).map(flipped).chain(cut) {
            fs::write(&file, damaged).unwrap();
            let answers = paths.iter().map(|path| app.get(path)).zip(&whole);
            let changed: Vec<_> = answers.filter(|(answer, whole)| answer.body != **whole).collect();
            let [(answer, _)] = &changed[..] else {
                panic!("{} answers changed", changed.len())
            };
            assert_eq!(answer.code(), "storage_damaged");
            assert!(
                ["dataset pay", "dataset typed", "The job"]
                    .iter()
                    .any(|owner| answer.text().contains(owner))
            );
        }
        let checked = check(app.folder.path());
        let name = file.file_name().unwrap().to_str().unwrap();
        assert!(
            !checked.status.success() && String::from_utf8_lossy(&checked.stdout).contains(name),
            "{checked:?}"
        );
        fs::write(&file, original).unwrap();
    }
}

#[test]
fn a_job_on_a_damaged_dataset_fails_and_the_dataset_can_be_deleted() {
    let app = App::start(&[]);
    app.upload("pay", "id,amount\n1,1000.00\n");
    fs::remove_file(&stored_files(&app)[0]).unwrap();
    assert_eq!(app.run(&json!({"from": "pay"}))["error"]["code"], "storage_damaged");
    app.call("DELETE", "/v1/datasets/pay", "").ok();
}

#[test]
fn without_its_catalog_the_server_does_not_start_and_removes_nothing() {
    let mut app = App::start(&[]);
    app.upload("table", "id,n\n1,1\n");
    app.process.kill();
    let catalog = app.folder.path().join("catalog.sqlite");
    for is_empty in [false, true] {
        for suffix in ["", "-wal", "-shm"] {
            _ = fs::remove_file(format!("{}{suffix}", catalog.display()));
        }
        if is_empty {
            fs::write(&catalog, "").unwrap();
        }
        let refused = joind()
            .args(["--listen", "127.0.0.1:0", "--data-dir"])
            .arg(app.folder.path())
            .output()
            .unwrap();
        assert!(
            String::from_utf8_lossy(&refused.stderr).contains("Restore catalog.sqlite"),
            "{refused:?}"
        );
        assert_eq!(app.count_files("files"), 1);
    }
}

#[test]
fn the_files_of_lost_commits_are_set_aside_for_the_stated_time() {
    let mut app = App::start(&[]);
    app.process.terminate();
    app.restart();
    app.upload("table", "id,n\n1,1\n");
    app.process.kill();
    fs::remove_file(app.folder.path().join("catalog.sqlite-wal")).unwrap();
    app.restart();
    assert!(app.process.wait_for("is set aside", 1).contains("7days"));
    assert_eq!(
        (app.get("/v1/datasets/table").status, app.count_files("files")),
        (404, 1)
    );

    app.process.kill();
    let app = App::start_in(app.folder, &["--stray-ttl", "0s"], &[]);
    app.process.wait_for("was set aside is removed", 1);
    assert_eq!(app.count_files("files"), 0);
}

#[test]
fn files_that_joind_did_not_write_stay() {
    let folder = TempDir::new().unwrap();
    for own in ["temp", "files"] {
        fs::create_dir(folder.path().join(own)).unwrap();
        fs::write(folder.path().join(own).join("notes.txt"), "mine").unwrap();
    }
    let mut app = App::start_in(folder, &["--stray-ttl", "0s"], &[]);
    app.restart();
    assert_eq!((app.count_files("temp"), app.count_files("files")), (1, 1));
}

#[test]
fn the_server_and_keys_create_can_start_together_on_a_new_directory() {
    for _ in 0..20 {
        let folder = TempDir::new().unwrap();
        let data = folder.path().join("data");
        let server = Process::start(joind().args(["--listen", "127.0.0.1:0", "--data-dir"]).arg(&data));
        let made = joind()
            .args(["keys", "create", "--workspace", "w", "--data-dir"])
            .arg(&data)
            .output()
            .unwrap();
        assert!(made.status.success(), "{made:?}");
        server.wait_for("\"listening\"", 1);
    }
}

#[tokio::test]
async fn a_row_that_cannot_be_decoded_fails_alone_and_can_be_deleted() {
    let mut app = App::start(&[]);
    for name in ["bad", "good"] {
        app.upload(name, "id,n\n1,1\n");
    }
    let job = app.run(&json!({"from": "good"}));
    app.process.kill();
    change_catalog(app.folder.path(), "UPDATE datasets SET body = '{' WHERE name = 'bad'").await;
    change_catalog(app.folder.path(), "UPDATE jobs SET body = '[', status = 'queued'").await;
    app.restart();
    assert_eq!(app.get("/v1/datasets/bad").code(), "storage_damaged");
    assert!(app.get("/v1/datasets").ok().text().contains("good"));
    assert_eq!(app.run(&json!({"from": "good"}))["status"], "succeeded");
    assert_eq!(
        app.get("/v1/jobs").json()["items"][1]["error"]["code"],
        "storage_damaged"
    );
    app.call("DELETE", "/v1/datasets/bad", "").ok();
    app.call("DELETE", &job_path(&job, ""), "").ok();
    assert!(check(app.folder.path()).status.success());
}

#[test]
#[ignore = "it mounts a small disk in a user namespace, which .ci/run asks for where the system allows it"]
fn deleting_works_on_a_full_disk() {
    let folder = TempDir::new().unwrap();
    let script = r#"mount -t tmpfs -o size=8m none "$1" && exec "$2" --listen 127.0.0.1:0 --data-dir "$1""#;
    let mut command = Command::new("unshare");
    command.args(["--user", "--map-root-user", "--mount", "sh", "-c", script, "sh"]);
    let process = Process::start(command.arg(folder.path()).arg(env!("CARGO_BIN_EXE_joind")));
    let client = process.client();
    for round in 0..3 {
        let mut names = Vec::new();
        for rows in [40_000, 2_000, 1] {
            loop {
                let name = format!("/v1/datasets/t{round}_{}", names.len());
                let answer = client.call("PUT", &name, numbered("name", 0..rows));
                if answer.status != 201 {
                    assert_eq!(answer.code(), "storage_full");
                    break;
                }
                names.push(name);
            }
        }
        assert!(!names.is_empty());
        // The smallest go first, since they free the least.
        names
            .iter()
            .rev()
            .for_each(|name| _ = client.call("DELETE", name, "").ok());
    }
}
