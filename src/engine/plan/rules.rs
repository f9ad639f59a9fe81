//! Plans the pass of one rule of a multi-rule join. Its subplan is an ordinary join of the rows that are still free,
//! which gives only pairs of their numbers.

use std::sync::Arc;

use super::node::{Node, Operator};
use super::planner::Planner;
use crate::engine::evaluate::compiled::CompiledExpr;
use crate::engine::exec::estimate::Estimate;
use crate::engine::exec::layout::{Layout, Slot};
use crate::engine::join::{FuzzyPlan, IndexCaching, JoinPlan, RowChoice, RulePass};
use crate::engine::keys::{sort_key, sort_key_of};
use crate::engine::operators::Sort;
use crate::model::Result;
use crate::model::expr::{Expr, SortExpr};
use crate::model::join::{Equality, Fuzzy, Join, JoinType, Key, KeyPart, Matching, Predicate};
use crate::model::side::{Side, Sides};
use crate::model::spec::{Multiple, Strategy};
use crate::runtime::stop::Stop;

/// New ordinals, for the numbers by which the passes know rows and fuzzy keys.
pub(super) struct Numbers {
    pub rows: Sides<Slot>,
    pub fuzzy_key: Slot,
}

/// A rule whose inputs are still to be planned.
pub(super) struct RulePlan {
    position: usize,
    join_plan: JoinPlan,
    fuzzy: Option<FuzzyPlan>,
    numbers: Sides<Slot>,
    /// What a fuzzy search adds to each side's rows: the key by which they are joined, and on the left its score.
    added: Sides<Vec<Slot>>,
    /// The key by which a side is sorted before it is joined.
    sorted_by: Sides<Option<Slot>>,
    /// Where that does not settle the order: the sort key of each pair.
    rank: Option<Slot>,
    multiple: Multiple,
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
pub(super) fn number_key(join: &Join) -> Key {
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
pub(super) fn part_of(whole: &Join, kind: JoinType, matching: Matching, strategy: Strategy) -> Arc<Join> {
    let (names, inputs) = (whole.names.clone(), whole.inputs.clone());
    let plain = Join::plain(whole.pointer.clone(), whole.origin, names, inputs, kind, matching);
    Arc::new(Join { strategy, ..plain })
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
    let by_score = [SortExpr::nulls_last(whole.score(), true)];
    let order = [&by_score[..], whole.order()].concat();
    sort_key_of(&order, numbers.clone().into_array().into())
}

impl RulePlan {
    /// For the one at `position` among the [rules](Join::rules) of `whole`.
    pub fn new(
        whole: &Join,
        position: usize,
        predicate: &Predicate,
        fuzzy: Option<&Fuzzy>,
        numbers: &Numbers,
        stop: &Stop,
    ) -> Result<Self> {
        let is_fuzzy = fuzzy.is_some();
        let multiple = match whole.multiple() {
            Multiple::All if whole.kind.only_filters() => Multiple::First,
            asked => asked,
        };
        let (orders, rank) = match order_of_sides(whole, predicate, is_fuzzy) {
            Some(orders) => (orders, None),
            None if is_fuzzy => (Sides::default(), Some(fuzzy_rank(whole, &numbers.rows))),
            None => (Sides::default(), Some(sort_key(whole.order()))),
        };
        let mut added = Sides::<Vec<Slot>>::default();
        if is_fuzzy {
            added.left = vec![numbers.fuzzy_key.clone(), Slot::Value(whole.score())];
            added.right = vec![numbers.fuzzy_key.clone()];
        }
        let mut output = Layout::from_iter(numbers.rows.clone().into_array()).with(added.left.clone());
        if let Some(rank) = &rank {
            output = output.with(CompiledExpr::of(rank, stop)?.leaves());
        }
        // Where the pairs are ranked, the join gives them all, and the pass chooses.
        let of_join = if rank.is_some() { Multiple::All } else { multiple };
        let join_plan = JoinPlan::new(&rule_join(whole, predicate, is_fuzzy, of_join), output, stop)?;
        Ok(Self {
            position,
            join_plan: if is_fuzzy {
                join_plan.keyed_by(&numbers.fuzzy_key)
            } else {
                join_plan
            },
            fuzzy: fuzzy.map(|fuzzy| FuzzyPlan::new(whole, position, &predicate.key, fuzzy)),
            numbers: numbers.rows.clone(),
            added,
            sorted_by: Sides::from_fn(|side| (!orders[side].is_empty()).then(|| sort_key(&orders[side]))),
            rank,
            multiple,
        })
    }

    /// What its subplan reads of one input: what the join does, and then any key to sort by.
    fn reads(&self, side: Side) -> Vec<Slot> {
        let layout = self.join_plan.input_layout(side);
        let joined = layout.slots().filter(|slot| !self.added.left.contains(slot));
        joined.chain(&self.sorted_by[side]).cloned().collect()
    }

    /// Where all left rows with one key choose the same right row, by a sort: how, in rows with this layout.
    pub fn row_choice(&self, whole: &Join, layout: &Layout) -> Option<RowChoice> {
        let goes_by_key = self.fuzzy.is_none() && whole.condition().is_none() && !whole.key().parts.is_empty();
        if !goes_by_key || !matches!(self.multiple, Multiple::First | Multiple::Last) {
            return None;
        }
        Some(RowChoice {
            key: layout.find(self.join_plan.key(Side::Right))?,
            rank: layout.find(self.sorted_by.right.as_ref()?)?,
            wants_last: self.multiple == Multiple::Last,
        })
    }

    /// All that the passes of these rules read of one input.
    pub fn compared(rules: &[Self], side: Side) -> Layout {
        let of_joins = rules.iter().flat_map(|rule| rule.reads(side));
        let searches = rules.iter().filter_map(|rule| rule.fuzzy.as_ref());
        of_joins.chain(searches.flat_map(|fuzzy| fuzzy.reads(side))).collect()
    }
}

impl Planner<'_> {
    /// `compared` is what all rules read of the two `inputs`.
    pub(super) fn pass(
        &mut self,
        rule: RulePlan,
        compared: &Sides<Layout>,
        inputs: Sides<Estimate>,
        caching: Option<&IndexCaching>,
    ) -> Result<Node> {
        let position = rule.position;
        let cached = |name: &'static str| caching.map(|caching| caching.part(name, vec![position]));
        let candidates = Sides::from_fn(|side| self.candidates(&rule, side, inputs[side]));
        let pass = RulePass {
            reads: Sides::from_fn(|side| compared[side].positions(&rule.reads(side))),
            is_ranked: rule.rank.is_some(),
            multiple: rule.multiple,
            is_fuzzy: rule.fuzzy.is_some(),
        };
        // The same right side may be read in another order, as the job outputs other columns.
        let join_caching = cached("rule").map(|caching| caching.part("columns", pass.reads.right.clone()));
        let operator = match rule.fuzzy {
            None => Operator::RulePass(pass),
            Some(fuzzy) => {
                let layouts = Sides::from_fn(|side| candidates[side].layout.clone());
                let condition = rule.join_plan.condition_over(&layouts);
                Operator::FuzzyPass(Box::new(fuzzy.map_columns(
                    pass,
                    condition,
                    compared,
                    inputs,
                    cached("search"),
                )))
            }
        };
        let joined = self.join_node(rule.join_plan, candidates, true, join_caching);
        let pairs = match rule.rank {
            None => joined,
            Some(rank) => {
                let pair = Layout::from_iter(rule.numbers.into_array()).with(rule.added.left);
                self.computing(&pair.with([rank]), |_, _| Ok(joined))?
            }
        };
        Ok(Node {
            id: self.new_id(),
            operator,
            inputs: Vec::new(),
            layout: Layout::default(),
            estimate: pairs.estimate,
            tasks: None,
            subplans: vec![pairs],
        })
    }

    /// The rows of one side that a rule joins, in the order in which it prefers them.
    fn candidates(&mut self, rule: &RulePlan, side: Side, input: Estimate) -> Node {
        let layout = Layout::from_iter([rule.numbers[side].clone()])
            .with(rule.reads(side))
            .with(rule.added[side].clone());
        let table = self.work_table(side, layout, input);
        let Some(key) = &rule.sorted_by[side] else { return table };
        let sort = Sort::new(table.layout.position(key), None);
        let layout = Layout::from_iter(table.layout.slots().filter(|slot| *slot != key).cloned());
        self.above(table, Operator::Sort(sort), layout)
    }

    /// Until it runs, it is taken to have all rows of `input`.
    pub(super) fn work_table(&mut self, side: Side, layout: Layout, input: Estimate) -> Node {
        let estimate = Estimate {
            row_bytes: self.row_bytes(&layout),
            ..input
        };
        self.leaf(Operator::WorkTable(side), layout, estimate)
    }
}
