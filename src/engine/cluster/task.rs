//! One task of a stage, on an executor. It binds the job again and runs the embedded engine's own operators
//! over its share of the rows, so both engines give the same result.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{AsArray, UInt32Array};
use arrow::datatypes::{Int64Type, UInt32Type};
use bytes::{Buf, Bytes};
use serde::{Deserialize, Serialize};

use super::shuffle::{self, Inbox, Sender, Transport};
use super::stages::{Sink, Source, Stage};
use crate::engine::flow::{self, Drive, Rows};
use crate::engine::join::recipe::{LEFT, RIGHT, Recipe, key_maker};
use crate::engine::join::witness::Witness;
use crate::engine::join::{Chain, Start};
use crate::engine::scan::{self, Supply};
use crate::engine::sort::{self, Keep};
use crate::engine::spool::{self, Piece, Spool};
use crate::engine::terms::{Holds, Slot, Slots};
use crate::engine::{Context, Control, deliver, shape};
use crate::formats::batch::Batch;
use crate::model::dataset::{Layout, Snapshot};
use crate::model::plan::Plan;
use crate::model::spec::{JobSpec, Multiple};
use crate::model::{Code, Error, Result};
use crate::parallel::Emit;
use crate::stop::Stop;
use crate::storage::segment::SegmentWriter;
use crate::storage::{Durability, Store};

/// Not one of the seeds with which a task splits its own rows again.
const SEED: u64 = 1 << 32;

/// Tasks agree on where a key belongs only if they hash alike.
pub fn build_name() -> String {
    format!("{} on {}", env!("CARGO_PKG_VERSION"), std::env::consts::ARCH)
}

/// What every task of a job is told.
#[derive(Clone, Serialize, Deserialize)]
pub struct Order {
    pub build: String,
    pub spec: JobSpec,
    pub inputs: Vec<Snapshot>,
    pub storage: String,
    pub parts_folder: String,
    pub max_bytes: u64,
}

/// What an executor gives each task.
#[derive(Debug)]
pub struct Bench {
    pub work_dir: PathBuf,
    pub memory: usize,
}

/// Gives a task the messages from the stage that feeds it in this position.
pub type Receive<'a> = &'a dyn Fn(usize, Emit<Bytes>) -> Result<()>;

/// The numbers of a row in the inputs so far. Sorted with nulls last, they give the order that `keep_order` keeps.
fn row_numbers(plan: &Plan, joins: usize) -> impl Iterator<Item = Slot> {
    let adds_columns = |input: &usize| *input == 0 || !plan.joins[input - 1].kind.filters();
    (0..=joins).filter(adds_columns).map(|input| Slot { input, holds: Holds::Row })
}

/// What the rows must carry on each side of each join, and then after the last.
fn carried(plan: &Plan, stop: &Stop) -> Result<Vec<[Slots; 2]>> {
    let last = parking_lot::Mutex::new(Slots::default());
    let note: Supply = &|slots, _| {
        last.lock().clone_from(slots);
        Ok(())
    };
    shape::project(plan, stop, note, &mut |_| Ok(()))?;
    let mut carried = vec![[last.into_inner(), Slots::default()]];
    if plan.keep_order || plan.joins.iter().any(|join| join.multiple == Multiple::Pair) {
        carried[0][LEFT].extend(row_numbers(plan, plan.joins.len()));
    }
    for (n, join) in plan.joins.iter().enumerate().rev() {
        let recipe = Recipe::new(join, n + 1, &carried[0][LEFT], stop)?;
        carried.insert(0, recipe.sides.each_ref().map(|side| side.slots()));
    }
    Ok(carried)
}

/// Hands on the slots `wanted` of rows that have the slots `held`.
fn pick(rows: Rows, held: &Slots, wanted: &Slots, drive: Drive) -> Result<()> {
    let places = wanted.iter().map(|slot| held.get_index_of(slot)).collect::<Option<Vec<_>>>();
    let places = places.ok_or_else(|| Error::internal("a stage lacks a column"))?;
    let picked =
        |batch: &Batch| Ok(Batch { parts: places.iter().map(|n| batch.parts[*n].clone()).collect(), rows: batch.rows });
    flow::map(rows, &picked, drive)
}

struct Task<'a> {
    cx: Context<'a>,
    plan: &'a Plan,
    order: &'a Order,
    stage: &'a Stage,
    carried: Vec<[Slots; 2]>,
    spool: Spool<'a>,
    transport: Transport<'a>,
    witnesses: Vec<Witness>,
}

/// Adds what earlier tasks saw of each join.
pub fn add_summaries(witnesses: &[Witness], summaries: &[Bytes]) -> Result<()> {
    for summary in summaries {
        let seen: Vec<Witness> = serde_json::from_slice(summary).map_err(Error::internal)?;
        witnesses.iter().zip(&seen).for_each(|(own, seen)| own.add(seen));
    }
    Ok(())
}

