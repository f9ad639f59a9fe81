//! A real S3 server, SeaweedFS's `weed`, behind a proxy that stalls and fails.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::app::{App, Client, Host, Process, free_port, job_path, numbered, until};

pub struct S3Server {
    _process: Process,
    _folder: TempDir,
    pub port: u16,
    #[cfg_attr(not(feature = "cluster"), expect(dead_code))]
    filer: Client,
}

impl S3Server {
    /// It has the bucket `tables`.
    pub fn start() -> Self {
        Self::start_on(&Host::loopback())
    }

    #[cfg(feature = "cluster")]
    pub fn put(&self, path: &str, bytes: &[u8]) {
        self.filer.call("PUT", &format!("/buckets/tables/{path}"), bytes).ok();
    }

    pub fn start_on(host: &Host) -> Self {
        let ip = host.ip.as_str();
        let folder = TempDir::new().unwrap();
        let credentials = json!([{"accessKey": "test", "secretKey": "secret"}]);
        let config = json!({"identities": [{"name": "test", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"]}]});
        std::fs::write(folder.path().join("s3.json"), config.to_string()).unwrap();
        let port = free_port();
        let filer_port = free_port();
        let mut command = host.command("weed");
        command
            .current_dir(&folder)
            .env("PATH", std::env::var_os("PATH").unwrap());
        command.args([
            "server",
            "-dir=.",
            &format!("-ip={ip}"),
            &format!("-ip.bind={ip}"),
            "-s3",
            "-s3.config=s3.json",
        ]);
        command.args(["-master.volumeSizeLimitMB=64", "-volume.max=50", "-s3.port.iceberg=0"]);
        for (role, own) in [
            ("s3", port),
            ("filer", filer_port),
            ("master", free_port()),
            ("volume", free_port()),
        ] {
            command.args([
                format!("-{role}.port={own}"),
                format!("-{role}.port.grpc={}", free_port()),
            ]);
        }
        let process = Process::start(&mut command);
        let filer = Client::new(&format!("http://{ip}:{filer_port}"));
        until(|| {
            filer
                .try_call("PUT", "/buckets/tables/ready", b"x")
                .is_ok_and(|answer| answer.status < 300)
        });
        until(|| TcpStream::connect((ip, port)).is_ok());
        Self {
            _process: process,
            _folder: folder,
            port,
            filer,
        }
    }
}

/// What points joind at an S3 server on this port of loopback.
pub fn s3_variables(port: u16) -> Vec<(String, String)> {
    s3_variables_for(&format!("http://127.0.0.1:{port}"))
}

pub fn s3_variables_for(endpoint: &str) -> Vec<(String, String)> {
    let variables = [
        ("ENDPOINT", endpoint),
        ("ALLOW_HTTP", "true"),
        ("ACCESS_KEY_ID", "test"),
        ("SECRET_ACCESS_KEY", "secret"),
    ];
    variables
        .map(|(name, value)| (format!("AWS_{name}"), value.into()))
        .into()
}

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Stall,
    Drop,
    Status(u16),
}

#[derive(Default)]
struct Faults {
    /// The fault, and how many more requests meet it.
    planned: Option<(Fault, usize)>,
    /// So many requests pass before that.
    passing: usize,
    met: usize,
}

#[derive(Clone, Default)]
pub struct Proxy(Arc<Mutex<Faults>>);

impl Proxy {
    /// Returns the port that it listens on.
    pub fn listen(&self, target: u16) -> u16 {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let proxy = self.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let proxy = proxy.clone();
                std::thread::spawn(move || proxy.relay(client, target));
            }
        });
        port
    }

    pub fn plan(&self, fault: Fault, requests: usize) {
        self.plan_after(0, fault, requests);
    }

    pub fn plan_after(&self, passing: usize, fault: Fault, requests: usize) {
        *self.0.lock().unwrap() = Faults {
            planned: Some((fault, requests)),
            passing,
            met: 0,
        };
    }

    pub fn met(&self) -> usize {
        self.0.lock().unwrap().met
    }

    fn next_fault(&self) -> Option<Fault> {
        let mut faults = self.0.lock().unwrap();
        let (fault, requests) = faults.planned.filter(|(_, requests)| *requests > 0)?;
        if faults.passing > 0 {
            faults.passing -= 1;
            return None;
        }
        faults.planned = Some((fault, requests - 1));
        faults.met += 1;
        Some(fault)
    }

