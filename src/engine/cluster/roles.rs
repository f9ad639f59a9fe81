//! Ballista's scheduler and executor, set up to run our stages.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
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
use ballista_scheduler::scheduler_process::{create_scheduler, start_grpc_service_with_listener};
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use tokio::net::TcpListener;
use url::Url;

use super::launcher::Launcher;
use super::resources::TaskResources;
use super::{endpoints, free_slots, node, proxy, work};
use crate::engine::remote::RemoteTask;
use crate::model::{Code, Error, Result};
use crate::runtime::tls::Tls;

/// How long the scheduler keeps its records of a job that has ended.
const FINISHED_JOB_SECONDS: u64 = 60;
const ENDING_PAUSE: Duration = Duration::from_secs(1);

pub struct Address {
    pub listen: SocketAddr,
    /// The name by which the other processes reach it.
    pub host: String,
    /// With this, it takes only peers that have a certificate, and shows its own to those that it calls.
    pub tls: Option<Tls>,
}

pub struct Executor {
    pub scheduler: Url,
    pub address: Address,
    pub task_port: u16,
    pub work_dir: PathBuf,
    pub slots: usize,
    pub memory: usize,
    pub run_remote_task: fn(RemoteTask) -> Result<serde_json::Value>,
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

/// The socket that Ballista's scheduler is to serve.
async fn scheduler_socket(listen: SocketAddr, tls: Option<&Tls>) -> io::Result<TcpListener> {
    let Some(tls) = tls else {
        return TcpListener::bind(listen).await;
    };
    let backend = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    proxy::start(listen, backend.local_addr()?, tls.clone()).await?;
    Ok(backend)
}

pub async fn schedule(Address { listen, host, tls }: Address, executor_timeout: Duration) -> Result<()> {
    let listener = scheduler_socket(listen, tls.as_ref())
        .await
        .map_err(|e| Code::Unavailable.because(format!("Cannot listen on {listen}: {e}. Check --listen.")))?;
    let scheme = if tls.is_some() { "https" } else { "http" };
    let config = SchedulerConfig {
        bind_host: host_of(listen),
        bind_port: listen.port(),
        external_host: host,
        task_distribution: TaskDistributionPolicy::RoundRobin,
        executor_timeout_seconds: executor_timeout.as_secs().max(2),
        expire_dead_executor_interval_seconds: 1,
        finished_job_state_clean_up_interval_seconds: FINISHED_JOB_SECONDS,
        override_physical_codec: Some(node::codec()),
        override_create_grpc_client_endpoint: tls.map(endpoints::control),
        ..SchedulerConfig::default()
    };
    tracing::info!(url = format!("{scheme}://{listen}"), "scheduling");
    let served = async {
        config.validate()?;
        let cluster = free_slots::recounted(&BallistaCluster::new_from_config(&config).await?);
        let scheduler = create_scheduler::<LogicalPlanNode, PhysicalPlanNode>(cluster, Arc::new(config)).await?;
        start_grpc_service_with_listener(listener, scheduler).await
    };
    served
        .await
        .map_err(|e| Code::Unavailable.because(format!("The scheduler stopped: {e}. Check --listen.")))
}

/// Readies one of an executor's ports, which Ballista is to bind on `backend`.
async fn open_port(address: &Address, backend: IpAddr, port: u16) -> io::Result<()> {
    if let Some(tls) = &address.tls {
        for ip in proxy::addresses_of(address.listen.ip())? {
            proxy::start(SocketAddr::new(ip, port), SocketAddr::new(backend, port), tls.clone()).await?;
        }
    }
    // Where Ballista cannot listen it only ends, as if it had been dropped.
    TcpListener::bind((backend, port)).await.map(drop)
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
        run_remote_task,
    }: Executor,
) -> Result<()> {
    let backend = if address.tls.is_some() {
        proxy::spare_loopback()
    } else {
        address.listen.ip()
    };
    for port in [address.listen.port(), task_port] {
        open_port(&address, backend, port).await.map_err(|e| {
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
    let fetch_hook = endpoints::shuffle(address.tls.clone());
    let session_config =
        move || default_config_producer().with_ballista_override_create_grpc_client_endpoint(fetch_hook.clone());
    let config = ExecutorProcessConfig {
        bind_host: host_of(SocketAddr::new(backend, 0)),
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
                run_remote_task,
                loaded: Default::default(),
            }
            .into(),
        ))),
        override_config_producer: Some(Arc::new(session_config)),
        override_physical_codec: Some(node::codec()),
        override_create_grpc_client_endpoint: address.tls.clone().map(endpoints::control),
        ..ExecutorProcessConfig::default()
    };
    tracing::info!(%scheduler, slots, memory_limit = memory, build, "executing");
    let served = start_executor_process(Arc::new(config)).await;
    served.map_err(|e| Code::Unavailable.because(format!("The executor stopped: {e}. Check --listen and --scheduler.")))
}
