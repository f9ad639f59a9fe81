//! SQL scalar expressions, with PostgreSQL's meaning. They reach no table and no file.
//!
//! `parse` reads the text, `bind` types it into a `tree` of nodes, and each node applies a kernel to arrays.

mod arithmetic;
mod bind;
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
mod tree;
mod types;
mod values;

use std::sync::Arc;

use arrow::array::{ArrayRef, new_empty_array};
use arrow::datatypes::{DataType, Field};

use self::call::Call;
use self::kernel::Allowance;
use self::tree::{Comparison, Connective, Node, Operation, Rows};
use self::types::{Digits, SqlType};
use super::context::Stop;
use crate::formats::arrays;
use crate::formats::value::conform::{conform, stored_type};
use crate::model::error::quoted;
use crate::model::plan::{Checker, Expression, Term};
use crate::model::{Code, Error, Result, Type, limits};

/// The rows that are evaluated at once, so that the values between two nodes stay in the processor's cache.
const SLICE_ROWS: usize = 8192;
/// What the values of a slice may take while it is evaluated. Past that, it is evaluated in halves.
const SLICE_BYTES: usize = limits::RECORD_BYTES;
/// A single row has room for a few values of the greatest size.
const ROW_BYTES: usize = 6 * limits::RECORD_BYTES;

pub struct Sql;

impl Checker for Sql {
    fn check(&self, sql: &str, resolve: &mut dyn FnMut(&[String]) -> Result<Type>) -> Result<Type> {
        let node = bind::bind(&parse::parse(sql)?, resolve)?;
        let data = result_field(&node)?.data_type().clone();
        Ok(if own_decimals(&node).is_some() { Type::spelled(data) } else { Type::native(data) })
    }
}

fn exported_type(node: &Node) -> DataType {
    node.stored_as.clone().unwrap_or_else(|| columns::stored_type(&node.ty))
}

fn result_field(node: &Node) -> Result<Field> {
    Ok(Field::new("", stored_type(&Field::new("", exported_type(node), true), 0)?, true))
}

/// The digits of a result whose values differ in their count of decimals. Text shows each with its own.
fn own_decimals(node: &Node) -> Option<Digits> {
    match node.ty {
        SqlType::Numeric(digits) if !digits.is_uniform && node.stored_as.is_none() => Some(digits),
        _ => None,
    }
}

#[derive(Clone)]
pub struct Compiled {
    node: Node,
    source: Arc<Expression>,
    stop: Stop,
}

/// The two sides of a comparison within a join's condition.
pub struct Bound {
    pub left: Compiled,
    pub right: Compiled,
}

impl Compiled {
    pub fn new(source: &Arc<Expression>, stop: &Stop) -> Result<Self> {
        let mut types = source.arguments.iter().map(|term| term.ty.clone());
        let mut resolve = |_: &[String]| types.next().ok_or_else(|| Error::internal("an expression lacks an argument"));
        let node = bind::bind(&parse::parse(&source.sql)?, &mut resolve)?;
        Ok(Self { node, source: source.clone(), stop: stop.clone() })
    }

    /// The expression's arguments, with nothing in place of one that is not read.
    pub fn arguments(&self) -> Vec<Option<&Term>> {
        let read = self.node.columns();
        self.source
            .arguments
            .iter()
            .enumerate()
            .map(|(position, term)| read.contains(&position).then_some(term))
            .collect()
    }

    /// The values, in the type that [`Sql`] gave. `columns` has an array for each argument that is read.
    pub fn values(&self, columns: &[Option<ArrayRef>], rows: usize) -> Result<ArrayRef> {
        let field = result_field(&self.node)?;
        let exported = exported_type(&self.node);
        self.collect(columns, rows, field.data_type(), |values, allowance| {
            conform(&columns::export(values, &self.node.ty, &exported, allowance)?, &field)
        })
    }

    /// The values as text, for a result whose type keeps its spelling.
    pub fn texts(&self, columns: &[Option<ArrayRef>], rows: usize) -> Result<ArrayRef> {
        let digits = self.node.ty.digits();
        self.collect(columns, rows, &DataType::Utf8, |values, allowance| {
            let call = Call::new(std::slice::from_ref(values), allowance);
            call.map(|value| Ok(columns::within_column(value, digits)?.to_string()))
        })
    }

