//! Runs jobs on Apache Ballista. Ballista schedules the tasks, shuffles their rows, and runs again what a lost
//! executor had done. The executors read, join, group, sort, count and write. This process plans, follows and commits,
//! and runs whatever of a plan must see all rows in one place.

mod client;
mod endpoints;
mod free_slots;
mod hot_keys;
mod launcher;
mod node;
mod output;
mod parts;
mod proxy;
mod ranges;
mod resources;
pub mod roles;
mod run;
mod service;
mod shares;
mod shuffle;
mod stages;
mod task;
mod work;

use bytesize::ByteSize;
use serde_json::Value;

use self::client::Scheduler;
use self::run::{Addresses, Run};
use self::service::Service;
use self::stages::Stage;
use self::work::{FileBy, SubmittedJob, TaskSink, Work};
use super::exec::context::Context;
use super::physical_plan::{Outcome, PhysicalPlan};
use super::plan::{Observations, TaskSize};
use super::remote::{ClusterSettings, RemoteTasks};
use super::result::Targets;
use crate::model::Result;
use crate::model::dataset::Snapshot;
use crate::model::output::Format;
use crate::model::spec::{EngineChoice, JobSpec};
use crate::runtime::tls::Tls;
use crate::storage::FilePin;

pub struct Cluster {
    addresses: Addresses,
    settings: ClusterSettings,
}

/// What the tasks that make the result's rows do with them. Nothing where they only hand them to the service.
fn task_sink(physical: &PhysicalPlan, targets: &Targets) -> Option<TaskSink> {
    let file = match targets.file {
        None => FileBy::Nobody,
        // No program reads a folder of workbooks as one table.
        Some(_) if targets.allows_parts && physical.plan().output.format != Format::Xlsx => FileBy::Tasks,
        Some(_) => FileBy::Service,
    };
    let ends_in_tasks = physical.tree().as_exchange().is_some();
    (ends_in_tasks && (targets.save || file != FileBy::Service)).then_some(TaskSink {
        job: targets.part.job,
        file,
        save: targets.save,
        preview: targets.preview,
    })
}

impl Cluster {
    pub fn new(scheduler: &url::Url, tls: Option<Tls>, storage: String, settings: ClusterSettings) -> Result<Self> {
        tracing::info!(build = work::build_name()?, "the executors must be of this build");
        let url = scheduler.origin().ascii_serialization();
        let scheduler = Scheduler { url, tls };
        Ok(Self {
            addresses: Addresses { scheduler, storage },
            settings,
        })
    }

    pub fn settings(&self) -> ClusterSettings {
        self.settings
    }

    /// Why a job that leaves the choice to joind is better run in this process.
    fn reason_to_stay(&self, physical: &PhysicalPlan, targets: &Targets) -> Option<String> {
        let tree = physical.tree();
        let joins = physical.plan().root.joins();
        let size = ByteSize(physical.plan().input_bytes());
        let only_scans = joins.is_empty() && !stages::has_shuffle(tree);
        Some(if size.0 <= self.settings.above {
            format!("the inputs are {size}, within {}", ByteSize(self.settings.above))
        } else if only_scans && task_sink(physical, targets).is_none() {
            "the job has no join, and the service writes its rows".into()
        } else if joins.iter().any(|joined| joined.join.has_fuzzy_rule()) {
            "a fuzzy join weighs and searches all right keys in one process".into()
        } else if stages::stops_early(tree) {
            "the job stops at its limit".into()
        } else if stages::has_undivided_join(tree) {
            "a join has no key by which to divide it".into()
        } else {
            return None;
        })
    }

    pub(super) fn run_job(
        &self,
        (spec, inputs): (&JobSpec, &[Snapshot]),
        embedded: &PhysicalPlan,
        cx: Context,
        targets: Targets,
    ) -> Result<Outcome> {
        const ASKED: &str = "the job asked for it";
        let plan = embedded.plan();
        let task_size = TaskSize(self.settings.task_bytes);
        let physical = PhysicalPlan::for_cluster(plan, task_size, embedded.writer(), cx.control.stop())?;
        let reason_to_stay = match spec.engine {
            EngineChoice::Embedded => Some(ASKED.into()),
            EngineChoice::Cluster => None,
            EngineChoice::Auto => self.reason_to_stay(&physical, &targets),
        };
        if let Some(engine_reason) = reason_to_stay {
            return Ok(Outcome {
                engine_reason,
                ..embedded.run(cx, targets)?
            });
        }
        let job = SubmittedJob {
            spec: spec.clone(),
            inputs: inputs.to_vec(),
            task_size,
            max_bytes: targets.max_bytes,
            sink: task_sink(&physical, &targets),
            hot_keys: Default::default(),
            sampled: Default::default(),
        };
        let service = Service {
            run: Run::new(&self.addresses, cx),
            job: job.into(),
            figures: Default::default(),
        };
        let needs_only_counts = physical.needs_only_counts(&targets);
        if !needs_only_counts {
            cx.control.expect(physical.tree().progress());
        }
        let report = physical.count(cx, Some(&service))?;
        let observations = Observations::new(plan);
        let delivered = if needs_only_counts {
            physical.counted(&report)?
        } else {
            service.deliver(&physical, cx, &observations, targets)?
        };
        let reason = match spec.engine {
            EngineChoice::Cluster => ASKED.into(),
            _ => format!(
                "the inputs are {}, above {}",
                ByteSize(plan.input_bytes()),
                ByteSize(self.settings.above)
            ),
        };
        let figures = *service.figures.lock();
        Ok(Outcome {
            engine: EngineChoice::Cluster,
            engine_reason: format!(
                "{reason}; {} tasks handed on {}",
                figures.tasks,
                ByteSize(figures.handed_on)
            ),
            ..physical.outcome(
                delivered,
                stages::describe_joins(physical.tree()),
                &observations,
                report,
            )
        })
    }

    /// Returns the answer to each remote task, and a hold on all that they published.
    pub(super) fn run_remote_tasks(
        &self,
        cx: Context,
        remote_tasks: RemoteTasks,
        secret: &str,
    ) -> Result<(Vec<Value>, FilePin)> {
        let run = Run::new(&self.addresses, cx);
        let stage = Stage::of_remote_tasks(&remote_tasks);
        let replies = run.submit(cx, &Work::RemoteTasks(remote_tasks), secret, &stage, 0)?;
        let answers = replies.into_iter().map(|reply| reply.answer.of_remote_task);
        Ok((answers.collect(), run.pin_files()))
    }
}
