//! No client keeps another waiting, and work stops when it is no longer wanted. `benches/run turns` has the times.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::process::Command;
use std::time::Duration;

use flate2::write::GzEncoder;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::app::{App, Client, Process, endless, job_path, numbered, until};

fn request(client: &Client, head: &str, body: &str) -> TcpStream {
    let mut link = TcpStream::connect(&client.url["http://".len()..]).unwrap();
    write!(link, "{head}\r\nHost: localhost\r\n\r\n{body}").unwrap();
    link
}

fn status(link: &mut TcpStream) -> String {
    let mut start = [0; "HTTP/1.1 200".len()];
    link.read_exact(&mut start).unwrap();
    String::from_utf8_lossy(&start["HTTP/1.1 ".len()..]).into()
}

/// Work gives its memory back as its last thread ends.
fn is_idle(client: &Client) -> bool {
    client
        .get("/metrics")
        .text()
        .contains("joind_memory_reserved_bytes 0\n")
}

/// More than the sockets' buffers take.
fn large_table() -> String {
    (0..20_000).fold("id,text\n".to_owned(), |file, n| {
        file + &format!("{n},{}\n", "x".repeat(500))
    })
}

#[test]
fn stalled_uploads_and_unread_downloads_block_nothing() {
    let app = App::start(&[
        "--memory-limit",
        "256MiB",
        "--client-timeout",
        "1h",
        "--busy-timeout",
        "1h",
    ]);
    let table = large_table();
    app.upload("large", &table);
    let result = job_path(&app.run(&json!({"from": "large"})), "/result");
    let mut links = Vec::new();
    // Some stall at once, and some after a quick start.
    for sent in [10, 300_000].repeat(30) {
        links.push(request(
            &app,
            "PUT /v1/datasets/slow HTTP/1.1\r\nContent-Length: 99999999",
            &table[..sent],
        ));
    }
    for path in [
        &result,
        "/v1/datasets/large/content",
        "/v1/datasets/large/rows?limit=10000",
    ]
    .repeat(12)
    {
        let mut link = request(&app, &format!("GET {path} HTTP/1.1"), "");
        assert_eq!(status(&mut link), "200");
        links.push(link);
    }
    assert_eq!(app.upload("again", &table)["rows"], 20_000);
    let job = app.run(&json!({"from": "large", "joins": [{"dataset": "again", "on": "id"}]}));
    assert_eq!(job["result"]["rows"], 20_000);
    let small = numbered("name", 0..3);
    assert_eq!(
        app.join_files("on=id", &[("a", &small), ("b", &small)])
            .ok()
            .text()
            .lines()
            .count(),
        4
    );
    drop(links);
    until(|| is_idle(&app));
}

#[cfg(target_os = "linux")]
#[test]
fn an_unread_result_is_closed_after_the_client_timeout() {
    let app = App::start(&["--client-timeout", "1s"]);
    app.upload("large", large_table());
    let result = job_path(&app.run(&json!({"from": "large"})), "/result");
    let has_open_file = || {
        let open = std::fs::read_dir(format!("/proc/{}/fd", app.process.child.id())).unwrap();
        let mut files = open.filter_map(|entry| std::fs::read_link(entry.ok()?.path()).ok());
        files.any(|file| file.starts_with(app.folder.path().join("files")))
    };
    let mut link = request(&app, &format!("GET {result} HTTP/1.1"), "");
    assert_eq!(status(&mut link), "200");
    until(|| !has_open_file());
}

#[test]
fn connections_past_the_limit_on_open_files_are_told_to_come_back() {
    let folder = TempDir::new().unwrap();
    let mut command = Command::new("/bin/sh");
    let script =
        r#"ulimit -n 150 && ulimit -Sn 40 && exec "$0" --listen 127.0.0.1:0 --client-timeout 1h --data-dir "$1""#;
    command
        .env_clear()
        .args(["-c", script, env!("CARGO_BIN_EXE_joind")])
        .arg(folder.path());
    let process = Process::start(&mut command);
    let client = process.client();
    let mut links: Vec<_> = (0..50).map(|_| request(&client, "GET /healthz HTTP/1.1", "")).collect();
    assert!(links.iter_mut().all(|link| status(link) == "200"));
    let refusal = client.get("/readyz");
    assert_eq!(refusal.code(), "busy");
    assert!(refusal.headers.contains_key("retry-after"));
    drop(links);
    until(|| client.get("/readyz").status == 200);
}

#[test]
fn jobs_that_wait_for_memory_hold_no_worker() {
    let app = App::start(&["--memory-limit", "128MiB", "--workers", "3"]);
    let mut large = endless(&app);
    large["order_by"] = json!(["name"]);
    let jobs: Vec<_> = (0..6).map(|_| app.submit(&large)).collect();
    app.upload("small", numbered("name", 0..100));
    assert_eq!(app.run(&json!({"from": "small"}))["status"], "succeeded");
    assert_eq!(app.get(&job_path(&jobs[5], "")).json()["status"], "queued");
}

/// Jobs that would take hours, most of it inside single batches.
fn slow_jobs(client: &Client) -> Vec<Value> {
    let long = |letter: &str| {
        (0..200).fold("id,text\n".to_owned(), |file, n| {
            file + &format!("{n},{}\n", letter.repeat(50_000))
        })
    };
    client.upload("a", long("é"));
    client.upload("b", long("b"));
    let with = |condition| json!({"from": "a", "joins": [{"dataset": "b", "condition": condition}]});
    let cross = |alias| json!({"dataset": "b", "as": alias, "type": "cross"});
    let endless_rows = json!({"from": "a", "joins": [cross("c"), cross("d"), cross("e"), cross("f")], "select": [{"column": "a.id", "as": "a_id"}]});
    vec![
        with("levenshtein(left(a.text, 1000), left(b.text, 1000)) < 0"),
        with("regexp_like(a.text || b.text, '\\w\\b\\w')"),
        endless(client),
        json!({"from": {"query": endless_rows}, "group_by": [], "select": [{"expr": "count(*)", "as": "n"}]}),
        json!({"from": {"query": endless_rows}, "select": ["a_id"], "joins": [{"dataset": "a", "condition": "false", "rule": "r"}]}),
    ]
}

