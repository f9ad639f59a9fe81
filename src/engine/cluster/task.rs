//! One task of a stage, on an executor. It runs the embedded engine's own operators over its share of the rows, so
//! both engines give the same result.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use bytes::{Buf, Bytes};

use super::shuffle::{self, Sender, StageCollector, Transport};
use super::stages::{self, Stage};
use super::submitted::{self, SubmittedJob};
use crate::engine::context::{Context, Control};
use crate::engine::job::PhysicalPlan;
use crate::engine::partition;
use crate::engine::pipeline::{self, Chunking, Consumer, Flow, Interrupt, Producer, Push};
use crate::engine::plan::{Demand, Exchange, Execution, Node, Observations, Routing, Site, TASK_SHIFT};
use crate::engine::result;
use crate::engine::spill::{Spill, Spilled};
use crate::formats::batch::Batch;
use crate::model::dataset::{BlockFormat, Snapshot};
use crate::model::plan::Plan;
use crate::model::{Code, Error, Result};
use crate::parallel::Emit;
use crate::storage::segment::SegmentWriter;
use crate::storage::{Durability, Store};

/// It is none of the seeds with which a task splits its own rows again.
const SHUFFLE_SEED: u64 = u64::MAX;
/// Each receiver's share of a chunk is best about this size.
const MESSAGE_BYTES: usize = 64 << 10;
/// On their way, rows carry offsets and keys, and may so be this many times as large as in the result's file.
const MOST_INFLATION: u64 = 16;

/// What an executor gives each task.
#[derive(Debug)]
pub struct TaskResources {
    pub work_dir: PathBuf,
    pub memory: usize,
}

/// Gives a task the messages from the stage that sends to it in this position. A stage that scans gets one message
/// instead, which is the number of the task.
pub type Receive<'a> = &'a dyn Fn(usize, Emit<Bytes>) -> Result<()>;

/// The rows that have come for one task, by the id of their exchange.
type ReceivedRows = HashMap<usize, Vec<Spilled>>;

struct Task<'a> {
    number: usize,
    received: ReceivedRows,
    spill: &'a Spill<'a>,
}

impl Site for Task<'_> {
    fn task(&self) -> usize {
        self.number
    }

    fn receive(&self, exchange: &Node, _: Context, consumer: Consumer) -> Flow {
        self.spill.produce(
            self.received.get(&exchange.id()).ok_or_else(shuffle::incomplete)?,
            consumer,
        )
    }
}

/// Adds what earlier tasks saw of the joins.
pub fn add_summaries(observations: &Observations, summaries: &[Bytes]) -> Result<()> {
    for summary in summaries {
        observations.add(&serde_json::from_slice(summary).map_err(Error::internal)?);
    }
    Ok(())
}

pub fn run(
    job: &SubmittedJob,
    stage: &Stage,
    resources: &TaskResources,
    control: &Control,
    receive: Receive,
    transport: Transport,
) -> Result<()> {
    let own_build = submitted::build_name();
    if job.build != own_build {
        let detail = format!(
            "An executor is joind {own_build}, and the service {}. Run one build on all.",
            job.build
        );
        return Err(Code::Unavailable.because(detail));
    }
    let plan = crate::engine::bind(&job.spec, &Snapshot::labelled(job.inputs.clone()))?;
    let tree = PhysicalPlan::cluster_tree(&plan, control.stop())?;
    let exchange = tree.all_nodes().into_iter().find(|node| node.id() == stage.exchange);
    let (root, routing) = exchange
        .and_then(|node| Some((&node.inputs()[0], stages::as_exchange(node)?)))
        .ok_or_else(|| Error::internal("a stage is not in its plan"))?;
    let store = Store::open(&resources.work_dir, Some(&job.storage), None)?;
    // A quarter each for the rows that come in and for those that go out, and the rest for the operators.
    let cx = Context {
        store: &store,
        control,
        threads: 1,
        memory: resources.memory / 4,
        spare: None,
        kept: None,
    };
    let budget = Demand::new(&[root], 0).budget(resources.memory / 2);
    let spill = Spill::new(cx, cx.memory);
    let observations = Observations::new(&plan);

    // Ballista gives a task of its own one of ours. Nothing here depends on that.
    for (number, received) in receive_all(root, receive, &spill, &observations)? {
        let task = Task {
            number: number as usize,
            received,
            spill: &spill,
        };
        let rows = Execution::new(cx, &budget, &observations).at(&task).producer(root);
        let mut output = TaskOutput {
            cx,
            job,
            plan: &plan,
            sender: Sender::new(number, routing.receivers, transport),
            is_result: stages::carries_result(&tree, stage.exchange),
            rows: 0,
            bytes: 0,
        };
        output
            .send(&rows, routing, task.number)
            .map_err(Interrupt::into_error)?;
        output
            .sender
            .finish(&serde_json::to_vec(&observations).map_err(Error::internal)?)?;
    }
    Ok(())
}

