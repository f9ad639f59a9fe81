//! What can be done with jobs, free of HTTP. This file only puts the parts together.
//!
//! Each folder imports only those after it: `views`, `results`, `inline`, `queue`, and then `sinks` and `sources`.

mod inline;
mod queue;
#[cfg(feature = "cluster")]
mod remote_tasks;
mod results;
mod sinks;
pub mod sources;
mod timeout;
mod views;

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use self::inline::{InlineRunner, Lookups, Streamer};
pub use self::inline::{Streamed, one_call};
pub use self::queue::Webhooks;
use self::queue::{Dispatcher, Queue, Runner, Submitter, Validator};
#[cfg(feature = "cluster")]
pub use self::remote_tasks::run_remote_task;
pub use self::results::Download;
use self::results::{Exports, Results};
use self::sinks::{ConnectionSink, DatasetSink};
use self::sources::Resolver;
use self::timeout::Timeout;
use self::views::{PreparedViews, Refresher, ViewCalls, Views};
pub use self::views::{ViewAnswer, ViewRequest, parse_call};
use crate::catalog::Catalog;
use crate::connections::Connections;
use crate::datasets::Datasets;
use crate::engine::Engine;
use crate::files::Files;
use crate::runtime::memory::Pool;

pub struct Settings {
    pub workers: usize,
    pub max_queued: u32,
    pub max_result: u64,
    pub timeout: Duration,
    pub result_ttl: Duration,
}

/// What jobs work with.
pub struct Resources {
    pub catalog: Arc<Catalog>,
    pub files: Arc<Files>,
    pub datasets: Arc<Datasets>,
    pub connections: Arc<Connections>,
    pub engine: Arc<Engine>,
    pub webhooks: Arc<Webhooks>,
    pub pool: Pool,
    /// Cancelled when the server begins to stop.
    pub closing: CancellationToken,
}

/// The parts that requests call.
pub struct Jobs {
    pub submitter: Submitter,
    pub queue: Arc<Queue>,
    pub inline: Arc<InlineRunner>,
    pub lookups: Arc<Lookups>,
    pub results: Arc<Results>,
    pub exports: Exports,
    pub views: Arc<Views>,
    pub view_calls: ViewCalls,
}

/// No queued job runs until the dispatcher is put to work.
pub fn assemble(resources: Resources, settings: Settings) -> (Jobs, Dispatcher) {
    let Resources {
        catalog,
        files,
        datasets,
        connections,
        engine,
        webhooks,
        pool,
        closing,
    } = resources;
    let store = files.store().clone();
    let max_result = settings.max_result;
    let timeout = Timeout(settings.timeout);

    let resolver = Arc::new(Resolver {
        catalog: catalog.clone(),
        store: store.clone(),
        datasets: datasets.clone(),
        connections: connections.clone(),
        engine: engine.clone(),
    });
    let dataset_sink = Arc::new(DatasetSink {
        catalog: catalog.clone(),
        datasets: datasets.clone(),
        engine: engine.clone(),
    });
    let connection_sink = Arc::new(ConnectionSink {
        catalog: catalog.clone(),
        store: store.clone(),
        connections,
        engine: engine.clone(),
        timeout: settings.timeout,
    });

    let validator = Arc::new(Validator {
        resolver: resolver.clone(),
        engine: engine.clone(),
        dataset_sink: dataset_sink.clone(),
        connection_sink: connection_sink.clone(),
        webhooks: webhooks.clone(),
    });
    let queue = Queue::new(
        catalog.clone(),
        files.clone(),
        webhooks,
        closing.clone(),
        settings.max_queued,
        settings.result_ttl,
    );
    let submitter = Submitter {
        validator: validator.clone(),
        queue: queue.clone(),
    };
    let runner = Arc::new(Runner {
        queue: queue.clone(),
        resolver: resolver.clone(),
        validator: validator.clone(),
        dataset_sink,
        connection_sink,
        catalog: catalog.clone(),
        files: files.clone(),
        engine: engine.clone(),
        pool: pool.clone(),
        closing: closing.clone(),
        max_result,
        timeout,
    });
    let dispatcher = Dispatcher {
        catalog: catalog.clone(),
        queue: queue.clone(),
        runner,
        pool: pool.clone(),
        closing: closing.clone(),
        workers: settings.workers,
    };

    let views = Arc::new(Views {
        catalog: catalog.clone(),
        validator: validator.clone(),
        refresher: Refresher::new(catalog.clone(), submitter.clone(), closing, settings.max_queued),
        writing: Default::default(),
    });

    let streamer = Arc::new(Streamer {
        store: store.clone(),
        engine: engine.clone(),
        pool: pool.clone(),
        timeout,
    });
    let inline = Arc::new(InlineRunner {
        resolver: resolver.clone(),
        validator,
        streamer: streamer.clone(),
        engine: engine.clone(),
        pool,
        max_result,
        timeout,
    });
    let lookups = Arc::new(Lookups {
        resolver,
        engine: engine.clone(),
        runner: inline.clone(),
        max_result,
        timeout,
    });
    let view_calls = ViewCalls {
        views: views.clone(),
        runner: inline.clone(),
        lookups: lookups.clone(),
        prepared: PreparedViews::new(lookups.clone()),
        submitter: submitter.clone(),
    };

    let results = Arc::new(Results { catalog, files });
    let exports = Exports {
        results: results.clone(),
        datasets,
        streamer,
        store,
        engine,
    };
    let jobs = Jobs {
        submitter,
        queue,
        inline,
        lookups,
        results,
        exports,
        views,
        view_calls,
    };
    (jobs, dispatcher)
}