#[test]
fn a_cancel_a_timeout_and_a_hang_up_each_stop_the_work() {
    let app = App::start(&[]);
    for spec in slow_jobs(&app) {
        let started = app.process.lines_with("job started").len();
        let job = app.submit(&spec);
        app.process.wait_for("job started", started + 1);
        app.call("POST", &job_path(&job, "/cancel"), "").ok();
        until(|| is_idle(&app));

        let form = format!("--B\r\nContent-Disposition: form-data; name=spec\r\n\r\n{spec}\r\n--B--\r\n");
        let head = format!(
            "POST /v1/join HTTP/1.1\r\nContent-Type: multipart/form-data; boundary=B\r\nContent-Length: {}",
            form.len()
        );
        let link = request(&app, &head, &form);
        until(|| !is_idle(&app));
        drop(link);
        until(|| is_idle(&app));
    }
    let app = App::start(&["--job-timeout", "500ms"]);
    for spec in slow_jobs(&app) {
        assert_eq!(app.run(&spec)["error"]["code"], "timed_out");
        until(|| is_idle(&app));
    }
}

/// The catalog is locked while the client hangs up, so the cancel is halfway: it has neither stored the job's new
/// status nor stopped its work.
#[tokio::test]
async fn a_cancel_that_has_begun_is_done_whole_though_its_client_hangs_up() {
    let app = App::start(&[]);
    let spec = endless(&app);
    let finished = app.run(&json!({"from": "many", "limit": 1}));
    let job = app.submit(&spec);
    app.process.wait_for("job started", 2);
    let path = app.folder.path().join("catalog.sqlite");
    let catalog = sqlx::SqlitePool::connect(path.to_str().unwrap()).await.unwrap();
    // Nothing shows that a cancel has begun, so each try gives it more time.
    for milliseconds in [20, 200, 2_000, 10_000] {
        let lock = catalog.begin_with("BEGIN IMMEDIATE").await.unwrap();
        let mut link = request(&app, &format!("POST {} HTTP/1.1", job_path(&job, "/cancel")), "");
        std::thread::sleep(Duration::from_millis(milliseconds));
        link.shutdown(Shutdown::Write).unwrap();
        // The server closes its end as it drops the request.
        _ = link.read_to_end(&mut Vec::new());
        lock.rollback().await.unwrap();
        // Cancels take turns, so this one ends after the first.
        app.call("POST", &job_path(&finished, "/cancel"), "").ok();
        if app.get(&job_path(&job, "")).json()["status"] == "cancelled" {
            until(|| is_idle(&app));
            return;
        }
    }
    panic!("the cancel ended with its connection");
}

#[test]
fn deeply_nested_calls_are_planned_in_linear_time() {
    let app = App::start(&[]);
    app.upload("t", "id,name\n1,a\n");
    for call in [
        "replace(X, 'a', 'b')",
        "coalesce(X, 'c')",
        "upper(X)",
        "CASE X WHEN 'a' THEN 'b' END",
    ] {
        let nested = (0..30).fold("name".to_owned(), |inner, _| call.replace('X', &inner));
        let job = app.run(&json!({"from": "t", "select": [{"expr": nested, "as": "x"}]}));
        assert_eq!(job["result"]["rows"], 1, "{call}: {}", job["error"]);
    }
}

#[test]
fn gigabytes_of_compressed_blank_lines_are_refused() {
    let app = App::start(&[]);
    let gzip = |text: &str| {
        let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::best());
        encoder.write_all(text.as_bytes()).unwrap();
        encoder.finish().unwrap()
    };
    let blank_lines = gzip(&"\n".repeat(5_000_000));
    for start in [String::new(), numbered("name", 0..100), "{\"id\": 1}".into()] {
        let refusal = app.call(
            "PUT",
            "/v1/datasets/t",
            [gzip(&start), blank_lines.repeat(1000)].concat(),
        );
        assert_eq!(refusal.code(), "too_large");
        assert!(refusal.text().contains("blank lines"), "{}", refusal.text());
    }
    let under_the_limit = [gzip(&numbered("name", 0..100)), blank_lines.repeat(2)].concat();
    assert_eq!(app.upload("t", under_the_limit)["rows"], 100);
}

#[test]
fn appends_are_merged_under_crashes_and_keep_their_rows_and_etag() {
    let mut app = App::start(&[]);
    let mut dataset = app.upload("log", numbered("name", 0..1));
    for id in 1..400 {
        dataset = app
            .call("POST", "/v1/datasets/log/rows", numbered("name", id..id + 1))
            .ok()
            .json();
        if id % 80 == 0 {
            // A merge starts half a second after the start, and these kills fall around that.
            app.restart();
            std::thread::sleep(Duration::from_millis(480 + id as u64 / 8));
            app.restart();
        }
    }
    // A kill can leave a merged file as a stray.
    until(|| app.count_files("files") <= 20);
    assert_eq!(app.content("log"), numbered("name", 0..400));
    assert_eq!(app.get("/v1/datasets/log").json()["etag"], dataset["etag"]);
}
