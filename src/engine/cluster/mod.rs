//! Runs jobs on Apache Ballista. Ballista schedules the tasks, shuffles their rows, and runs again what a lost
//! executor had done. The executors read the inputs and write the parts of the result, which this process then
//! puts together.

mod client;
mod free_slots;
mod launcher;
mod node;
pub mod roles;
mod shuffle;
mod stages;
mod task;

use bytesize::ByteSize;
use tokio::runtime::Handle;

use self::client::Figures;
use self::shuffle::Inbox;
use self::task::Order;
use super::flow::{Drive, Pace, Phase};
use super::join::Chain;
use super::join::witness::Witness;
use super::{Context, Control, Engine, Outcome, Targets, report};
use crate::formats::batch::Batch;
use crate::model::dataset::{Segment, Snapshot};
use crate::model::plan::Plan;
use crate::model::report::Report;
use crate::model::spec::{EngineChoice, JobSpec};
use crate::model::{Error, Result};
use crate::parallel::Emit;
use crate::storage::parts;
use crate::storage::segment::{Block, SegmentReader};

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
        Ok(Self { scheduler: scheduler.origin().ascii_serialization(), storage, above })
    }

    /// Whether the cluster runs a job, and why.
    fn takes(&self, asked: EngineChoice, plan: &Plan, targets: &Targets) -> (bool, String) {
        let (size, above) = (ByteSize(plan.input_bytes()), ByteSize(self.above));
        let stops_early = plan.limit.is_some() && plan.order_by.is_empty() && !plan.distinct;
        match asked {
            EngineChoice::Embedded => (false, "the job asked for it".into()),
            _ if targets.need_only_counts(plan) => (false, "the job makes no rows, and the service counts keys".into()),
            EngineChoice::Cluster => (true, "the job asked for it".into()),
            _ if size <= above => (false, format!("the inputs are {size}, within {above}")),
            _ if plan.joins.is_empty() => (false, "the job has no join".into()),
            _ if stops_early => (false, "the job stops at its limit".into()),
            _ if stages::is_undividable(plan) => (false, "a join has no key by which to divide it".into()),
            _ => (true, format!("the inputs are {size}, above {above}")),
        }
    }

    pub fn run_job(
        &self,
        engine: &Engine,
        (spec, inputs): (&JobSpec, &[Snapshot]),
        plan: &Plan,
        memory: usize,
        control: &Control,
        targets: Targets,
    ) -> Result<Outcome> {
        let (taken, reason) = self.takes(spec.engine, plan, &targets);
        if !taken {
            return Ok(Outcome { engine_reason: reason, ..engine.run(plan, memory, control, targets)? });
        }
        // The stages count for three quarters of the progress, and putting the parts together for the rest.
        control.expect(plan.input_bytes() * 4);
        let report = match report::is_needed(plan) {
            true => engine.with_budget(plan, memory, control, |budget| {
                report::count(budget.counting, &Chain::new(budget.sorting, plan, budget.joins))
            })?,
            false => Report::default(),
        };
        let order = Order {
            build: task::build_name(),
            spec: spec.clone(),
            inputs: inputs.to_vec(),
            storage: self.storage.clone(),
            parts_folder: parts::new_folder(&self.storage),
            max_bytes: targets.max_bytes,
        };
        let witnesses: Vec<_> = plan.joins.iter().map(|_| Witness::default()).collect();
        let done = self.make_parts(&order, plan, control, &witnesses).and_then(|(parts, figures)| {
            let store = engine.store.elsewhere(&order.parts_folder)?;
            let delivered = engine.with_budget(plan, memory, control, |budget| {
                let cx = budget.sorting;
                engine.finish(
                    cx,
                    plan,
                    &|drive| read_parts(Context { store: &store, ..cx }, plan, &parts, drive),
                    targets,
                )
            })?;
            Ok((delivered, figures))
        });
        if let Err(error) = parts::erase(&order.parts_folder) {
            tracing::warn!(%error, "the parts of a result stay until the next start");
        }
        let (delivered, Figures { shuffled, spilled, .. }) = done?;
        control.spilled.fetch_add(spilled, std::sync::atomic::Ordering::Relaxed);
        let engine_reason = format!("{reason}; {} tasks handed on {}", stages::cut(plan).size().1, ByteSize(shuffled));
        Ok(Outcome {
            engine: EngineChoice::Cluster,
            engine_reason,
            ..Outcome::new(plan, delivered, stages::describe(plan), &witnesses, report)
        })
    }

    /// The parts of the result, in order.
    fn make_parts(
        &self,
        order: &Order,
        plan: &Plan,
        control: &Control,
        witnesses: &[Witness],
    ) -> Result<(Vec<Segment>, Figures)> {
        let tree = stages::cut(plan);
        let senders = tree.0.tasks;
        let run = client::run(&self.scheduler, order, tree, control, plan.input_bytes() * 3);
        let (messages, figures) = Handle::current().block_on(run)?;
        let mut inbox = Inbox::default();
        for message in &messages {
            inbox.accept(message, |part| serde_json::from_slice(&part).map_err(Error::internal))?;
        }
        let delivery = inbox.finish(senders)?.remove(&0).ok_or_else(shuffle::incomplete)?;
        task::add_summaries(witnesses, &delivery.summaries)?;
        Ok((delivery.payloads, figures))
    }
}

fn read_parts(cx: Context, plan: &Plan, parts: &[Segment], drive: Drive) -> Result<()> {
    for part in parts {
        let reader = SegmentReader::open(cx.store, part)?;
        let read = |block: &Block, emit: Emit<Batch>| emit(Batch::decode(reader.read(*block)?.into())?);
        drive(Phase::of(reader.blocks().iter().map(Ok), Pace::Ordered, &read))?;
        cx.control.advance(plan.input_bytes() / parts.len() as u64);
    }
    Ok(())
}
