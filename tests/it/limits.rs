//! Each limit refuses with its own code, and the server goes on.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::json;

use crate::app::{App, endless, job_path, numbered};

#[test]
fn the_queue_and_the_time_of_a_job() {
    let app = App::start(&["--workers", "1", "--max-queued", "1"]);
    let spec = endless(&app);
    app.submit(&spec);
    app.process.wait_for("job started", 1);
    app.submit(&spec);
    assert_eq!(app.call("POST", "/v1/jobs", spec.to_string()).code(), "queue_full");

    let app = App::start(&["--job-timeout", "200ms"]);
    assert_eq!(app.run(&endless(&app))["error"]["code"], "timed_out");
}

#[test]
fn a_result_that_is_too_large_leaves_nothing() {
    let app = App::start(&["--max-result", "1MiB"]);
    let mut spec = endless(&app);
    (spec["where"], spec["save_as"]) = (json!(null), json!("saved"));
    assert_eq!(app.run(&spec)["error"]["code"], "too_large");
    assert_eq!(
        (app.get("/v1/datasets/saved").status, app.count_files("files")),
        (404, 1)
    );
}

#[test]
fn full_storage_takes_uploads_again_once_there_is_room() {
    // A slow client's upload is stored twice for a moment, so each that must succeed has room for that.
    let app = App::start(&["--max-storage", "300KiB"]);
    let (small, large) = (numbered("name", 0..2500), numbered("name", 0..5500));
    let earlier = ["a", "b", "c", "d"];
    for name in earlier {
        app.upload(name, &small);
    }
    assert_eq!(app.call("PUT", "/v1/datasets/large", &large).code(), "storage_full");
    for name in earlier {
        app.call("DELETE", &format!("/v1/datasets/{name}"), "").ok();
    }
    assert_eq!(app.upload("large", &large)["rows"], 5500);
}

#[test]
fn a_forced_broadcast_that_cannot_fit_names_the_way_out() {
    let app = App::start(&["--memory-limit", "256KiB"]);
    app.upload("table", numbered("name", 0..20_000));
    let job = app.run(
        &json!({"from": "table", "joins": [{"dataset": "table", "as": "b", "on": "id", "strategy": "broadcast"}]}),
    );
    assert_eq!(job["error"]["code"], "out_of_memory");
    assert!(job["error"]["detail"].as_str().unwrap().contains("partitioned"));
}

#[test]
fn datasets_and_results_expire() {
    let app = App::start(&["--result-ttl", "0s"]);
    app.upload("brief?ttl=0s", "id,n\n1,1\n");
    assert_eq!(app.get("/v1/datasets/brief").status, 404);
    app.upload("table", "id,n\n1,1\n");
    assert_eq!(
        app.get(&job_path(&app.run(&json!({"from": "table"})), "/result"))
            .code(),
        "result_expired"
    );
}

#[test]
fn a_wrong_digest_or_a_stalled_client_stores_nothing() {
    let app = App::start(&["--client-timeout", "1s"]);
    let wrong = app.with(
        "content-digest",
        "sha-256=:47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU=:",
    );
    assert_eq!(
        wrong.call("PUT", "/v1/datasets/table", "id,n\n1,1\n").code(),
        "bad_file"
    );
    let (mut link, mut answer) = (TcpStream::connect(&app.url["http://".len()..]).unwrap(), [0; 12]);
    link.write_all(b"PUT /v1/datasets/table HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\nid,n\n1,1\n")
        .unwrap();
    link.read_exact(&mut answer).unwrap();
    assert_eq!((&answer, app.get("/v1/datasets/table").status), (b"HTTP/1.1 408", 404));
}
