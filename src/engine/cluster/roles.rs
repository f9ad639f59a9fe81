//! Ballista's scheduler and executor, set up to run our stages.

use std::net::{IpAddr, SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use ballista_core::extension::SessionConfigExt;
use ballista_core::utils::default_config_producer;
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use ballista_executor::executor_server::TERMINATING;
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::{SchedulerConfig, TaskDistributionPolicy};
use ballista_scheduler::scheduler_process::start_server;
use datafusion::prelude::SessionConfig;
use url::Url;

use super::launcher::Launcher;
use super::resources::TaskResources;
use super::{free_slots, node, work};
use crate::engine::errands::Errand;
use crate::model::{Code, Error, Result};

/// How long the scheduler keeps its records of a job that has ended.
const FINISHED_JOB_SECONDS: u64 = 60;
/// How long one executor waits for another to take a connection, or to answer a ping.
const PEER_TIMEOUT: Duration = Duration::from_secs(20);
const ENDING_PAUSE: Duration = Duration::from_secs(1);

pub struct Address {
    pub listen: SocketAddr,
    /// The name by which the other processes reach it.
    pub host: String,
}

pub struct Executor {
    pub scheduler: Url,
    pub address: Address,
    pub task_port: u16,
    pub work_dir: PathBuf,
    pub slots: usize,
    pub memory: usize,
    pub run_errand: fn(Errand) -> Result<serde_json::Value>,
}

pub enum Ending {
    Stopped,
    /// It lost its scheduler, or the scheduler took it for dead. Ballista cannot start again in the same process.
    Dropped,
}

/// The host as it stands in a URL.
pub fn host_of(address: SocketAddr) -> String {
    match address.ip() {
        IpAddr::V4(ip) => ip.to_string(),
        IpAddr::V6(ip) => format!("[{ip}]"),
    }
}

pub async fn schedule(Address { listen, host }: Address, executor_timeout: Duration) -> Result<()> {
    let config = SchedulerConfig {
        bind_host: host_of(listen),
        bind_port: listen.port(),
        external_host: host,
        task_distribution: TaskDistributionPolicy::RoundRobin,
        executor_timeout_seconds: executor_timeout.as_secs().max(2),
        expire_dead_executor_interval_seconds: 1,
        finished_job_state_clean_up_interval_seconds: FINISHED_JOB_SECONDS,
        override_physical_codec: Some(node::codec()),
        ..SchedulerConfig::default()
    };
    tracing::info!(url = format!("http://{listen}"), "scheduling");
    let served = async {
        start_server(
            free_slots::recounted(&BallistaCluster::new_from_config(&config).await?),
            listen,
            Arc::new(config),
        )
        .await
    };
    served
        .await
        .map_err(|e| Code::Unavailable.because(format!("The scheduler stopped: {e}. Check --listen.")))
}

/// Without these timeouts, Ballista waits for ever for the rows of an executor that is cut off.
fn session_config() -> SessionConfig {
    default_config_producer().with_ballista_override_create_grpc_client_endpoint(Arc::new(|endpoint| {
        let endpoint = endpoint.connect_timeout(PEER_TIMEOUT).keep_alive_timeout(PEER_TIMEOUT);
        Ok(endpoint.http2_keep_alive_interval(PEER_TIMEOUT))
    }))
}

/// Whether Ballista has begun to end the executor, a moment from now.
async fn is_ending() -> bool {
    tokio::time::sleep(ENDING_PAUSE).await;
    TERMINATING.load(Ordering::Acquire)
}

/// Works until it is dropped, or until SIGTERM or SIGINT, after which it finishes the tasks that it has.
pub async fn execute(executor: Executor, signal: impl Future<Output = Result<()>>) -> Result<Ending> {
    let mut served = tokio::spawn(serve(executor));
    tokio::select! {
        biased;
        signalled = signal => {
            signalled?;
            // Ballista hears the signal too, unless it is still waiting for the scheduler.
            if is_ending().await {
                served.await.map_err(Error::internal)??;
            }
            Ok(Ending::Stopped)
        }
        // Its own ending is not waited for, since that waits for peers that may be gone.
        () = async { while !is_ending().await {} } => Ok(Ending::Dropped),
        ended = &mut served => ended.map_err(Error::internal)?.map(|()| Ending::Dropped),
    }
}

async fn serve(
    Executor {
        scheduler,
        address,
        task_port,
        work_dir,
        slots,
        memory,
        run_errand,
    }: Executor,
) -> Result<()> {
    // Where Ballista cannot listen it only ends, as if it had been dropped.
    for port in [address.listen.port(), task_port] {
        TcpListener::bind((address.listen.ip(), port)).map_err(|e| {
            Code::Unavailable.because(format!(
                "Cannot listen on port {port}: {e}. Check --listen and --task-port."
            ))
        })?;
    }
    let build = work::build_name()?;
    let shuffle = work_dir.join("shuffle");
    for stale in [&shuffle, &work_dir.join("temp")] {
        std::fs::create_dir_all(stale).and_then(|()| std::fs::remove_dir_all(stale))?;
    }
    let config = ExecutorProcessConfig {
        bind_host: host_of(address.listen),
        external_host: Some(address.host.clone()),
        port: address.listen.port(),
        grpc_port: task_port,
        scheduler_host: scheduler.host_str().unwrap_or_default().into(),
        scheduler_port: scheduler.port_or_known_default().unwrap_or_default(),
        scheduler_connect_timeout_seconds: u16::MAX,
        vcores: slots,
        work_dir: Some(shuffle.to_string_lossy().into()),
        executor_heartbeat_interval_seconds: 1,
        // Ballista's shuffle buffers get a quarter, and our operators the rest.
        memory_pool_size: Some(memory as u64 / 4),
        override_execution_engine: Some(Arc::new(Launcher(
            TaskResources {
                address: format!("{}:{}", address.host, address.listen.port()),
                work_dir,
                memory: memory / 4 * 3 / slots,
                run_errand,
                loaded: Default::default(),
            }
            .into(),
        ))),
        override_config_producer: Some(Arc::new(session_config)),
        override_physical_codec: Some(node::codec()),
        ..ExecutorProcessConfig::default()
    };
    tracing::info!(%scheduler, slots, memory_limit = memory, build, "executing");
    let served = start_executor_process(Arc::new(config)).await;
    served.map_err(|e| Code::Unavailable.because(format!("The executor stopped: {e}. Check --listen and --scheduler.")))
}