pub fn run(
    order: &Order,
    stage: &Stage,
    bench: &Bench,
    control: &Control,
    receive: Receive,
    transport: Transport,
) -> Result<()> {
    if order.build != build_name() {
        let detail =
            format!("An executor is joind {}, and the service {}. Run one build on all.", build_name(), order.build);
        return Err(Code::Unavailable.because(detail));
    }
    let plan = crate::engine::bind(&order.spec, &Snapshot::labelled(order.inputs.clone()))?;
    let store = Store::open(&bench.work_dir, Some(&order.storage), None)?;
    // A share for each join, and one each for the rows that come in, a sort, and those that go out.
    let cx = Context { store: &store, control, threads: 1, memory: bench.memory / (stage.joins.len() + 3) };
    let witnesses = plan.joins.iter().map(|_| Witness::default()).collect();
    let carried = carried(&plan, control.stop())?;
    let task = Task { cx, plan: &plan, order, stage, carried, spool: Spool::new(cx, cx.memory), transport, witnesses };
    match stage.source {
        Source::Input(input) => receive(0, &mut |mut slice| task.read_slice(input, slice.get_u32_le())),
        Source::Sides => {
            let left = task.take(receive, LEFT)?;
            let mut right = task.take(receive, RIGHT)?;
            left.into_iter().try_for_each(|(number, left)| {
                task.join_sides(number, [left, right.remove(&number).ok_or_else(shuffle::incomplete)?])
            })
        }
        Source::Ranges => task.take(receive, 0)?.into_iter().try_for_each(|(number, pieces)| {
            let mut sender = Sender::new(number, 1, transport);
            task.write_part(&mut sender, &|slots, drive| task.in_order(&pieces, plan.joins.len(), slots, drive))?;
            task.finish(sender)
        }),
    }
}

