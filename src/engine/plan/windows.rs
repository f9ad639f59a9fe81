//! Plans windows. On the cluster their rows are shuffled by partition, and a window without one runs in the service.

use super::exchange::{Purpose, Routing};
use super::node::{Node, Operator};
use super::planner::{Planner, RequiredProperties};
use crate::engine::evaluate::compiled::{CompiledExpr, arguments_of};
use crate::engine::exec::layout::{Layout, Slot};
use crate::engine::keys::{group_key, sort_key, window_key};
use crate::engine::operators::window::{self, Function, Kind, Partial};
use crate::engine::operators::{Relabel, Relabelled};
use crate::expression::{Compiled, CompiledPartial};
use crate::model::expr::{Expr, ExprKind, SortExpr};
use crate::model::plan::{Relation, Window, WindowExpr};
use crate::model::window::{Ranking, WindowFunction};
use crate::model::{Error, Result, limits};

/// The slots of which one is made, where it has the cells of some of the window's columns.
fn texts_of_cells(window: &Window, slot: &Slot) -> Option<Vec<Slot>> {
    match slot {
        Slot::Cells { input, columns } if *input == window.input => Some(
            columns
                .iter()
                .map(|column| Slot::text(&window.column(*column)))
                .collect(),
        ),
        _ => None,
    }
}

/// The function whose values or texts a slot has.
fn function_of<'w>(window: &'w Window, slot: &Slot) -> Option<&'w WindowExpr> {
    let (Slot::Value(expr) | Slot::Text(expr)) = slot else {
        return None;
    };
    match expr.kind {
        ExprKind::Column { input, column } if input == window.input => Some(&window.functions[column]),
        _ => None,
    }
}

/// Adds a slot unless it is there, and gives its position.
fn add(slots: &mut Vec<Slot>, slot: Slot) -> usize {
    slots.iter().position(|own| *own == slot).unwrap_or_else(|| {
        slots.push(slot);
        slots.len() - 1
    })
}

