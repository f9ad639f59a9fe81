//! Writes that are retried, or that race with each other.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::app::{App, endless, job_path, numbered};

const PATH: &str = "/v1/datasets/table";
const ROWS: &str = "/v1/datasets/table/rows";
const FILE: &str = "id,n\n1,1\n";

fn etag(app: &App) -> String {
    let answer = app.get(PATH).ok();
    assert_eq!(
        answer.headers["etag"].to_str().unwrap().trim_matches('"'),
        answer.json()["etag"].as_str().unwrap().trim_matches('"')
    );
    answer.headers["etag"].to_str().unwrap().into()
}

#[test]
fn every_write_heeds_its_condition_and_changes_the_etag() {
    let app = App::start(&[]);
    assert_eq!(
        app.with("if-match", "*").call("PUT", PATH, FILE).code(),
        "precondition_failed"
    );
    app.with("if-none-match", "*").call("PUT", PATH, FILE).ok();
    let writes = [
        ("PUT", PATH, FILE),
        ("POST", ROWS, FILE),
        ("PATCH", PATH, r#"{"ttl": "1d"}"#),
        ("DELETE", PATH, ""),
    ];
    for (method, path, body) in writes {
        let before = etag(&app);
        for (header, value) in [("if-match", "\"other\""), ("if-none-match", "*")] {
            assert_eq!(
                app.with(header, value).call(method, path, body).code(),
                "precondition_failed",
                "{method}"
            );
        }
        assert_eq!(etag(&app), before);
        app.with("if-match", &before).call(method, path, body).ok();
        assert!(method == "DELETE" || etag(&app) != before);
    }
}

#[test]
fn of_writers_that_race_with_one_etag_exactly_one_wins() {
    let app = App::start(&[]);
    app.upload("table", FILE);
    for _ in 0..10 {
        let client = app.with("if-match", &etag(&app));
        let mut statuses = std::thread::scope(|scope| {
            let writers = [(); 4].map(|()| scope.spawn(|| client.call("POST", ROWS, FILE).status));
            writers.map(|writer| writer.join().unwrap())
        });
        statuses.sort();
        assert_eq!(statuses, [200, 412, 412, 412]);
    }
    assert_eq!(app.get(PATH).json()["rows"], 11);
}

#[test]
fn a_repeated_upload_gets_its_first_answer_at_once_and_after_a_restart() {
    let mut app = App::start(&[]);
    app.upload("table", FILE);
    let append = |app: &App, file: &str| app.with("idempotency-key", "k").call("POST", ROWS, file);
    let answers = std::thread::scope(|scope| {
        [(); 4]
            .map(|()| scope.spawn(|| append(&app, FILE).ok().json()))
            .map(|writer| writer.join().unwrap())
    });
    app.restart();
    assert!(answers.iter().all(|answer| *answer == append(&app, FILE).json()));
    assert_eq!(append(&app, "id,n\n2,2\n").code(), "idempotency_conflict");
    assert_eq!(app.content("table"), "id,n\n1,1\n1,1\n");
}

#[test]
fn a_part_of_a_file_is_never_taken_for_the_whole() {
    let app = App::start(&[]);
    assert_eq!(
        app.with("content-range", "bytes 5-8/9")
            .call("PUT", PATH, "1,1\n")
            .code(),
        "invalid_request"
    );
    assert_eq!(
        app.call("PUT", &format!("{PATH}?expect_rows=2"), FILE).code(),
        "bad_file"
    );
    assert_eq!(app.get(PATH).status, 404);
    app.upload("table?expect_rows=1", FILE);
}

#[test]
fn a_wrong_digest_fails_wherever_a_form_is_cut_into_chunks() {
    let app = App::start(&[]);
    let form = format!("--B\r\nContent-Disposition: form-data; name=f; filename=f\r\n\r\n{FILE}\r\n--B--\r\n");
    for cut in form.len() - 12..form.len() {
        let mut link = TcpStream::connect(&app.url["http://".len()..]).unwrap();
        link.set_nodelay(true).unwrap();
        let head = format!(
            "PUT {PATH} HTTP/1.1\r\nHost: localhost\r\nContent-Type: multipart/form-data; boundary=B\r\n\
             Content-Digest: sha-256=:47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU=:\r\nTransfer-Encoding: chunked\r\n\r\n"
        );
        link.write_all(head.as_bytes()).unwrap();
        for chunk in [&form[..cut], &form[cut..], ""] {
            write!(link, "{:x}\r\n{chunk}\r\n", chunk.len()).unwrap();
            // The pause is the input: it makes the chunks arrive apart.
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        let mut status = [0; 12];
        link.read_exact(&mut status).unwrap();
        assert_eq!(&status, b"HTTP/1.1 422");
    }
}

#[test]
fn a_job_that_rewrites_a_dataset_drops_no_append() {
    let app = App::start(&["--workers", "1"]);
    let blocker = app.submit(&endless(&app));
    app.upload("table", FILE);
    let rewrite = app.submit(&json!({"from": "table", "save_as": {"name": "table", "mode": "replace"}}));
    let save_as = json!({"name": "table", "mode": "append", "if_match": etag(&app)});
    let conditional = app.submit(&json!({"from": "table", "save_as": save_as}));
    let stale = json!({"from": {"dataset": "table", "if_match": etag(&app)}});
    app.call("POST", ROWS, "id,n\n2,2\n").ok();
    app.call("POST", &job_path(&blocker, "/cancel"), "").ok();
    for job in [rewrite, conditional] {
        assert_eq!(app.ended(&job)["error"]["code"], "precondition_failed");
    }
    assert_eq!(
        app.call("POST", "/v1/jobs", stale.to_string()).code(),
        "precondition_failed"
    );
    assert_eq!(app.content("table"), "id,n\n1,1\n2,2\n");
}

#[test]
fn a_dataset_can_be_renamed_but_not_onto_another() {
    let app = App::start(&[]);
    app.upload("table?ttl=1d", FILE);
    app.upload("other", FILE);
    assert_eq!(app.call("PATCH", PATH, r#"{"name": "other"}"#).code(), "name_taken");
    let changed = app.call("PATCH", PATH, r#"{"name": "new", "ttl": null}"#).ok().json();
    assert_eq!(
        (&changed["expires_at"], app.content("new").as_str()),
        (&Value::Null, FILE)
    );
}

#[test]
fn readers_never_lose_a_file_to_a_writer_that_replaces_it() {
    let app = App::start(&[]);
    let file = numbered("name", 0..50);
    app.upload("table", &file);
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                app.upload("table", &file);
            }
        });
        let read = || {
            for _ in 0..60 {
                assert_eq!(app.result(&app.run(&json!({"from": "table"}))).text(), file);
                assert_eq!(app.content("table"), file);
            }
        };
        let readers = [(); 3].map(|()| scope.spawn(read)).map(|reader| reader.join());
        is_done.store(true, Ordering::Relaxed);
        assert!(readers.iter().all(Result::is_ok));
    });
}

#[test]
fn the_doubt_after_an_append_of_text_to_integers_names_no_cell_that_is_not_there() {
    let app = App::start(&[]);
    app.upload("t", "id\n1\n2\n");
    let dataset = app.call("POST", "/v1/datasets/t/rows", "id\nA7\n").ok().text();
    assert!(dataset.contains("values, if each cell is one or null"), "{dataset}");
}
