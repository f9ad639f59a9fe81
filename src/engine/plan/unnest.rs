//! Plans what is computed right above an `unnest` and its filters. What does not read the element is
//! [precomputed](Precomputed) below it.

use std::sync::Arc;

use super::inputs::inner_slots;
use super::node::{Node, Operator};
use super::planner::{Planner, RequiredProperties};
use crate::engine::evaluate::compiled::CompiledExpr;
use crate::engine::evaluate::precomputed::Precomputed;
use crate::engine::exec::layout::{Layout, Slot};
use crate::engine::operators::{Filter, Project};
use crate::model::Result;
use crate::model::expr::Expr;
use crate::model::plan::Relation;

/// Whether a slot with these leaves is the same for all elements of a row, and may read a large cell.
fn is_worth_precomputing(leaves: &[Slot], is_element: impl Fn(&Slot) -> bool) -> bool {
    let is_carried_array = |leaf: &Slot| matches!(leaf, Slot::Value(_) | Slot::Text(_)) && !is_element(leaf);
    let varies_in_size = |leaf: &Slot| leaf.data_type().is_some_and(|data| data.primitive_width().is_none());
    leaves.iter().all(is_carried_array) && leaves.iter().any(varies_in_size)
}

impl Planner<'_> {
    /// Nothing for any other relation, or where there is nothing to precompute.
    pub(super) fn precomputing(
        &mut self,
        relation: &Relation,
        layout: &Layout,
        required: RequiredProperties,
    ) -> Result<Option<Node>> {
        let mut predicates = Vec::<&Expr>::new();
        let mut unfiltered = relation;
        while let Relation::Filter { rows, predicate } = unfiltered {
            predicates.insert(0, predicate);
            unfiltered = rows.as_ref();
        }
        let Relation::Derived(derived) = unfiltered else {
            return Ok(None);
        };
        let (Relation::Unnest(unnest), Some(row_number)) = (&*derived.rows, &derived.row_number) else {
            return Ok(None);
        };
        let below = |leaf: &Slot| inner_slots(derived, leaf, &Slot::value(row_number)).remove(0);
        let is_element = |leaf: &Slot| below(leaf) == Slot::value(&unnest.element);

        let stop = self.stop;
        let tested = predicates.iter().copied().map(Slot::value);
        let wanted = Vec::from_iter(tested.chain(layout.slots().cloned()));
        let mut carried = Vec::new();
        for slot in &wanted {
            CompiledExpr::substituting(slot, stop, &mut |part| {
                let compiled = CompiledExpr::of(part, stop)?;
                let is_computed = matches!(compiled, CompiledExpr::Apply(..));
                let is_carried = is_computed && is_worth_precomputing(&compiled.leaves(), is_element);
                carried.extend(is_carried.then(|| part.clone()));
                Ok(is_carried.then_some(compiled))
            })?;
        }
        if carried.is_empty() {
            return Ok(None);
        }
        let precomputed = Arc::new(Precomputed::new(carried.into_iter().collect(), stop)?);
        let carrier = precomputed.carrier(below);
        let compile = |slot: &Slot| {
            CompiledExpr::substituting(slot, stop, &mut |part| Ok(precomputed.substitute(part, &carrier)))
        };
        let compiled = wanted.iter().map(compile).collect::<Result<Vec<_>>>()?;
        let read_from = |first: usize| Layout::from_iter(compiled[first..].iter().flat_map(CompiledExpr::leaves));

        let mut node = self.derived(derived, read_from(0), required)?;
        for (position, test) in compiled[..predicates.len()].iter().enumerate() {
            let kept = read_from(position + 1);
            let filter = Filter::new(
                predicates[position].clone(),
                test.over(&node.layout),
                node.layout.positions(kept.slots()),
            );
            node = self.above(node, Operator::Filter(filter), kept);
            node.estimate = node.estimate.thinned();
        }
        let outputs = compiled[predicates.len()..].iter();
        let project = Project::new(layout, outputs.map(|output| output.over(&node.layout)).collect());
        Ok(Some(self.above(node, Operator::Project(project), layout.clone())))
    }
}
