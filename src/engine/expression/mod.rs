//! SQL expressions, with PostgreSQL's meaning. They reach no table and no file.
//!
//! `parse` reads the text, `bind` types it into a `tree` of nodes, and each node applies a kernel to arrays.

mod aggregate;
mod arithmetic;
mod bind;
mod bounds;
mod call;
mod cast;
mod columns;
mod compare;
mod declared;
mod functions;
mod kernel;
mod literal;
mod operators;
mod parse;
mod readings;
mod reducer;
mod tree;
mod types;
mod values;

pub use self::parse::conjuncts;
use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, new_empty_array};
use arrow::datatypes::{DataType, Field, i256};

use self::aggregate::Fold;
use self::bind::BoundExpression;
pub use self::bounds::{Alternative, Bound};
use self::call::Call;
use self::kernel::Allowance;
pub use self::reducer::{Grouping, Reducer};
use self::tree::{Connective, ExpressionNode, Rows};
use self::types::{Digits, SqlType};
use crate::formats::arrays;
use crate::formats::value::conform::{conform, stored_type};
use crate::model::error::quoted;
use crate::model::params::Params;
use crate::model::term::{Expression, Reference, Resolve, Term, TypeChecker};
use crate::model::{Code, Error, Result, Type, limits};
use crate::stop::Stop;

/// The rows that are evaluated at once, so that the values between two nodes stay in the processor's cache.
const SLICE_ROWS: usize = 8192;
/// What the values of a slice may take while it is evaluated. Past that, it is evaluated in halves.
const SLICE_BYTES: usize = limits::RECORD_BYTES;
/// A single row has room for a few values of the greatest size.
const ROW_BYTES: usize = 6 * limits::RECORD_BYTES;

pub struct Sql;

impl TypeChecker for Sql {
    fn check(&self, sql: &str, params: &Params, resolve: Resolve) -> Result<Type> {
        let node = bind::bind(&parse::parse(sql)?, params, resolve)?.node;
        let data = result_field(&node)?.data_type().clone();
        let cells = node.cells.as_deref();
        Ok(Type {
            spelled: own_decimals(&node).is_some(),
            reads_as: cells.and_then(|cells| cells.reads_as.clone()),
            doubts: cells.map(|cells| cells.doubts.clone()).unwrap_or_default(),
            ..Type::native(data)
        })
    }
}

fn exported_type(node: &ExpressionNode) -> DataType {
    node.stored_as.clone().unwrap_or_else(|| columns::stored_type(&node.ty))
}

fn result_field(node: &ExpressionNode) -> Result<Field> {
    Ok(Field::new(
        "",
        stored_type(&Field::new("", exported_type(node), true), 0)?,
        true,
    ))
}

/// The digits of a result whose values differ in their count of decimals. Text shows each with its own.
fn own_decimals(node: &ExpressionNode) -> Option<Digits> {
    match node.ty {
        SqlType::Numeric(digits) if !digits.is_uniform && node.stored_as.is_none() => Some(digits),
        _ => None,
    }
}

pub enum Argument<'a> {
    Term(&'a Term),
    State(State),
}

/// What one fold of an expression's aggregates comes to in each group.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct State {
    pub expression: Arc<Expression>,
    /// Among the expression's arguments.
    position: usize,
    pub data: DataType,
}

/// As [`Fold`].
pub struct CompiledFold {
    pub start: Compiled,
    pub reducer: Reducer,
    pub distinct_by: Vec<Compiled>,
}

#[derive(Clone)]
pub struct Compiled {
    node: ExpressionNode,
    folds: Arc<BTreeMap<usize, Fold>>,
    source: Arc<Expression>,
    /// The positions of the source's arguments that are read. A column without values is not.
    read: Vec<usize>,
    stop: Stop,
}

impl Compiled {
    pub fn new(source: &Arc<Expression>, stop: &Stop) -> Result<Self> {
        let mut types = source.arguments.iter().map(|term| term.ty.clone());
        let mut resolve = |_: Reference| {
            types
                .next()
                .ok_or_else(|| Error::internal("an expression lacks an argument"))
        };
        let BoundExpression { mut node, folds } =
            bind::bind(&parse::parse(&source.sql)?, &source.params, &mut resolve)?;
        if let Some(meant) = &source.conjuncts {
            let conjuncts = meant
                .iter()
                .map(|position| node.connected(Connective::And)[*position].clone());
            node = operators::connect(Connective::And, conjuncts.collect())?;
        }
        Ok(Self {
            read: node.columns().into_iter().collect(),
            node,
            folds: Arc::new(folds),
            source: source.clone(),
            stop: stop.clone(),
        })
    }

