//! Keys, workspaces, links, and what a server without keys refuses.

use serde_json::json;

use crate::app::{App, Client, job_path, joind};

fn with_key(app: &App, arguments: &[&str]) -> (String, Client) {
    let key = app.keys(&[&["create", "--workspace"], arguments].concat());
    (key.clone(), app.with("authorization", &format!("Bearer {key}")))
}

#[test]
fn a_server_without_keys_serves_only_this_machine() {
    let app = App::start(&["--cors-origin", "https://board.example"]);
    assert_eq!(app.with("host", "joind.example").get("/v1/jobs").code(), "forbidden");
    assert_eq!(
        app.with("origin", "https://other.example").get("/v1/jobs").code(),
        "forbidden"
    );
    let allowed = app.with("origin", "https://board.example").get("/v1/jobs").ok();
    assert_eq!(allowed.headers["access-control-allow-origin"], "https://board.example");

    let folder = tempfile::tempdir().unwrap();
    let open = joind()
        .args(["--listen", "0.0.0.0:0", "--data-dir"])
        .arg(folder.path())
        .output()
        .unwrap();
    assert!(String::from_utf8_lossy(&open.stderr).contains("--no-auth"), "{open:?}");
}

#[test]
fn workspaces_are_apart_and_a_read_only_key_changes_nothing() {
    let app = App::start(&[]);
    let ((_, red), (_, blue), (_, reader)) = (
        with_key(&app, &["red"]),
        with_key(&app, &["blue"]),
        with_key(&app, &["red", "--read-only"]),
    );
    assert_eq!(app.get("/v1/datasets").code(), "unauthorized");
    red.upload("table", "id,n\n1,1\n");
    let job = red.run(&json!({"from": "table"}));
    assert_eq!(
        (
            blue.get("/v1/datasets/table").status,
            blue.get(&job_path(&job, "")).status
        ),
        (404, 404)
    );
    assert_eq!(reader.result(&job).text(), "id,n\n1,1\n");
    assert_eq!(reader.call("DELETE", "/v1/datasets/table", "").code(), "forbidden");
}

#[test]
fn a_link_opens_one_file_until_its_key_is_revoked_and_is_never_logged() {
    let app = App::start(&[]);
    let (key, owner) = with_key(&app, &["red"]);
    owner.upload("table", "id,n\n1,1\n");
    let link = owner.call("POST", "/v1/datasets/table/links", "").ok().json()["url"]
        .as_str()
        .unwrap()
        .to_owned();
    assert_eq!(app.get(&link).text(), "id,n\n1,1\n");
    assert_eq!(app.get(&link.replace("/content", "/rows")).status, 401);
    app.keys(&["revoke", &key]);
    assert_eq!((app.get(&link).status, owner.get("/v1/jobs").status), (401, 401));
    app.process.wait_for("/v1/jobs", 1);
    for secret in [&key, link.rsplit('.').next().unwrap()] {
        assert_eq!(app.process.lines_with(secret), [""; 0]);
    }
}

#[test]
fn a_backlog_does_not_starve_another_workspace() {
    let app = App::start(&["--workers", "1"]);
    let ((_, busy), (_, other)) = (with_key(&app, &["busy"]), with_key(&app, &["other"]));
    let spec = crate::app::endless(&busy);
    let backlog = [(); 3].map(|()| busy.submit(&spec));
    other.upload("table", "id,n\n1,1\n");
    let job = other.submit(&json!({"from": "table"}));
    busy.call("POST", &job_path(&backlog[0], "/cancel"), "").ok();
    assert_eq!(other.ended(&job)["status"], "succeeded");
}
