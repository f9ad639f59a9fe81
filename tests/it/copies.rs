//! Of two servers from one data directory on one storage, neither removes a file that the other names.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::app::{App, until};
use crate::backup::back_up;
use crate::stored::change_catalog;

const ROWS: &str = "id,n\n1,5\n";
const IS_A_COPY: &str = "this data directory is a copy";

fn copy(from: &Path, to: &Path) {
    let status = Command::new("cp").arg("-R").arg(from.join(".")).arg(to).status();
    assert!(status.unwrap().success());
}

/// Deletes a dataset, and waits until its file is removed.
fn delete(app: &App, name: &str) {
    let stored = || {
        let metrics = app.get("/metrics").text();
        let line = metrics.lines().find(|line| line.starts_with("joind_storage_bytes "));
        line.unwrap().to_owned()
    };
    until(|| stored() != "joind_storage_bytes 0");
    let before = stored();
    app.call("DELETE", &format!("/v1/datasets/{name}"), "").ok();
    until(|| stored() != before);
}

fn neither_harms_the_other(storage: &str, variables: &[(String, String)]) {
    let flags = ["--storage", storage, "--stray-ttl", "0s"];
    for is_backup in [false, true] {
        let mut original = App::start_in(TempDir::new().unwrap(), &flags, variables);
        for name in ["a", "b"] {
            original.upload(name, ROWS);
        }
        let folder = TempDir::new().unwrap();
        original.process.terminate();
        if is_backup {
            let made = back_up(original.folder.path(), folder.path(), &flags[..2], variables);
            assert!(made.status.success(), "{made:?}");
        } else {
            copy(original.folder.path(), folder.path());
        }

        // The copy is the first to start, and so the only one that runs.
        let mut second = App::start_in(folder, &flags, variables);
        if is_backup {
            assert_eq!(second.count_files("files"), 0);
        }
        delete(&second, "a");
        second.upload("of_second", ROWS);
        second.process.kill();
        original.restart();
        delete(&original, "b");
        original.upload("of_original", ROWS);
        second.restart();

        for (app, names) in [(&original, ["a", "of_original"]), (&second, ["b", "of_second"])] {
            assert_eq!(names.map(|name| app.content(name)), [ROWS, ROWS]);
            assert!(app.process.lines_with(IS_A_COPY).is_empty());
        }
    }
}

#[test]
fn a_plain_copy_and_a_backup_get_folders_of_their_own() {
    let storage = TempDir::new().unwrap();
    neither_harms_the_other(storage.path().to_str().unwrap(), &[]);
}

mod bucket {
    use crate::bucket::{S3Server, s3_variables};

    #[test]
    #[ignore = "it needs SeaweedFS, which .ci/run installs"]
    fn a_plain_copy_and_a_backup_get_folders_of_their_own() {
        let server = S3Server::start();
        super::neither_harms_the_other("s3://tables/joind", &s3_variables(server.port));
    }
}

/// A server with the datasets `a` and `b`, and its folder in the storage.
fn start(storage: &TempDir) -> (App, PathBuf) {
    let app = App::start(&["--storage", storage.path().to_str().unwrap(), "--stray-ttl", "0s"]);
    for name in ["a", "b"] {
        app.upload(name, ROWS);
    }
    let folder = fs::read_dir(storage.path()).unwrap().next().unwrap().unwrap().path();
    (app, folder)
}

fn count(folder: &Path) -> usize {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name());
    entries
        .filter(|name| !name.to_string_lossy().starts_with("owner"))
        .count()
}

#[test]
fn an_earlier_state_of_the_very_same_directory_is_known_for_a_copy() {
    let (storage, earlier) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let (mut app, folder) = start(&storage);
    app.process.terminate();
    copy(app.folder.path(), earlier.path());
    app.restart();
    app.upload("later", ROWS);
    app.process.terminate();
    for log in ["catalog.sqlite-wal", "catalog.sqlite-shm"] {
        _ = fs::remove_file(app.folder.path().join(log));
    }
    copy(earlier.path(), app.folder.path());
    app.restart();
    app.process.wait_for(IS_A_COPY, 1);
    delete(&app, "a");
    assert_eq!((app.content("b").as_str(), count(&folder)), (ROWS, 3));
}

#[test]
fn a_server_whose_folder_is_taken_over_removes_nothing_and_moves_out() {
    let storage = TempDir::new().unwrap();
    let (app, folder) = start(&storage);
    fs::write(folder.join("owner"), "another server's token").unwrap();
    // It may start again before it has answered.
    _ = app.try_call("DELETE", "/v1/datasets/a", b"");
    let line: serde_json::Value = serde_json::from_str(&app.process.wait_for("\"listening\"", 2)).unwrap();
    let again = crate::app::Client::new(line["url"].as_str().unwrap());
    assert_eq!(count(&folder), 2);
    fs::remove_dir_all(folder).unwrap();
    assert_eq!(again.content("b"), ROWS);
}

#[test]
fn a_directory_that_was_moved_keeps_its_folder_once_that_has_no_owner() {
    let (storage, moved) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let (mut app, folder) = start(&storage);
    app.process.terminate();
    copy(app.folder.path(), moved.path());
    fs::remove_file(folder.join("owner")).unwrap();
    let app = App::start_in(moved, &["--storage", storage.path().to_str().unwrap()], &[]);
    delete(&app, "a");
    assert_eq!((count(storage.path()), count(&folder)), (1, 1));
}

#[test]
fn a_copy_leaves_a_folder_alone_whose_owner_could_not_yet_claim_it() {
    let (storage, copied) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let (mut app, folder) = start(&storage);
    app.process.terminate();
    // As after a start at which the storage was too slow to take the first token.
    fs::remove_file(folder.join("owner")).unwrap();
    change_catalog(
        &app.folder,
        r#"UPDATE settings SET value = replace(value, '"is_placed":true', '"is_placed":false')"#,
    );
    copy(app.folder.path(), copied.path());
    let second = App::start_in(copied, &["--storage", storage.path().to_str().unwrap()], &[]);
    delete(&second, "a");
    app.restart();
    assert_eq!((app.content("a").as_str(), count(&folder)), (ROWS, 2));
}
