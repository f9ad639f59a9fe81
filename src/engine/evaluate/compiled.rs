//! How a slot is computed from those that a scan gives.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray, StringBuilder, new_null_array};
use arrow::compute::kernels::zip::zip;

use super::changes;
use crate::engine::exec::layout::{ColumnFunction, Layout, Slot};
use crate::engine::exec::pipeline::{self, Flow};
use crate::expression::{Argument, Compiled};
use crate::formats::batch::{Batch, Vector};
use crate::formats::value::{notation, parse, spell};
use crate::formats::write::hive;
use crate::model::expr::{Expr, ExprKind, Named};
use crate::model::reading::{Notation, Reading};
use crate::model::{Error, Result};
use crate::runtime::stop::Stop;

/// A tree of functions. Its leaves are slots, until [`CompiledExpr::over`] makes them positions in a batch.
pub enum CompiledExpr<Leaf = Slot> {
    Given(Leaf),
    Apply(ColumnFunction, Vec<CompiledExpr<Leaf>>),
}

pub type Evaluator = CompiledExpr<usize>;

impl CompiledExpr {
    pub fn of(slot: &Slot, stop: &Stop) -> Result<Self> {
        Self::substituting(slot, stop, &mut |_| Ok(None))
    }

    /// As [`Self::of`], where `substitute` may give another way to compute the slot, or any that it is made of.
    pub fn substituting(
        slot: &Slot,
        stop: &Stop,
        substitute: &mut dyn FnMut(&Slot) -> Result<Option<Self>>,
    ) -> Result<Self> {
        if let Some(compiled) = substitute(slot)? {
            return Ok(compiled);
        }
        let Some((function, arguments)) = definition(slot, stop)? else {
            return Ok(Self::Given(slot.clone()));
        };
        let arguments = arguments
            .iter()
            .map(|argument| Self::substituting(argument, stop, substitute))
            .collect::<Result<_>>()?;
        Ok(Self::Apply(function, arguments))
    }

    /// The slots that it reads.
    pub fn leaves(&self) -> Vec<Slot> {
        match self {
            Self::Given(slot) => vec![slot.clone()],
            Self::Apply(_, arguments) => arguments.iter().flat_map(Self::leaves).collect(),
        }
    }

    /// `layout` has all of its leaves.
    pub fn over(&self, layout: &Layout) -> Evaluator {
        match self {
            Self::Given(slot) => CompiledExpr::Given(layout.position(slot)),
            Self::Apply(function, arguments) => CompiledExpr::Apply(
                function.clone(),
                arguments.iter().map(|argument| argument.over(layout)).collect(),
            ),
        }
    }
}

impl Evaluator {
    pub fn vector(&self, batch: &Batch) -> Result<Vector> {
        match self {
            Self::Given(position) => Ok(batch.vectors()[*position].clone()),
            Self::Apply(..) => self.array(batch).map(Vector::Array),
        }
    }

    fn array(&self, batch: &Batch) -> Result<ArrayRef> {
        match self {
            Self::Given(position) => Ok(match &batch.vectors()[*position] {
                Vector::Array(array) => array.clone(),
                Vector::Spans(spans) => Arc::new(spans.to_binary()),
            }),
            Self::Apply(function, arguments) => {
                let arguments = arguments
                    .iter()
                    .map(|argument| argument.array(batch))
                    .collect::<Result<Vec<_>>>()?;
                function(&arguments, batch.rows())
            }
        }
    }

    /// The rows in which a predicate is true.
    pub fn passing_rows(&self, batch: &Batch) -> Flow<Vec<u32>> {
        let mut rows = Vec::new();
        pipeline::in_halves(batch, &|part, start| Ok((self.array(part)?, start)), &mut |(
            truths,
            start,
        )| {
            // A column without values has another type, and is true nowhere.
            if let Some(truths) = truths.as_boolean_opt() {
                let is_true = truths
                    .nulls()
                    .map_or_else(|| truths.values().clone(), |nulls| truths.values() & nulls.inner());
                rows.extend(is_true.set_indices().map(|row| (start + row) as u32));
            }
            Ok(())
        })?;
        Ok(rows)
    }
}

/// A function, and the slots of its arguments.
type Definition = (ColumnFunction, Vec<Slot>);

fn defined(
    arguments: Vec<Slot>,
    function: impl Fn(&[ArrayRef], usize) -> Result<ArrayRef> + Send + Sync + 'static,
) -> Option<Definition> {
    Some((Arc::new(function), arguments))
}

/// Nothing for a slot that is not computed.
fn definition(slot: &Slot, stop: &Stop) -> Result<Option<Definition>> {
    match slot {
        Slot::Cells { .. } | Slot::State(_) | Slot::Ordinal(_) => Ok(None),
        Slot::Hidden(hidden) => Ok(Some((hidden.function(), hidden.arguments().to_vec()))),
        Slot::Value(expr) => value_definition(expr, stop),
        Slot::Text(expr) => text_definition(expr, stop),
    }
}

