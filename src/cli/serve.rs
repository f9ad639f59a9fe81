//! `joind serve`.

use std::sync::Arc;
use std::time::Duration;

use axum::http::HeaderValue;
use clap::Args;
use clap::builder::BoolishValueParser;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use url::Url;

use super::data_dir::{DataDir, SharedStorage};
use super::storage::own_folder;
use super::tls::{ClusterTls, Https};
use super::{size, time, web_address};
use crate::access::Access;
use crate::catalog::Catalog;
use crate::connections::Connections;
use crate::datasets::Datasets;
use crate::datasets::resumable::Uploads;
use crate::engine::Engine;
use crate::engine::cluster::Cluster;
use crate::engine::index_cache::IndexCache;
use crate::engine::remote::ClusterSettings;
use crate::files::{Claim, Files};
use crate::http::{self, Metrics, Service};
use crate::jobs::{Resources, Settings, Webhooks};
use crate::model::{Code, Error, Result};
use crate::runtime::memory::Pool;
use crate::storage::Store;

/// Uploads and pages get one part in this many of the memory, and jobs the rest.
const REQUEST_SHARE: usize = 4;
const HOUSEKEEPING_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Args)]
pub struct ServeFlags {
    /// The address to serve on; any but loopback needs a key or --no-auth
    #[arg(long, env = "JOIND_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:8080")]
    listen: String,
    #[command(flatten)]
    https: Https,
    #[command(flatten)]
    data: DataDir,
    /// Shared by all uploads and jobs [default: half of the machine's or container's memory]
    #[arg(long, env = "JOIND_MEMORY_LIMIT", value_name = "SIZE", value_parser = size)]
    memory_limit: Option<u64>,
    /// Build the index of a stored table again for every join
    #[arg(long, env = "JOIND_NO_KEPT_INDEXES", value_parser = BoolishValueParser::new())]
    no_kept_indexes: bool,
    /// Run every job as it is written, with no rule of the optimizer
    #[arg(long, env = "JOIND_NO_OPTIMIZER", value_parser = BoolishValueParser::new())]
    no_optimizer: bool,
    /// Jobs that run at once
    #[arg(long, env = "JOIND_WORKERS", value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..=256))]
    workers: u16,
    /// Jobs that may wait in one workspace
    #[arg(long, env = "JOIND_MAX_QUEUED", value_name = "N", default_value_t = 10_000)]
    max_queued: u32,
    /// The largest upload, uncompressed
    #[arg(long, env = "JOIND_MAX_UPLOAD", value_name = "SIZE", default_value = "100GiB", value_parser = size)]
    max_upload: u64,
    /// The largest result or saved dataset, uncompressed
    #[arg(long, env = "JOIND_MAX_RESULT", value_name = "SIZE", default_value = "100GiB", value_parser = size)]
    max_result: u64,
    /// A cap on datasets, results and spill files together
    #[arg(long, env = "JOIND_MAX_STORAGE", value_name = "SIZE", value_parser = size)]
    max_storage: Option<u64>,
    /// How long a job may run
    #[arg(long, env = "JOIND_JOB_TIMEOUT", value_name = "TIME", default_value = "6h", value_parser = time)]
    job_timeout: Duration,
    /// How long a result is kept
    #[arg(long, env = "JOIND_RESULT_TTL", value_name = "TIME", default_value = "7d", value_parser = time)]
    result_ttl: Duration,
    /// How long a client may send nothing in the middle of a request, or take nothing of an answer
    #[arg(long, env = "JOIND_CLIENT_TIMEOUT", value_name = "TIME", default_value = "30s", value_parser = time)]
    client_timeout: Duration,
    /// How long running jobs and requests get to finish after SIGTERM
    #[arg(long, env = "JOIND_DRAIN_TIMEOUT", value_name = "TIME", default_value = "5s", value_parser = time)]
    drain_timeout: Duration,
    /// How long a request waits for memory before it is answered with 429
    #[arg(long, env = "JOIND_BUSY_TIMEOUT", value_name = "TIME", default_value = "30s", value_parser = time)]
    busy_timeout: Duration,
    /// How long a finished file that the catalog does not name is kept
    #[arg(long, env = "JOIND_STRAY_TTL", value_name = "TIME", default_value = "7d", value_parser = time)]
    stray_ttl: Duration,
    #[command(flatten)]
    shared: SharedStorage,
    /// The scheduler of a cluster, whose executors must reach --storage too
    #[arg(long, env = "JOIND_CLUSTER", value_name = "URL", requires = "storage", value_parser = web_address)]
    cluster: Option<Url>,
    #[command(flatten)]
    cluster_tls: ClusterTls,
    /// A job goes to the cluster unasked where its inputs are larger than this
    #[arg(long, env = "JOIND_CLUSTER_ABOVE", value_name = "SIZE", default_value = "8GiB", value_parser = size)]
    cluster_above: u64,
    /// How much of an input one task of the cluster reads
    #[arg(long, env = "JOIND_CLUSTER_TASK_SIZE", value_name = "SIZE", default_value = "64MiB", value_parser = size)]
    cluster_task_size: u64,
    /// Serve any address and host name, although no key has been made
    #[arg(long, env = "JOIND_NO_AUTH", value_parser = BoolishValueParser::new())]
    no_auth: bool,
    /// An origin whose pages may call the API; may repeat
    #[arg(long, env = "JOIND_CORS_ORIGIN", value_name = "ORIGIN", value_delimiter = ',', value_parser = web_address)]
    cors_origin: Vec<Url>,
    /// An address under which webhooks may be; may repeat
    #[arg(long, env = "JOIND_WEBHOOK_ALLOW", value_name = "PREFIX", value_delimiter = ',', value_parser = web_address)]
    webhook_allow: Vec<Url>,
}

