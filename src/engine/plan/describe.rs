//! What a job's answers say of its physical plan.

use std::collections::BTreeMap;
use std::time::Duration;

use super::budget::Budget;
use super::node::{Node, Operator};
use super::planner::Sources;
use super::profile::{Meter, Profile};
use crate::engine::join::{JoinOperator, MultiRuleJoin};
use crate::engine::optimizer;
use crate::model::job::{JoinRun, Step};
use crate::model::plan::{Input, Relation};
use crate::model::{Warning, WarningCode};

/// So many pairs take some seconds to try.
const SLOW_PAIRS: f64 = 1e8;
/// With fewer rows on one side, the time grows only with the other.
const LARGE_SIDE_ROWS: f64 = 1e3;

/// The strategy with which each join would start, by its pointer.
pub fn planned_joins(tree: &Node, budget: &Budget) -> BTreeMap<String, JoinRun> {
    let planned = |node: &Node| {
        let memory = match node.operator {
            Operator::MultiRule(_) => MultiRuleJoin::share_of(budget.share(node.id)),
            _ => budget.share(node.id),
        };
        let join = node.joins().next()?;
        Some((join.join().pointer.clone(), join.planned(memory)))
    };
    tree.local_nodes().into_iter().filter_map(planned).collect()
}

pub fn slow_joins(tree: &Node) -> Vec<Warning> {
    let warning = |operator: &JoinOperator| {
        let rows = operator.pairs_tried()?;
        let names = &operator.join().names;
        let key = match operator.join().is_of_sql() {
            true => "an = between the two",
            false => "a key with on",
        };
        (rows.left * rows.right >= SLOW_PAIRS && rows.left.min(rows.right) >= LARGE_SIDE_ROWS).then(|| {
            WarningCode::SlowJoin.because(format!(
                "Each row of {} is tried with each row of {}, up to {:.0} pairs. Add {key}, or write the \
                 condition so that it compares one side with the other: a BETWEEN b AND c, or abs(a - b) <= c.",
                names.left,
                names.right,
                rows.left * rows.right
            ))
        })
    };
    tree.local_nodes()
        .into_iter()
        .flat_map(Node::joins)
        .filter_map(warning)
        .collect()
}

/// Nothing for a node that is too slight to be a step. Its time counts towards the step that it feeds.
fn operator_name(node: &Node, sources: &Sources, inputs: &[Input]) -> Option<&'static str> {
    Some(match node.operator {
        Operator::Scan(_, input) if inputs[input].members.len() > 1 => "union",
        Operator::Scan(..) => "scan",
        Operator::Union(_) => "union",
        Operator::Shared => "shared",
        Operator::Unnest(_) => "unnest",
        Operator::Filter(_) => "filter",
        Operator::Join(_) => "join",
        Operator::MultiRule(ref multi_rule) if multi_rule.join.has_fuzzy_rule() => "fuzzy_join",
        Operator::MultiRule(_) => "match_by_rules",
        Operator::Group(_) => "group",
        Operator::Distinct(_) | Operator::DistinctOn(_) => "distinct",
        Operator::Sort(_) if matches!(sources.get(&node.id), Some(Relation::RestoreOrder { .. })) => "restore_order",
        Operator::Sort(_) => "sort",
        Operator::Window(_) => "window",
        Operator::RowNumbers if matches!(sources.get(&node.id), Some(Relation::Window(_))) => "window",
        Operator::Limit(_) => "limit",
        Operator::Offset(_) => "offset",
        _ => return None,
    })
}

/// A node that does only a part of a relation's work is taken to give as many rows as it gets.
fn expected_rows(node: &Node, sources: &Sources, inputs: &[Input]) -> f64 {
    match (sources.get(&node.id), node.inputs.first()) {
        (Some(relation), _) => optimizer::estimated_rows(relation, inputs),
        (None, Some(input)) => expected_rows(input, sources, inputs),
        (None, None) => node.estimate.rows,
    }
}

/// With a `profile`, they have what was measured too.
pub fn steps(tree: &Node, sources: &Sources, inputs: &[Input], profile: Option<&Profile>) -> Vec<Step> {
    let meter = |node: &Node| profile.and_then(|profile| profile.of(node));
    // By id: what the steps up to a node took together.
    let mut times = BTreeMap::<usize, Duration>::new();
    let mut steps = Vec::new();
    for node in tree.local_nodes() {
        let below: Duration = match node.operator {
            // Shared rows are computed while their first use runs, so their time counts there.
            Operator::SharedScan { .. } => meter(node).map(Meter::time).unwrap_or_default(),
            Operator::With(_) => times[&node.inputs[1].id],
            _ => node.inputs.iter().filter_map(|input| times.get(&input.id)).sum(),
        };
        let Some(operator) = operator_name(node, sources, inputs) else {
            times.insert(node.id, below);
            continue;
        };
        let time = meter(node).map(|meter| meter.time().saturating_sub(below));
        times.insert(node.id, below + time.unwrap_or_default());
        steps.push(Step {
            operator: operator.into(),
            input: match node.operator {
                Operator::Scan(_, input) => Some(inputs[input].alias.clone()),
                _ => node.operator.join().map(|join| join.names.right.clone()),
            },
            runtime_filters: node.runtime_filters(),
            estimated_rows: expected_rows(node, sources, inputs).round() as u64,
            rows: meter(node).map(Meter::rows),
            seconds: time.map(|time| time.as_micros() as f64 / 1e6),
        });
    }
    steps
}
