//! `joind backup` gives a whole data directory, or nothing.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Output;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;
use tempfile::TempDir;

use crate::app::{App, joind, numbered};

pub fn back_up(data: &Path, folder: &Path, flags: &[&str], variables: &[(String, String)]) -> Output {
    let mut command = joind();
    command.arg("backup").arg(folder).arg("--data-dir").arg(data);
    command.args(flags).envs(variables.iter().cloned()).output().unwrap()
}

fn backup_of(app: &App, flags: &[&str]) -> TempDir {
    let folder = TempDir::new().unwrap();
    let made = back_up(app.folder.path(), folder.path(), flags, &[]);
    assert!(made.status.success(), "{made:?}");
    folder
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let found = fs::read_dir(folder).unwrap();
    found.map(|entry| entry.unwrap().path()).collect()
}

struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

#[test]
fn a_backup_of_a_busy_server_is_of_one_moment_and_needs_no_storage() {
    let storage = TempDir::new().unwrap();
    let flags = ["--storage", storage.path().to_str().unwrap()];
    let app = App::start(&flags);
    app.upload("log", "n,m\n0,0\n");
    app.upload("last", "n,m\n0,0\n");
    let job = app.run(&json!({"from": "log"}));
    let (client, is_done) = (app.client.clone(), AtomicBool::new(false));
    let backups: Vec<_> = std::thread::scope(|scope| {
        // Each round releases a file, and gives compaction one more to merge.
        scope.spawn(|| {
            for n in (1..).take_while(|_| !is_done.load(Ordering::Relaxed)) {
                let row = format!("n,m\n{n},{n}\n");
                client.call("POST", "/v1/datasets/log/rows", &row).ok();
                client.upload("last", &row);
            }
        });
        let _done = SetOnDrop(&is_done);
        (0..5).map(|_| backup_of(&app, &flags)).collect()
    });
    drop((app, storage));
    for folder in backups {
        let copy = App::start_in(folder, &[], &[]);
        let numbers = |name: &str| -> Vec<usize> {
            let content = copy.content(name);
            let cells = content.lines().skip(1).map(|line| line.split_once(',').unwrap().0);
            cells.map(|cell| cell.parse().unwrap()).collect()
        };
        let (log, last) = (numbers("log"), numbers("last")[0]);
        assert_eq!(log, Vec::from_iter(0..log.len()));
        assert!((last + 1..=last + 2).contains(&log.len()), "{last} {log:?}");
        assert_eq!(copy.result(&job).text(), "n,m\n0,0\n");
    }
}

#[test]
fn no_file_is_removed_until_the_backup_has_ended() {
    let app = App::start(&[]);
    for name in ["a", "b"] {
        app.upload(name, "id,n\n1,1\n");
    }
    let lock = File::open(app.folder.path().join("backup.lock")).unwrap();
    lock.lock_shared().unwrap();
    app.call("DELETE", "/v1/datasets/a", "").ok();
    assert_eq!(app.count_files("files"), 2);
    lock.unlock().unwrap();
    app.call("DELETE", "/v1/datasets/b", "").ok();
    crate::app::until(|| app.count_files("files") == 0);
}

#[test]
fn a_backup_has_the_keys_and_the_uploads_that_are_under_way() {
    let app = App::start(&[]);
    let bearer = format!("Bearer {}", app.keys(&["create", "--workspace", "w"]));
    let tus = |app: &App| app.with("authorization", &bearer).with("tus-resumable", "1.0.0");
    let send = |app: &App, path: &str, offset: &str, bytes: &str| {
        let client = tus(app).with("content-type", "application/offset+octet-stream");
        client.with("upload-offset", offset).call("PATCH", path, bytes).ok();
    };
    let created = tus(&app)
        .with("upload-length", "9")
        .call("POST", "/v1/uploads", "")
        .ok();
    let path = created.headers["location"].to_str().unwrap();
    send(&app, path, "0", "id,n\n");

    let folder = TempDir::new().unwrap();
    fs::remove_dir(folder.path()).unwrap();
    let made = back_up(app.folder.path(), folder.path(), &[], &[]);
    assert!(made.status.success(), "{made:?}");
    let copy = App::start_in(folder, &[], &[]);
    assert_eq!(copy.get("/v1/datasets").status, 401);
    send(&copy, path, "5", "1,5\n");
    let uploads = entries(&copy.folder.path().join("uploads"));
    assert_eq!(fs::read_to_string(&uploads[0]).unwrap(), "id,n\n1,5\n");
}

#[test]
fn a_backup_that_fails_leaves_nothing() {
    let app = App::start(&[]);
    app.upload("t", numbered("name", 0..1000));
    let file = entries(&app.folder.path().join("files")).remove(0);
    let parent = TempDir::new().unwrap();
    let fails_with = |data: &Path, text: &str| {
        for folder in [parent.path().join("new"), parent.path().to_owned()] {
            let failed = back_up(data, &folder, &[], &[]);
            assert!(!failed.status.success());
            assert!(String::from_utf8_lossy(&failed.stderr).contains(text), "{failed:?}");
            assert!(entries(parent.path()).is_empty());
        }
    };
    let mut bytes = fs::read(&file).unwrap();
    bytes[1000] ^= 1;
    fs::write(&file, bytes).unwrap();
    fails_with(app.folder.path(), "dataset t");
    fs::remove_file(&file).unwrap();
    fails_with(app.folder.path(), "--storage");
    fails_with(&parent.path().join("mistyped"), "--data-dir");
}

#[test]
fn a_backup_replaces_nothing_but_what_a_killed_one_left() {
    let app = App::start(&[]);
    app.upload("t", "id,n\n1,1\n");
    let folder = TempDir::new().unwrap();
    fs::create_dir_all(folder.path().join(".joind-unfinished/data/files")).unwrap();
    let attempt = || back_up(app.folder.path(), folder.path(), &[], &[]);
    assert!(attempt().status.success());
    assert!(!folder.path().join(".joind-unfinished").exists());
    assert!(String::from_utf8_lossy(&attempt().stderr).contains("is not empty"));
    assert_eq!(App::start_in(folder, &[], &[]).content("t"), "id,n\n1,1\n");
}

#[tokio::test]
async fn a_backup_keeps_the_format_of_an_older_joind() {
    for version in 1..=3_i64 {
        let (old, folder) = (crate::stored::copy_of(&format!("v{version}")), TempDir::new().unwrap());
        let made = back_up(old.path(), folder.path(), &[], &[]);
        assert!(made.status.success(), "{made:?}");
        let path = folder.path().join("catalog.sqlite");
        let catalog = sqlx::SqlitePool::connect(path.to_str().unwrap()).await.unwrap();
        let query = sqlx::query_scalar("SELECT max(version) FROM _sqlx_migrations");
        let kept: i64 = query.fetch_one(&catalog).await.unwrap();
        catalog.close().await;
        assert_eq!(kept, version);
        assert_eq!(App::start_in(folder, &[], &[]).content("saved").lines().count(), 4);
    }
}
