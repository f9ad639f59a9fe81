//! Plans runtime filters. Where a join drops the rows of one side that have no match, the keys of its other side go
//! down to the scans that those rows come from, as far as no one can tell that the rows are gone early. So does the
//! cutoff of a sort with a limit.

use std::sync::Arc;

use arrow::datatypes::DataType;

use super::node::{Node, Operator};
use super::planner::Planner;
use crate::engine::evaluate::infallible::{cannot_fail, is_safe_aggregate, is_safe_condition};
use crate::engine::exec::estimate::Certainty;
use crate::engine::exec::layout::Slot;
use crate::engine::join::{FilterSource, JoinOperator, LEAST_ROWS_PER_KEY};
use crate::engine::keys::RuntimeFilter;
use crate::engine::operators::{Relabelled, ScanFilter, Sort};
use crate::formats::value::ticks::Tick;
use crate::model::expr::{Expr, ExprKind};
use crate::model::join::{Equality, Join, JoinType, KeyPart};
use crate::model::plan::JoinedRelations;
use crate::model::side::Side;
use crate::model::spec::Strategy;

/// All rows of a table mostly have every key that the other side refers to. So their filter is made only for a table
/// that is so many times as large.
const LEAST_ROWS_PER_UNFILTERED_KEY: f64 = 8.0;
/// A sort's cutoff goes to the tables that have so many rows for each that is within its limit, and several blocks.
const LEAST_ROWS_PER_LIMITED_ROW: u64 = 16;
const LEAST_ROWS_FOR_CUTOFF: u64 = 10_000;

fn is_column(expr: &Expr) -> bool {
    matches!(expr.kind, ExprKind::Column { .. })
}

/// The parts of a join's key that match only where a filter sees the same on both sides: the integer that they are
/// stored as, or the hash of their text.
fn testable_parts(join: &Join) -> impl Iterator<Item = &KeyPart> {
    let key = join.key();
    key.parts.iter().filter(move |part| {
        let (left, right) = (&part.exprs.left.ty.data, &part.exprs.right.ty.data);
        !key.nulls_match
            && match part.equality {
                Equality::Integer => left.is_integer() && right.is_integer(),
                Equality::Moment => left == right && Tick::of(left).is_some(),
                Equality::Text => left == right && *left == DataType::Utf8 && key.normalize.is_empty(),
                _ => false,
            }
    })
}

/// Those of which a filter can be made for the other side, once `built` is built.
fn filtering_parts(join: &Join, built: Side) -> impl Iterator<Item = &KeyPart> {
    let may_filter =
        matches!(join.strategy, Strategy::Auto | Strategy::Broadcast) && !join.outputs_alone(built.other(), false);
    testable_parts(join).filter(move |part| may_filter && is_column(&part.exprs[built.other()]))
}

/// Whether its key is the values of its one part.
fn has_plain_key(join: &Join) -> bool {
    matches!(&join.key().parts[..], [part] if matches!(part.equality, Equality::Integer | Equality::Text))
}

impl Planner<'_> {
    /// What one side of a join holds beside its key, so that filters can be made of the key's parts.
    pub(super) fn filter_sources(&self, JoinedRelations { sides, join }: &JoinedRelations, side: Side) -> Vec<Slot> {
        let rows = |side: Side| -> u64 {
            let inputs = sides[side].scanned_inputs();
            inputs.map(|input| self.inputs[input].table.rows()).sum()
        };
        let is_small = || {
            side == Side::Left && join.build_side == Some(side) || rows(side) * LEAST_ROWS_PER_KEY <= rows(side.other())
        };
        if !self.makes_runtime_filters || has_plain_key(join) || !is_small() {
            return Vec::new();
        }
        let exprs = filtering_parts(join, side).map(|part| &part.exprs[side]);
        exprs.filter(|expr| is_column(expr)).map(Slot::value).collect()
    }
}

