//! One task of a stage, on an executor. It binds the job again and runs the embedded engine's own operators
//! over its share of the rows, so both engines give the same result.

use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{AsArray, UInt32Array};
use arrow::datatypes::{Int64Type, UInt32Type};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::stages::{Sink, Source, Stage};
use crate::engine::flow::{self, Drive, Rows};
use crate::engine::join::recipe::{LEFT, RIGHT, Recipe, key_maker};
use crate::engine::join::{Chain, Start};
use crate::engine::scan::{self, Supply};
use crate::engine::sort::{self, Keep};
use crate::engine::spool::{self, Piece, Spool};
use crate::engine::terms::{Holds, Slot, Slots};
use crate::engine::{Context, Control, deliver, shape};
use crate::formats::batch::Batch;
use crate::model::dataset::Dataset;
use crate::model::plan::Plan;
use crate::model::spec::{JobSpec, Multiple};
use crate::model::{Code, Error, Result};
use crate::parallel::Emit;
use crate::storage::Store;
use crate::storage::segment::SegmentWriter;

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
    pub inputs: Vec<Dataset>,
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

/// What one stage hands to the next: a batch of rows, or from the last stage a [`Part`].
pub struct Parcel {
    pub bucket: u32,
    /// Rises with the position of the rows in their input.
    pub origin: u64,
    pub bytes: Vec<u8>,
}

/// A stored stretch of projected rows.
#[derive(Serialize, Deserialize)]
pub struct Part {
    pub file: Uuid,
    pub bytes: u64,
}

/// Gives a task the parcels from the stage that feeds it in this position.
pub type Receive<'a> = &'a dyn Fn(usize, Emit<Parcel>) -> Result<()>;
type Post<'a> = &'a (dyn Fn(Parcel) -> Result<()> + Sync);

/// The numbers of a row in the inputs so far. Sorted with nulls last, they give the order that `keep_order` keeps.
fn row_numbers(plan: &Plan, joins: usize) -> impl Iterator<Item = Slot> {
    let adds_columns = |input: &usize| *input == 0 || !plan.joins[input - 1].kind.filters();
    (0..=joins).filter(adds_columns).map(|input| Slot { input, holds: Holds::Row })
}

