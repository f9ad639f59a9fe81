//! A joind process with a data directory of its own, and a client for it.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;
use ureq::http::{HeaderMap, Request};

pub const JOIND: &str = env!("CARGO_BIN_EXE_joind");
pub const PATIENCE: Duration = Duration::from_secs(300);

pub fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The binary, with nothing from the environment that could steer it.
pub fn joind() -> Command {
    let mut command = Command::new(JOIND);
    command.env_clear();
    command
}

/// Where a process runs.
#[derive(Clone)]
pub struct Host {
    pub ip: String,
    /// The name of its network namespace.
    pub namespace: Option<String>,
}

impl Host {
    pub fn loopback() -> Self {
        Self {
            ip: "127.0.0.1".into(),
            namespace: None,
        }
    }

    /// With an empty environment.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new("env");
        if let Some(name) = &self.namespace {
            command.args(["nsenter", &format!("--net=/run/netns/{name}")]);
        }
        command.arg(program).env_clear();
        command
    }
}

/// The lines so far, and whether the last has come.
type Log = (Vec<String>, bool);

/// A child that is killed when this is dropped, and its log so far.
pub struct Process {
    pub child: Child,
    log: Arc<(Mutex<Log>, Condvar)>,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let (lines, log) = (
            BufReader::new(child.stderr.take().unwrap()).lines(),
            Arc::<(Mutex<(Vec<_>, _)>, Condvar)>::default(),
        );
        let own = log.clone();
        std::thread::spawn(move || {
            for line in lines.map_while(Result::ok) {
                own.0.lock().unwrap().0.push(line);
                own.1.notify_all();
            }
            own.0.lock().unwrap().1 = true;
            own.1.notify_all();
        });
        Self { child, log }
    }

    pub fn lines_with(&self, text: &str) -> Vec<String> {
        self.log
            .0
            .lock()
            .unwrap()
            .0
            .iter()
            .filter(|line| line.contains(text))
            .cloned()
            .collect()
    }

    /// Waits until `count` lines of the log hold `text`, and returns the last of them.
    pub fn wait_for(&self, text: &str, count: usize) -> String {
        let find = |lines: &[String]| lines.iter().filter(|line| line.contains(text)).nth(count - 1).cloned();
        let pending = |(lines, ended): &mut (Vec<String>, bool)| !*ended && find(lines).is_none();
        let (log, _) = self
            .log
            .1
            .wait_timeout_while(self.log.0.lock().unwrap(), PATIENCE, pending)
            .unwrap();
        find(&log.0).unwrap_or_else(|| panic!("no {text:?} in the log:\n{}", log.0.join("\n")))
    }

    /// A client of this server, once it listens.
    pub fn client(&self) -> Client {
        let line: Value = serde_json::from_str(&self.wait_for("\"listening\"", 1)).unwrap();
        Client::new(line["url"].as_str().unwrap())
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Sends SIGTERM, and waits for a clean end.
    pub fn terminate(&mut self) {
        self.signal(Signal::TERM);
        assert!(self.child.wait().unwrap().success());
    }

    pub fn kill(&mut self) {
        _ = self.child.kill();
        self.child.wait().unwrap();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Answer {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|_| panic!("not JSON: {}", self.text()))
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        assert!(self.status < 300, "{} {}", self.status, self.text());
        self
    }

    /// The code of a problem document.
    #[track_caller]
    pub fn code(&self) -> String {
        assert_eq!(
            self.headers["content-type"],
            "application/problem+json",
            "{:.300}",
            self.text()
        );
        self.json()["code"].as_str().unwrap().into()
    }
}

#[derive(Clone)]
pub struct Client {
    pub url: String,
    agent: ureq::Agent,
    headers: Vec<(String, String)>,
}

impl Client {
    pub fn new(url: &str) -> Self {
        let config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .proxy(None)
            .timeout_global(Some(PATIENCE));
        Self {
            url: url.into(),
            agent: config.max_idle_connections(0).build().new_agent(),
            headers: Vec::new(),
        }
    }

    pub fn with(&self, name: &str, value: &str) -> Self {
        Self {
            headers: [self.headers.clone(), vec![(name.into(), value.into())]].concat(),
            ..self.clone()
        }
    }

    pub fn try_call(&self, method: &str, path: &str, body: &[u8]) -> Result<Answer, ureq::Error> {
        let request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        let request = self
            .headers
            .iter()
            .fold(request, |request, (name, value)| request.header(name, value));
        let (parts, mut body) = self.agent.run(request.body(body)?)?.into_parts();
        Ok(Answer {
            status: parts.status.as_u16(),
            headers: parts.headers,
            body: body.with_config().read_to_vec()?,
        })
    }

    pub fn call(&self, method: &str, path: &str, body: impl AsRef<[u8]>) -> Answer {
        self.try_call(method, path, body.as_ref()).unwrap()
    }

    pub fn get(&self, path: &str) -> Answer {
        self.call("GET", path, "")
    }

    /// `name` may end in a query.
    #[track_caller]
    pub fn upload(&self, name: &str, file: impl AsRef<[u8]>) -> Value {
        self.call("PUT", &format!("/v1/datasets/{name}"), file).ok().json()
    }

