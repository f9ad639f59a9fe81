//! SQL expressions, with PostgreSQL's meaning. They reach no table and no file.
//!
//! `parse` reads the text, and `bind` makes the plan's typed tree of it, once. The `compiler` gives each node of that
//! the kernel which evaluates it on arrays.

mod accumulator;
mod aggregate;
mod arithmetic;
mod bind;
mod blend;
mod bounds;
mod build;
mod call;
mod cast;
mod columns;
mod compare;
mod compiler;
mod declared;
mod fixed_point;
mod functions;
mod group_states;
mod items;
mod kernel;
mod literal;
mod operators;
mod parse;
mod pieces;
mod range;
mod readings;
mod result_type;
mod rows;
mod shortcuts;
mod tree;
mod types;
mod values;
mod window;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, new_empty_array};
use arrow::datatypes::{DataType, i256};
use sqlparser::ast::BinaryOperator;

pub use self::accumulator::Accumulator;
pub use self::bind::Resolver;
pub use self::bounds::{Alternative, Bound};
pub use self::build::{
    bind, bind_conjuncts, bind_parsed, call, computed, condition, literal, may_fail, replaced, unified,
};
use self::call::Call;
use self::compiler::{Compiler, Input};
pub use self::group_states::{GroupStates, Grouping};
use self::kernel::MemoryGrant;
pub use self::parse::conjuncts;
use self::result_type::{exported_type, result_field};
use self::rows::Rows;
pub use self::tree::Comparison;
use self::tree::{Cost, ExpressionNode};
use self::types::SqlType;
use crate::formats::arrays;
use crate::formats::value::conform::conform;
use crate::model::expr::{Expr, Expression};
use crate::model::operator::Operator;
use crate::model::{Code, Error, Result, limits};
use crate::runtime::stop::Stop;

/// The rows that are evaluated at once, so that the values between two nodes stay in the processor's cache.
const SLICE_ROWS: usize = 8192;
/// What the values of a slice may take while it is evaluated. Past that, it is evaluated in halves.
const SLICE_BYTES: usize = limits::RECORD_BYTES;
/// A single row has room for a few values of the greatest size.
const ROW_BYTES: usize = 6 * limits::RECORD_BYTES;

pub enum Argument<'a> {
    Expr(&'a Expr),
    State(State),
}

/// What one partial aggregate of an expression's aggregates comes to in each group.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct State {
    pub expression: Arc<Expression>,
    /// Among the compiled expression's inputs.
    position: usize,
    pub data: DataType,
}

/// As [`aggregate::PartialAggregate`].
pub struct CompiledPartial {
    pub start: Compiled,
    pub accumulator: Accumulator,
    pub distinct_by: Vec<Compiled>,
}

impl CompiledPartial {
    /// Whether it is `count(*)`.
    pub fn counts_rows(&self) -> bool {
        matches!(self.accumulator, Accumulator::Add) && self.start.is_one()
    }

    /// Whether a row counts the same however often it comes.
    pub fn ignores_repeats(&self) -> bool {
        !self.distinct_by.is_empty()
            || matches!(
                self.accumulator,
                Accumulator::Extreme { .. } | Accumulator::ExtremeValue { .. }
            )
    }
}

#[derive(Clone)]
pub struct Compiled {
    node: ExpressionNode,
    inputs: Arc<[Input]>,
    source: Arc<Expression>,
    /// The positions of the inputs that are read. A column without values is not.
    read: Vec<usize>,
    stop: Stop,
}

impl Compiled {
    pub fn new(source: &Arc<Expression>, stop: &Stop) -> Result<Self> {
        let mut compiler = Compiler::default();
        let node = compiler.compile(&source.body)?;
        Ok(Self {
            read: node.columns().into_iter().collect(),
            node,
            inputs: compiler.inputs.into(),
            source: source.clone(),
            stop: stop.clone(),
        })
    }