    /// A number for each value that never sorts against the order of the values, and nothing for a null.
    pub fn ranks(&self, columns: &[Option<ArrayRef>], rows: usize) -> Result<Vec<Option<u128>>> {
        let mut ranks = Vec::with_capacity(rows);
        self.each_slice(columns, rows, &mut |values, _| {
            ranks.extend(compare::ranks(values, &self.node.ty));
            Ok(())
        })?;
        Ok(ranks)
    }

    /// Fails with `too_large` where the result is too large to hold, upon which fewer rows are to be asked for.
    fn collect(
        &self,
        columns: &[Option<ArrayRef>],
        rows: usize,
        data: &DataType,
        finish: impl Fn(&ArrayRef, &Allowance) -> Result<ArrayRef>,
    ) -> Result<ArrayRef> {
        let mut slices = Vec::new();
        let input_bytes: usize = columns.iter().flatten().map(|column| arrays::bytes(column, 0..rows)).sum();
        let result = Allowance::new(limits::RECORD_BYTES + input_bytes + rows * size_of::<i128>(), &self.stop);
        self.each_slice(columns, rows, &mut |values, allowance| {
            let finished = finish(values, allowance)?;
            result.hold(&finished)?;
            slices.push(finished);
            Ok(())
        })?;
        match slices.as_slice() {
            [] => Ok(new_empty_array(data)),
            [only] => Ok(only.clone()),
            _ => Ok(arrow::compute::concat(&slices.iter().map(AsRef::as_ref).collect::<Vec<_>>())?),
        }
    }

    fn each_slice(
        &self,
        columns: &[Option<ArrayRef>],
        rows: usize,
        take: &mut dyn FnMut(&ArrayRef, &Allowance) -> Result<()>,
    ) -> Result<()> {
        let mut start = 0;
        let mut step = SLICE_ROWS;
        while start < rows {
            let count = step.min(rows - start);
            let slice: Vec<_> = columns.iter().map(|column| Some(column.as_ref()?.slice(start, count))).collect();
            let allowance = Allowance::new(if count == 1 { ROW_BYTES } else { SLICE_BYTES }, &self.stop);
            match self.node.evaluate_full(&Rows::all(&slice, count, &allowance)) {
                Err(error) if error.code() == Code::TooLarge && count > 1 => step = count / 2,
                evaluated => {
                    evaluated.and_then(|values| take(&values, &allowance)).map_err(|error| self.placed(error))?;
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
                .because(format!("{} failed: {error}. Guard it with CASE, nullif or TRY_CAST.", quoted(sql)))
                .at(pointer),
            Code::TooLarge => error.at(pointer),
            _ => error,
        }
    }

    /// Whether a part reads right columns alone, or left ones alone. It is neither if it reads both or none.
    fn is_right_part(&self, part: &Node, is_right: &dyn Fn(&Term) -> bool) -> Option<bool> {
        let mut sides = part.columns().into_iter().map(|position| is_right(&self.source.arguments[position]));
        let first = sides.next()?;
        sides.all(|side| side == first).then_some(first)
    }

    /// Comparisons that every passing pair of rows meets: one where the right side is at most the left, and
    /// one where it is at least that. An equality is both, and narrows the most.
    pub fn bounds(&self, is_right: &dyn Fn(&Term) -> bool) -> [Option<Bound>; 2] {
        let mut comparisons = Vec::new();
        let conjuncts = match self.node.operation {
            Operation::Connect(Connective::And) => &self.node.operands,
            _ => std::slice::from_ref(&self.node),
        };
        for conjunct in conjuncts {
            let (Operation::Compare(comparison, _), [first, second]) = (&conjunct.operation, &*conjunct.operands)
            else {
                continue;
            };
            match (self.is_right_part(first, is_right), self.is_right_part(second, is_right)) {
                (Some(true), Some(false)) => comparisons.push((first, *comparison, second)),
                (Some(false), Some(true)) => comparisons.push((second, comparison.mirrored(), first)),
                _ => {}
            }
        }
        comparisons.sort_by_key(|(_, comparison, _)| *comparison != Comparison::Equal);
        let part = |node: &Node| Self { node: node.clone(), ..self.clone() };
        [std::cmp::Ordering::Greater, std::cmp::Ordering::Less].map(|excluded| {
            let (right, _, left) = comparisons.iter().find(|(_, comparison, _)| !comparison.holds(excluded))?;
            Some(Bound { left: part(left), right: part(right) })
        })
    }
}