fn refuse(detail: String) -> Error {
    Code::Unavailable.because(detail)
}

async fn open_files(
    flags: &ServeFlags,
    catalog: &Arc<Catalog>,
    index_cache: &Arc<IndexCache>,
    shared: Option<&str>,
    claim: Option<Claim>,
) -> Result<Arc<Files>> {
    let store = Store::open(flags.data.path(), shared, flags.max_storage)?;
    let index_cache = index_cache.clone();
    let files = Files::open(
        flags.data.path(),
        catalog.clone(),
        store,
        claim,
        Box::new(move |removed| index_cache.forget(removed)),
        flags.stray_ttl,
    )?;
    files.collect_now().await;
    Ok(Arc::new(files))
}

async fn listen(flags: &ServeFlags, access: &Access) -> Result<TcpListener> {
    let unusable = |error| {
        refuse(format!(
            "{} cannot be listened on: {error}. Choose another --listen.",
            flags.listen
        ))
    };
    let addresses: Vec<_> = tokio::net::lookup_host(&flags.listen)
        .await
        .map_err(unusable)?
        .collect();
    if !addresses.iter().all(|address| address.ip().is_loopback()) && !flags.no_auth && access.is_open().await? {
        return Err(refuse(format!(
            "Without a key, anyone who reaches {} could read all data. Run joind keys create, or pass --no-auth.",
            flags.listen
        )));
    }
    TcpListener::bind(&addresses[..]).await.map_err(unusable)
}

/// Removes what has expired or is no longer needed, until it is dropped.
async fn keep_house(catalog: &Catalog, files: &Files, uploads: &Uploads) {
    loop {
        if let Err(error) = catalog
            .even_if_full(|| catalog.expire())
            .await
            .and(uploads.expire().await)
        {
            tracing::warn!(%error, "expiry failed");
        }
        files.collect().await;
        tokio::time::sleep(HOUSEKEEPING_INTERVAL).await;
    }
}