/// By the number of the task that they are for.
fn receive_all(
    root: &Node,
    receive: Receive,
    spill: &Spill,
    observations: &Observations,
) -> Result<BTreeMap<u32, ReceivedRows>> {
    let mut tasks = BTreeMap::<u32, ReceivedRows>::new();
    let exchanges = stages::exchanges_below(root);
    if exchanges.is_empty() {
        receive(0, &mut |mut number| {
            tasks.insert(number.try_get_u32_le().map_err(Error::internal)?, ReceivedRows::new());
            Ok(())
        })?;
    }
    for (position, exchange) in exchanges.into_iter().enumerate() {
        let mut inbox = StageCollector::default();
        receive(position, &mut |message| {
            inbox.accept(&message, |rows| spill.put(Batch::from_bytes(rows.into())?))
        })?;
        for (number, delivery) in inbox.finish(exchange.inputs()[0].tasks())? {
            add_summaries(observations, &delivery.summaries)?;
            tasks
                .entry(number)
                .or_default()
                .insert(exchange.id(), delivery.payloads);
        }
    }
    Ok(tasks)
}

struct TaskOutput<'a> {
    cx: Context<'a>,
    job: &'a SubmittedJob,
    plan: &'a Plan,
    sender: Sender<'a>,
    is_result: bool,
    rows: u64,
    bytes: u64,
}

impl TaskOutput<'_> {
    /// Stops a task whose own rows pass a limit on the result, before they fill a disk.
    fn count(&mut self, rows: usize, bytes: usize) -> Result<()> {
        self.rows += rows as u64;
        self.bytes += bytes as u64;
        if self.is_result {
            result::check_rows(self.plan, self.rows)?;
            result::check_bytes(self.bytes / MOST_INFLATION, self.job.max_bytes)?;
        }
        Ok(())
    }

    fn send(&mut self, rows: Producer, exchange: &Exchange, task: usize) -> Flow {
        let count = exchange.receivers;
        match exchange.routing {
            // Every attempt must give a row to the same receiver, however its batches were cut. So all null keys of a
            // task go to one.
            Routing::ByKey(key) => self.scatter(rows, count, &|batch| {
                partition::by_hash(batch.array(key), count, SHUFFLE_SEED, |_| task % count)
            }),
            Routing::ByOrdinal(ordinal) => self.scatter(rows, count, &|batch| {
                let ordinals = batch.array(ordinal).as_primitive::<Int64Type>().values();
                ordinals.iter().map(|ordinal| (ordinal >> TASK_SHIFT) as u32).collect()
            }),
            Routing::ToService => self.write_part(rows),
        }
    }

    fn scatter(&mut self, rows: Producer, count: usize, receivers_of: &(dyn Fn(&Batch) -> Vec<u32> + Sync)) -> Flow {
        let cx = self.cx;
        let chunking = Chunking {
            bytes: partition::chunk_bytes(cx, (count * MESSAGE_BYTES).max(4 << 20)),
            adds_ordinals: false,
        };
        let encode = |batch: Batch| Ok((batch.rows(), batch.into_bytes()?));
        let split = |chunk: Vec<Batch>| Ok(partition::scatter(&chunk, count, receivers_of, encode)?);
        pipeline::run_in_chunks(cx, rows, chunking, split, |messages| {
            for (receiver, (rows, bytes)) in messages {
                self.count(rows, bytes.len())?;
                self.sender.send(receiver, bytes)?;
            }
            Ok(())
        })
    }

    /// Stores the rows as one segment of encoded batches, and tells the service of it.
    fn write_part(&mut self, rows: Producer) -> Flow {
        let cx = self.cx;
        let mut part = SegmentWriter::new(&cx.store.elsewhere(&self.job.parts_folder)?, Durability::Durable)?;
        let encode = |batch: Batch, push: Push<(usize, Vec<u8>)>| push((batch.rows(), batch.into_bytes()?));
        pipeline::run(cx, rows, encode, |(rows, block)| {
            self.count(rows, block.len())?;
            Ok(part.push(&block, rows)?)
        })?;
        let (part, _) = part.publish(BlockFormat::Arrays, Vec::new(), Vec::new(), cx.control.stop())?;
        Ok(self
            .sender
            .send(0, serde_json::to_vec(&part).map_err(Error::internal)?)?)
    }
}
