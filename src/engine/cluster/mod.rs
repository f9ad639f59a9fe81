//! Runs jobs on Apache Ballista. Ballista schedules the tasks, shuffles their rows, and runs again what a lost
//! executor had done. The executors read the inputs and write the parts of the result, which this process then
//! puts together.

mod client;
mod launcher;
mod node;
pub mod roles;
mod stages;
mod task;

use bytesize::ByteSize;
use tokio::runtime::Handle;

use self::client::Figures;
use self::task::{Order, Part};
use super::flow::{Drive, Pace, Phase};
use super::join::Chain;
use super::{Context, Control, Engine, Outcome, Targets, report};
use crate::formats::batch::Batch;
use crate::model::dataset::Dataset;
use crate::model::plan::Plan;
use crate::model::report::Report;
use crate::model::spec::{EngineChoice, JobSpec};
use crate::model::{Code, Error, Result, limits};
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
        control: &Control,
        targets: Targets,
    ) -> Result<Outcome> {
        let (taken, reason) = self.takes(spec.engine, plan, &targets);
        if !taken {
            return Ok(Outcome { engine_reason: reason, ..engine.run(plan, control, targets)? });
        }
        // The stages count for three quarters of the progress, and putting the parts together for the rest.
        control.expect(plan.input_bytes() * 4);
        let report = match report::is_needed(plan) {
            true => engine.with_budget(plan, control, |budget| {
                report::count(budget.counting, &Chain::new(budget.sorting, plan, budget.joins))
            })?,
            false => Report::default(),
        };
        let order = Order {
            build: task::build_name(),
            spec: spec.clone(),
            inputs: inputs.iter().map(|dataset| Dataset::new(dataset.name.clone(), dataset.table.clone())).collect(),
            storage: self.storage.clone(),
            parts_folder: parts::new_folder(&self.storage),
            max_bytes: targets.max_bytes,
        };
        let done = self.make_parts(&order, plan, control).and_then(|(parts, figures)| {
            let store = engine.store.elsewhere(&order.parts_folder)?;
            let delivered = engine.with_budget(plan, control, |budget| {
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
            ..Outcome::new(plan, delivered, stages::describe(plan), report)
        })
    }

    /// The parts of the result, in order. A run that the cluster loses is tried again.
    fn make_parts(&self, order: &Order, plan: &Plan, control: &Control) -> Result<(Vec<Part>, Figures)> {
        let run = || {
            Handle::current().block_on(client::run(
                &self.scheduler,
                order,
                stages::cut(plan),
                control,
                plan.input_bytes() * 3,
            ))
        };
        let mut done = run();
        for _ in 1..limits::ATTEMPTS {
            let Some(error) = done.as_ref().err().filter(|error| error.code() == Code::Unavailable) else { break };
            control.check()?;
            tracing::warn!(%error, "the cluster is tried again");
            std::thread::sleep(std::time::Duration::from_secs(1));
            done = run();
        }
        let (mut parcels, figures) = done?;
        parcels.sort_by_key(|parcel| parcel.bucket);
        let parts = parcels.iter().map(|parcel| serde_json::from_slice(&parcel.bytes).map_err(Error::internal));
        Ok((parts.collect::<Result<_>>()?, figures))
    }
}

fn read_parts(cx: Context, plan: &Plan, parts: &[Part], drive: Drive) -> Result<()> {
    for part in parts {
        let reader = SegmentReader::open(cx.store, part.file, part.bytes)?;
        let read = |block: &Block, emit: Emit<Batch>| emit(Batch::decode(reader.read(*block)?.into())?);
        drive(Phase::of(reader.blocks.iter().map(Ok), Pace::Ordered, &read))?;
        cx.control.advance(plan.input_bytes() / parts.len() as u64);
    }
    Ok(())
}