pub async fn run(flags: ServeFlags) -> Result<()> {
    let https = flags.https.watch()?;
    let cluster_tls = match &flags.cluster {
        Some(scheduler) => flags.cluster_tls.watch_for(scheduler)?,
        None => None,
    };
    let (catalog, _lock) = flags.data.take_over().await?;
    let access = Arc::new(Access::new(catalog.clone(), flags.data.path()).await?);
    let folder = own_folder(&catalog, flags.data.path(), &flags.shared).await?;
    let (shared, claim) = folder.map(|folder| (folder.address, folder.claim)).unzip();

    let memory = super::apply_memory_limit(flags.memory_limit)?;
    let request_pool = Pool::new(memory / REQUEST_SHARE, flags.busy_timeout);
    let job_pool = Pool::new(memory - memory / REQUEST_SHARE, flags.busy_timeout);
    let index_cache = IndexCache::new(&job_pool);
    let files = open_files(&flags, &catalog, &index_cache, shared.as_deref(), claim).await?;
    let uploads = Uploads::open(
        catalog.clone(),
        flags.data.path(),
        files.store().quota().clone(),
        flags.max_upload,
    )
    .await?;
    let connections = Connections::new(catalog.clone());
    let metrics = Metrics::new(
        vec![request_pool.clone(), job_pool.clone()],
        files.store().clone(),
        index_cache.clone(),
    );
    let cluster_settings = ClusterSettings {
        above: flags.cluster_above,
        task_bytes: flags.cluster_task_size,
    };
    let cluster = flags
        .cluster
        .as_ref()
        .zip(shared)
        .map(|(scheduler, shared)| Cluster::new(scheduler, cluster_tls, shared, cluster_settings))
        .transpose()?;
    if cluster.is_some() {
        files.remove_parts().await?;
    }
    let engine = Arc::new(
        Engine::new(
            files.store().clone(),
            job_pool.clone(),
            (!flags.no_kept_indexes).then_some(index_cache),
            cluster,
        )
        .optimizing(!flags.no_optimizer),
    );
    let datasets = Datasets::new(
        catalog.clone(),
        files.clone(),
        engine.clone(),
        request_pool,
        flags.max_upload,
    );
    let webhooks = Webhooks::new(flags.webhook_allow.clone(), access.clone(), catalog.clone());
    let closing = CancellationToken::new();
    let resources = Resources {
        catalog: catalog.clone(),
        files: files.clone(),
        datasets: datasets.clone(),
        connections: connections.clone(),
        engine,
        webhooks: webhooks.clone(),
        pool: job_pool,
        closing: closing.clone(),
    };
    let ServeFlags {
        max_queued,
        max_result,
        job_timeout: timeout,
        result_ttl,
        ..
    } = flags;
    let (jobs, dispatcher) = crate::jobs::assemble(
        resources,
        Settings {
            workers: flags.workers.into(),
            max_queued,
            max_result,
            timeout,
            result_ttl,
        },
    );

    let listener = listen(&flags, &access).await?;
    dispatcher.recover().await?;
    let refresher = jobs.views.refresher.clone();
    let origin = |url: &Url| HeaderValue::from_str(&url.origin().ascii_serialization()).ok();
    let service = Service {
        datasets: datasets.clone(),
        jobs,
        connections,
        uploads: uploads.clone(),
        access,
        metrics,
        any_host: flags.no_auth,
        origins: flags.cors_origin.iter().filter_map(origin).collect(),
        client_timeout: flags.client_timeout,
        memory_limit: memory,
        closing: closing.clone(),
    };
    let stop = async {
        super::stop_signal().await?;
        tracing::info!("stopping");
        closing.cancel();
        Ok::<_, Error>(())
    };
    let serve = async {
        let scheme = if https.is_some() { "https" } else { "http" };
        tracing::info!(
            url = format!("{scheme}://{}", listener.local_addr()?),
            memory_limit = memory,
            "listening"
        );
        tokio::join!(
            http::server::serve(listener, https, Arc::new(service), flags.drain_timeout),
            dispatcher.work(flags.drain_timeout),
            refresher.work()
        );
        Ok(())
    };
    tokio::select! {
        biased;
        // The signal's handler is in place before the server says that it listens.
        served = async { tokio::try_join!(biased; stop, serve) } => drop(served?),
        failed = webhooks.deliver() => failed?,
        () = keep_house(&catalog, &files, &uploads) => {}
        () = datasets.keep_compact() => {}
        () = files.keep_claim() => {
            tracing::warn!("a copy of this data directory has taken over its folder in the storage, so joind starts again");
            return super::start_again();
        }
    }
    catalog.close().await;
    Ok(())
}