    /// What it must be given an array of each.
    pub fn arguments(&self) -> impl Iterator<Item = Argument<'_>> {
        self.read.iter().map(|position| match self.folds.get(position) {
            None => Argument::Term(&self.source.arguments[*position]),
            Some(fold) => Argument::State(State {
                expression: self.source.clone(),
                position: *position,
                data: kernel::layout(&fold.start.ty),
            }),
        })
    }

    /// The fold that gives a state of this expression.
    pub fn fold(&self, state: &State) -> CompiledFold {
        let part = |node: &ExpressionNode| Self {
            node: node.clone(),
            read: node.columns().into_iter().collect(),
            ..self.clone()
        };
        let fold = &self.folds[&state.position];
        CompiledFold {
            start: part(&fold.start),
            reducer: fold.reducer.clone(),
            distinct_by: fold.distinct_by.iter().map(part).collect(),
        }
    }

    /// The type of [`Self::values`].
    pub fn data_type(&self) -> Result<DataType> {
        Ok(result_field(&self.node)?.data_type().clone())
    }

    /// The values as they are while an expression is evaluated, which is how states are kept.
    pub fn states(&self, arguments: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        self.collect(
            &self.node,
            arguments,
            rows,
            &kernel::layout(&self.node.ty),
            |values, _| Ok(values.clone()),
        )
    }

    /// Of the conditions that `AND` joins, those that cannot fail and cost little. Each has its position, and the
    /// terms that it reads.
    pub fn cheap_conjuncts(&self) -> impl Iterator<Item = (usize, Vec<&Term>)> {
        let cheap = self
            .node
            .connected(Connective::And)
            .iter()
            .enumerate()
            .filter(|(_, node)| node.is_cheap);
        let term = |position: usize| &self.source.arguments[position];
        cheap.map(move |(position, node)| (position, node.columns().into_iter().map(term).collect()))
    }

    /// The values, in the type that [`Sql`] gave.
    pub fn values(&self, arguments: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        let field = result_field(&self.node)?;
        let exported = exported_type(&self.node);
        self.collect(&self.node, arguments, rows, field.data_type(), |values, allowance| {
            conform(&columns::export(values, &self.node.ty, &exported, allowance)?, &field)
        })
    }

    /// The values as text, for a result whose type keeps its spelling.
    pub fn texts(&self, arguments: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        let digits = self.node.ty.digits();
        self.collect(&self.node, arguments, rows, &DataType::Utf8, |values, allowance| {
            let call = Call::new(std::slice::from_ref(values), allowance);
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
        finish: impl Fn(&ArrayRef, &Allowance) -> Result<ArrayRef>,
    ) -> Result<ArrayRef> {
        let mut slices = Vec::new();
        let input_bytes: usize = arguments.iter().map(|values| arrays::bytes(values, 0..rows)).sum();
        let result = Allowance::new(
            limits::RECORD_BYTES + input_bytes + rows * size_of::<i256>(),
            &self.stop,
        );
        self.each_slice(node, arguments, rows, &mut |values, allowance| {
            let finished = finish(values, allowance)?;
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
        take: &mut dyn FnMut(&ArrayRef, &Allowance) -> Result<()>,
    ) -> Result<()> {
        let mut start = 0;
        let mut step = SLICE_ROWS;
        while start < rows {
            let count = step.min(rows - start);
            let mut slice = vec![None; self.source.arguments.len()];
            for (position, values) in self.read.iter().zip(arguments) {
                slice[*position] = Some(values.slice(start, count));
            }
            let allowance = Allowance::new(if count == 1 { ROW_BYTES } else { SLICE_BYTES }, &self.stop);
            match node.evaluate_full(&Rows::all(&slice, count, &allowance)) {
                Err(error) if error.code() == Code::TooLarge && count > 1 => step = count / 2,
                evaluated => {
                    evaluated
                        .and_then(|values| take(&values, &allowance))
                        .map_err(|error| self.placed(error))?;
                    start += count;
                }
            }
        }
        Ok(())
    }

    fn placed(&self, error: Error) -> Error {
        let Expression { sql, pointer, .. } = &*self.source;
        match error.code() {
            Code::BadValue => Code::BadValue
                .because(format!(
                    "{} failed: {error}. Guard it with CASE, nullif or TRY_CAST.",
                    quoted(sql)
                ))
                .at(pointer),
            Code::TooLarge => error.at(pointer),
            _ => error,
        }
    }
}