    fn relay(&self, mut client: TcpStream, target: u16) -> std::io::Result<()> {
        let mut server = TcpStream::connect(("127.0.0.1", target))?;
        let mut answers = (server.try_clone()?, client.try_clone()?);
        std::thread::spawn(move || std::io::copy(&mut answers.0, &mut answers.1));
        let mut buffer = vec![0; 1 << 16];
        while let count @ 1.. = client.read(&mut buffer)? {
            let starts_request = ["GET /", "PUT /", "POST /", "HEAD /", "DELETE /"]
                .iter()
                .any(|start| buffer.starts_with(start.as_bytes()));
            let Some(fault) = starts_request.then(|| self.next_fault()).flatten() else {
                server.write_all(&buffer[..count])?;
                continue;
            };
            if let Fault::Status(status) = fault {
                write!(
                    client,
                    "HTTP/1.1 {status} Fault\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
                )?;
            }
            if !matches!(fault, Fault::Drop) {
                std::io::copy(&mut client, &mut std::io::sink())?;
            }
            break;
        }
        server.shutdown(Shutdown::Both)?;
        client.shutdown(Shutdown::Both)
    }
}

fn start(server: &S3Server, request_timeout: &str) -> (App, Proxy, Value) {
    let proxy = Proxy::default();
    let mut variables = s3_variables(proxy.listen(server.port));
    variables.push(("AWS_TIMEOUT".into(), request_timeout.into()));
    let app = App::start_in(TempDir::new().unwrap(), &["--storage", "s3://tables/joind"], &variables);
    app.upload("t", numbered("name", 0..1000));
    (app, proxy, json!({"from": "t"}))
}

#[test]
#[ignore = "it needs SeaweedFS, which .ci/run installs"]
fn jobs_and_uploads_ride_out_stalls_drops_and_errors() {
    let server = S3Server::start();
    let (app, proxy, spec) = start(&server, "5s");
    // It takes several parts.
    let large = numbered("name", 0..300_000);
    for (fault, requests) in [(Fault::Stall, 1), (Fault::Drop, 3), (Fault::Status(503), 8)] {
        proxy.plan(fault, requests);
        let job = app.run(&spec);
        assert_eq!(
            (&job["status"], &job["attempts"], proxy.met()),
            (&json!("succeeded"), &json!(1), requests),
            "{fault:?}: {job}"
        );
        assert_eq!(app.result(&job).text(), numbered("name", 0..1000));
        for table in [&numbered("name", 0..10), &large] {
            proxy.plan(fault, requests);
            let name = format!("copy{requests}_{}", table.len());
            app.upload(&name, table);
            assert!(app.content(&name) == *table, "{fault:?}");
        }
    }
}

#[test]
#[ignore = "it needs SeaweedFS, which .ci/run installs"]
fn a_job_is_queued_again_after_a_fault_that_retries_do_not_mend() {
    let server = S3Server::start();
    let (app, proxy, spec) = start(&server, "20s");
    proxy.plan(Fault::Status(403), usize::MAX);
    let job = app.run(&spec);
    assert_eq!(
        (&job["error"]["code"], &job["attempts"]),
        (&json!("unavailable"), &json!(3))
    );
    proxy.plan(Fault::Status(403), 1);
    let job = app.run(&spec);
    assert_eq!((&job["status"], &job["attempts"]), (&json!("succeeded"), &json!(2)));
}

#[test]
#[ignore = "it needs SeaweedFS, which .ci/run installs"]
fn a_stalled_bucket_holds_up_no_cancel_no_hang_up_and_no_start() {
    let server = S3Server::start();
    let (mut app, proxy, spec) = start(&server, "1h");
    let is_idle = |app: &App| app.get("/metrics").text().contains("joind_memory_reserved_bytes 0\n");
    proxy.plan(Fault::Stall, usize::MAX);
    let job = app.submit(&spec);
    until(|| proxy.met() > 0);
    app.call("POST", &job_path(&job, "/cancel"), "").ok();
    until(|| is_idle(&app));

    proxy.plan(Fault::Stall, usize::MAX);
    let mut link = TcpStream::connect(&app.url["http://".len()..]).unwrap();
    link.set_write_timeout(Some(Duration::from_secs(10))).unwrap();
    write!(
        link,
        "PUT /v1/datasets/u HTTP/1.1\r\nHost: localhost\r\nContent-Length: 5\r\n\r\nid\n1\n"
    )
    .unwrap();
    until(|| proxy.met() > 0);
    drop(link);
    until(|| is_idle(&app));

    app.restart();
    assert_eq!(app.get("/v1/datasets/t").json()["rows"], 1000);
}
