//! One pass: joins the rows that are still free by one rule, and picks among its pairs by the join's order.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;

use super::held::Held;
use super::matches::Matches;
use crate::engine::context::Context;
use crate::engine::estimate::Estimate;
use crate::engine::formula::{Evaluator, Formula};
use crate::engine::join::observed::Observed;
use crate::engine::join::operator::JoinOperator;
use crate::engine::join::wiring::Draft;
use crate::engine::keys::sort_key;
use crate::engine::layout::{Layout, Slot};
use crate::engine::operators::{Project, Sort};
use crate::engine::pipeline::{self, Consumer, Flow, Producer};
use crate::formats::batch::Batch;
use crate::model::Result;
use crate::model::join::{Join, Selection};
use crate::model::side::{Side, Sides};
use crate::model::term::SortTerm;
use crate::stop::Stop;

/// The position of a pair's rank, after its two numbers.
const RANK: usize = 2;

pub struct RuleDraft {
    draft: Draft,
    numbers: Sides<Slot>,
    /// The key by which a side is sorted before it is joined.
    sorted_by: Sides<Option<Slot>>,
    /// Where that does not settle the order: the sort key of each pair.
    rank: Option<(Slot, Formula)>,
    selection: Selection,
}

pub struct RulePass {
    join: JoinOperator,
    /// The positions among a side's compared vectors of those that the join reads, and then of any key to sort by.
    reads: Sides<Vec<usize>>,
    is_sorted: Sides<bool>,
    /// Gives each pair its rank.
    rank: Option<Project>,
    selection: Selection,
}

/// The order of each side in which `selection` alone picks the best pairs. Nothing where there is none.
fn order_of_sides(whole: &Join, rule: &Join) -> Option<Sides<Vec<SortTerm>>> {
    let reads = |part: &SortTerm, side| part.term.reads(&|input| whole.side_of(input) == side);
    if whole
        .order
        .iter()
        .any(|part| reads(part, Side::Left) && reads(part, Side::Right))
    {
        return None;
    }
    let mut orders =
        Sides::from_fn(|side| Vec::from_iter(whole.order.iter().filter(|part| reads(part, side)).cloned()));
    if !rule.is_pairing() {
        // Each left row chooses by itself.
        orders.left.clear();
    }
    // Under a condition, the best right row may go to a later left row, before an earlier one has had its choice.
    (!rule.is_pairing() || rule.condition.is_none() || orders.right.is_empty()).then_some(orders)
}

impl RuleDraft {
    /// `rule` is one of the [rules](Join::rules) of `whole`.
    pub fn new(whole: &Join, mut rule: Join, numbers: &Sides<Slot>, stop: &Stop) -> Result<Self> {
        let orders = order_of_sides(whole, &rule);
        if whole.kind.only_filters() && matches!(rule.selection, Selection::Every) {
            rule.selection = Selection::First;
        }
        let selection = rule.selection.clone();
        let mut rank = None;
        if orders.is_none() {
            let key = sort_key(&whole.order);
            rank = Some((key.clone(), Formula::of(&key, stop)?));
            rule.selection = Selection::Every;
        }
        let ranked_by = rank.iter().flat_map(|(_, formula)| formula.leaves());
        let output = numbers.clone().into_array().into_iter().chain(ranked_by).collect();
        let orders = orders.unwrap_or_default();
        Ok(Self {
            draft: Draft::new(&Arc::new(rule), output, stop)?,
            numbers: numbers.clone(),
            sorted_by: Sides::from_fn(|side| (!orders[side].is_empty()).then(|| sort_key(&orders[side]))),
            rank,
            selection,
        })
    }

    pub fn reads(&self, side: Side) -> Vec<Slot> {
        let joined = self.draft.input_layout(side);
        joined.slots().cloned().chain(self.sorted_by[side].clone()).collect()
    }

