//! Plans the inputs of a job: stored tables, queries, and `unnest`.

use arrow::datatypes::{DataType, Field};

use super::node::{Node, Operator};
use super::planner::{Planner, RequiredProperties};
use crate::engine::exec::estimate::{Certainty, Estimate};
use crate::engine::exec::layout::{Layout, Slot};
use crate::engine::operators::{self, Relabel, Relabelled, Scan};
use crate::engine::result::output_slots;
use crate::formats::value::conform::conform;
use crate::model::Result;
use crate::model::expr::{Expr, ExprKind, Named};
use crate::model::plan::{Derived, Unnest};

/// The values of `column` as the type `data`. That of a union may hold them in another form than a part's own does.
fn conformed(column: &Expr, data: &DataType) -> Slot {
    if column.ty.data == *data {
        return Slot::value(column);
    }
    let target = Field::new("", data.clone(), true);
    Slot::hidden(
        "conformed",
        data.clone(),
        vec![Slot::value(column)],
        move |values, _| conform(&values[0], &target),
    )
}

/// The slots below a derived input of which one of its own is made. `row_number` is what its `_row` is there.
pub(super) fn inner_slots(derived: &Derived, slot: &Slot, row_number: &Slot) -> Vec<Slot> {
    let inner = |expr: &Expr| match expr.kind {
        ExprKind::Column { column, .. } => Some(&derived.columns[column]),
        _ => None,
    };
    match slot {
        Slot::Cells { columns, .. } => {
            let unnamed = |column: &usize| Named {
                name: String::new(),
                expr: derived.columns[*column].clone(),
            };
            output_slots(&Vec::from_iter(columns.iter().map(unnamed)))
        }
        Slot::Text(expr) => Vec::from_iter(inner(expr).map(Slot::text)),
        Slot::Value(expr) => vec![inner(expr).map_or(row_number.clone(), |column| conformed(column, &expr.ty.data))],
        // What is precomputed below an `unnest` is made of the inner slots already.
        Slot::Hidden(_) => vec![slot.clone()],
        Slot::State(_) | Slot::Ordinal(_) => {
            unreachable!("an input has only columns and row numbers")
        }
    }
}

impl Planner<'_> {
    pub(super) fn scan(&mut self, input: usize, layout: Layout, required: RequiredProperties) -> Node {
        let table = &self.inputs[input].table;
        let tasks = required.task_size.map(|size| size.scan_tasks(table.unpacked_bytes()));
        let scan = Scan::of_input(&self.inputs[input], layout.clone());
        let row_bytes = self.row_bytes(&layout);
        let estimate = Estimate {
            rows: table.rows() as f64 / tasks.unwrap_or(1) as f64,
            row_bytes,
            largest_batch: scan.largest_batch(row_bytes),
            stored_bytes: table.unpacked_bytes(),
            certainty: Certainty::Exact,
        };
        Node {
            tasks,
            ..self.leaf(Operator::Scan(scan, input), layout, estimate)
        }
    }

    pub(super) fn derived(&mut self, derived: &Derived, layout: Layout, required: RequiredProperties) -> Result<Node> {
        let counted = Slot::Ordinal(self.new_id());
        let row_number = derived.row_number.as_ref().map_or(counted.clone(), Slot::value);
        let parts = Vec::from_iter(layout.slots().map(|slot| inner_slots(derived, slot, &row_number)));
        let is_counted = parts.iter().flatten().any(|slot| *slot == counted);
        let inner: Layout = parts
            .iter()
            .flatten()
            .filter(|slot| **slot != counted)
            .cloned()
            .collect();
        // On a cluster several tasks may each make these rows, and a limit above must pick the same in all of them.
        let must_repeat = required.keeps_order && self.task_size.is_some();
        let mut input = self.relation(
            &derived.rows,
            &inner,
            RequiredProperties {
                keeps_order: derived.order.is_kept(required.keeps_order) || is_counted || must_repeat,
                ..required
            },
        )?;
        self.text_bytes.insert(derived.input, input.estimate.row_bytes);
        if is_counted {
            input = self.gathered(input);
            input = self.above(input, Operator::RowNumbers, inner.with([counted]));
        }
        let relabelled = |(slot, parts): (&Slot, &Vec<Slot>)| match slot {
            Slot::Cells { .. } => Relabelled::Cells(input.layout.positions(parts)),
            _ => Relabelled::Same(input.layout.position(&parts[0])),
        };
        let relabel = Relabel(layout.slots().zip(&parts).map(relabelled).collect());
        Ok(self.above(input, Operator::Relabel(relabel), layout))
    }

    /// Nothing in `layout` is computed of the element. All other slots are made before the rows are repeated.
    pub(super) fn unnest(&mut self, unnest: &Unnest, layout: Layout, required: RequiredProperties) -> Result<Node> {
        let element = Slot::value(&unnest.element);
        let whole = match unnest.separator {
            Some(_) => Slot::text(&unnest.whole),
            None => Slot::value(&unnest.whole),
        };
        let carried = layout.slots().filter(|slot| **slot != element).cloned();
        let input = self.relation(&unnest.rows, &carried.chain([whole.clone()]).collect(), required)?;
        let operator = operators::Unnest {
            whole: input.layout.position(&whole),
            separator: unnest.separator.clone(),
            element: unnest.element.ty.data.clone(),
            kept: input.layout.with([element]).positions(layout.slots()),
        };
        let mut node = self.above(input, Operator::Unnest(operator), layout);
        node.estimate.certainty = Certainty::Guess;
        Ok(node)
    }
}
