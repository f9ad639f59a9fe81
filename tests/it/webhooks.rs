//! Webhooks, against a receiver on loopback.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};

use crate::app::App;

/// Answers one request with `status`. Returns its headers and body.
fn receive(listener: &TcpListener, status: u16) -> (HashMap<String, String>, String) {
    let mut link = BufReader::new(listener.accept().unwrap().0);
    let head = link
        .by_ref()
        .lines()
        .map(Result::unwrap)
        .take_while(|line| !line.is_empty());
    let headers: HashMap<_, _> = head
        .filter_map(|line| line.split_once(": ").map(|(a, b)| (a.to_owned(), b.to_owned())))
        .collect();
    let body = std::io::read_to_string(link.by_ref().take(headers["content-length"].parse().unwrap())).unwrap();
    write!(
        link.get_mut(),
        "HTTP/1.1 {status} Status\r\nRetry-After: 3\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
    )
    .unwrap();
    (headers, body)
}

#[test]
fn a_finished_job_is_posted_signed_until_it_is_taken() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let prefix = format!("http://{}/hooks", listener.local_addr().unwrap());
    let app = App::start(&["--webhook-allow", &prefix]);
    app.upload("table", "id,n\n1,1\n");
    for outside in ["-other", "/../admin", "/%2e%2e/admin"] {
        let spec = json!({"from": "table", "webhook": format!("{prefix}{outside}")});
        assert_eq!(
            app.call("POST", "/v1/jobs", spec.to_string()).code(),
            "invalid_job",
            "{outside}"
        );
    }

    let job = app.submit(&json!({"from": "table", "webhook": format!("{prefix}/done")}));
    let (refused, _) = receive(&listener, 500);
    let (headers, body) = receive(&listener, 204);
    assert_eq!(headers["webhook-id"], refused["webhook-id"]);
    assert!(headers["user-agent"].starts_with("joind/"));
    let [first, second] = [&refused, &headers].map(|sent| sent["webhook-timestamp"].parse::<u64>().unwrap());
    assert!(second - first >= 3, "Retry-After is not heeded");
    assert_eq!(serde_json::from_str::<Value>(&body).unwrap(), app.ended(&job));
    let secret = BASE64_STANDARD
        .decode(&app.keys(&["webhook-secret"])["whsec_".len()..])
        .unwrap();
    let signed = format!("{}.{}.{body}", headers["webhook-id"], headers["webhook-timestamp"]);
    let signature = Hmac::<sha2::Sha256>::new_from_slice(&secret)
        .unwrap()
        .chain_update(signed)
        .finalize()
        .into_bytes();
    assert_eq!(
        headers["webhook-signature"],
        format!("v1,{}", BASE64_STANDARD.encode(signature))
    );
}
