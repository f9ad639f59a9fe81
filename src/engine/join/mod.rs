//! Runs a plan's joins, left to right, each within its share of memory.

mod asof;
mod index;
mod kernel;
mod matching;
mod partitioned;
mod range;
pub mod recipe;
pub mod strategy;
pub mod witness;

use parking_lot::Mutex;

use self::kernel::Kernel;
use self::partitioned::Parts;
use self::recipe::{LEFT, RIGHT, Recipe};
use self::strategy::{Choice, index_bytes};
use self::witness::Witness;
use super::flow::{self, Drive, Pace, Phase, Rows};
use super::scan::Supply;
use super::sort::{self, Keep};
use super::terms::Slots;
use super::{Context, scan};
use crate::formats::batch::{Batch, Part};
use crate::model::job::JoinRun;
use crate::model::plan::{Join, Plan};
use crate::model::spec::{Multiple, Strategy};
use crate::model::{Code, Result};
use crate::parallel::Emit;

pub struct Chain<'a> {
    pub cx: Context<'a>,
    pub plan: &'a Plan,
    /// The memory of each join.
    pub shares: &'a [usize],
    pub ran: Mutex<Vec<JoinRun>>,
    pub witnesses: Vec<Witness>,
    pub start: Option<Start<'a>>,
}

/// Where a task on the cluster takes a chain up, with its share of the rows.
#[derive(Clone, Copy)]
pub struct Start<'a> {
    /// How many joins `left` has been through.
    pub joins: usize,
    pub left: Supply<'a>,
    /// The next join's right rows, unless it reads all of them.
    pub right: Option<Supply<'a>>,
    /// How many such tasks there are.
    pub tasks: usize,
}

impl<'a> Chain<'a> {
    pub fn new(cx: Context<'a>, plan: &'a Plan, shares: &'a [usize]) -> Self {
        let witnesses = plan.joins.iter().map(|_| Witness::default()).collect();
        Self { cx, plan, shares, ran: Mutex::new(strategy::planned(plan, shares)), witnesses, start: None }
    }

    /// The rows after the first `joins` joins. Unless `ordered`, they may come in any order.
    pub fn rows(&self, joins: usize, slots: &Slots, ordered: bool, drive: Drive) -> Result<()> {
        if let Some(start) = self.start.filter(|start| start.joins == joins) {
            return (start.left)(slots, drive);
        }
        match joins.checked_sub(1) {
            None => scan::scan(self.cx, &self.plan.inputs[0], slots, drive),
            Some(last) => self.join(last, &self.plan.joins[last], slots, ordered, drive),
        }
    }

    /// The rows that `join` gives in the place of the plan's join `n`.
    pub fn join(&self, n: usize, join: &Join, slots: &Slots, ordered: bool, drive: Drive) -> Result<()> {
        let recipe = Recipe::new(join, n + 1, slots, &self.cx.control.stop)?;
        let joined = self.follow(n, &recipe, ordered, drive);
        recipe.witness.was_cut_short.set_if(|| joined.is_err());
        self.witnesses[n].add(&recipe.witness);
        joined
    }

    fn follow(&self, n: usize, recipe: &Recipe, ordered: bool, drive: Drive) -> Result<()> {
        let (cx, input) = (Context { memory: self.shares[n], ..self.cx }, &self.plan.inputs[n + 1]);
        let Recipe { join, witness, .. } = recipe;
        let left_in_order = ordered || join.multiple == Multiple::Pair;
        let left = |drive: Drive| {
            recipe.sides[LEFT].feed(
                &|slots, drive| self.rows(n, slots, left_in_order, drive),
                &witness.has_rows[LEFT],
                drive,
            )
        };
        let whole: Supply = &|slots, drive| scan::scan(cx, input, slots, drive);
        let share = self.start.filter(|start| start.joins == n).and_then(|start| Some((start.right?, start.tasks)));
        let (supply, tasks) = share.unwrap_or((whole, 1));
        let right = |drive: Drive| recipe.sides[RIGHT].feed(supply, &witness.has_rows[RIGHT], drive);
        let blanks = [recipe.sides[LEFT].blank(&self.plan.inputs)?, recipe.sides[RIGHT].blank(&self.plan.inputs)?];
        let (sides, choice): ([Rows; 2], _) =
            ([&left, &right], strategy::choose(self.plan, n, tasks, cx.memory, ordered));
        let Choice { held, mut run, sizes } = choice;
        if let Some(held) = held {
            // Putting the output back in order needs memory too.
            let sorts = held == LEFT && ordered && !join.kind.filters();
            let cx = Context { memory: cx.memory >> u32::from(sorts), ..cx };
            if let Some(build) = collect(cx, sides[held], &blanks[held], index_bytes(join))? {
                self.ran.lock()[n] = run;
                let kernel = Kernel::new(recipe, cx.control, held, build, sorts);
                let joined = |drive: Drive| broadcast(&kernel, sides[1 - held], &blanks[1 - held], drive);
                return if sorts { sort::sort(cx, &joined, Keep::default(), drive) } else { joined(drive) };
            }
            let (alias, memory) = (&self.plan.inputs[n + held].alias, bytesize::ByteSize(cx.memory as u64));
            if join.strategy == Strategy::Broadcast {
                return Err(Code::OutOfMemory
                    .because(format!("{alias} does not fit in the {memory} that broadcast has. Use auto or partitioned, or raise --memory-limit."))
                    .at(format!("/joins/{n}/strategy")));
            }
            cx.control.expect(self.plan.inputs[n + held].table.bytes());
            run = JoinRun {
                strategy: Strategy::Partitioned,
                reason: format!("{alias} turned out not to fit in {memory}"),
            };
        }
        self.ran.lock()[n] = run;
        partitioned::join(Parts { cx, recipe, blanks, ordered }, sides, sizes, drive)
    }
}

/// All of a side as one batch, or nothing where that and `per_row` more for each row would not fit.
fn collect(cx: Context, rows: Rows, blank: &Batch, per_row: usize) -> Result<Option<Batch>> {
    let (mut batches, mut held, mut count, mut columns) = (vec![blank.clone()], 0, 0, vec![0; blank.parts.len()]);
    let fits = flow::run_while(
        cx,
        rows,
        |batch, emit| emit(batch.compact()?),
        |batch: Batch| {
            for (size, part) in columns.iter_mut().zip(&batch.parts) {
                *size += if let Part::Array(array) = part { array.get_buffer_memory_size() } else { 0 };
            }
            (held, count) = (held + batch.memory() + batch.rows * per_row, count + batch.rows);
            batches.push(batch);
            // Joining the batches copies one column at a time, and its offsets have 31 bits.
            let largest = columns.iter().copied().max().unwrap_or(0);
            Ok(held + largest <= cx.memory && largest.max(count) < i32::MAX as usize)
        },
    )?;
    fits.then(|| Batch::concat(batches)).transpose()
}

fn broadcast(kernel: &Kernel, probing: Rows, blank: &Batch, drive: Drive) -> Result<()> {
    let probe = |batch: Batch, emit: Emit<Batch>| kernel.probe(&batch, None, emit);
    let serial = kernel.recipe.join.multiple == Multiple::Pair;
    probing(&mut |phase| drive(Phase { pace: if serial { Pace::Serial } else { phase.pace }, ..phase }.then(&probe)))?;
    drive(Phase::of(kernel.held_runs().map(Ok), Pace::Ordered, &|start, emit| kernel.finish_held(start, blank, emit)))
}
