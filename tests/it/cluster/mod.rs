//! Real schedulers and executors, and a real S3 server: SeaweedFS's `weed`, which must be on the PATH.

mod faults;
mod limits;
mod network;
mod results;
mod sql;
mod tls;

use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch, StringArray};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use serde_json::Value;
use tempfile::TempDir;

use self::network::Network;
use crate::app::{App, Host, JOIND, Process, free_port, joind, until};
use crate::bucket::{S3Server, s3_variables_for};
use crate::tls::Authority;

/// What the scheduler logs of a new executor.
const REGISTERED: &str = "register executor request";

struct Setup {
    /// The storage and the connection `lake` are in S3, and not in folders.
    in_bucket: bool,
    executor_memory: &'static str,
    /// Of the service.
    flags: &'static [&'static str],
    network: Network,
    has_tls: bool,
}

impl Default for Setup {
    fn default() -> Self {
        Self {
            in_bucket: false,
            executor_memory: "1GiB",
            flags: &[],
            network: Network::Loopback,
            has_tls: false,
        }
    }
}

struct Executor {
    process: Process,
    host: Host,
    /// Where it serves shuffled rows, and where it takes tasks.
    addresses: [String; 2],
}

struct Cluster {
    app: App,
    executors: Vec<Executor>,
    scheduler: Process,
    s3: Option<S3Server>,
    folder: TempDir,
    url: String,
    setup: Setup,
    authority: Option<Authority>,
    /// Those of the next executor.
    variables: Vec<(String, String)>,
}

/// What gives a process on this host its certificate.
fn tls_variables(authority: Option<&Authority>, ip: &str) -> Vec<(String, String)> {
    let Some(authority) = authority else { return Vec::new() };
    let (cert, key) = (format!("{ip}.pem"), format!("{ip}.key"));
    if !Path::new(&authority.file(&cert)).exists() {
        authority.sign(ip);
    }
    [("CERT", cert.as_str()), ("KEY", key.as_str()), ("CA", "ca.pem")]
        .map(|(name, file)| (format!("JOIND_CLUSTER_{name}"), authority.file(file)))
        .into()
}

impl Cluster {
    fn start(setup: Setup) -> Self {
        let mut cluster = Self::without_executors(setup);
        cluster.add_executor();
        cluster.add_executor();
        cluster
    }

    fn without_executors(mut setup: Setup) -> Self {
        let folder = TempDir::new().unwrap();
        let host = setup.network.new_host();
        let address = format!("{}:{}", host.ip, free_port());
        let authority = setup.has_tls.then(Authority::new);
        let url = format!("{}://{address}", if setup.has_tls { "https" } else { "http" });
        let mut command = host.command(JOIND);
        command.envs(tls_variables(authority.as_ref(), &host.ip));
        command.args(["scheduler", "--listen", &address, "--executor-timeout", "4s"]);
        let scheduler = Process::start(command.env("JOIND_LOG", "warn,joind=info,ballista_scheduler=info"));
        until(|| TcpStream::connect(&address).is_ok());

        let mut storage = folder.path().join("shared").display().to_string();
        let mut lake = format!("file://{}/lake", folder.path().display());
        std::fs::create_dir(folder.path().join("lake")).unwrap();
        let mut variables = Vec::new();
        let s3 = setup.in_bucket.then(|| {
            let host = setup.network.new_host();
            let server = S3Server::start_on(&host);
            variables = s3_variables_for(&format!("http://{}:{}", host.ip, server.port));
            storage = "s3://tables/joind".into();
            lake = "s3://tables/lake".into();
            server
        });
        let flags = [
            "--no-auth",
            "--cluster",
            &url,
            "--storage",
            &storage,
            "--cluster-above",
            "1MiB",
        ];
        let flags = [&flags, setup.flags].concat();
        let host = setup.network.new_host();
        let own_variables = [variables.clone(), tls_variables(authority.as_ref(), &host.ip)].concat();
        let app = App::start_on(host, TempDir::new().unwrap(), &flags, &own_variables);
        let mut add_lake = joind();
        add_lake.args(["connections", "add", "lake", &lake, "--write", "--data-dir"]);
        assert!(add_lake.arg(app.folder.path()).output().unwrap().status.success());
        Self {
            app,
            executors: Vec::new(),
            scheduler,
            s3,
            folder,
            url,
            setup,
            authority,
            variables,
        }
    }