    /// What it must be given an array of each.
    pub fn arguments(&self) -> impl Iterator<Item = Argument<'_>> {
        self.read.iter().map(|position| match &self.inputs[*position] {
            Input::Column(column) => Argument::Expr(column),
            Input::PartialAggregate(fold) => Argument::State(State {
                expression: self.source.clone(),
                position: *position,
                data: kernel::layout(&fold.start.ty),
            }),
        })
    }

    /// Whether that argument is better given as its text. A rounded `numeric` has its own count of decimals only
    /// there, and the decimals of what is computed from it follow from that count.
    pub fn reads_text_of(&self, column: &Expr) -> bool {
        use BinaryOperator::{And, Minus, Multiply, Or, Plus};
        let goes_by_value = |operator: &Operator| match operator {
            Operator::Binary(And | Or | Plus | Minus | Multiply) => true,
            Operator::Binary(other) => operators::comparison(other).is_some(),
            other => matches!(other, Operator::Not | Operator::IsNull | Operator::Between),
        };
        let body = &self.source.body;
        column.ty.spelled
            && SqlType::of_column(&column.ty).digits().is_rounded
            && (body.ty.data != DataType::Boolean || body.calls(|operator| !goes_by_value(operator)))
    }

    /// The partial aggregate that gives a state of this expression.
    pub fn partial(&self, state: &State) -> CompiledPartial {
        let part = |node: &ExpressionNode| Self {
            node: node.clone(),
            read: node.columns().into_iter().collect(),
            ..self.clone()
        };
        let Input::PartialAggregate(fold) = &self.inputs[state.position] else {
            unreachable!("an expression compiles to the same inputs each time")
        };
        CompiledPartial {
            start: part(&fold.start),
            accumulator: fold.accumulator.clone(),
            distinct_by: fold.distinct_by.iter().map(part).collect(),
        }
    }

    /// The type of [`Self::values`].
    pub fn data_type(&self) -> Result<DataType> {
        Ok(result_field(&self.node)?.data_type().clone())
    }

    fn is_one(&self) -> bool {
        matches!(self.node.ty, SqlType::Integer { .. }) && self.node.value::<i64>() == Some(1)
    }

    /// The values as they are while an expression is evaluated, which is how states are kept.
    pub fn states(&self, arguments: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        if self.is_one() {
            return Ok(aggregate::ones(rows, None));
        }
        self.stop.check()?;
        if let Some(shortcut) = &self.node.shortcut
            && let Some(states) = shortcut(&|position: usize| self.argument(arguments, position))
            && states.len() == rows
        {
            return Ok(states);
        }
        self.collect(
            &self.node,
            arguments,
            rows,
            &kernel::layout(&self.node.ty),
            |values, _| Ok(values.clone()),
        )
    }

    /// Whether it cannot fail, and costs little.
    pub fn is_cheap(&self) -> bool {
        self.node.is_cheap()
    }

    pub fn may_fail(&self) -> bool {
        self.node.cost == Cost::Failure
    }

    /// The columns among its inputs at these positions.
    fn columns(&self, positions: impl IntoIterator<Item = usize>) -> impl Iterator<Item = &Expr> {
        positions
            .into_iter()
            .filter_map(|position| match &self.inputs[position] {
                Input::Column(column) => Some(column),
                Input::PartialAggregate(_) => None,
            })
    }

    /// The values, in the type that [`bind`] gave.
    pub fn values(&self, arguments: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        let field = result_field(&self.node)?;
        if let Some(values) = self.fixed_point_values(arguments, rows, field.data_type()) {
            return Ok(values);
        }
        let exported = exported_type(&self.node);
        self.collect(&self.node, arguments, rows, field.data_type(), |values, grant| {
            conform(&columns::export(values, &self.node.ty, &exported, grant)?, &field)
        })
    }

    /// The values of a `numeric` as the type `data`, without the layout in which each has its own scale.
    fn fixed_point_values(&self, arguments: &[ArrayRef], rows: usize, data: &DataType) -> Option<ArrayRef> {
        let SqlType::Numeric(digits) = self.node.ty else {
            return None;
        };
        let number = self
            .node
            .fixed_point()
            .filter(|number| number.scale() == digits.scale)?;
        let units = number.units(&|position: usize| self.argument(arguments, position))?;
        shortcuts::exported(units, digits, data).filter(|values| values.len() == rows)
    }

    /// That of `arguments` which is its input at `position`.
    fn argument(&self, arguments: &[ArrayRef], position: usize) -> Option<ArrayRef> {
        arguments.get(self.read.binary_search(&position).ok()?).cloned()
    }

    /// The values as text, for a result whose type keeps its spelling.
    pub fn texts(&self, arguments: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        let digits = self.node.ty.digits();
        self.collect(&self.node, arguments, rows, &DataType::Utf8, |values, grant| {
            let call = Call::new(std::slice::from_ref(values), grant);
            call.map(|value| Ok(columns::within_column(value, digits)?.to_string()))
        })
    }

    /// Fails with `too_large` where the result is too large to hold, upon which fewer rows are to be asked for.
    fn collect(
        &self,
        node: &ExpressionNode,
        arguments: &[ArrayRef],
        rows: usize,
        data: &DataType,
        finish: impl Fn(&ArrayRef, &MemoryGrant) -> Result<ArrayRef>,
    ) -> Result<ArrayRef> {
        let mut slices = Vec::new();
        let input_bytes: usize = arguments.iter().map(|values| arrays::bytes(values, 0..rows)).sum();
        let result = MemoryGrant::new(
            limits::RECORD_BYTES + input_bytes + rows * size_of::<i256>(),
            &self.stop,
        );
        self.each_slice(node, arguments, rows, &mut |values, grant| {
            let finished = finish(values, grant)?;
            result.hold(&finished)?;
            slices.push(finished);
            Ok(())
        })?;
        match slices.as_slice() {
            [] => Ok(new_empty_array(data)),
            [only] => Ok(only.clone()),
            _ => Ok(arrow::compute::concat(
                &slices.iter().map(AsRef::as_ref).collect::<Vec<_>>(),
            )?),
        }
    }

    fn each_slice(
        &self,
        node: &ExpressionNode,
        arguments: &[ArrayRef],
        rows: usize,
        take: &mut dyn FnMut(&ArrayRef, &MemoryGrant) -> Result<()>,
    ) -> Result<()> {
        let mut start = 0;
        let mut step = SLICE_ROWS;
        while start < rows {
            let count = step.min(rows - start);
            let mut slice = vec![None; self.inputs.len()];
            for (position, values) in self.read.iter().zip(arguments) {
                slice[*position] = Some(values.slice(start, count));
            }
            let grant = MemoryGrant::new(if count == 1 { ROW_BYTES } else { SLICE_BYTES }, &self.stop);
            match node.evaluate_full(&Rows::all(&slice, count, &grant)) {
                Err(error) if error.code() == Code::TooLarge && count > 1 => step = count / 2,
                evaluated => {
                    evaluated
                        .and_then(|values| take(&values, &grant))
                        .map_err(|error| self.placed(error))?;
                    start += count;
                }
            }
        }
        Ok(())
    }

    fn placed(&self, error: Error) -> Error {
        let written = &self.source.written;
        match error.code() {
            Code::BadValue => {
                let mut detail = format!("{} failed: {error}", written.excerpt);
                if !detail.ends_with('.') {
                    detail.push_str(". Guard it with CASE, nullif or TRY_CAST.");
                }
                written.place(Code::BadValue.because(detail))
            }
            Code::TooLarge => written.place(error),
            _ => error,
        }
    }
}