/// For each join of a tree, and each side that it may build. Also for each sort with a limit.
pub fn add_runtime_filters(node: &mut Node) {
    node.inputs.iter_mut().for_each(add_runtime_filters);
    if let (Operator::Sort(sort), [input]) = (&mut node.operator, &mut node.inputs[..]) {
        add_for_limit(sort, input);
    }
    let Operator::Join(operator) = &mut node.operator else {
        return;
    };
    let join = operator.join().clone();
    let [left, right] = &mut node.inputs[..] else {
        return;
    };
    if left.estimate.rows < right.estimate.rows || join.build_side == Some(Side::Left) {
        add_for_side(operator, &join, Side::Left, left, right);
    }
    add_for_side(operator, &join, Side::Right, right, left);
}

fn add_for_limit(sort: &mut Sort, input: &mut Node) {
    let Some((first, limit)) = sort.cut_off_by() else {
        return;
    };
    let data = &first.expr.ty.data;
    let is_stored_as_integer =
        data.is_signed_integer() || matches!(data, DataType::Decimal128(..)) || Tick::of(data).is_some();
    if !is_column(&first.expr) || !is_stored_as_integer {
        return;
    }
    let mut descent = Descent {
        filter: Arc::new(RuntimeFilter::of_limit(first.nulls_first)),
        least_rows: LEAST_ROWS_FOR_CUTOFF.max(limit * LEAST_ROWS_PER_LIMITED_ROW),
        scanned_rows: 0,
    };
    descent.go_down(input, &Slot::value(&first.expr));
    if descent.scanned_rows > 0 {
        sort.set_filter(descent.filter);
    }
}

fn add_for_side(operator: &mut JoinOperator, join: &Join, side: Side, built: &Node, probing: &mut Node) {
    let least_rows = match built.estimate.certainty {
        Certainty::Exact => (built.estimate.rows * LEAST_ROWS_PER_UNFILTERED_KEY) as u64,
        _ => 0,
    };
    for part in filtering_parts(join, side) {
        let key = has_plain_key(join).then(|| operator.key(side));
        let Some(values) = key.or_else(|| built.layout.find(&Slot::value(&part.exprs[side]))) else {
            continue;
        };
        let mut descent = Descent {
            filter: Arc::new(RuntimeFilter::new(join.names[side].clone())),
            least_rows,
            scanned_rows: 0,
        };
        descent.go_down(probing, &Slot::value(&part.exprs[side.other()]));
        if descent.scanned_rows > 0 {
            let source = FilterSource {
                values,
                filter: descent.filter,
                scanned_rows: descent.scanned_rows,
            };
            operator.add_filter_source(side, source);
        }
    }
}

/// Whether a join without some rows of one side gives what it would have, less the rows that have those.
fn may_lose_rows(operator: &JoinOperator, side: Side) -> bool {
    let join = operator.join();
    let are_all_needed = match side {
        Side::Left => join.is_pairing(),
        // An index that is cached serves other jobs too.
        Side::Right => join.picks_one() || operator.caching().is_some(),
    };
    // A broadcast that the job asks for fails where its rows do not fit.
    let is_safe = join.strategy != Strategy::Broadcast && join.condition().is_none_or(is_safe_condition);
    is_safe && !are_all_needed && !join.outputs_alone(side.other(), false)
}

/// Whether it does not show on which rows, or for which groups, a slot is computed.
fn is_safe(slot: &Slot) -> bool {
    match slot {
        Slot::Value(expr) | Slot::Text(expr) if is_safe_aggregate(expr) => true,
        Slot::State(state) => is_safe_aggregate(&state.expression.body),
        _ => cannot_fail(slot),
    }
}

/// The values of which the key of a group is made.
fn grouped_values(key: &Slot) -> Vec<&Slot> {
    match key {
        Slot::Hidden(encoded) => encoded.arguments().iter().flat_map(grouped_values).collect(),
        value => vec![value],
    }
}