    #[track_caller]
    pub fn content(&self, name: &str) -> String {
        self.get(&format!("/v1/datasets/{name}/content")).ok().text()
    }

    #[track_caller]
    pub fn submit(&self, spec: &Value) -> Value {
        self.call("POST", "/v1/jobs", spec.to_string()).ok().json()
    }

    /// A one-call join of files, each with its alias.
    pub fn join_files(&self, query: &str, files: &[(&str, &str)]) -> Answer {
        let part = |(name, file): &(&str, &str)| {
            format!("--B\r\nContent-Disposition: form-data; name={name}; filename=f\r\n\r\n{file}\r\n")
        };
        let form = files.iter().map(part).collect::<String>() + "--B--\r\n";
        self.with("content-type", "multipart/form-data; boundary=B")
            .call("POST", &format!("/v1/join?{query}"), form)
    }

    /// The job, once it has ended.
    pub fn ended(&self, job: &Value) -> Value {
        let mut polls = (0..PATIENCE.as_secs() / 60).map(|_| self.get(&job_path(job, "?wait=60")).ok().json());
        polls
            .find(|job| !job["finished_at"].is_null())
            .expect("the job does not end")
    }

    #[track_caller]
    pub fn run(&self, spec: &Value) -> Value {
        self.ended(&self.submit(spec))
    }

    #[track_caller]
    pub fn result(&self, job: &Value) -> Answer {
        self.get(&job_path(job, "/result")).ok()
    }
}

pub fn job_path(job: &Value, rest: &str) -> String {
    format!("/v1/jobs/{}{rest}", job["id"].as_str().unwrap())
}

pub struct App {
    pub process: Process,
    pub client: Client,
    pub folder: TempDir,
    host: Host,
    flags: Vec<String>,
    variables: Vec<(String, String)>,
}

impl std::ops::Deref for App {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

fn serve(host: &Host, folder: &Path, flags: &[String], variables: &[(String, String)]) -> (Process, Client) {
    let mut command = host.command(JOIND);
    command
        .args(["--listen", &format!("{}:0", host.ip), "--data-dir"])
        .arg(folder)
        .args(flags)
        .envs(variables.iter().cloned());
    let process = Process::start(&mut command);
    let client = process.client();
    (process, client)
}

impl App {
    pub fn start(flags: &[&str]) -> Self {
        Self::start_in(TempDir::new().unwrap(), flags, &[])
    }

    pub fn start_in(folder: TempDir, flags: &[&str], variables: &[(String, String)]) -> Self {
        Self::start_on(Host::loopback(), folder, flags, variables)
    }

    pub fn start_on(host: Host, folder: TempDir, flags: &[&str], variables: &[(String, String)]) -> Self {
        let flags: Vec<_> = flags.iter().map(|flag| flag.to_string()).collect();
        let (process, client) = serve(&host, folder.path(), &flags, variables);
        Self {
            process,
            client,
            folder,
            host,
            flags,
            variables: variables.into(),
        }
    }

    /// As after `kill -9`.
    pub fn restart(&mut self) {
        self.process.kill();
        (self.process, self.client) = serve(&self.host, self.folder.path(), &self.flags, &self.variables);
    }

    /// Runs `joind keys`, and returns what it printed.
    pub fn keys(&self, arguments: &[&str]) -> String {
        let output = joind()
            .arg("keys")
            .args(arguments)
            .arg("--data-dir")
            .arg(self.folder.path())
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().trim().into()
    }

    pub fn count_files(&self, folder: &str) -> usize {
        std::fs::read_dir(self.folder.path().join(folder)).unwrap().count()
    }
}

/// A server with all rules of the optimizer, and one with none.
pub fn with_and_without_optimizer(flags: &[&str]) -> [App; 2] {
    let mut without = flags.to_vec();
    without.push("--no-optimizer");
    [App::start(flags), App::start(&without)]
}

/// A table of `id` and one column of text.
pub fn numbered(column: &str, ids: impl Iterator<Item = usize>) -> String {
    ids.fold(format!("id,{column}\n"), |table, id| {
        table + &format!("{id},{column} number {id}\n")
    })
}

/// A job that runs until it is stopped, on a table that this uploads.
pub fn endless(client: &Client) -> Value {
    client.upload("many", numbered("name", 0..20_000));
    let side = |alias| serde_json::json!({"dataset": "many", "as": alias, "type": "cross"});
    serde_json::json!({"from": "many", "joins": [side("b"), side("c")], "where": "many.id + b.id + c.id < 0"})
}

/// A free port below those that the system hands out, so that no connection takes it meanwhile.
pub fn free_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(0);
    let first = 10_000 + std::process::id() as u16 % 100 * 200;
    let mut ports = std::iter::repeat_with(|| first + NEXT.fetch_add(1, Ordering::Relaxed));
    ports
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .unwrap()
}

/// Waits for something of which no program gives notice.
#[track_caller]
pub fn until(mut ready: impl FnMut() -> bool) {
    let start = Instant::now();
    while !ready() {
        assert!(start.elapsed() < PATIENCE);
        std::thread::sleep(Duration::from_millis(5));
    }
}
