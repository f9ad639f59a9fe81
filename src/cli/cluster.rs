//! `joind scheduler` and `joind executor`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use clap::builder::BoolishValueParser;
use url::Url;

use super::tls::ClusterTls;
use super::{size, time, web_address};
use crate::engine::cluster::roles::{self, Address};
use crate::model::{Code, Result};
use crate::runtime::tls::Tls;

#[derive(Args)]
pub struct SchedulerFlags {
    /// The address to serve on; any but loopback needs --cluster-cert or --no-auth
    #[arg(
        long,
        env = "JOIND_SCHEDULER_LISTEN",
        value_name = "ADDR",
        default_value = "127.0.0.1:50050"
    )]
    listen: SocketAddr,
    #[command(flatten)]
    peers: Peers,
    /// How long an executor may be silent before its tasks go to others
    #[arg(long, env = "JOIND_EXECUTOR_TIMEOUT", value_name = "TIME", default_value = "15s", value_parser = time)]
    executor_timeout: Duration,
}

#[derive(Args)]
pub struct ExecutorFlags {
    /// The scheduler to work for
    #[arg(long, env = "JOIND_SCHEDULER", value_name = "URL", value_parser = web_address)]
    scheduler: Url,
    /// The address to serve shuffled rows on; any but loopback needs --cluster-cert or --no-auth
    #[arg(
        long,
        env = "JOIND_EXECUTOR_LISTEN",
        value_name = "ADDR",
        default_value = "127.0.0.1:50051"
    )]
    listen: SocketAddr,
    /// The port on which it takes tasks [default: the one after --listen's]
    #[arg(long, env = "JOIND_TASK_PORT", value_name = "PORT")]
    task_port: Option<u16>,
    #[command(flatten)]
    peers: Peers,
    /// Where shuffled rows and spill files are kept, by this executor alone
    #[arg(long, env = "JOIND_WORK_DIR", value_name = "DIR", default_value = "./joind-work")]
    work_dir: PathBuf,
    /// Tasks that run at once [default: one for each core]
    #[arg(long, env = "JOIND_SLOTS", value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    slots: Option<u16>,
    /// Shared by all tasks [default: half of the machine's or container's memory]
    #[arg(long, env = "JOIND_MEMORY_LIMIT", value_name = "SIZE", value_parser = size)]
    memory_limit: Option<u64>,
}

#[derive(Args)]
struct Peers {
    /// The host name by which the others reach this process [default: --listen's address]
    #[arg(long, env = "JOIND_ADVERTISE", value_name = "HOST")]
    advertise: Option<String>,
    #[command(flatten)]
    tls: ClusterTls,
    /// Take work from anyone on any address, without TLS
    #[arg(long, env = "JOIND_NO_AUTH", value_parser = BoolishValueParser::new())]
    no_auth: bool,
}

impl Peers {
    fn address(self, listen: SocketAddr, tls: Option<Tls>) -> Result<Address> {
        if !listen.ip().is_loopback() && tls.is_none() && !self.no_auth {
            return Err(Code::Unavailable.because(format!(
                "Without mutual TLS, anyone who reaches {listen} could read and write all that the executors can. \
                 Add --cluster-cert, --cluster-key and --cluster-ca, or pass --no-auth."
            )));
        }
        let own = (!listen.ip().is_unspecified()).then(|| roles::host_of(listen));
        let missing = || {
            Code::Unavailable.because(format!(
                "The others cannot reach {listen} by that address. Add --advertise HOST."
            ))
        };
        Ok(Address {
            listen,
            host: self.advertise.or(own).ok_or_else(missing)?,
            tls,
        })
    }
}

pub async fn run_scheduler(flags: SchedulerFlags) -> Result<()> {
    let tls = flags.peers.tls.watch()?;
    let address = flags.peers.address(flags.listen, tls)?;
    tokio::select! {
        served = roles::schedule(address, flags.executor_timeout) => served,
        stopped = super::stop_signal() => stopped,
    }
}

pub async fn run_executor(flags: ExecutorFlags) -> Result<()> {
    let tls = flags.peers.tls.watch_for(&flags.scheduler)?;
    let address = flags.peers.address(flags.listen, tls)?;
    super::data_dir::create_private(&flags.work_dir, "--work-dir")?;
    let _lock = super::data_dir::lock(&flags.work_dir, "--work-dir")?;
    let executor = roles::Executor {
        scheduler: flags.scheduler,
        address,
        task_port: flags.task_port.unwrap_or(flags.listen.port().saturating_add(1)),
        work_dir: flags.work_dir,
        slots: flags.slots.map_or_else(crate::runtime::parallel::cores, usize::from),
        memory: super::apply_memory_limit(flags.memory_limit)?,
        run_remote_task: crate::jobs::run_remote_task,
    };
    match roles::execute(executor, super::stop_signal()).await? {
        roles::Ending::Stopped => Ok(()),
        roles::Ending::Dropped => {
            tracing::warn!("the executor has lost its place with the scheduler, and starts again");
            super::start_again()
        }
    }
}
