//! Ballista's scheduler and executor, set up to run our stages.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::{SchedulerConfig, TaskDistributionPolicy};
use ballista_scheduler::scheduler_process::start_server;
use url::Url;

use super::launcher::Launcher;
use super::resources::TaskResources;
use super::{free_slots, node, work};
use crate::engine::errands::Errand;
use crate::model::{Code, Result};

/// How long the scheduler keeps its records of a job that has ended.
const FINISHED_JOB_SECONDS: u64 = 60;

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

/// Works until SIGTERM, and then finishes the tasks that it has.
pub async fn execute(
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
        override_physical_codec: Some(node::codec()),
        ..ExecutorProcessConfig::default()
    };
    tracing::info!(%scheduler, slots, memory_limit = memory, build, "executing");
    let served = start_executor_process(Arc::new(config)).await;
    served.map_err(|e| Code::Unavailable.because(format!("The executor stopped: {e}. Check --listen and --scheduler.")))
}