/// What the rows must carry on each side of each join, and then after the last.
fn carried(plan: &Plan) -> Result<Vec<[Slots; 2]>> {
    let last = parking_lot::Mutex::new(Slots::default());
    let note: Supply = &|slots, _| {
        last.lock().clone_from(slots);
        Ok(())
    };
    shape::project(plan, note, &mut |_| Ok(()))?;
    let mut carried = vec![[last.into_inner(), Slots::default()]];
    if plan.keep_order || plan.joins.iter().any(|join| join.multiple == Multiple::Pair) {
        carried[0][LEFT].extend(row_numbers(plan, plan.joins.len()));
    }
    for (n, join) in plan.joins.iter().enumerate().rev() {
        let recipe = Recipe::new(join, n + 1, &carried[0][LEFT])?;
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
    post: Post<'a>,
}

pub fn run(order: &Order, stage: &Stage, bench: &Bench, control: &Control, receive: Receive, post: Post) -> Result<()> {
    if order.build != build_name() {
        let detail =
            format!("An executor is joind {}, and the service {}. Run one build on all.", build_name(), order.build);
        return Err(Code::Unavailable.because(detail));
    }
    let (plan, store) =
        (crate::engine::bind(&order.spec, &order.inputs)?, Store::open(&bench.work_dir, Some(&order.storage), None)?);
    // A share for each join, and one each for the parcels that come in, a sort, and those that go out.
    let cx = Context { store: &store, control, threads: 1, memory: bench.memory / (stage.joins.len() + 3) };
    let task = Task { cx, plan: &plan, order, stage, carried: carried(&plan)?, spool: Spool::new(cx, cx.memory), post };
    match stage.source {
        Source::Input(input) => receive(0, &mut |slice| task.read_slice(input, slice.bucket)),
        Source::Sides => task.join_sides([task.take(receive, LEFT)?.1, task.take(receive, RIGHT)?.1]),
        Source::Ranges => task.sort_ranges(task.take(receive, 0)?),
    }
}

impl Task<'_> {
    /// All parcels from one stage, and the bucket of each. Within a bucket they are in the order of their rows.
    fn take(&self, receive: Receive, from: usize) -> Result<(Vec<u32>, Vec<Piece>)> {
        let mut pieces = Vec::new();
        receive(from, &mut |parcel| {
            pieces.push((parcel.bucket, parcel.origin, self.spool.put(Batch::decode(parcel.bytes.into())?)?));
            Ok(())
        })?;
        pieces.sort_by_key(|(bucket, origin, _)| (*bucket, *origin));
        Ok(pieces.into_iter().map(|(bucket, _, piece)| (bucket, piece)).unzip())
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

    fn join_sides(&self, sides: [Vec<Piece>; 2]) -> Result<()> {
        let n = self.stage.joins.start;
        let side = |side: usize, slots: &Slots, drive: Drive| {
            pick(&|drive| self.spool.feed(&sides[side], drive), &self.carried[n][side], slots, drive)
        };
        let left: Supply = &|slots, drive| match self.plan.joins[n].multiple {
            Multiple::Pair if n > 0 => self.in_order(&sides[LEFT], n, slots, drive),
            _ => side(LEFT, slots, drive),
        };
        self.join(0, left, Some(&|slots, drive| side(RIGHT, slots, drive)))
    }

    fn sort_ranges(&self, (buckets, pieces): (Vec<u32>, Vec<Piece>)) -> Result<()> {
        let mut rest = &pieces[..];
        buckets.chunk_by(PartialEq::eq).try_for_each(|same| {
            let pieces = rest.split_off(..same.len()).unwrap_or_default();
            self.write_part(same[0], &|slots, drive| self.in_order(pieces, self.plan.joins.len(), slots, drive))
        })
    }

    /// Takes rows through the stage's joins to its sink. `number` places them among those of the other tasks.
    fn join(&self, number: u32, left: Supply, right: Option<Supply>) -> Result<()> {
        let (plan, joins, shares) = (self.plan, &self.stage.joins, vec![self.cx.memory; self.plan.joins.len()]);
        let start = Some(Start { joins: joins.start, left, right, tasks: self.stage.tasks });
        let chain = Chain { start, ..Chain::new(self.cx, plan, &shares) };
        let ordered = plan.keep_order && matches!(self.stage.sink, Sink::Parts);
        let joined: Supply = &|slots, drive| chain.rows(joins.end, slots, ordered, drive);
        match self.stage.sink {
            Sink::Parts => self.write_part(number, joined),
            Sink::Side { join, side, buckets } => {
                let (maker, slots) = (key_maker(&plan.joins[join], side)?, &self.carried[join][side]);
                let bucket = |batch: &Batch| Ok(spool::partitions_of(&maker.keys(slots, batch)?, buckets, SEED));
                self.scatter(number, &|drive| joined(slots, drive), buckets, &bucket)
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
                self.scatter(number, &|drive| joined(slots, drive), buckets, &bucket)
            }
        }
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
        number: u32,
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
        let (mut origin, mut size) = (u64::from(number) << 40, (0, 0));
        let lump = (self.cx.memory / 3).clamp(4096, (count << 16).max(4 << 20));
        flow::run_in_lumps(self.cx, &|drive| flow::map(rows, &marked, drive), (lump, false), split, |parcels| {
            origin += 1;
            for (bucket, (rows, bytes)) in parcels {
                size = (size.0 + rows, size.1 + bytes.len() as u64);
                (self.post)(Parcel { bucket: bucket as u32, origin, bytes })?;
            }
            if is_result { self.check_size(size.0, size.1) } else { Ok(()) }
        })
    }

    fn write_part(&self, number: u32, joined: Supply) -> Result<()> {
        let store = self.cx.store.elsewhere(&self.order.parts_folder)?;
        let (mut part, mut size) = (SegmentWriter::new(&store, true)?, (0, 0));
        let enough = self.plan.limit.filter(|_| !self.plan.distinct && self.plan.order_by.is_empty());
        let encode = |batch: Batch, emit: Emit<(usize, Vec<u8>)>| emit((batch.rows, batch.encode()?));
        flow::run_while(self.cx, &|drive| shape::project(self.plan, joined, drive), encode, |(rows, block)| {
            size = (size.0 + rows as u64, size.1 + block.len() as u64);
            self.check_size(size.0, size.1)?;
            part.push(&block, rows).map(|()| enough.is_none_or(|enough| size.0 < enough))
        })?;
        let (file, bytes, _) = part.seal()?;
        let bytes = serde_json::to_vec(&Part { file, bytes }).map_err(Error::internal)?;
        (self.post)(Parcel { bucket: number, origin: 0, bytes })
    }
}
