//! What a job's answers say of its physical plan.

use std::collections::BTreeMap;

use super::budget::Budget;
use super::node::{Node, Operator};
use crate::engine::join::{JoinOperator, MultiRuleJoin};
use crate::model::job::{JoinRun, Step};
use crate::model::plan::Input;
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
        (rows.left * rows.right >= SLOW_PAIRS && rows.left.min(rows.right) >= LARGE_SIDE_ROWS).then(|| {
            WarningCode::SlowJoin.because(format!(
                "Each row of {} is tried with each row of {}, up to {:.0} pairs. Add a key with on, or write the \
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

pub fn steps(tree: &Node, inputs: &[Input]) -> Vec<Step> {
    let step = |node: &Node| {
        let operator = match node.operator {
            Operator::Scan(_, input) if inputs[input].members.len() > 1 => "union",
            Operator::Scan(..) => "scan",
            Operator::Unnest(_) => "unnest",
            Operator::Filter(_) => "filter",
            Operator::Join(_) => "join",
            Operator::MultiRule(ref multi_rule) if multi_rule.join.has_fuzzy_rule() => "fuzzy_join",
            Operator::MultiRule(_) => "match_by_rules",
            Operator::Group(_) => "group",
            Operator::Distinct(_) => "distinct",
            Operator::Sort(_) => "sort",
            Operator::Limit(_) => "limit",
            _ => return None,
        };
        let input = match node.operator {
            Operator::Scan(_, input) => Some(inputs[input].alias.clone()),
            _ => node.operator.join().map(|join| join.names.right.clone()),
        };
        Some(Step {
            operator,
            input,
            runtime_filters: node.runtime_filters(),
        })
    };
    tree.local_nodes().into_iter().filter_map(step).collect()
}
