//! One task of a stage, on an executor. It runs the embedded engine's own operators over its share of the rows, so
//! both engines give the same result.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use bytes::{Buf, Bytes};

use super::output::TaskOutput;
use super::parts;
use super::resources::TaskResources;
use super::shuffle::{self, Sender, Sent, StageCollector, Transport};
use super::stages::{self, Stage};
use super::work::{Answer, Figures, Reference, SubmittedJob, Work};
use crate::engine::exec::context::{Context, Control};
use crate::engine::exec::pipeline::{Consumer, Flow, Interrupt};
use crate::engine::exec::spill::{Spill, Spilled};
use crate::engine::physical_plan::PhysicalPlan;
use crate::engine::plan::{Execution, MemoryEstimate, Node, Observations, Placement, Routing};
use crate::engine::remote::RemoteTask;
use crate::engine::sort::merge::{Runs, SortColumn};
use crate::formats::write::WriterResources;
use crate::model::dataset::Snapshot;
use crate::model::plan::Plan;
use crate::model::{Code, Error, Result};
use crate::runtime::parallel::Emit;
use crate::runtime::stop::Stop;

const ATTEMPTS: usize = 3;
const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// Gives a task the messages from the stage that sends to it in this position. A stage without senders gets one
/// message instead, which is the number of the task.
pub type Receive<'a> = &'a dyn Fn(usize, Emit<Bytes>) -> Result<()>;

/// What has come for one task, by the id of the exchange, and then by sender.
type Received = HashMap<usize, Vec<Sent<Spilled>>>;

struct Task<'a> {
    number: usize,
    job: &'a SubmittedJob,
    received: Received,
    spill: &'a Spill<'a>,
}

impl Placement for Task<'_> {
    fn task(&self) -> usize {
        self.number
    }

    fn receive(&self, node: &Node, cx: Context, _: &Observations, consumer: Consumer) -> Flow {
        if let Some(sampled) = self.job.sampled.get(&node.id()) {
            let part = sampled.parts[self.number].as_ref();
            return part.map_or(Ok(()), |part| parts::read(cx, part, consumer));
        }
        let senders = self.received.get(&node.id()).ok_or_else(shuffle::incomplete)?;
        let batches = senders.iter().map(|sent| sent.payloads.clone());
        let Some(&Routing::ByOrdinal { ordinal, .. }) = node.as_exchange().map(|exchange| &exchange.routing) else {
            return self.spill.produce(&Vec::from_iter(batches.flatten()), consumer);
        };
        let mut runs = Runs::default();
        batches.for_each(|run| runs.push_run(run));
        let by = SortColumn {
            position: ordinal,
            limit: None,
        };
        runs.merge(cx, self.spill, by, consumer)
    }
}

/// Tries again where a bucket or a connection has failed, since Ballista would give the whole job up.
fn retrying<T>(stop: &Stop, mut work: impl FnMut() -> Result<T>) -> Result<T> {
    for _ in 1..ATTEMPTS {
        match work() {
            Err(error) if matches!(error.code(), Code::Unavailable | Code::ConnectionFailed) => {
                stop.check()?;
                tracing::warn!(code = ?error.code(), "a task is tried again");
                std::thread::sleep(RETRY_PAUSE);
            }
            done => return done,
        }
    }
    work()
}

/// A task as Ballista starts it. That is one of ours, though nothing here depends on it.
pub struct Assignment<'a> {
    pub reference: &'a Reference,
    pub stage: &'a Stage,
    pub resources: &'a TaskResources,
    pub control: &'a Control,
    pub receive: Receive<'a>,
    pub transport: Transport<'a>,
}

