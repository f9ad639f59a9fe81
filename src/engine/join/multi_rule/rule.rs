//! One pass: joins the rows that are still free by one rule, and picks among its pairs by the join's order.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{Float64Type, Int64Type};

use super::matches::{Matches, Pair};
use super::materialized::Materialized;
use crate::engine::evaluate::compiled::{CompiledExpr, Evaluator};
use crate::engine::exec::context::Context;
use crate::engine::exec::estimate::Estimate;
use crate::engine::exec::layout::{Layout, Slot};
use crate::engine::exec::pipeline::{
    Consumer, Flow, Producer, {self},
};
use crate::engine::join::caching::IndexCaching;
use crate::engine::join::mapping::JoinPlan;
use crate::engine::join::observed::Observed;
use crate::engine::join::operator::JoinOperator;
use crate::engine::keys::{sort_key, sort_key_of};
use crate::engine::operators::{Project, Sort};
use crate::formats::batch::Batch;
use crate::model::Result;
use crate::model::expr::{Expr, SortExpr};
use crate::model::join::{Equality, Join, JoinType, Key, KeyPart, Matching, Predicate};
use crate::model::side::{Side, Sides};
use crate::model::spec::{Multiple, Strategy};
use crate::runtime::stop::Stop;

/// The positions in a batch of pairs. Only those of a fuzzy rule have the last two.
const LEFT: usize = 0;
const RIGHT: usize = 1;
const FUZZY_KEY: usize = 2;
const SCORE: usize = 3;

/// New ordinals, for the numbers by which the passes know rows and fuzzy keys.
pub struct Numbers {
    pub rows: Sides<Slot>,
    pub fuzzy_key: Slot,
}

pub struct RulePlan {
    join_plan: JoinPlan,
    numbers: Sides<Slot>,
    /// What a fuzzy search adds to each side's rows: the key by which they are joined, and on the left its score.
    added: Sides<Vec<Slot>>,
    /// The key by which a side is sorted before it is joined.
    sorted_by: Sides<Option<Slot>>,
    /// Where that does not settle the order: the sort key of each pair.
    rank: Option<(Slot, CompiledExpr)>,
    multiple: Multiple,
}

pub struct RulePass {
    join: JoinOperator,
    /// The positions among a side's compared vectors of those that the join reads, and then of any key to sort by.
    reads: Sides<Vec<usize>>,
    is_sorted: Sides<bool>,
    /// Adds each pair's rank, as its last vector.
    rank: Option<Project>,
    multiple: Multiple,
    is_fuzzy: bool,
}

/// The order of each side in which `multiple` alone picks the best pairs. Nothing where there is none.
fn order_of_sides(whole: &Join, predicate: &Predicate, is_fuzzy: bool) -> Option<Sides<Vec<SortExpr>>> {
    let reads = |part: &SortExpr, side| part.expr.reads(&|input| whole.side_of(input) == side);
    let compares_sides = whole
        .order()
        .iter()
        .any(|part| reads(part, Side::Left) && reads(part, Side::Right));
    if compares_sides || whole.is_pairing() && is_fuzzy {
        return None;
    }
    let mut orders =
        Sides::from_fn(|side| Vec::from_iter(whole.order().iter().filter(|part| reads(part, side)).cloned()));
    if !whole.is_pairing() {
        // Each left row chooses by itself.
        orders.left.clear();
    }
    // Under a condition, the best right row may go to a later left row, before an earlier one has had its choice.
    (!whole.is_pairing() || predicate.condition.is_none() || orders.right.is_empty()).then_some(orders)
}

/// A key of one integer, which [`JoinPlan::keyed_by`] is to name.
pub fn number_key(join: &Join) -> Key {
    let part = KeyPart {
        exprs: Sides::from_fn(|side| Expr::row_number(join.inputs[side][0])),
        equality: Equality::Integer,
    };
    Key {
        parts: vec![part],
        ..Key::default()
    }
}

