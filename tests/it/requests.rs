//! What holds for the requests of every route: their bodies, their heads and their conditions.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::app::{App, Client, job_path};

/// The method and the path of each route, and whether it takes a body.
pub fn routes(client: &Client) -> Vec<(String, String, bool)> {
    let api: Value = serde_norway::from_slice(&client.get("/openapi.yaml").ok().body).unwrap();
    let mut routes = Vec::new();
    for (path, operations) in api["paths"].as_object().unwrap() {
        for (method, operation) in operations.as_object().unwrap() {
            routes.push((
                method.to_uppercase(),
                path.clone(),
                operation.get("requestBody").is_some(),
            ));
        }
    }
    assert!(routes.len() > 30);
    routes
}

fn connect(app: &App) -> TcpStream {
    TcpStream::connect(app.url.trim_start_matches("http://")).unwrap()
}

/// Sends all of a request before it reads, as most clients do. Returns all that comes until the connection is closed.
fn exchange(mut stream: TcpStream, request: &str) -> String {
    stream.write_all(request.as_bytes()).unwrap();
    std::io::read_to_string(stream).unwrap()
}

/// `rest` is any further headers, the blank line and the body.
fn request(method: &str, path: &str, rest: &str) -> String {
    format!("{method} {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n{rest}")
}

#[test]
fn a_body_that_a_route_does_not_read_is_refused() {
    let app = App::start(&[]);
    app.upload("table", "id,n\n1,1\n");
    let send = |method: &str, path: &str, rest: &str| exchange(connect(&app), &request(method, path, rest));
    let files = ["/", "/openapi.yaml"].map(|path| ("GET".to_owned(), path.to_owned(), false));
    for (method, path, takes_body) in routes(&app).into_iter().chain(files) {
        let name = if takes_body { "other" } else { "table" };
        let path = path.replace("{ref}", name).replace(['{', '}'], "");
        for rest in [
            "Content-Length: 2\r\n\r\n{}",
            "Transfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n",
        ] {
            let answer = send(&method, &path, rest);
            let is_refused =
                answer.starts_with("HTTP/1.1 400") && (method == "HEAD" || answer.contains("takes no body"));
            assert_eq!(is_refused, !takes_body, "{method} {path}: {answer}");
        }
    }
    let stale = "If-Match: \"old\"\r\nContent-Length: 2\r\n\r\n{}";
    assert!(send("DELETE", "/v1/datasets/table", stale).starts_with("HTTP/1.1 412"));
    let no_chunks = "Transfer-Encoding: chunked\r\n\r\n0\r\n\r\n";
    assert!(send("POST", "/v1/datasets/table/links", no_chunks).starts_with("HTTP/1.1 200"));
    assert_eq!(app.call("POST", "/v1/me", "{}").code(), "method_not_allowed");
    assert_eq!(app.call("POST", "/v1/nothing", "{}").code(), "not_found");
}

#[test]
fn a_head_that_cannot_be_served_gets_a_problem_document() {
    const LIMIT: usize = 256 << 10;
    let app = App::start(&[]);
    let padded = |bytes: usize| request("GET", "/healthz", &format!("X: {}\r\n\r\n", "x".repeat(bytes)));
    let of_size = |size: usize| padded(size - padded(0).len());
    assert!(exchange(connect(&app), &of_size(LIMIT)).starts_with("HTTP/1.1 200"));
    for (head, status, code) in [
        (of_size(LIMIT + 1), 431, "too_large"),
        (of_size(400_000), 431, "too_large"),
        (of_size(16 << 20), 431, "too_large"),
        (
            request("GET", "/", &format!("{}\r\n", "X: x\r\n".repeat(99))),
            431,
            "too_large",
        ),
        (request("GET", &"/x".repeat(40_000), "\r\n"), 414, "too_large"),
        (request("GET", "/a b", "\r\n"), 400, "invalid_request"),
    ] {
        let mut used = connect(&app);
        used.write_all(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
            .unwrap();
        let mut first = Vec::new();
        while !first.ends_with(b"\r\n\r\nok\n") {
            let mut byte = [0];
            used.read_exact(&mut byte).unwrap();
            first.extend(byte);
        }
        for stream in [connect(&app), used] {
            let answer = exchange(stream, &head);
            let (headers, body) = answer.split_once("\r\n\r\n").unwrap();
            assert!(headers.starts_with(&format!("HTTP/1.1 {status} ")), "{answer}");
            assert!(headers.contains("application/problem+json"), "{answer}");
            let problem: Value = serde_json::from_str(body).unwrap();
            assert_eq!([&problem["status"], &problem["code"]], [&json!(status), &json!(code)]);
        }
    }
}

#[test]
fn a_read_heeds_if_match() {
    let app = App::start(&[]);
    app.upload("table", "id,n\n1,1\n");
    let job = app.run(&json!({"from": "table"}));
    let files = app.get(&job_path(&job, "/files")).json();
    let file = format!("/files/{}", files["items"][0]["path"].as_str().unwrap());
    let of_dataset = ["", "/rows", "/content", "/rejects"].map(|rest| format!("/v1/datasets/table{rest}"));
    let of_job = [job_path(&job, "/result"), job_path(&job, &file)];
    for path in of_dataset.iter().chain(&of_job) {
        let etag = app.get(path).ok().headers["etag"].to_str().unwrap().to_owned();
        for tags in ["*".to_owned(), format!("\"other\", {etag}")] {
            app.with("if-match", &tags).get(path).ok();
        }
        for tags in ["\"other\"".to_owned(), format!("W/{etag}")] {
            let stale = app.with("if-match", &tags);
            for client in [
                stale.with("range", "bytes=1-"),
                stale.with("range", "bytes=999-"),
                stale.with("if-none-match", &etag),
                stale,
            ] {
                assert_eq!(client.get(path).code(), "precondition_failed", "{path}");
            }
        }
    }
    let stale = app.with("if-match", "\"other\"");
    assert_eq!(stale.get(&job_path(&job, "/content")).code(), "precondition_failed");
    assert_eq!(stale.get("/v1/datasets/none").code(), "not_found");
}

#[test]
fn the_fault_of_a_form_is_that_of_its_first_bad_part() {
    let app = App::start(&["--memory-limit", "8GiB"]);
    let bad = "id,n\n1,2\n2,3,4\n";
    for later in [("b", "id\n1\n"), ("b", ""), ("a", "id\n1\n"), ("type", "sideways")] {
        let answer = app.join_files("on=id", &[("a", bad), later]);
        assert!(
            answer.json()["detail"].as_str().unwrap().starts_with("a: "),
            "{}",
            answer.text()
        );
    }
}