impl Planner<'_> {
    /// No slot of `layout` is computed.
    pub(super) fn window(&mut self, window: &Window, layout: Layout, required: RequiredProperties) -> Result<Node> {
        let parts = |slot: &Slot| texts_of_cells(window, slot).unwrap_or_else(|| vec![slot.clone()]);
        let wanted: Layout = layout.slots().flat_map(parts).collect();
        let (mut carried, mut results) = (Vec::new(), Vec::new());
        let (mut functions, mut arguments) = (Vec::new(), Vec::new());
        for slot in wanted.slots() {
            match function_of(window, slot) {
                Some(expr) => {
                    functions.push(self.window_function(window, expr, slot, &mut arguments)?);
                    results.push(slot.clone());
                }
                None => carried.push(slot.clone()),
            }
        }
        let carried = Layout::from_iter(carried);
        let has_keys = !window.partition.is_empty() || !window.order.is_empty();
        let node = match &functions[..] {
            [] => return self.relation(&window.rows, &layout, required),
            [only] if !has_keys && matches!(only.kind, Kind::Ranking(Ranking::RowNumber)) => {
                let input = self.in_one_process(&window.rows, &carried, required.in_order_if(true))?;
                let node = self.above(input, Operator::RowNumbers, carried.with(results));
                self.note_source(&node, &Relation::Window(window.clone()));
                node
            }
            _ => self.window_node(window, carried, functions, arguments, results, required)?,
        };
        let relabelled = |slot: &Slot| match texts_of_cells(window, slot) {
            Some(texts) => Relabelled::Cells(node.layout.positions(&texts)),
            None => Relabelled::Same(node.layout.position(slot)),
        };
        let relabel = Relabel(layout.slots().map(relabelled).collect());
        Ok(self.above(node, Operator::Relabel(relabel), layout))
    }

    /// It hands on `carried`, and then `results`, which has a slot for each function.
    fn window_node(
        &mut self,
        window: &Window,
        carried: Layout,
        functions: Vec<Function>,
        arguments: Vec<Slot>,
        results: Vec<Slot>,
        required: RequiredProperties,
    ) -> Result<Node> {
        let partition = group_key(window.partition.iter().map(Slot::value).collect());
        let order = (!window.order.is_empty()).then(|| sort_key(&window.order));
        let key = window_key(partition.clone(), order);
        let is_shuffled = required.task_size.is_some() && !window.partition.is_empty();
        let keys = [key.clone()].into_iter().chain(is_shuffled.then(|| partition.clone()));
        let inner = carried.with(arguments.iter().cloned().chain(keys));
        let of_rows = required.in_order_if(functions.iter().any(Function::shows_row_order));
        let mut input = self.relation(&window.rows, &inner, of_rows)?;
        if !is_shuffled {
            input = self.gathered(input);
        }
        let (mut input, numbering) = self.numbered_before(input, carried.width(), required.keeps_order);
        let carried = carried.with(numbering.iter().map(|numbering| numbering.slot.clone()));
        if input.tasks.is_some() {
            let routing = Routing::ByGroup(input.layout.position(&partition));
            let receivers = required.receivers(&[&input]);
            input = self.exchange(input, routing, receivers, Purpose::Window);
        }
        let argument_bytes = self.row_bytes(&arguments.iter().cloned().collect());
        self.text_bytes.insert(window.input, argument_bytes);
        let collected_bytes = match functions.iter().any(Function::collects) {
            true => input.estimate.bytes().min(limits::RECORD_BYTES),
            false => 0,
        };
        let operator = window::Window {
            carried: carried.width(),
            arguments: input.layout.positions(&arguments),
            key: input.layout.position(&key),
            functions,
            sorts: !window.partition.is_empty() || !window.order.is_empty(),
            keeps_order: required.keeps_order,
            limit: window.limit,
        };
        let mut node = self.above(input, Operator::Window(operator), carried.with(results));
        node.estimate.largest_batch = node.estimate.largest_batch.max(collected_bytes);
        Ok(self.merged(node, numbering))
    }

    /// The function that gives `result`. It adds the slots that it reads to `arguments`.
    fn window_function(
        &self,
        window: &Window,
        expr: &WindowExpr,
        result: &Slot,
        arguments: &mut Vec<Slot>,
    ) -> Result<Function> {
        let like_result = |expr: &Expr| match result {
            Slot::Text(_) => Slot::text(expr),
            _ => Slot::value(expr),
        };
        let kind = match expr.function {
            WindowFunction::Ranking(ranking) => Kind::Ranking(ranking),
            WindowFunction::Value { nth, ignores_nulls } => Kind::Value {
                nth,
                ignores_nulls,
                values: add(arguments, like_result(&expr.arguments[0])),
                defaults: (expr.arguments.get(1)).map(|default| add(arguments, like_result(default))),
            },
            WindowFunction::Aggregate { .. } => {
                let finish = CompiledExpr::of(&like_result(&expr.arguments[0]), self.stop)?;
                let states = Layout::from_iter(finish.leaves());
                let partials = states.slots().map(|state| self.window_partial(state, arguments));
                Kind::Aggregate {
                    partials: partials.collect::<Result<_>>()?,
                    finish: finish.over(&states),
                    written: expr.arguments[0].written(),
                }
            }
        };
        let comparable = |value: &Expr| {
            let part = SortExpr {
                expr: value.clone(),
                ..window.order[0].clone()
            };
            add(arguments, sort_key(&[part]))
        };
        Ok(Function {
            kind,
            frame: expr.frame,
            range: expr.range.iter().map(comparable).collect(),
        })
    }

    fn window_partial(&self, state: &Slot, arguments: &mut Vec<Slot>) -> Result<Partial> {
        let Slot::State(state) = state else {
            return Err(Error::internal("an aggregate reads more than its states"));
        };
        let CompiledPartial { start, accumulator, .. } = Compiled::new(&state.expression, self.stop)?.partial(state);
        let read = arguments_of(&start);
        let states = Slot::hidden("state", state.data.clone(), read, move |read, rows| {
            start.states(read, rows)
        });
        Ok(Partial {
            states: add(arguments, states),
            accumulator,
        })
    }
}