/// An ordinary join of the same sides as `whole`, which does a part of its work.
pub fn part_of(whole: &Join, kind: JoinType, matching: Matching, strategy: Strategy) -> Arc<Join> {
    Arc::new(Join {
        pointer: whole.pointer.clone(),
        names: whole.names.clone(),
        inputs: whole.inputs.clone(),
        kind,
        matching,
        shows_rule: false,
        changes: None,
        strategy,
        expect: None,
        min_match: None,
    })
}

/// The join that gives the pairs of one rule. That of a fuzzy rule goes by the keys that its search has found.
fn rule_join(whole: &Join, predicate: &Predicate, is_fuzzy: bool, multiple: Multiple) -> Arc<Join> {
    let strategy = if predicate.key.parts.is_empty() && whole.strategy != Strategy::Broadcast {
        Strategy::Auto
    } else {
        whole.strategy
    };
    let predicate = Predicate {
        key: if is_fuzzy {
            number_key(whole)
        } else {
            predicate.key.clone()
        },
        condition: predicate.condition.clone(),
    };
    let matching = match &whole.matching {
        Matching::Asof { asof, .. } => Matching::Asof {
            predicate,
            otherwise: Vec::new(),
            asof: asof.clone(),
        },
        _ => Matching::Single { predicate, multiple },
    };
    part_of(whole, JoinType::Inner, matching, strategy)
}

/// The best score first. A left row's pairs come key by key, so the order of the rows is a part of this key too.
fn fuzzy_rank(whole: &Join, numbers: &Sides<Slot>) -> Slot {
    let by_order = whole
        .order()
        .iter()
        .map(|part| (Slot::value(&part.expr), part.is_descending));
    let by_rows = numbers.clone().into_array().map(|number| (number, false));
    let (slots, descending): (_, Vec<_>) = [(Slot::Value(whole.score()), true)]
        .into_iter()
        .chain(by_order)
        .chain(by_rows)
        .unzip();
    sort_key_of(slots, &descending)
}

impl RulePlan {
    /// For one of the [rules](Join::rules) of `whole`.
    pub fn new(whole: &Join, predicate: &Predicate, is_fuzzy: bool, numbers: &Numbers, stop: &Stop) -> Result<Self> {
        let orders = order_of_sides(whole, predicate, is_fuzzy);
        let multiple = match whole.multiple() {
            Multiple::All if whole.kind.only_filters() => Multiple::First,
            asked => asked,
        };
        let mut rank = None;
        if orders.is_none() {
            let key = if is_fuzzy {
                fuzzy_rank(whole, &numbers.rows)
            } else {
                sort_key(whole.order())
            };
            rank = Some((key.clone(), CompiledExpr::of(&key, stop)?));
        }
        let mut added = Sides::<Vec<Slot>>::default();
        if is_fuzzy {
            added.left = vec![numbers.fuzzy_key.clone(), Slot::Value(whole.score())];
            added.right = vec![numbers.fuzzy_key.clone()];
        }
        let ranked_by = rank.iter().flat_map(|(_, compiled)| compiled.leaves());
        let output = numbers
            .rows
            .clone()
            .into_array()
            .into_iter()
            .chain(added.left.clone())
            .chain(ranked_by);
        // Where the pairs are ranked, the join gives them all, and the pass chooses.
        let of_join = if rank.is_some() { Multiple::All } else { multiple };
        let join_plan = JoinPlan::new(&rule_join(whole, predicate, is_fuzzy, of_join), output.collect(), stop)?;
        let orders = orders.unwrap_or_default();
        Ok(Self {
            join_plan: if is_fuzzy {
                join_plan.keyed_by(&numbers.fuzzy_key)
            } else {
                join_plan
            },
            numbers: numbers.rows.clone(),
            added,
            sorted_by: Sides::from_fn(|side| (!orders[side].is_empty()).then(|| sort_key(&orders[side]))),
            rank,
            multiple,
        })
    }

