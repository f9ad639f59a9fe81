//! `joind serve`.

use std::sync::Arc;
use std::time::Duration;

use axum::http::HeaderValue;
use clap::Args;
use clap::builder::BoolishValueParser;
use tokio::net::TcpListener;
use url::Url;

use super::{DataDir, size, time, web_address};
use crate::access::Access;
use crate::catalog::Catalog;
use crate::datasets::Datasets;
use crate::engine::cluster::Cluster;
use crate::engine::{Engine, Pool};
use crate::http::{self, Service};
use crate::jobs::webhooks::Webhooks;
use crate::jobs::{Jobs, Settings};
use crate::model::{Code, Error, Result};
use crate::parallel::off_thread;
use crate::storage::Store;

#[derive(Args)]
pub struct Flags {
    /// The address to serve on; any but loopback needs a key or --no-auth
    #[arg(long, env = "JOIND_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:8080")]
    listen: String,
    #[command(flatten)]
    data: DataDir,
    /// Shared by all uploads and jobs [default: half of the machine's or container's memory]
    #[arg(long, env = "JOIND_MEMORY_LIMIT", value_name = "SIZE", value_parser = size)]
    memory_limit: Option<u64>,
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
    /// How long a client may send nothing in the middle of a request
    #[arg(long, env = "JOIND_CLIENT_TIMEOUT", value_name = "TIME", default_value = "30s", value_parser = time)]
    client_timeout: Duration,
    /// How long running jobs and requests get to finish after SIGTERM
    #[arg(long, env = "JOIND_DRAIN_TIMEOUT", value_name = "TIME", default_value = "5s", value_parser = time)]
    drain_timeout: Duration,
    /// A directory or s3://bucket/prefix for datasets and results [default: the data directory]
    #[arg(long, env = "JOIND_STORAGE", value_name = "URL")]
    storage: Option<String>,
    /// The scheduler of a cluster, whose executors must reach --storage too
    #[arg(long, env = "JOIND_CLUSTER", value_name = "URL", requires = "storage", value_parser = web_address)]
    cluster: Option<Url>,
    /// A job goes to the cluster unasked where its inputs are larger than this
    #[arg(long, env = "JOIND_CLUSTER_ABOVE", value_name = "SIZE", default_value = "8GiB", value_parser = size)]
    cluster_above: u64,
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

/// Each data directory has a folder of its own in shared storage, so that none sweeps another's files.
fn shared_folder(storage: &str, instance: &str) -> Result<String> {
    match storage.trim_end_matches('/') {
        url if url.starts_with("s3://") => Ok(format!("{url}/{instance}")),
        url if url.contains("://") && !url.starts_with("file://") => {
            Err(refuse("--storage is a directory or s3://bucket/prefix.".into()))
        }
        path => Ok(std::path::absolute(path.trim_start_matches("file://"))?.join(instance).to_string_lossy().into()),
    }
}

/// Opens the files' place, and clears it of what no row names.
async fn open_engine(flags: &Flags, catalog: &Catalog, memory: usize) -> Result<Arc<Engine>> {
    let instance = catalog.setting("instance", &uuid::Uuid::new_v4().to_string()).await?;
    let shared = flags.storage.as_deref().map(|storage| shared_folder(storage, &instance)).transpose()?;
    let store = Store::open(&flags.data.data_dir, shared.as_deref(), flags.max_storage)?;
    let (named, scheduler, above) = (catalog.named_files().await?, flags.cluster.clone(), flags.cluster_above);
    off_thread(move || {
        let cluster = scheduler.zip(shared).map(|(scheduler, shared)| Cluster::new(&scheduler, shared, above));
        let cluster = cluster.transpose()?;
        if store.sweep(&named)? == 0 && !named.is_empty() {
            return Err(refuse(format!(
                "None of the catalog's files is in the storage. Start with the --storage used before, \
                 or move them to STORAGE/{instance}/."
            )));
        }
        Ok(Arc::new(Engine { store, pool: Pool::new(memory), cluster }))
    })
    .await
}

pub async fn run(flags: Flags) -> Result<()> {
    let _lock = super::lock(flags.data.create()?, "--data-dir")?;
    let catalog = flags.data.catalog().await?;
    let access = Arc::new(Access::new(catalog.clone()).await?);
    let unusable = |e| refuse(format!("{} cannot be listened on: {e}. Choose another --listen.", flags.listen));
    let addresses: Vec<_> = tokio::net::lookup_host(&flags.listen).await.map_err(unusable)?.collect();
    if !addresses.iter().all(|address| address.ip().is_loopback()) && !flags.no_auth && access.is_open().await? {
        return Err(refuse(format!(
            "Without a key, anyone who reaches {} could read all data. Run joind keys create, or pass --no-auth.",
            flags.listen
        )));
    }
    let memory = flags.memory_limit.map_or_else(super::default_memory, Ok)? as usize;
    let engine = open_engine(&flags, &catalog, memory / 4 * 3).await?;
    let datasets = Arc::new(Datasets {
        catalog: catalog.clone(),
        engine,
        uploads: Pool::new(memory / 4),
        max_upload: flags.max_upload,
        gate: Default::default(),
    });
    let Flags { max_queued, max_result, job_timeout: timeout, result_ttl, .. } = flags;
    let settings = Settings { workers: flags.workers.into(), max_queued, max_result, timeout, result_ttl };
    let jobs = Jobs::new(datasets.clone(), Webhooks::new(flags.webhook_allow.clone(), access.clone()), settings);
    jobs.recover().await?;

    let origins = flags
        .cors_origin
        .iter()
        .filter_map(|url| HeaderValue::from_str(&url.origin().ascii_serialization()).ok())
        .collect();
    let service = Service {
        datasets,
        jobs: jobs.clone(),
        access,
        metrics: http::Metrics::default(),
        any_host: flags.no_auth,
        origins,
        patience: flags.client_timeout,
    };
    let listener = TcpListener::bind(&addresses[..]).await.map_err(unusable)?;
    let stop = async {
        super::stop_signal().await.inspect(|()| tracing::info!("stopping"))?;
        jobs.closing.cancel();
        Ok::<_, Error>(())
    };
    let serve = async {
        tracing::info!(url = format!("http://{}", listener.local_addr()?), memory_limit = memory, "listening");
        tokio::join!(
            http::server::serve(listener, Arc::new(service), flags.drain_timeout),
            jobs.clone().work(flags.drain_timeout),
            jobs.clone().keep_house()
        );
        Ok(())
    };
    tokio::try_join!(biased; stop, serve, jobs.clone().deliver_webhooks())?;
    catalog.close().await;
    Ok(())
}