    fn add_executor(&mut self) {
        self.add_executor_of(JOIND.into());
    }

    fn add_executor_of(&mut self, program: PathBuf) {
        let host = self.setup.network.new_host();
        let listen = format!("{}:{}", host.ip, free_port());
        let task_port = free_port().to_string();
        let addresses = [listen.clone(), format!("{}:{task_port}", host.ip)];
        // In a namespace of its own, it listens as it would in a container.
        let listen = match host.namespace {
            Some(_) => listen.replace(&host.ip, "0.0.0.0"),
            None => listen,
        };
        let registered = self.scheduler.lines_with(REGISTERED).len();
        let mut command = host.command(program);
        command
            .args(["executor", "--scheduler", &self.url, "--listen", &listen])
            .args(["--task-port", &task_port, "--slots", "1", "--advertise", &host.ip])
            .envs(tls_variables(self.authority.as_ref(), &host.ip))
            .args(["--memory-limit", self.setup.executor_memory, "--work-dir"])
            .arg(self.folder.path().join(&task_port));
        let process = Process::start(command.envs(self.variables.iter().cloned()));
        self.executors.push(Executor {
            process,
            host,
            addresses,
        });
        self.scheduler.wait_for(REGISTERED, registered + 1);
    }

    /// Writes a file of the connection `lake`.
    fn put(&self, path: &str, bytes: impl AsRef<[u8]>) {
        if let Some(s3) = &self.s3 {
            return s3.put(&format!("lake/{path}"), bytes.as_ref());
        }
        let path = self.folder.path().join("lake").join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
    }

    /// The lines of all executors' logs that hold `text`.
    fn logged(&self, text: &str) -> Vec<Value> {
        let lines = self
            .executors
            .iter()
            .flat_map(|executor| executor.process.lines_with(text));
        lines.map(|line| serde_json::from_str(&line).unwrap()).collect()
    }

    /// The first executor to log `text` from now on, once `start` has been called.
    fn first_to_log<T>(&self, text: &str, start: impl FnOnce() -> T) -> (usize, T) {
        let counts = || {
            self.executors
                .iter()
                .map(|executor| executor.process.lines_with(text).len())
        };
        let before: Vec<_> = counts().collect();
        let started = start();
        let mut first = None;
        until(|| {
            first = counts().zip(&before).position(|(now, before)| now > *before);
            first.is_some()
        });
        (first.unwrap(), started)
    }

    fn stored_bytes(&self) -> u64 {
        let metrics = self.app.get("/metrics").text();
        let line = metrics
            .lines()
            .find_map(|line| line.strip_prefix("joind_storage_bytes "));
        line.unwrap().parse().unwrap()
    }

    /// Runs a job that must succeed, on the engine that is named.
    #[track_caller]
    fn run_on(&self, engine: &str, spec: &Value) -> Value {
        let mut spec = spec.clone();
        spec["engine"] = engine.into();
        let job = self.app.run(&spec);
        assert!(job["status"] == "succeeded" && job["engine"] == engine, "{job}");
        job
    }
}

/// `id`, `name` and `amount`, in row groups of 1,000.
fn parquet_file(ids: impl Iterator<Item = i64>) -> Vec<u8> {
    let ids = Int64Array::from_iter_values(ids);
    let names = StringArray::from_iter_values(
        ids.values()
            .iter()
            .map(|id| format!("name number {}", id * 7919 % 1009)),
    );
    let amounts = Int64Array::from_iter((0..ids.len() as i64).map(|row| (row % 9 > 0).then_some(row * 31 % 1000)));
    let columns = [
        ("id", Arc::new(ids) as _),
        ("name", Arc::new(names) as _),
        ("amount", Arc::new(amounts) as _),
    ];
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let properties = WriterProperties::builder()
        .set_max_row_group_row_count(Some(1000))
        .build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}
