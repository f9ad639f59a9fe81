//! Which joins may keep the index of their right side, and the key under which they do.

use std::any::Any;
use std::fmt::Write;
use std::sync::Arc;

use crate::engine::context::Context;
use crate::engine::expression::Compiled;
use crate::engine::layout::{Layout, Slot};
use crate::engine::pipeline::{Flow, Interrupt};
use crate::engine::reservation::Reservation;
use crate::kept::{IndexKey, Kept};
use crate::model::join::{Join, Key, Selection};
use crate::model::plan::{Input, InputKind, JoinedRelations, Relation};
use crate::model::term::{Source, Term};
use crate::parallel;
use crate::stop::Stop;

#[derive(Clone)]
pub struct Keeping {
    pub key: IndexKey,
    /// The left rows came with the job. Such a join builds the right side for later calls, with memory that is not
    /// its own. Any other keeps only what it would have built anyway.
    pub is_lookup: bool,
}

/// The stored input of which the right side has all rows, or those that pass filters.
fn stored_right<'a>(mut rows: &'a Relation, inputs: &[Input], filters: &mut Vec<&'a Term>) -> Option<usize> {
    loop {
        match rows {
            Relation::Scan(input) if inputs[*input].kind == InputKind::Datasets => return Some(*input),
            Relation::Filter { rows: all, predicate } => {
                filters.push(predicate);
                rows = all;
            }
            _ => return None,
        }
    }
}

pub fn is_lookup(joined: &JoinedRelations, inputs: &[Input]) -> bool {
    let first = joined.sides.left.scanned_inputs().next();
    first.is_some_and(|input| inputs[input].kind == InputKind::Rows)
        && stored_right(&joined.sides.right, inputs, &mut Vec::new()).is_some()
}

/// Text that is the same for two joins only if they build the same of their right side. It leaves out what differs
/// from call to call and changes nothing there, such as the positions of the left side's columns.
struct Signature<'a> {
    text: String,
    right: usize,
    stop: &'a Stop,
}

impl Signature<'_> {
    fn add(&mut self, part: impl std::fmt::Debug) {
        _ = write!(self.text, "{part:?};");
    }

    fn add_term(&mut self, term: &Term) {
        let right = self.right;
        self.add((&term.ty.data, term.ty.empty));
        // The readings of either side say how the other is converted.
        let rivals = term
            .ty
            .doubts
            .iter()
            .flat_map(|doubt| doubt.rivals())
            .map(|rival| &rival.reading);
        let readings = term
            .ty
            .reads_as
            .as_deref()
            .into_iter()
            .chain(term.ty.usual_reading())
            .chain(rivals);
        readings.for_each(|reading| self.add((reading.notation, reading.ty.kind(), &reading.unit)));
        match &term.source {
            Source::Column { input, column } if *input == right => self.add((column, &term.ty)),
            Source::RowNumber { input } if *input == right => self.add("row"),
            Source::Expression(expression) => {
                self.add((&expression.sql, &expression.conjuncts, expression.arguments.len()));
                expression
                    .params
                    .used_in(&expression.sql)
                    .for_each(|param| self.add(param));
                expression.arguments.iter().for_each(|argument| self.add_term(argument));
            }
            _ if term.reads(&|input| input == right) => self.add(term),
            _ => self.add("left"),
        }
    }

    /// The left side's types have a say in which comparisons the index is built for, and in what form.
    fn add_searched(&mut self, condition: &Term) {
        self.add_term(condition);
        if let Source::Expression(expression) = &condition.source {
            let shape = Compiled::new(expression, self.stop).map(|compiled| compiled.shape());
            self.add(shape.ok());
        }
    }

    fn add_slot(&mut self, slot: &Slot) {
        self.add(std::mem::discriminant(slot));
        match slot {
            Slot::Cells { columns, .. } => self.add(columns),
            Slot::Value(term) | Slot::Text(term) => self.add_term(term),
            Slot::Hidden(hidden) => {
                self.add((hidden, slot.data_type(), hidden.arguments().len()));
                hidden.arguments().iter().for_each(|argument| self.add_slot(argument));
            }
            Slot::State(_) | Slot::Ordinal(_) => {}
        }
    }

    fn add_key(&mut self, key: &Key) {
        self.add((key.nulls_match, &key.normalize));
        for part in &key.parts {
            self.add((part.equality, part.has_text()));
            self.add_term(&part.terms.right);
        }
    }

    fn add_rule(&mut self, rule: &Join, searches_condition: bool) {
        self.add_key(&rule.key);
        self.add((rule.condition.is_some(), rule.fuzzy.is_some()));
        if let Some(condition) = rule.condition.as_ref().filter(|_| searches_condition) {
            self.add_searched(condition);
        }
        if let Some(fuzzy) = &rule.fuzzy {
            self.add_key(&fuzzy.key);
            self.add((fuzzy.threshold, fuzzy.margin, fuzzy.top, fuzzy.explains));
        }
    }
}

impl Keeping {
    /// `layout` is that of the right side. `searches_condition` is set where an index is made for the condition.
    pub fn of(
        joined: &JoinedRelations,
        inputs: &[Input],
        layout: &Layout,
        searches_condition: bool,
        stop: &Stop,
    ) -> Option<Self> {
        let mut filters = Vec::new();
        let right = stored_right(&joined.sides.right, inputs, &mut filters)?;
        let input = &inputs[right];
        let join = &joined.join;
        let mut signature = Signature {
            text: String::new(),
            right,
            stop,
        };
        for member in &input.members {
            signature.add((member.id, input.has_source_column.then_some(&member.name)));
        }
        signature.add((input.table.columns.len(), filters.len(), layout.width(), join.strategy));
        filters.into_iter().for_each(|filter| signature.add_term(filter));
        layout.slots().for_each(|slot| signature.add_slot(slot));
        match &join.selection {
            Selection::Closest(asof) => signature.add((asof.direction, asof.axis, asof.tolerance)),
            other => signature.add(other),
        }
        if join.takes_passes() {
            signature.add(join.kind);
            join.rules().iter().for_each(|rule| signature.add_rule(rule, true));
            for part in &join.order {
                signature.add(part.is_descending);
                signature.add_term(&part.term);
            }
        } else {
            signature.add_rule(join, searches_condition);
        }
        Some(Self {
            key: IndexKey {
                signature: signature.text,
                files: input.table.files().collect(),
            },
            is_lookup: is_lookup(joined, inputs),
        })
    }

    pub fn part(&self, name: impl std::fmt::Display) -> Self {
        Self {
            key: self.key.part(name),
            is_lookup: self.is_lookup,
        }
    }

    /// For a lookup: what is kept, or else what `build` makes within the reservation that it is given, which is
    /// expected to be `bytes`. Nothing where there is no room.
    pub fn get_or_build<T: Any + Send + Sync>(
        &self,
        cx: Context,
        bytes: usize,
        build: impl FnOnce(Context, &mut Reservation) -> Flow<Option<T>>,
    ) -> Flow<Option<Arc<Kept<T>>>> {
        let Some(kept) = cx.kept.filter(|kept| bytes <= kept.pool().largest_grant()) else {
            return Ok(None);
        };
        let build = || {
            let building = Context {
                threads: parallel::cores(),
                ..cx
            };
            let mut memory = Reservation::new(0, Some(kept.pool()));
            let built = build(building, &mut memory).map_err(Interrupt::into_error)?;
            Ok(built.map(|value| Kept::new(value, memory.into_borrowed())))
        };
        Ok(kept.get_or_build(&self.key, cx.control.stop(), build)?)
    }
}