/// The way of one filter down to the scans.
struct Descent {
    filter: Arc<RuntimeFilter>,
    /// Smaller tables are left alone.
    least_rows: u64,
    /// Of the tables that it has reached.
    scanned_rows: u64,
}

impl Descent {
    /// `slot` has the values that are tested. Only a projection may lack it, which then has it in its input.
    fn go_down(&mut self, node: &mut Node, slot: &Slot) {
        let position = node.layout.find(slot);
        let inputs = &mut node.inputs;
        // A cutoff is not known before what blocks below its sort has read all rows.
        let passes_blocking = !self.filter.tightens;
        match (&mut node.operator, position) {
            (Operator::Project(_), _) if node.layout.slots().all(is_safe) => self.go_down(&mut inputs[0], slot),
            // A limit above a sort has stopped the filter.
            (Operator::Sort(_), Some(_)) if passes_blocking => self.go_down(&mut inputs[0], slot),
            (Operator::Group(_) | Operator::Distinct(_), Some(_))
                if passes_blocking && node.layout.slots().all(is_safe) =>
            {
                self.go_into_groups(&mut inputs[0], node.layout.width(), slot);
            }
            (Operator::Filter(filter), Some(_)) if is_safe_condition(filter.condition()) => {
                self.go_down(&mut inputs[0], slot);
            }
            (Operator::Relabel(relabel), Some(position)) => {
                let inner = match relabel.0[position] {
                    Relabelled::Same(inner) => inputs[0].layout.slots().nth(inner).cloned(),
                    Relabelled::Cells(_) => None,
                };
                if let Some(inner) = inner {
                    self.go_down(&mut inputs[0], &inner);
                }
            }
            (Operator::Union(_), Some(_)) => inputs.iter_mut().for_each(|part| self.go_down(part, slot)),
            // The rows that it keeps have other readers too, so they get no filter.
            (Operator::With(_), Some(_)) => self.go_down(&mut inputs[1], slot),
            (Operator::Join(operator), Some(_)) => self.go_through(operator, inputs, slot),
            (Operator::Scan(scan, _), Some(_)) if scan.rows() >= self.least_rows.max(1) => {
                scan.add_filters([ScanFilter::at_runtime(slot, &self.filter)]);
                self.scanned_rows += scan.rows();
            }
            _ => {}
        }
    }

    /// `rows` are grouped by their vector at `key`. A scan may drop only some rows of a group whose key does not pass,
    /// but the join drops what the others come to.
    fn go_into_groups(&mut self, rows: &mut Node, key: usize, slot: &Slot) {
        let values = rows.layout.slots().nth(key).map_or_else(Vec::new, grouped_values);
        if !values.contains(&slot) || !values.into_iter().all(cannot_fail) {
            return;
        }
        // Its hidden slots are the keys, and the states of safe aggregates.
        let is_harmless = |own: &Slot| matches!(own, Slot::Hidden(_)) || is_safe(own);
        if matches!(rows.operator, Operator::Project(_)) && rows.layout.slots().all(is_harmless) {
            self.go_down(&mut rows.inputs[0], slot);
        } else {
            self.go_down(rows, slot);
        }
    }

    fn go_through(&mut self, operator: &JoinOperator, inputs: &mut [Node], slot: &Slot) {
        let (side, own, other) = match inputs {
            [left, right] if left.layout.find(slot).is_some() => (Side::Left, left, right),
            [left, right] => (Side::Right, right, left),
            _ => return,
        };
        if may_lose_rows(operator, side) {
            self.go_down(own, slot);
        }
        // A row of the other side whose key does not pass matches only rows that do not.
        let join = operator.join();
        if matches!(join.kind, JoinType::Inner | JoinType::Semi)
            && may_lose_rows(operator, side.other())
            && let Some(part) = testable_parts(join).find(|part| Slot::value(&part.exprs[side]) == *slot)
        {
            self.go_down(other, &Slot::value(&part.exprs[side.other()]));
        }
    }
}
