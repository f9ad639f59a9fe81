//! Hands a task's rows on, as its exchange says.
//!
//! Two receivers may take different attempts at a task. So every attempt must give a row to the same receiver,
//! however its batches were cut.

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use parking_lot::Mutex;

use super::hot_keys::SHUFFLE_SEED;
use super::parts::PartWriter;
use super::ranges::{self, Sampler};
use super::shuffle::Sender;
use super::work::{Answer, FileBy, SubmittedJob, TaskSink};
use crate::engine::exec::context::Context;
use crate::engine::exec::pipeline::{self, Flow, Producer, Push};
use crate::engine::operators::partition::{self, Combine};
use crate::engine::physical_plan::PhysicalPlan;
use crate::engine::plan::{Exchange, HotKeys, Node, Routing, TASK_SHIFT};
use crate::engine::result::{self, Targets};
use crate::formats::batch::Batch;
use crate::formats::write::{Out, PartName};
use crate::model::{Error, Result};
use crate::storage::result::ResultWriter;

/// Each receiver's share of a chunk is best about this size.
const MESSAGE_BYTES: usize = 128 << 10;
/// A chunk of this size stays in the processor's cache while it is scattered.
const LEAST_CHUNK_BYTES: usize = 1 << 20;
/// Scattering a row takes about this much, however narrow the row is.
const SCATTERED_ROW_BYTES: usize = 16;
/// A batch that keeps so many times its own size alive is copied before it waits in a chunk.
const MOST_SLACK: usize = 4;
/// The first rows for the service go as messages, up to this size. A small answer then needs no file.
const INLINE_BYTES: u64 = 32 << 10;
/// On their way, rows carry offsets and keys, and may so be this many times as large as in the result's file.
const MOST_INFLATION: u64 = 16;

/// The receiver of each row of a batch. The number after the last receiver's stands for all of them.
type Route<'a> = &'a (dyn Fn(&Batch) -> Vec<u32> + Sync);

pub struct TaskOutput<'a> {
    pub cx: Context<'a>,
    pub job: &'a SubmittedJob,
    pub physical: &'a PhysicalPlan<'a>,
    pub task: usize,
    pub sender: Sender<'a>,
    /// Every row that it hands on is one of the result.
    pub is_result: bool,
    pub rows: u64,
    pub answer: Answer,
}

