//! Has scans apply the filters that stand directly above them, and those that joins make as they run.

use super::node::{Node, Operator};
use super::planner::Planner;
use super::runtime_filters::add_runtime_filters;
use crate::engine::exec::layout::Layout;
use crate::engine::join::is_lookup;
use crate::engine::operators::{EarlyFilters, Scan};
use crate::model::Result;
use crate::model::plan::Relation;
use crate::runtime::stop::Stop;

impl Planner<'_> {
    /// As [`Self::embedded`], with scans that drop rows as early as that does not show.
    pub fn with_scan_filters(&mut self, relation: &Relation, layout: &Layout, keeps_order: bool) -> Result<Node> {
        // A lookup scans no table once its indexes are cached, so it would only take longer to plan.
        if relation
            .joins()
            .into_iter()
            .any(|joined| is_lookup(joined, self.inputs))
        {
            return self.embedded(relation, layout, keeps_order);
        }
        self.makes_runtime_filters = true;
        let tree = self.embedded(relation, layout, keeps_order);
        self.makes_runtime_filters = false;
        let mut tree = tree?;
        push_into_scans(&mut tree, self.stop)?;
        // Joins that saw no match are run again where there are runtime filters, but these are not to run at all.
        let skips_its_input = |node: &Node| matches!(node.operator, Operator::Limit(0));
        if !tree.local_nodes().into_iter().any(skips_its_input) {
            add_runtime_filters(&mut tree);
        }
        self.coalesce_scans(&mut tree, false);
        Ok(tree)
    }

    /// Only where all of a node's rows are read anyway. A limit must not meet a row that fails further past its end.
    fn coalesce_scans(&self, node: &mut Node, is_read_whole: bool) {
        if is_read_whole && let Operator::Scan(scan, _) = &mut node.operator {
            scan.coalesce_batches(self.row_bytes(&node.layout));
        }
        let are_inputs_read_whole = match node.operator {
            Operator::Group(_) | Operator::Sort(_) | Operator::Shared => true,
            Operator::Limit(_) | Operator::AtMost { .. } => false,
            _ => is_read_whole,
        };
        for input in &mut node.inputs {
            self.coalesce_scans(input, are_inputs_read_whole);
        }
    }
}

impl Node {
    /// For a scan: the names of the build sides whose keys may filter its rows.
    pub(super) fn runtime_filters(&self) -> Vec<String> {
        match &self.operator {
            Operator::Scan(scan, _) => scan.runtime_filters(),
            _ => Vec::new(),
        }
    }

    /// Whether it or a node below it has any.
    pub fn has_runtime_filters(&self) -> bool {
        !self.runtime_filters().is_empty() || self.inputs.iter().any(Self::has_runtime_filters)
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
