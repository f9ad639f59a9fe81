//! Keys, workspaces, links, and what a server without keys refuses.

use chrono::{DateTime, TimeDelta, Utc};
use serde_json::json;

use crate::app::{App, Client, job_path, joind};
use crate::requests::routes;

fn with_key(app: &App, arguments: &[&str]) -> (String, Client) {
    let key = app.keys(&[&["create", "--workspace"], arguments].concat());
    (key.clone(), app.with("authorization", &format!("Bearer {key}")))
}

fn link(owner: &Client, path: &str) -> String {
    owner.call("POST", path, "").ok().json()["url"].as_str().unwrap().into()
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
    let link = link(&owner, "/v1/datasets/table/links");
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
fn a_link_lasts_for_its_ttl_of_at_most_a_week() {
    let app = App::start(&[]);
    app.upload("table", "id,n\n1,1\n");
    let job = app.run(&json!({"from": "table"}));
    for route in ["/v1/datasets/table/links".to_owned(), job_path(&job, "/links")] {
        for (query, life) in [("", TimeDelta::hours(1)), ("?ttl=7d", TimeDelta::days(7))] {
            let before = Utc::now() - TimeDelta::milliseconds(1);
            let made = app.call("POST", &format!("{route}{query}"), "").ok().json();
            let end: DateTime<Utc> = made["expires_at"].as_str().unwrap().parse().unwrap();
            assert!((before..Utc::now()).contains(&(end - life)), "{made}");
            assert_eq!(app.get(made["url"].as_str().unwrap()).text(), "id,n\n1,1\n");
        }
        assert_eq!(app.get(&link(&app, &format!("{route}?ttl=1ns"))).code(), "unauthorized");
        for ttl in ["0s", "7d1s", "soon"] {
            let refusal = app.call("POST", &format!("{route}?ttl={ttl}"), "");
            assert_eq!(refusal.code(), "invalid_request", "{ttl}");
        }
    }
}

#[test]
fn a_link_to_unmatched_rows_gives_no_others() {
    let app = App::start(&[]);
    app.upload("a", "id,n\n1,1\n");
    app.upload("b", "id,m\n2,2\n");
    let job = app.run(&json!({"from": "a", "joins": [{"dataset": "b", "on": "id"}], "report": true}));
    let left = link(&app, &job_path(&job, "/links?side=left"));
    assert_eq!(app.get(&format!("{left}&format=tsv")).text(), "id\tn\n1\t1\n");
    for altered in [left.replace("side=left", "side=right"), format!("{left}&join=1")] {
        assert_eq!(app.get(&altered).code(), "unauthorized");
    }
}

#[test]
fn the_errors_of_a_link_name_nothing_else() {
    let app = App::start(&[]);
    let (_, owner) = with_key(&app, &["red"]);
    owner.upload("secret_table", "id,secret_column\n1,secret_value\n");
    owner.upload("gone", "id,n\n1,1\n");
    let failed = owner.run(&json!({"from": "secret_table", "where": "secret_column::int > 0"}));
    let to_gone = link(&owner, "/v1/datasets/gone/links");
    owner.call("DELETE", "/v1/datasets/gone", "").ok();
    for (url, code) in [
        (to_gone, "not_found"),
        (link(&owner, &job_path(&failed, "/links")), "no_result"),
        (link(&owner, &job_path(&failed, "/links?format=tsv")), "no_result"),
        (link(&owner, &job_path(&failed, "/links?side=left")), "no_result"),
    ] {
        let answer = app.get(&url);
        assert_eq!(answer.code(), code);
        assert!(!answer.text().contains("secret"), "{}", answer.text());
        let with_cause = owner.get(&url[..url.find("token=").unwrap() - 1]);
        assert!(with_cause.text().contains("secret"), "{}", with_cause.text());
    }
}

#[test]
fn no_route_shows_a_stranger_anything_or_lets_a_read_only_key_write() {
    let app = App::start(&[]);
    let [owner, reader, other, other_reader] = [
        &["red"][..],
        &["red", "--read-only"],
        &["blue"],
        &["blue", "--read-only"],
    ]
    .map(|arguments| with_key(&app, arguments).1.with("tus-resumable", "1.0.0"));
    let place = format!("file://{}", app.folder.path().display());
    let added = joind()
        .args([
            "connections",
            "add",
            "secret_place",
            place.as_str(),
            "--workspace",
            "red",
            "--data-dir",
        ])
        .arg(app.folder.path())
        .output()
        .unwrap();
    assert!(added.status.success(), "{added:?}");
    let dataset = owner.upload("secret_table", "id,secret_column\n1,secret_value\n");
    let dataset = dataset["id"].as_str().unwrap();
    let job = owner.run(&json!({"from": "secret_table", "report": true}));
    let view = json!({"job": {"from": "secret_table"}});
    owner.call("PUT", "/v1/views/a_view", view.to_string()).ok();
    let upload = owner.with("upload-length", "9").call("POST", "/v1/uploads", "").ok();
    let upload = upload.headers["location"].to_str().unwrap();
    let link = link(&owner, "/v1/datasets/secret_table/links");
    let (linked_path, token) = link.split_once('?').unwrap();
    // A name that is nearly right asks for the nearest to be offered.
    let specs = [
        json!({"from": dataset}),
        json!({"from": "secre_table"}),
        json!({"from": {"connection": "secre_place", "path": "a.csv"}}),
    ]
    .map(|spec| spec.to_string());

    for (method, route, takes_body) in routes(&app) {
        if !route.starts_with("/v1/") && route != "/metrics" {
            continue;
        }
        let bodies = if takes_body {
            specs.to_vec()
        } else {
            vec![String::new()]
        };
        let path = route
            .replace("/v1/uploads/{id}", upload)
            .replace("{id}", job["id"].as_str().unwrap())
            .replace("{name}", "a_view")
            .replace("{path}", "a.csv");
        let by_id = path.replace("{ref}", dataset);
        for body in &bodies {
            for path in [&by_id, &path.replace("{ref}", "secre_tabel")] {
                let mut keyless = vec![app.call(&method, path, body)];
                if path != linked_path {
                    keyless.push(app.call(&method, &format!("{path}?{token}"), body));
                }
                assert!(keyless.iter().all(|answer| answer.status == 401), "{method} {path}");
                let foreign = [&other_reader, &other].map(|client| client.call(&method, path, body));
                for answer in keyless.iter().chain(&foreign) {
                    assert!(!answer.text().contains("secret"), "{method} {path}: {}", answer.text());
                    let is_of_owner = route.contains('{') && *path == by_id;
                    assert!(answer.status >= 400 || !is_of_owner, "{method} {path}");
                }
            }
            let only_reads = ["GET", "HEAD", "OPTIONS"].contains(&method.as_str())
                || ["/links", "/plans", "/reports", "/join", "/call"]
                    .iter()
                    .any(|end| route.ends_with(end));
            let answer = reader.call(&method, &by_id, body);
            assert_eq!(answer.status == 403, !only_reads, "{method} {by_id}");
        }
    }
    let disguised = reader.with("x-http-method-override", "DELETE");
    assert_eq!(disguised.get(upload).code(), "forbidden");
    assert_eq!(owner.content("secret_table"), "id,secret_column\n1,secret_value\n");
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