    /// What the join reads of one input.
    fn joined(&self, side: Side) -> Vec<Slot> {
        let layout = self.join_plan.input_layout(side);
        layout
            .slots()
            .filter(|slot| !self.added.left.contains(slot))
            .cloned()
            .collect()
    }

    pub fn reads(&self, side: Side) -> Vec<Slot> {
        self.joined(side)
            .into_iter()
            .chain(self.sorted_by[side].clone())
            .collect()
    }

    pub fn map_columns(
        self,
        compared: &Sides<Layout>,
        estimate: &dyn Fn(Side, &Layout) -> Estimate,
        caching: Option<IndexCaching>,
    ) -> RulePass {
        let layout = |side| {
            Layout::from_iter([self.numbers[side].clone()])
                .with(self.joined(side))
                .with(self.added[side].clone())
        };
        let layouts = Sides::from_fn(layout);
        let estimates = Sides::from_fn(|side| estimate(side, &layouts[side]));
        // The same right side may be read in another order, as the job outputs other columns.
        let caching =
            caching.map(|caching| caching.part("columns", compared.right.positions(&self.reads(Side::Right))));
        let project = |(key, compiled): &(Slot, CompiledExpr)| {
            let pair = Layout::from_iter(self.numbers.clone().into_array()).with(self.added.left.clone());
            let evaluators = (0..pair.width())
                .map(Evaluator::Given)
                .chain([compiled.over(self.join_plan.output())]);
            Project::new(&pair.with([key.clone()]), evaluators.collect())
        };
        RulePass {
            reads: Sides::from_fn(|side| compared[side].positions(&self.reads(side))),
            is_sorted: Sides::from_fn(|side| self.sorted_by[side].is_some()),
            rank: self.rank.as_ref().map(project),
            multiple: self.multiple,
            is_fuzzy: !self.added.left.is_empty(),
            join: JoinOperator::new(self.join_plan.map_columns(layouts), estimates, true).with_caching(caching),
        }
    }
}

fn for_each_batch(cx: Context, batches: Producer, mut take: impl FnMut(&Batch) -> Result<()> + Send) -> Flow {
    pipeline::run(cx, batches, |batch, push| push(batch), |batch| Ok(take(&batch)?))
}

fn numbers(batch: &Batch, position: usize) -> &[i64] {
    batch.array(position).as_primitive::<Int64Type>().values()
}

/// The rows that a rule joins, each with its number and what the rule [reads](RulePass::reads).
pub struct Candidates<'a> {
    pub rows: Sides<Producer<'a>>,
    pub counts: Sides<u64>,
    /// It is told of every so many pairs that are ranked for `pair`, and may refuse them.
    pub charge: &'a (dyn Fn(usize) -> Result<()> + Sync),
}

impl RulePass {
    pub fn join(&self) -> &JoinOperator {
        &self.join
    }

    pub fn reads(&self, side: Side) -> &[usize] {
        &self.reads[side]
    }

    pub fn is_pairing(&self) -> bool {
        self.multiple == Multiple::Pair
    }

    /// The rows of each side that it leaves out. Nothing where there are none.
    pub fn taken(&self, matches: &Matches) -> Sides<Option<BooleanBuffer>> {
        Sides {
            left: Some(matches.matched(Side::Left)),
            right: self.is_pairing().then(|| matches.matched(Side::Right)),
        }
    }

    /// For a rule that is not fuzzy.
    pub fn run(&self, cx: Context, held: &Sides<Materialized>, matches: &mut Matches, observed: &Observed) -> Flow {
        let taken = self.taken(matches);
        let free =
            |side: Side, consumer: Consumer| held[side].produce_free(&self.reads[side], taken[side].as_ref(), consumer);
        let candidates = Candidates {
            rows: Sides {
                left: &|consumer| free(Side::Left, consumer),
                right: &|consumer| free(Side::Right, consumer),
            },
            counts: Sides::from_fn(|side| {
                matches.side_rows(side) - taken[side].as_ref().map_or(0, |taken| taken.count_set_bits() as u64)
            }),
            charge: &|_| Ok(()),
        };
        self.add_matches(cx, candidates, matches, observed)
    }

