//! HTTPS, with `openssl` for the certificates and `curl` as the client.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::app::{App, Client, in_project, joind};

pub struct Authority(TempDir);

impl Authority {
    /// It has signed a certificate for loopback.
    pub fn new() -> Self {
        let authority = Self(TempDir::new().unwrap());
        authority.sign("127.0.0.1");
        authority
    }

    pub fn sign(&self, host: &str) {
        let mut script = Command::new(in_project("examples/certificates.sh"));
        let output = script.arg(self.0.path()).arg(host).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }

    pub fn file(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    /// What curl prints, where it gets an answer from a server whose certificate this authority signed.
    pub fn curl(&self, url: &str, arguments: &[&str]) -> Option<String> {
        let mut curl = Command::new("curl");
        curl.args(["-q", "-s", "--noproxy", "*", "--max-time", "120", "--cacert"]);
        let output = curl.arg(self.file("ca.pem")).args(arguments).arg(url).output().unwrap();
        let printed = String::from_utf8_lossy(&output.stdout).into_owned();
        output.status.success().then_some(printed)
    }
}

fn serve(authority: &Authority, flags: &[&str]) -> App {
    let (cert, key) = (authority.file("127.0.0.1.pem"), authority.file("127.0.0.1.key"));
    let mut all = vec!["--tls-cert", cert.as_str(), "--tls-key", key.as_str()];
    all.extend(flags);
    App::start(&all)
}

fn is_trusted(app: &App, authority: &Authority) -> bool {
    authority.curl(&format!("{}/healthz", app.url), &["--fail"]).is_some()
}

#[test]
fn links_uploads_and_the_dashboard_work_under_https() {
    let authority = Authority::new();
    let app = serve(&authority, &[]);
    assert!(app.url.starts_with("https://"));
    let call = |path: &str, arguments: &[&str]| authority.curl(&format!("{}{path}", app.url), arguments).unwrap();
    let own_origin = format!("Origin: {}", app.url);
    call(
        "/v1/datasets/t",
        &["--fail", "-XPUT", "-H", &own_origin, "--data-binary", "id,n\n1,5\n"],
    );
    for foreign in ["Origin: https://example.com", "Host: example.com"] {
        assert!(call("/v1/datasets", &["-H", foreign]).contains("\"forbidden\""));
    }

    let link: Value = serde_json::from_str(&call("/v1/datasets/t/links", &["-XPOST"])).unwrap();
    assert_eq!(call(link["url"].as_str().unwrap(), &[]), "id,n\n1,5\n");

    let tus = "Tus-Resumable: 1.0.0";
    let head = call("/v1/uploads", &["-i", "-XPOST", "-H", tus, "-H", "Upload-Length: 5"]);
    let location = head.lines().find_map(|line| line.strip_prefix("location: ")).unwrap();
    assert!(call(location, &["-I", "-H", tus]).contains("upload-length: 5"));
    assert!(call("/", &["--fail"]).contains("main.js"));
}

#[test]
fn a_new_pair_is_taken_and_a_bad_one_changes_nothing() {
    let (old, new) = (Authority::new(), Authority::new());
    let app = serve(&old, &[]);
    let replace = |name: &str| fs::rename(new.file(name), old.file(name)).unwrap();
    replace("127.0.0.1.pem");
    app.process.wait_for("the old certificate stays in use", 1);
    assert!(is_trusted(&app, &old) && !is_trusted(&app, &new));
    replace("127.0.0.1.key");
    app.process.wait_for("the new certificate is in use", 1);
    assert!(is_trusted(&app, &new) && !is_trusted(&app, &old));
    fs::remove_file(old.file("127.0.0.1.key")).unwrap();
    app.process.wait_for("the old certificate stays in use", 2);
    assert!(is_trusted(&app, &new));
}

fn stall(app: &App, sent: &[u8]) -> TcpStream {
    let mut link = TcpStream::connect(&app.url["https://".len()..]).unwrap();
    link.write_all(sent).unwrap();
    link
}

#[test]
fn a_stalled_handshake_holds_up_no_client_and_no_shutdown() {
    let authority = Authority::new();
    let mut app = serve(&authority, &["--client-timeout", "1h", "--drain-timeout", "1h"]);
    let _stalled = [stall(&app, &[]), stall(&app, &[22, 3, 1])];
    assert!(is_trusted(&app, &authority));
    app.process.terminate();
}

#[test]
fn a_stalled_handshake_is_cut_off() {
    let authority = Authority::new();
    let app = serve(&authority, &["--client-timeout", "1s"]);
    let read = stall(&app, &[22, 3, 1]).read(&mut [0; 1]);
    assert!(!matches!(read, Ok(1..)), "{read:?}");
}

#[test]
fn plain_http_is_told_to_use_https() {
    let authority = Authority::new();
    let app = serve(&authority, &[]);
    let answer = Client::new(&app.url.replace("https:", "http:")).get("/v1/datasets");
    assert_eq!(answer.code(), "invalid_request");
    assert!(answer.text().contains("https://"));
}

#[test]
fn the_server_does_not_start_on_files_that_it_cannot_use() {
    let (authority, data) = (Authority::new(), TempDir::new().unwrap());
    for (cert, key, blamed) in [
        ("missing.pem", "127.0.0.1.key", "missing.pem"),
        ("ca.key", "127.0.0.1.key", "ca.key"),
        ("127.0.0.1.pem", "ca.pem", "ca.pem"),
        ("127.0.0.1.pem", "ca.key", "127.0.0.1.pem"),
    ] {
        let mut command = joind();
        command.args(["--listen", "127.0.0.1:0", "--data-dir"]).arg(data.path());
        command.args(["--tls-cert", &authority.file(cert), "--tls-key", &authority.file(key)]);
        let refused = command.output().unwrap();
        let said = String::from_utf8_lossy(&refused.stderr);
        assert!(said.contains(&format!("{blamed} cannot be used")), "{said}");
    }
}

#[test]
fn a_key_of_an_unsupported_kind_is_told_the_kinds_that_work() {
    let (authority, data) = (Authority::new(), TempDir::new().unwrap());
    let key = authority.file("p521.key");
    let mut openssl = Command::new("openssl");
    openssl.args(["genpkey", "-algorithm", "ec", "-pkeyopt", "ec_paramgen_curve:P-521"]);
    assert!(openssl.args(["-out", &key]).status().unwrap().success());
    let mut command = joind();
    command.args(["--listen", "127.0.0.1:0", "--data-dir"]).arg(data.path());
    command.args(["--tls-cert", &authority.file("127.0.0.1.pem"), "--tls-key", &key]);
    let refused = command.output().unwrap();
    let said = String::from_utf8_lossy(&refused.stderr);
    assert!(
        said.contains("p521.key cannot be used") && said.contains("P-384"),
        "{said}"
    );
}