impl Assignment<'_> {
    pub fn run(&self) -> Result<()> {
        let stop = self.control.stop();
        self.resources.check_build(&self.reference.build)?;
        let loaded = retrying(stop, || self.resources.load(self.reference, stop))?;
        let store = &loaded.store.for_run(self.reference.settings);
        let remote_tasks = match &loaded.work {
            Work::RemoteTasks(remote_tasks) => remote_tasks,
            Work::Stages(job) => {
                // A quarter each for the rows that come in and for those that go out, and the rest for the operators.
                let cx = Context {
                    store,
                    control: self.control,
                    threads: 1,
                    memory: self.resources.memory / 4,
                    spare: None,
                    index_cache: None,
                };
                return self.run_stage(job, cx);
            }
        };
        for number in self.task_numbers()? {
            let remote_task = || RemoteTask {
                kind: remote_tasks.kind,
                shared: &remote_tasks.shared,
                item: &remote_tasks.items[number as usize],
                secret: &self.reference.secret,
                store,
                memory: self.resources.memory,
                stop,
            };
            let answer = Answer {
                of_remote_task: retrying(stop, || (self.resources.run_remote_task)(remote_task()))?,
                ..Answer::default()
            };
            Sender::new(number, 1, self.transport).finish(serde_json::to_vec(&answer).map_err(Error::internal)?)?;
        }
        Ok(())
    }

    fn task_numbers(&self) -> Result<Vec<u32>> {
        let mut numbers = Vec::new();
        (self.receive)(0, &mut |mut number| {
            numbers.push(number.try_get_u32_le().map_err(Error::internal)?);
            Ok(())
        })?;
        Ok(numbers)
    }

    fn run_stage(&self, job: &SubmittedJob, cx: Context) -> Result<()> {
        let stop = cx.control.stop();
        let plan = crate::binder::bind(&job.spec, &Snapshot::labelled(job.inputs.clone()))?;
        let writer = WriterResources::new(self.resources.memory, plan.select.len(), cx.store.temp_folder());
        let physical = PhysicalPlan::for_cluster(&plan, job.task_size, writer, stop)?;
        let (node, exchange) = physical
            .node(self.stage.exchange)
            .and_then(|node| Some((node, node.as_exchange()?)))
            .ok_or_else(|| Error::internal("a stage is not in its plan"))?;
        let root = &node.inputs()[0];
        let budget = MemoryEstimate::new(root, 0).budget(self.resources.memory / 2);
        let spill = Spill::new(cx, cx.memory);
        for (number, received) in self.receive_all(root, &spill)? {
            let task = Task {
                number: number as usize,
                job,
                received,
                spill: &spill,
            };
            retrying(stop, || {
                let (observations, earlier_figures) = earlier_answers(&plan, &task.received)?;
                let mut output = TaskOutput {
                    cx,
                    job,
                    physical: &physical,
                    task: task.number,
                    sender: Sender::new(number, self.stage.receivers, self.transport),
                    is_result: stages::carries_result(physical.tree(), node.id()),
                    rows: 0,
                    answer: Answer::default(),
                };
                let execution = Execution::new(cx, &budget, &observations).at(Some(&task));
                let handed_on = output.hand_on(&execution.producer(root), node, exchange);
                handed_on.map_err(Interrupt::into_error)?;
                output.answer.observations = observations;
                output.answer.figures.tasks = 1;
                output.answer.figures.spilled = cx.control.spilled_bytes();
                output.answer.figures.add(earlier_figures);
                output.finish()
            })?;
        }
        Ok(())
    }

    /// By the number of the task that it is for.
    fn receive_all(&self, root: &Node, spill: &Spill) -> Result<BTreeMap<u32, Received>> {
        let shuffles = Vec::from_iter(stages::shuffles_below(root));
        if shuffles.is_empty() {
            let numbers = self.task_numbers()?.into_iter();
            return Ok(numbers.map(|number| (number, Received::new())).collect());
        }
        let mut tasks = BTreeMap::<u32, Received>::new();
        for (position, exchange) in shuffles.into_iter().enumerate() {
            let mut inbox = StageCollector::default();
            (self.receive)(position, &mut |message| {
                inbox.accept(&message, |rows| spill.put_bytes(rows))
            })?;
            for (number, senders) in inbox.finish(exchange.inputs()[0].tasks())? {
                tasks.entry(number).or_default().insert(exchange.id(), senders);
            }
        }
        Ok(tasks)
    }
}

/// What the tasks before one have seen and done, as far as they told this one.
fn earlier_answers(plan: &Plan, received: &Received) -> Result<(Observations, Figures)> {
    let observations = Observations::new(plan);
    let mut figures = Figures::default();
    for sent in received.values().flatten().filter(|sent| !sent.summary.is_empty()) {
        let answer: Answer = serde_json::from_slice(&sent.summary).map_err(Error::internal)?;
        observations.add(&answer.observations);
        figures.add(answer.figures);
    }
    Ok((observations, figures))
}