impl TaskOutput<'_> {
    /// Stops a task whose own rows pass a limit on the result, before they fill a disk.
    fn count(&mut self, rows: usize, bytes: usize) -> Result<()> {
        self.rows += rows as u64;
        self.answer.figures.handed_on += bytes as u64;
        if self.is_result {
            result::check_rows(self.physical.plan(), self.rows)?;
            result::check_bytes(self.answer.figures.handed_on / MOST_INFLATION, self.job.max_bytes)?;
        }
        Ok(())
    }

    fn send(&mut self, receiver: usize, rows: usize, bytes: Vec<u8>) -> Result<()> {
        self.count(rows, bytes.len())?;
        self.sender.send(receiver, bytes)
    }

    pub fn hand_on(&mut self, rows: Producer, node: &Node, exchange: &Exchange) -> Flow {
        let Self { job, task, .. } = *self;
        let count = exchange.receivers;
        match &exchange.routing {
            Routing::ByKey(key, hot_keys) => self.scatter(rows, count, &Ok, &by_key(job, task, count, *key, *hot_keys)),
            Routing::ByGroup(key) => self.scatter(rows, count, &Ok, &by_group(count, *key)),
            Routing::Aggregated(partials) => {
                self.scatter(rows, count, &partials.combiner(), &by_group(count, partials.key()))
            }
            &Routing::ByOrdinal {
                ordinal,
                numbering_tasks,
            } => self.send_runs(rows, ordinal, |task| task * count / numbering_tasks),
            Routing::ByRange(key) => {
                let bounds = &job.sampled[&node.inputs()[0].id()].bounds;
                self.scatter(rows, count, &Ok, &|batch| {
                    let keys = batch.array(*key).as_binary::<i32>().iter().flatten();
                    keys.map(|key| ranges::range_of(bounds, key, task)).collect()
                })
            }
            Routing::Sampled(key) => self.store_sampled(rows, *key),
            Routing::ToService => match job.sink.filter(|_| node.id() == self.physical.tree().id()) {
                Some(sink) => self.deliver(rows, sink),
                None => self.send_to_service(rows),
            },
        }
    }

    fn scatter(&mut self, rows: Producer, count: usize, combine: Combine, route: Route) -> Flow {
        let cx = self.cx;
        let most_bytes = partition::chunk_bytes(cx, (count * MESSAGE_BYTES).max(LEAST_CHUNK_BYTES));
        let mut send_chunk = |chunk: Vec<Batch>| -> Result<()> {
            let chunk = combine(chunk)?;
            for (receiver, rows) in partition::scatter(&chunk, count + 1, route) {
                let bytes = Batch::gather_bytes(&chunk, &rows)?;
                if receiver < count {
                    self.send(receiver, rows.len(), bytes)?;
                } else {
                    (0..count).try_for_each(|receiver| self.send(receiver, rows.len(), bytes.clone()))?;
                }
            }
            Ok(())
        };
        let tighten = |batch: Batch, push: Push| match batch.memory() > MOST_SLACK * batch.bytes() {
            true => push(batch.compact()?),
            false => push(batch),
        };
        let mut chunk = Vec::new();
        let mut chunk_bytes = 0;
        pipeline::run(cx, rows, tighten, |batch| {
            chunk_bytes += batch.memory().max(batch.rows() * SCATTERED_ROW_BYTES);
            chunk.push(batch);
            if chunk_bytes >= most_bytes {
                chunk_bytes = 0;
                send_chunk(std::mem::take(&mut chunk))?;
            }
            Ok(())
        })?;
        if chunk.is_empty() {
            Ok(())
        } else {
            Ok(send_chunk(chunk)?)
        }
    }

    /// For rows in the order of their ordinals. `receiver_of` is given the task that numbered a row.
    fn send_runs(&mut self, rows: Producer, ordinal: usize, receiver_of: impl Fn(usize) -> usize + Sync) -> Flow {
        let receiver_of = |ordinal: &i64| receiver_of((ordinal >> TASK_SHIFT) as usize);
        let cx = self.cx;
        let mut last_ordinal = 0;
        let send = |batch: Batch| {
            let ordinals = batch.array(ordinal).as_primitive::<Int64Type>().values();
            debug_assert!(last_ordinal <= ordinals[0] && ordinals.is_sorted());
            last_ordinal = ordinals[ordinals.len() - 1];
            let mut start = 0;
            while let Some(receiver) = ordinals.get(start).map(receiver_of) {
                let rows = ordinals[start..].partition_point(|ordinal| receiver_of(ordinal) == receiver);
                self.send(receiver, rows, batch.slice(start, rows).into_bytes()?)?;
                start += rows;
            }
            Ok(())
        };
        pipeline::run(cx, rows, |batch, push| push(batch), send)
    }

    fn store(&mut self, part: &mut PartWriter, batch: Batch, inline_bytes: u64) -> Result<()> {
        let rows = batch.rows();
        let block = batch.into_bytes()?;
        if part.is_empty() && self.answer.figures.handed_on + block.len() as u64 <= inline_bytes {
            return self.send(0, rows, block);
        }
        self.count(rows, block.len())?;
        part.push(self.cx, &block, rows)
    }

    fn publish(&mut self, part: PartWriter) -> Flow {
        self.answer.part = part.publish(self.cx)?.map(|(part, _)| part);
        Ok(())
    }

    fn send_to_service(&mut self, rows: Producer) -> Flow {
        let cx = self.cx;
        let mut part = PartWriter::default();
        let store = |batch| Ok(self.store(&mut part, batch, INLINE_BYTES)?);
        pipeline::run(cx, rows, |batch, push| push(batch), store)?;
        self.publish(part)
    }

    fn store_sampled(&mut self, rows: Producer, key: usize) -> Flow {
        let cx = self.cx;
        let mut part = PartWriter::default();
        let mut sampler = Sampler::default();
        let store = |batch: Batch| {
            let keys = batch.array(key).as_binary::<i32>();
            sampler.add(batch.rows(), |row| keys.value(row));
            Ok(self.store(&mut part, batch, 0)?)
        };
        pipeline::run(cx, rows, |batch, push| push(batch), store)?;
        self.answer.samples = sampler.finish();
        self.publish(part)
    }

    /// Writes this task's share of the result.
    fn deliver(&mut self, rows: Producer, sink: TaskSink) -> Flow {
        let Self { cx, physical, .. } = *self;
        let mut file = (sink.file == FileBy::Tasks)
            .then(|| ResultWriter::new(cx.store))
            .transpose()?;
        let targets = Targets {
            file: file.as_mut().map(|file| Box::new(file) as Out),
            part: PartName {
                job: sink.job,
                task: self.task,
            },
            allows_parts: false,
            preview: sink.preview,
            save: sink.save,
            max_bytes: self.job.max_bytes,
        };
        let mut part = PartWriter::default();
        let mut delivered = if sink.file == FileBy::Service {
            // A task has one thread, so its batches pass this step in order.
            let state = Mutex::new((&mut *self, &mut part));
            let copy = |batch: Batch, push: Push| {
                if let (1.., (output, part)) = (batch.rows(), &mut *state.lock()) {
                    output.store(part, batch.clone(), INLINE_BYTES)?;
                }
                push(batch)
            };
            let copied: Producer = &|consumer| rows(&mut |pipeline| consumer(pipeline.then(&copy)));
            physical.deliver_rows(cx, copied, targets)?
        } else {
            physical.deliver_rows(cx, rows, targets)?
        };
        if let Some(stored) = delivered.publish(file, cx.control.stop())? {
            delivered.files.iter_mut().for_each(|file| file.stored = Some(stored));
        }
        self.answer.delivered = Some(delivered);
        self.publish(part)
    }

    pub fn finish(self) -> Result<()> {
        self.sender
            .finish(serde_json::to_vec(&self.answer).map_err(Error::internal)?)
    }
}

fn by_group(count: usize, key: usize) -> impl Fn(&Batch) -> Vec<u32> + Sync {
    move |batch| partition::by_hash(batch.array(key), count, SHUFFLE_SEED, |_| 0)
}

fn by_key(
    job: &SubmittedJob,
    task: usize,
    count: usize,
    key: usize,
    hot_keys: HotKeys,
) -> impl Fn(&Batch) -> Vec<u32> + Sync {
    // Null keys match nothing, so any receiver will do for them.
    let own_receiver = (task % count) as u32;
    let (hot_hashes, of_hot_key) = match hot_keys {
        HotKeys::Together => (&[][..], own_receiver),
        HotKeys::Distributed(sample) => (&job.hot_keys[&sample][..], own_receiver),
        HotKeys::Copied(sample) => (&job.hot_keys[&sample][..], count as u32),
    };
    move |batch| {
        partition::map_hashes(batch.array(key), SHUFFLE_SEED, |_, hash| match hash {
            None => own_receiver,
            Some(hash) if hot_hashes.binary_search(&hash).is_ok() => of_hot_key,
            Some(hash) => partition::of_hash(hash, count),
        })
    }
}
