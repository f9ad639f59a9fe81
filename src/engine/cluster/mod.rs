//! Runs jobs on Apache Ballista. Ballista schedules the tasks, shuffles their rows, and runs again what a lost
//! executor had done. The executors read the inputs, join them and store their parts of the rows. This process reads
//! those, and runs the rest of the plan.

mod client;
mod free_slots;
mod launcher;
mod node;
pub mod roles;
mod shuffle;
mod stages;
mod submitted;
mod task;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use bytesize::ByteSize;
use tokio::runtime::Handle;

use self::shuffle::StageCollector;
use self::stages::Stage;
use self::submitted::SubmittedJob;
use super::context::Context;
use super::job::{Outcome, PhysicalPlan};
use super::pipeline::{Consumer, Flow, Pipeline, Push, Schedule};
use super::plan::{Node, Observations, Site};
use super::result::Targets;
use crate::formats::batch::Batch;
use crate::model::dataset::{Segment, Snapshot};
use crate::model::plan::Plan;
use crate::model::spec::{EngineChoice, JobSpec};
use crate::model::{Error, Result};
use crate::storage::parts;
use crate::storage::segment::{Block, SegmentReader};

/// For the progress, the stages count so many times as much as reading their parts.
const STAGES_WEIGHT: u64 = 3;

pub struct Cluster {
    scheduler: String,
    /// Where the executors find the published files.
    storage: String,
    /// The size of inputs from which on `auto` picks the cluster.
    above: u64,
}

impl Cluster {
    /// Removes the parts that an earlier process left.
    pub fn new(scheduler: &url::Url, storage: String, above: u64) -> Result<Self> {
        parts::erase(&parts::root(&storage))?;
        Ok(Self {
            scheduler: scheduler.origin().ascii_serialization(),
            storage,
            above,
        })
    }

    /// The engine that runs a job, and why.
    fn choose(&self, asked: EngineChoice, plan: &Plan, tree: &Node, makes_rows: bool) -> (EngineChoice, String) {
        use EngineChoice::{Cluster, Embedded};
        let size = ByteSize(plan.input_bytes());
        let above = ByteSize(self.above);
        match asked {
            Embedded => (Embedded, "the job asked for it".into()),
            _ if !makes_rows => (Embedded, "the job makes no rows, and the service counts keys".into()),
            Cluster => (Cluster, "the job asked for it".into()),
            _ if size <= above => (Embedded, format!("the inputs are {size}, within {above}")),
            _ if plan.root.joins().is_empty() => (Embedded, "the job has no join".into()),
            _ if plan.root.joins().iter().any(|joined| joined.join.has_fuzzy_rule()) => (
                Embedded,
                "a fuzzy join weighs and searches all right keys in one process".into(),
            ),
            _ if stages::stops_early(tree) => (Embedded, "the job stops at its limit".into()),
            _ if stages::has_undivided_join(tree) => (Embedded, "a join has no key by which to divide it".into()),
            _ => (Cluster, format!("the inputs are {size}, above {above}")),
        }
    }

    pub(super) fn run_job(
        &self,
        (spec, inputs): (&JobSpec, &[Snapshot]),
        plan: &Plan,
        physical: &PhysicalPlan,
        cx: Context,
        targets: Targets,
    ) -> Result<Outcome> {
        let tree = PhysicalPlan::cluster_tree(plan, cx.control.stop())?;
        let (engine, reason) = self.choose(spec.engine, plan, &tree, !physical.needs_only_counts(&targets));
        if engine == EngineChoice::Embedded {
            return Ok(Outcome {
                engine_reason: reason,
                ..physical.run(cx, targets)?
            });
        }
        cx.control
            .expect(plan.input_bytes() * (STAGES_WEIGHT + 1) + tree.search_progress());
        let report = physical.count(cx)?;
        let service = ServiceSite {
            scheduler: &self.scheduler,
            job: SubmittedJob {
                build: submitted::build_name(),
                spec: spec.clone(),
                inputs: inputs.to_vec(),
                storage: self.storage.clone(),
                parts_folder: parts::new_folder(&self.storage),
                max_bytes: targets.max_bytes,
            },
            observations: Observations::new(plan),
            shuffled_bytes: AtomicU64::new(0),
        };
        let delivered = physical.deliver_from(cx, &tree, &service, &service.observations, targets);
        if let Err(error) = parts::erase(&service.job.parts_folder) {
            tracing::warn!(%error, "the parts of a result stay until the next start");
        }
        let shuffled = ByteSize(service.shuffled_bytes.load(Relaxed));
        let engine_reason = format!("{reason}; {} tasks handed on {shuffled}", stages::task_count(&tree));
        let outcome = physical.outcome(delivered?, stages::describe_joins(&tree), &service.observations, report);
        Ok(Outcome {
            engine,
            engine_reason,
            ..outcome
        })
    }
}

/// The service's part in one job.
struct ServiceSite<'a> {
    scheduler: &'a str,
    job: SubmittedJob,
    observations: Observations,
    shuffled_bytes: AtomicU64,
}

impl ServiceSite<'_> {
    /// Has the cluster run all that is below an exchange. Returns the parts that it stored, in order.
    fn run_stages(&self, exchange: &Node, cx: Context) -> Result<Vec<Segment>> {
        let stage = Stage::below(exchange);
        let weight = exchange.estimate().stored_bytes * STAGES_WEIGHT;
        let (messages, figures) =
            Handle::current().block_on(client::run(self.scheduler, &self.job, &stage, cx.control, weight))?;
        self.shuffled_bytes.fetch_add(figures.shuffled, Relaxed);
        cx.control.count_spilled(figures.spilled);
        let mut inbox = StageCollector::default();
        for message in &messages {
            inbox.accept(message, |part| serde_json::from_slice(&part).map_err(Error::internal))?;
        }
        let delivery = inbox.finish(stage.tasks)?.remove(&0).ok_or_else(shuffle::incomplete)?;
        task::add_summaries(&self.observations, &delivery.summaries)?;
        Ok(delivery.payloads)
    }
}

impl Site for ServiceSite<'_> {
    fn task(&self) -> usize {
        0
    }

    fn receive(&self, exchange: &Node, cx: Context, consumer: Consumer) -> Flow {
        let parts = self.run_stages(exchange, cx)?;
        let store = cx.store.elsewhere(&self.job.parts_folder)?;
        for part in &parts {
            let reader = SegmentReader::open(&store, part, cx.control.stop())?;
            let read = |block: &Block, push: Push| push(Batch::from_bytes(reader.read(*block)?.into())?);
            consumer(Pipeline::new(reader.blocks().iter().map(Ok), Schedule::Ordered, &read))?;
            cx.control
                .advance(exchange.estimate().stored_bytes / parts.len() as u64);
        }
        Ok(())
    }
}
