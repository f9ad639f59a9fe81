//! The command line: flags, wiring and shutdown.

#[cfg(feature = "cluster")]
mod cluster;
mod keys;
mod serve;

use std::fs::{DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use clap::{Args, Parser, Subcommand};
use tracing_subscriber::EnvFilter;
use url::Url;

use crate::catalog::Catalog;
use crate::model::{Code, Result, request};
use crate::parallel;

/// Joins as an HTTP service. Without a command, it serves.
#[derive(Parser)]
#[command(version, args_conflicts_with_subcommands = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    serve: serve::Flags,
}

#[derive(Subcommand)]
enum Command {
    /// Serve the API and the dashboard
    Serve(Box<serve::Flags>),
    /// Make, list and revoke API keys; this works beside a running server
    Keys(keys::Flags),
    /// Hand the tasks of a cluster's jobs to its executors
    #[cfg(feature = "cluster")]
    Scheduler(cluster::SchedulerFlags),
    /// Do the work of a cluster's jobs
    #[cfg(feature = "cluster")]
    Executor(cluster::ExecutorFlags),
}

#[derive(Args)]
struct DataDir {
    /// Where the catalog, datasets and results are kept
    #[arg(long, global = true, env = "JOIND_DATA_DIR", value_name = "DIR", default_value = "./joind-data")]
    data_dir: PathBuf,
}

/// Makes a directory, for its owner alone, where it is missing.
fn create_private<'a>(path: &'a Path, flag: &str) -> Result<&'a Path> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(path);
    let refused =
        |e| Code::Unavailable.because(format!("{} cannot be made: {e}. Choose another {flag}.", path.display()));
    made.map(|()| path).map_err(refused)
}

/// Keeps other processes out of a directory, for as long as the file is open.
fn lock(directory: &Path, flag: &str) -> Result<File> {
    let file = File::create(directory.join("lock"))?;
    let taken = format!("Another joind is using {}. Stop it, or choose another {flag}.", directory.display());
    file.try_lock().map(|()| file).map_err(|_| Code::Unavailable.because(taken))
}

impl DataDir {
    fn create(&self) -> Result<&Path> {
        create_private(&self.data_dir, "--data-dir")
    }

    async fn catalog(&self) -> Result<Arc<Catalog>> {
        Catalog::open(self.create()?).await.map(Arc::new)
    }
}

fn size(text: &str) -> Result<u64, String> {
    text.parse::<bytesize::ByteSize>()
        .ok()
        .map(|size| size.0)
        .filter(|size| *size > 0)
        .ok_or("give a size such as 512MiB".into())
}

fn time(text: &str) -> Result<Duration> {
    request::duration("It", text)
}

fn web_address(text: &str) -> Result<Url, &'static str> {
    Url::parse(text)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or("give an address such as https://app.example.com")
}

/// Half of the machine's or the container's memory.
fn default_memory() -> Result<u64> {
    let mut system = sysinfo::System::new().map_err(crate::model::Error::internal)?;
    system.refresh_memory();
    Ok(system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory).min(system.total_memory()) / 2)
}

async fn stop_signal() -> Result<()> {
    let mut terminate = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
    tokio::select! {
        _ = terminate.recv() => Ok(()),
        interrupted = tokio::signal::ctrl_c() => Ok(interrupted?),
    }
}

fn run(cli: Cli) -> Result<()> {
    let filter = EnvFilter::try_from_env("JOIND_LOG").unwrap_or_else(|_| "warn,joind=info,sqlx=error".into());
    tracing_subscriber::fmt()
        .json()
        .flatten_event(true)
        .with_span_list(false)
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .init();
    std::panic::set_hook(Box::new(|panic| tracing::error!(%panic, "a panic was caught")));
    let runtime =
        tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(parallel::STACK_BYTES).build()?;
    let done = runtime.block_on(async {
        match cli.command {
            None => serve::run(cli.serve).await,
            Some(Command::Serve(flags)) => serve::run(*flags).await,
            Some(Command::Keys(flags)) => keys::run(flags).await,
            #[cfg(feature = "cluster")]
            Some(Command::Scheduler(flags)) => cluster::run_scheduler(flags).await,
            #[cfg(feature = "cluster")]
            Some(Command::Executor(flags)) => cluster::run_executor(flags).await,
        }
    });
    runtime.shutdown_background();
    done
}

pub fn main() -> ExitCode {
    let Err(error) = run(Cli::parse()) else { return ExitCode::SUCCESS };
    eprintln!("joind: {error}");
    ExitCode::FAILURE
}
