//! The command line: flags, wiring and shutdown.

mod allocator;
mod backup;
mod check;
#[cfg(feature = "cluster")]
mod cluster;
mod connections;
mod data_dir;
mod join;
mod keys;
mod logging;
mod serve;
mod storage;
mod tls;

use std::os::unix::process::CommandExt;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Parser, Subcommand};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use url::Url;

use crate::model::{Result, request};
use crate::runtime::{memory, parallel};

/// Joins as an HTTP service. Without a command, it serves.
#[derive(Parser)]
#[command(version, args_conflicts_with_subcommands = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    serve: serve::ServeFlags,
}

#[derive(Subcommand)]
enum Command {
    /// Serve the API and the dashboard
    Serve(Box<serve::ServeFlags>),
    /// Join files into a file, with no server
    Join(Box<join::JoinFlags>),
    /// Name databases, buckets and folders that jobs may read and write; this works beside a running server
    Connections(connections::ConnectionsFlags),
    /// Make, list and revoke API keys; this works beside a running server
    Keys(keys::KeysFlags),
    /// Read all that a data directory holds, and name what is damaged; this works beside a running server
    Check(check::CheckFlags),
    /// Copy a data directory and its storage as of one moment; this works beside a running server
    Backup(backup::BackupFlags),
    /// Hand the tasks of a cluster's jobs to its executors
    #[cfg(feature = "cluster")]
    Scheduler(cluster::SchedulerFlags),
    /// Do the work of a cluster's jobs
    #[cfg(feature = "cluster")]
    Executor(Box<cluster::ExecutorFlags>),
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

/// The limit that was given, or else half of the machine's memory. It also sets the allocator up for that.
fn apply_memory_limit(given: Option<u64>) -> Result<usize> {
    let limit = given.map_or_else(|| memory::machine_bytes().map(|bytes| bytes / 2), Ok)?;
    allocator::fit_to(limit);
    allocator::release_when_idle()?;
    Ok(limit as usize)
}

/// The usual soft limit of 1,024 is for programs that use `select`, which this does not.
fn raise_open_file_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(
        Resource::Nofile,
        Rlimit {
            current: maximum,
            maximum,
        },
    ) {
        tracing::warn!(%error, "the limit on open files stays as it is");
    }
}

async fn stop_signal() -> Result<()> {
    let mut terminate = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
    tokio::select! {
        _ = terminate.recv() => Ok(()),
        interrupted = tokio::signal::ctrl_c() => Ok(interrupted?),
    }
}

/// Puts a new process with the same arguments in the place of this one. It returns only where that fails.
fn start_again() -> Result<()> {
    let mut same = std::process::Command::new(std::env::current_exe()?);
    logging::flush();
    Err(same.args(std::env::args_os().skip(1)).exec().into())
}

fn run(cli: Cli) -> Result<ExitCode> {
    logging::init()?;
    raise_open_file_limit();
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .thread_stack_size(parallel::STACK_BYTES)
        .build()?;
    let done = runtime.block_on(async {
        let done = match cli.command {
            Some(Command::Join(flags)) => return join::run(*flags).await,
            Some(Command::Connections(flags)) => connections::run(flags).await,
            None => serve::run(cli.serve).await,
            Some(Command::Serve(flags)) => serve::run(*flags).await,
            Some(Command::Keys(flags)) => keys::run(flags).await,
            Some(Command::Check(flags)) => check::run(flags).await,
            Some(Command::Backup(flags)) => backup::run(flags).await,
            #[cfg(feature = "cluster")]
            Some(Command::Scheduler(flags)) => cluster::run_scheduler(flags).await,
            #[cfg(feature = "cluster")]
            Some(Command::Executor(flags)) => cluster::run_executor(*flags).await,
        };
        done.map(|()| ExitCode::SUCCESS)
    });
    runtime.shutdown_background();
    logging::flush();
    done
}

pub fn main() -> ExitCode {
    run(Cli::parse()).unwrap_or_else(|error| {
        eprintln!("joind: {error}");
        ExitCode::FAILURE
    })
}