    pub fn add_matches(&self, cx: Context, candidates: Candidates, matches: &mut Matches, observed: &Observed) -> Flow {
        if candidates.counts.left == 0 {
            return Ok(());
        }
        // Each side may have a sort.
        let sorting = Context {
            memory: cx.memory / 2,
            ..cx
        };
        let in_order = |side: Side, consumer: Consumer| match self.is_sorted[side] {
            true => Sort::new(self.reads[side].len(), None).run(sorting, candidates.rows[side], consumer),
            false => candidates.rows[side](consumer),
        };
        let inputs = Sides::<Producer> {
            left: &|consumer| in_order(Side::Left, consumer),
            right: &|consumer| in_order(Side::Right, consumer),
        };
        let join = self.join.for_rows(candidates.counts);
        let joined: Producer = &|consumer| join.run(cx, inputs, observed, consumer);
        let Some(rank) = &self.rank else {
            return for_each_batch(cx, joined, |batch| {
                self.pairs(batch).try_for_each(|pair| matches.add(pair))
            });
        };
        let ranked: Producer = &|consumer| rank.run(joined, consumer);
        if !self.is_pairing() {
            return self.keep_best(cx, ranked, matches);
        }
        let charge = |batch: Batch, push: pipeline::Push| {
            (candidates.charge)(batch.rows())?;
            push(batch)
        };
        let charged: Producer = &|consumer| ranked(&mut |pipeline| consumer(pipeline.then(&charge)));
        // The pairs come in the order of their rows, which the sort keeps among equal ranks.
        let best_first: Producer = &|consumer| Sort::new(self.rank_position(), None).run(cx, charged, consumer);
        let mut take_if_free = |pair: Pair| {
            if matches.are_free(pair.rows) {
                matches.add(pair)
            } else {
                Ok(())
            }
        };
        for_each_batch(cx, best_first, |batch| {
            self.pairs(batch).try_for_each(&mut take_if_free)
        })
    }

    fn rank_position(&self) -> usize {
        1 + if self.is_fuzzy { SCORE } else { RIGHT }
    }

    fn pairs<'b>(&self, batch: &'b Batch) -> impl Iterator<Item = Pair> + use<'b> {
        let scores = self.is_fuzzy.then(|| batch.array(SCORE).as_primitive::<Float64Type>());
        let rows = numbers(batch, LEFT).iter().zip(numbers(batch, RIGHT)).enumerate();
        rows.map(move |(row, (&left, &right))| Pair {
            rows: Sides { left, right },
            score: scores.map(|scores| scores.value(row)),
        })
    }

    /// Of the pairs of each left row and fuzzy key, which come together, keeps the first or the last by rank.
    fn keep_best(&self, cx: Context, ranked: Producer, matches: &mut Matches) -> Flow {
        let wants_last = self.multiple == Multiple::Last;
        let mut best = None::<(Pair, i64)>;
        let mut best_rank = Vec::new();
        for_each_batch(cx, ranked, |batch| {
            let keys = numbers(batch, if self.is_fuzzy { FUZZY_KEY } else { LEFT });
            let ranks = batch.array(self.rank_position()).as_binary::<i32>().iter().flatten();
            for ((pair, key), rank) in self.pairs(batch).zip(keys).zip(ranks) {
                match best {
                    Some((earlier, its_key)) if (earlier.rows.left, its_key) != (pair.rows.left, *key) => {
                        matches.add(earlier)?
                    }
                    Some(_) if (*rank < *best_rank) == wants_last => continue,
                    _ => {}
                }
                best = Some((pair, *key));
                rank.clone_into(&mut best_rank);
            }
            Ok(())
        })?;
        Ok(best.map_or(Ok(()), |(last, _)| matches.add(last))?)
    }
}