impl Task<'_> {
    /// The rows from one stage, in their order, by the number of the task that they are for.
    fn take(&self, receive: Receive, from: usize) -> Result<BTreeMap<u32, Vec<Piece>>> {
        let mut inbox = Inbox::default();
        receive(from, &mut |message| inbox.accept(&message, |rows| self.spool.put(Batch::decode(rows.into())?)))?;
        let deliveries = inbox.finish(self.stage.senders[from])?;
        deliveries.values().try_for_each(|delivery| add_summaries(&self.witnesses, &delivery.summaries))?;
        Ok(deliveries.into_iter().map(|(number, delivery)| (number, delivery.payloads)).collect())
    }

    fn finish(&self, sender: Sender) -> Result<()> {
        sender.finish(&serde_json::to_vec(&self.witnesses).map_err(Error::internal)?)
    }

    /// Hands on left rows that have been through `joins` joins, in the order of their row numbers.
    fn in_order(&self, pieces: &[Piece], joins: usize, slots: &Slots, drive: Drive) -> Result<()> {
        let held = &self.carried[joins][LEFT];
        let keyed = |batch: &Batch| {
            let numbers = row_numbers(self.plan, joins).filter_map(|slot| held.get_index_of(&slot));
            Ok(batch.clone().with(sort::sort_key(numbers.map(|n| (batch.parts[n].array().clone(), false)))?))
        };
        let keyed: Rows = &|drive| flow::map(&|drive| self.spool.feed(pieces, drive), &keyed, drive);
        pick(&|drive| sort::sort(self.cx, keyed, Keep::default(), drive), held, slots, drive)
    }

    fn read_slice(&self, input: usize, slice: u32) -> Result<()> {
        let input = &self.plan.inputs[input];
        let start = |slice: u32| input.table.rows().div_ceil(self.stage.tasks as u64) * u64::from(slice);
        self.join(
            slice,
            &|slots, drive| scan::scan_slice(self.cx, input, start(slice)..start(slice + 1), slots, drive),
            None,
        )
    }

    fn join_sides(&self, number: u32, sides: [Vec<Piece>; 2]) -> Result<()> {
        let n = self.stage.joins.start;
        let side = |side: usize, slots: &Slots, drive: Drive| {
            pick(&|drive| self.spool.feed(&sides[side], drive), &self.carried[n][side], slots, drive)
        };
        let left: Supply = &|slots, drive| match self.plan.joins[n].multiple {
            Multiple::Pair if n > 0 => self.in_order(&sides[LEFT], n, slots, drive),
            _ => side(LEFT, slots, drive),
        };
        self.join(number, left, Some(&|slots, drive| side(RIGHT, slots, drive)))
    }

    /// Takes rows through the stage's joins to its sink. `number` places them among those of the other tasks.
    fn join(&self, number: u32, left: Supply, right: Option<Supply>) -> Result<()> {
        let (plan, joins, shares) = (self.plan, &self.stage.joins, vec![self.cx.memory; self.plan.joins.len()]);
        let start = Some(Start { joins: joins.start, left, right, tasks: self.stage.tasks });
        let chain = Chain { start, ..Chain::new(self.cx, plan, &shares) };
        let ordered = plan.keep_order && matches!(self.stage.sink, Sink::Parts);
        let joined: Supply = &|slots, drive| chain.rows(joins.end, slots, ordered, drive);
        let mut sender = Sender::new(number, self.stage.sink.receivers(), self.transport);
        match self.stage.sink {
            Sink::Parts => self.write_part(&mut sender, joined),
            Sink::Side { join, side, buckets } => {
                let (maker, slots) =
                    (key_maker(&plan.joins[join], side, self.cx.control.stop())?, &self.carried[join][side]);
                let bucket = |batch: &Batch| {
                    let keys = maker.keys(slots, batch)?;
                    let mut receivers = spool::partitions_of(&keys, buckets, SEED);
                    // Every attempt must send a row to the same task, however its batches were cut.
                    (0..batch.rows)
                        .filter(|row| keys.is_null(*row))
                        .for_each(|row| receivers[row] = number % buckets as u32);
                    Ok(receivers)
                };
                self.scatter(&mut sender, &|drive| joined(slots, drive), buckets, &bucket)
            }
            Sink::Ranges { buckets } => {
                let slots = &self.carried[plan.joins.len()][LEFT];
                let first = slots.get_index_of(&Slot { input: 0, holds: Holds::Row }).unwrap_or_default();
                // The last bucket is for rows that have none of the first input.
                let (last, size) = (buckets as u64 - 1, plan.inputs[0].table.rows() / (buckets as u64 - 1) + 1);
                let bucket = |batch: &Batch| {
                    let rows = batch.parts[first].array().as_primitive::<Int64Type>().iter();
                    Ok(rows.map(|row| row.map_or(last, |row| row as u64 / size) as u32).collect())
                };
                self.scatter(&mut sender, &|drive| joined(slots, drive), buckets, &bucket)
            }
        }?;
        self.witnesses.iter().zip(&chain.witnesses).for_each(|(own, seen)| own.add(seen));
        self.finish(sender)
    }

    /// Stops a task whose own rows pass a limit on the result, where no later step could drop any.
    fn check_size(&self, rows: u64, bytes: u64) -> Result<()> {
        if self.plan.distinct || self.plan.limit.is_some() {
            return Ok(());
        }
        // Rows on their way carry offsets and sort keys beside their text.
        deliver::check_rows(self.plan, rows).and(deliver::check_bytes(bytes / 16, self.order.max_bytes))
    }

    fn scatter(
        &self,
        sender: &mut Sender,
        rows: Rows,
        count: usize,
        bucket: &(dyn Fn(&Batch) -> Result<Vec<u32>> + Sync),
    ) -> Result<()> {
        let marked = |batch: &Batch| Ok(batch.clone().with(Arc::new(UInt32Array::from(bucket(batch)?))));
        let split = |lump: Vec<Batch>| {
            let buckets = |batch: &Batch| batch.last().as_primitive::<UInt32Type>().values().to_vec();
            spool::scatter(&lump, count, buckets, |batch| Ok((batch.rows as u64, batch.without_last().encode()?)))
        };
        let is_result = matches!(self.stage.sink, Sink::Ranges { .. }) && self.plan.filter.is_none();
        let mut size = (0, 0);
        let lump = (self.cx.memory / 3).clamp(4096, (count << 16).max(4 << 20));
        flow::run_in_lumps(self.cx, &|drive| flow::map(rows, &marked, drive), (lump, false), split, |parcels| {
            for (bucket, (rows, bytes)) in parcels {
                size = (size.0 + rows, size.1 + bytes.len() as u64);
                sender.send(bucket, bytes)?;
            }
            if is_result { self.check_size(size.0, size.1) } else { Ok(()) }
        })
    }

    fn write_part(&self, sender: &mut Sender, joined: Supply) -> Result<()> {
        let store = self.cx.store.elsewhere(&self.order.parts_folder)?;
        let (mut part, mut size) = (SegmentWriter::new(&store, Durability::Durable)?, (0, 0));
        let enough = self.plan.limit.filter(|_| !self.plan.distinct && self.plan.order_by.is_empty());
        let encode = |batch: Batch, emit: Emit<(usize, Vec<u8>)>| emit((batch.rows, batch.encode()?));
        flow::run_while(
            self.cx,
            &|drive| shape::project(self.plan, self.cx.control.stop(), joined, drive),
            encode,
            |(rows, block)| {
                size = (size.0 + rows as u64, size.1 + block.len() as u64);
                self.check_size(size.0, size.1)?;
                part.push(&block, rows).map(|()| enough.is_none_or(|enough| size.0 < enough))
            },
        )?;
        let (part, _) = part.publish(Layout::Arrays, Vec::new(), Vec::new(), self.cx.control.stop())?;
        sender.send(0, serde_json::to_vec(&part).map_err(Error::internal)?)
    }
}
