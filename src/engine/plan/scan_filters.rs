//! Has scans apply the filters that stand directly above them.

use super::node::{Node, Operator};
use super::planner::Planner;
use crate::engine::exec::layout::Layout;
use crate::engine::operators::{EarlyFilters, Scan};
use crate::model::Result;
use crate::model::plan::Relation;
use crate::runtime::stop::Stop;

impl Planner<'_> {
    /// As [`Self::embedded`], with scans that drop rows as early as that does not show.
    pub fn with_scan_filters(&mut self, relation: &Relation, layout: &Layout, keeps_order: bool) -> Result<Node> {
        let mut tree = self.embedded(relation, layout, keeps_order)?;
        push_into_scans(&mut tree, self.stop)?;
        Ok(tree)
    }
}

fn push_into_scans(node: &mut Node, stop: &Stop) -> Result<()> {
    for input in &mut node.inputs {
        push_into_scans(input, stop)?;
    }
    let Operator::Filter(filter) = &node.operator else {
        return Ok(());
    };
    let Some(scan) = as_scan(&mut node.inputs[0]) else {
        return Ok(());
    };
    let EarlyFilters { filters, are_exact } = EarlyFilters::of(filter.condition(), stop)?;
    scan.add_filters(filters);
    if are_exact {
        let layout = node.layout.clone();
        leave_to_scan(node, &layout);
    }
    Ok(())
}

/// The scan whose batches a node hands on as they are.
fn as_scan(node: &mut Node) -> Option<&mut Scan> {
    match &mut node.operator {
        Operator::Scan(scan, _) => Some(scan),
        Operator::Filter(filter) if filter.is_left_to_scan() => as_scan(&mut node.inputs[0]),
        _ => None,
    }
}

/// The filters stay as steps of the plan. The scan no longer hands on the columns that only they read.
fn leave_to_scan(node: &mut Node, layout: &Layout) {
    node.layout = layout.clone();
    match &mut node.operator {
        Operator::Scan(scan, _) => scan.set_layout(layout.clone()),
        Operator::Filter(filter) => {
            filter.leave_to_scan();
            leave_to_scan(&mut node.inputs[0], layout);
        }
        _ => {}
    }
}