fn value_definition(expr: &Expr, stop: &Stop) -> Result<Option<Definition>> {
    Ok(match &expr.kind {
        ExprKind::Column { .. } | ExprKind::RowNumber { .. } | ExprKind::Rule { .. } | ExprKind::Score { .. } => None,
        ExprKind::Literal(_) | ExprKind::Call(_) => {
            return Err(Error::internal("a part of an expression is no column"));
        }
        ExprKind::Null => {
            let data = expr.ty.data.clone();
            defined(Vec::new(), move |_, rows| Ok(new_null_array(&data, rows)))
        }
        ExprKind::Changes(compared) => definition(&changes::slot(compared), stop)?,
        // The two sides may have different types, and text loses no digit of either.
        ExprKind::Either(exprs) if expr.ty.spelled => {
            let data = expr.ty.data.clone();
            let texts = exprs.iter().map(Slot::text).collect();
            defined(texts, move |texts, rows| {
                parse::stored_text(&first_present(texts, rows)?, &data)
            })
        }
        ExprKind::Either(exprs) => defined(exprs.iter().map(Slot::value).collect(), first_present),
        ExprKind::Plain(cells, notation) => {
            let reading = Reading::new(*notation, expr.ty.clone());
            let cells = match notation {
                Notation::Utf8 => Slot::value(cells),
                _ => Slot::text(cells),
            };
            defined(vec![cells], move |cells, _| notation::values(&cells[0], &reading))
        }
        ExprKind::Indicator { left, right } => {
            let row_numbers = left
                .iter()
                .chain(right)
                .map(|input| Slot::Value(Expr::row_number(*input)))
                .collect();
            let left_count = left.len();
            defined(row_numbers, move |row_numbers, rows| {
                Ok(indicator(row_numbers.split_at(left_count), rows))
            })
        }
        ExprKind::Folder(columns) => {
            let texts = columns.iter().map(|column| Slot::text(&column.expr)).collect();
            let columns = columns.clone();
            defined(texts, move |texts, rows| Ok(folders(&columns, texts, rows)))
        }
        ExprKind::Expression(expression) => {
            let compiled = Compiled::new(expression, stop)?;
            defined(arguments_of(&compiled), move |arguments, rows| {
                compiled.values(arguments, rows)
            })
        }
    })
}

fn text_definition(expr: &Expr, stop: &Stop) -> Result<Option<Definition>> {
    Ok(match &expr.kind {
        ExprKind::Column { .. } if expr.ty.spelled => None,
        ExprKind::Either(exprs) => defined(exprs.iter().map(Slot::text).collect(), first_present),
        ExprKind::Expression(expression) if expr.ty.spelled => {
            let compiled = Compiled::new(expression, stop)?;
            defined(arguments_of(&compiled), move |arguments, rows| {
                compiled.texts(arguments, rows)
            })
        }
        _ => defined(vec![Slot::value(expr)], |values, _| spell::spell(&values[0])),
    })
}

pub fn arguments_of(compiled: &Compiled) -> Vec<Slot> {
    let slot = |argument| match argument {
        Argument::Expr(expr) if compiled.reads_text_of(expr) => Slot::text(expr),
        Argument::Expr(expr) => Slot::value(expr),
        Argument::State(state) => Slot::State(state),
    };
    compiled.arguments().map(slot).collect()
}

/// Of two arrays of one type, the first where that is not null.
pub fn first_present(arrays: &[ArrayRef], _rows: usize) -> Result<ArrayRef> {
    let first = &arrays[0];
    let second = &arrays[1];
    if first.logical_null_count() == 0 {
        return Ok(first.clone());
    }
    Ok(zip(&arrow::compute::is_null(first)?, second, first)?)
}

fn indicator((left, right): (&[ArrayRef], &[ArrayRef]), rows: usize) -> ArrayRef {
    let has_row = |row_numbers: &[ArrayRef], row| row_numbers.iter().any(|numbers| numbers.is_valid(row));
    let word = |row| match (has_row(left, row), has_row(right, row)) {
        (true, true) => Some("both"),
        (true, false) => Some("left_only"),
        (false, true) => Some("right_only"),
        (false, false) => None,
    };
    Arc::new((0..rows).map(word).collect::<StringArray>())
}

fn folders(columns: &[Named], texts: &[ArrayRef], rows: usize) -> ArrayRef {
    let mut folders = StringBuilder::new();
    let mut path = String::new();
    for row in 0..rows {
        path.clear();
        for (column, texts) in columns.iter().zip(texts) {
            hive::push_folder(
                &mut path,
                &column.name,
                texts.is_valid(row).then(|| texts.as_string::<i32>().value(row)),
            );
        }
        folders.append_value(&path);
    }
    Arc::new(folders.finish())
}