    pub fn wire(self, compared: &Sides<Layout>, estimate: &dyn Fn(Side, &Layout) -> Estimate) -> RulePass {
        let numbered =
            |side| Layout::from_iter([self.numbers[side].clone()]).with(self.draft.input_layout(side).slots().cloned());
        let layouts = Sides::from_fn(numbered);
        let estimates = Sides::from_fn(|side| estimate(side, &layouts[side]));
        let project = |(key, formula): &(Slot, Formula)| {
            let layout = Layout::from_iter(self.numbers.clone().into_array()).with([key.clone()]);
            let numbers = (0..RANK).map(Evaluator::Given);
            Project::new(&layout, numbers.chain([formula.over(self.draft.output())]).collect())
        };
        RulePass {
            reads: Sides::from_fn(|side| compared[side].positions(&self.reads(side))),
            is_sorted: Sides::from_fn(|side| self.sorted_by[side].is_some()),
            rank: self.rank.as_ref().map(project),
            selection: self.selection,
            join: JoinOperator::new(self.draft.wire(layouts), estimates, true),
        }
    }
}

fn pairs(batch: &Batch) -> impl Iterator<Item = Sides<i64>> {
    let numbers = |position| {
        batch
            .array(position)
            .as_primitive::<Int64Type>()
            .values()
            .iter()
            .copied()
    };
    numbers(0).zip(numbers(1)).map(|(left, right)| Sides { left, right })
}

fn for_each_batch(cx: Context, batches: Producer, mut take: impl FnMut(&Batch) -> Result<()> + Send) -> Flow {
    pipeline::run(cx, batches, |batch, push| push(batch), |batch| Ok(take(&batch)?))
}

impl RulePass {
    pub fn join(&self) -> &JoinOperator {
        &self.join
    }

    pub fn run(&self, cx: Context, held: &Sides<Held>, matches: &mut Matches, observed: &Observed) -> Flow {
        let is_pairing = matches!(self.selection, Selection::Pair);
        let taken = Sides {
            left: Some(matches.matched(Side::Left)),
            right: is_pairing.then(|| matches.matched(Side::Right)),
        };
        let rows = Sides::from_fn(|side| {
            held[side].rows() - taken[side].as_ref().map_or(0, |taken| taken.count_set_bits() as u64)
        });
        if rows.left == 0 {
            return Ok(());
        }
        // Each side may have a sort.
        let sorting = Context {
            memory: cx.memory / 2,
            ..cx
        };
        let free_rows = |side: Side, consumer: Consumer| {
            let free: Producer = &|consumer| held[side].produce_free(&self.reads[side], taken[side].as_ref(), consumer);
            match self.is_sorted[side] {
                true => Sort::new(self.reads[side].len(), None).run(sorting, free, consumer),
                false => free(consumer),
            }
        };
        let inputs = Sides::<Producer> {
            left: &|consumer| free_rows(Side::Left, consumer),
            right: &|consumer| free_rows(Side::Right, consumer),
        };
        let join = self.join.for_rows(rows);
        let joined: Producer = &|consumer| join.run(cx, inputs, observed, consumer);
        let Some(rank) = &self.rank else {
            return for_each_batch(cx, joined, |batch| pairs(batch).try_for_each(|pair| matches.add(pair)));
        };
        let ranked: Producer = &|consumer| rank.run(joined, consumer);
        if !is_pairing {
            return self.keep_best(cx, ranked, matches);
        }
        // The pairs come in the order of their rows, which the sort keeps among equal ranks.
        let best_first: Producer = &|consumer| Sort::new(RANK, None).run(cx, ranked, consumer);
        let take_if_free = |matches: &mut Matches, pair| {
            if matches.are_free(pair) {
                matches.add(pair)
            } else {
                Ok(())
            }
        };
        for_each_batch(cx, best_first, |batch| {
            pairs(batch).try_for_each(|pair| take_if_free(matches, pair))
        })
    }

    /// Of the pairs of each left row, which come together, keeps the first or the last by rank.
    fn keep_best(&self, cx: Context, ranked: Producer, matches: &mut Matches) -> Flow {
        let wants_last = matches!(self.selection, Selection::Last);
        let mut best = None::<Sides<i64>>;
        let mut best_rank = Vec::new();
        for_each_batch(cx, ranked, |batch| {
            for (pair, rank) in pairs(batch).zip(batch.array(RANK).as_binary::<i32>().iter().flatten()) {
                match best {
                    Some(earlier) if earlier.left != pair.left => matches.add(earlier)?,
                    Some(_) if (*rank < *best_rank) == wants_last => continue,
                    _ => {}
                }
                best = Some(pair);
                rank.clone_into(&mut best_rank);
            }
            Ok(())
        })?;
        Ok(best.map_or(Ok(()), |last| matches.add(last))?)
    }
}
