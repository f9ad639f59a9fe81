//! Aggregates. Each is one or more *folds*, and a node that makes its value of theirs.
//!
//! A fold gives every row a *state*, and its [`Reducer`] makes one state of several. A null state counts for nothing.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{ArrowPrimitiveType, Decimal128Type, Decimal256Type, Float64Type, i256};
use sqlparser::ast::{DuplicateTreatment, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments};

use super::arithmetic::{self, Arithmetic};
use super::call::Call;
use super::functions::list;
use super::reducer::Reducer;
use super::tree::{ExpressionNode, Operation};
use super::types::{Clock, Digits, SqlType, invalid};
use super::values::float_sum::FloatSum;
use super::values::interval::Interval;
use super::values::numeric::{Excess, MAX_DIGITS, Numeric, power_of_ten};
use super::values::out_of_range;
use crate::model::Result;
use crate::model::doubt::Use;

pub const NAMES: [&str; 9] = [
    "count",
    "sum",
    "avg",
    "min",
    "max",
    "bool_and",
    "bool_or",
    "string_agg",
    "array_agg",
];

/// A count, and so what a sum has more than its terms. It only settles how many decimals a result has room for.
const COUNT_DIGITS: u32 = 12;
/// Ten billion numbers of this many digits add up within 128 bits.
const NARROW_DIGITS: u32 = 28;

/// Rows take no room for their separators until they are joined, so these must be short.
const SEPARATOR_BYTES: usize = 100;

#[derive(Clone)]
pub struct Fold {
    /// The state of one row.
    pub start: ExpressionNode,
    pub reducer: Reducer,
    /// Of a group's rows in which these are equal, only the first counts. It is empty without `DISTINCT`.
    pub distinct_by: Vec<ExpressionNode>,
}

/// The arguments of a call, and whether it has `DISTINCT`. `count(*)` has none.
pub fn arguments<'a>(name: &str, call: &'a Function) -> Result<(Vec<&'a Expr>, bool)> {
    let refusal = |way_out: &str| Err(invalid(format_args!("{name} {way_out}")));
    let FunctionArguments::List(list) = &call.args else {
        return refusal("takes its argument in parentheses.");
    };
    if call.over.is_some() {
        return refusal("takes no OVER. Compute it in a query with group_by, and join that.");
    }
    if !list.clauses.is_empty()
        || !call.within_group.is_empty()
        || call.null_treatment.is_some()
        || call.parameters != FunctionArguments::None
    {
        return refusal("takes only DISTINCT and FILTER. It follows the order of the rows, so sort them in a query.");
    }
    let is_distinct = list.duplicate_treatment == Some(DuplicateTreatment::Distinct);
    let plain = |argument: &'a FunctionArg| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    };
    let arguments = list
        .args
        .iter()
        .map(plain)
        .collect::<Option<Vec<_>>>()
        .unwrap_or_default();
    match (name, &list.args[..], arguments.len()) {
        ("count", [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)], _) if !is_distinct => Ok((Vec::new(), false)),
        ("string_agg", _, 2) => Ok((arguments, is_distinct)),
        ("string_agg", ..) => refusal("takes a value and a separator, as in string_agg(x, ', ')."),
        (_, _, 1) => Ok((arguments, is_distinct)),
        ("min" | "max", ..) => refusal("takes 1 argument. For the values of one row, use least or greatest."),
        _ => refusal("takes 1 argument."),
    }
}

pub struct AggregateCall<'a> {
    pub name: &'a str,
    pub arguments: Vec<ExpressionNode>,
    pub is_distinct: bool,
    pub filter: Option<ExpressionNode>,
}

/// Takes a fold, and gives the position of the argument in which a group's state will be.
type Register<'a> = &'a mut dyn FnMut(Fold) -> Result<usize>;

impl AggregateCall<'_> {
    pub fn bind(self, register: Register) -> Result<ExpressionNode> {
        let every_row = || ExpressionNode::constant(true, SqlType::Boolean);
        let operand = self.arguments.first().cloned().unwrap_or_else(every_row);
        let operand = operand.clone().cast(&operand.ty.settled())?;
        operand.admit(Use::Aggregate)?;
        let operand = match self.name {
            "count" => operand.admit(Use::NullTest).map(|()| operand),
            "sum" | "avg" if operand.ty.clock() == Some(Clock::Time) => operand.cast(&SqlType::INTERVAL),
            "sum" | "avg" => operand.valued(Use::Arithmetic),
            _ => Ok(operand),
        }?;
        let mut folds = Folds {
            call: &self,
            operand: operand.clone(),
            register,
        };
        let bound = match self.name {
            "count" => folds.count(),
            "sum" => folds.sum(),
            "avg" => folds.average(),
            "min" => folds.extreme(operand, Ordering::Less),
            "max" => folds.extreme(operand, Ordering::Greater),
            "bool_and" => folds.extreme(operand.condition()?, Ordering::Less),
            "bool_or" => folds.extreme(operand.condition()?, Ordering::Greater),
            "string_agg" => folds.fold(operand.cast(&SqlType::Text)?, Reducer::JoinTexts(self.separator()?)),
            _ => folds.fold(list::of_items(vec![operand])?, Reducer::Concatenate),
        };
        bound.map_err(|error| error.within(self.name))
    }

    fn separator(&self) -> Result<String> {
        let separator = self.arguments[1].clone().cast(&SqlType::Text)?;
        match separator.operation {
            Operation::Constant(_)
                if separator
                    .value::<&str>()
                    .is_some_and(|text| text.len() > SEPARATOR_BYTES) =>
            {
                Err(invalid(
                    "The separator of string_agg has at most 100 bytes. Add the rest to each value with ||.",
                ))
            }
            Operation::Constant(_) => Ok(separator.value::<&str>().unwrap_or_default().to_owned()),
            _ => Err(invalid(
                "The separator of string_agg is a text in quotes, or a parameter.",
            )),
        }
    }

    /// The node in the rows that pass the filter, and null in the others, where it is not evaluated.
    fn filtered(&self, node: ExpressionNode) -> ExpressionNode {
        match &self.filter {
            Some(filter) => ExpressionNode::new(Operation::Case, vec![filter.clone(), node.clone()], node.ty),
            None => node,
        }
    }
}

struct Folds<'a> {
    call: &'a AggregateCall<'a>,
    operand: ExpressionNode,
    register: Register<'a>,
}

impl Folds<'_> {
    /// Returns the node that reads a group's state.
    fn fold(&mut self, start: ExpressionNode, reducer: Reducer) -> Result<ExpressionNode> {
        let mut state = ExpressionNode::null(start.ty.clone());
        let mut distinct_by = Vec::new();
        if self.call.is_distinct && !matches!(reducer, Reducer::Extreme { .. } | Reducer::ExtremeValue { .. }) {
            distinct_by.push(self.call.filtered(self.operand.clone().identity()?));
            distinct_by.extend(self.call.filter.clone());
        }
        state.stored_as.clone_from(&start.stored_as);
        state.operation = Operation::Column((self.register)(Fold {
            start: self.call.filtered(start),
            reducer,
            distinct_by,
        })?);
        Ok(state)
    }

    /// A fold whose states `body` makes of the operand.
    fn fold_of(
        &mut self,
        ty: SqlType,
        reducer: Reducer,
        body: impl Fn(&Call) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Result<ExpressionNode> {
        self.fold(ExpressionNode::call(vec![self.operand.clone()], ty, body), reducer)
    }

    fn extreme(&mut self, start: ExpressionNode, wanted: Ordering) -> Result<ExpressionNode> {
        start.admit(Use::Order)?;
        let reducer = match start.reads_as() {
            Some(reading) => Reducer::ExtremeValue {
                reading: Arc::new(reading.clone()),
                wanted,
            },
            None => Reducer::Extreme {
                ty: start.ty.clone(),
                wanted,
            },
        };
        let cells = start.cells.clone();
        Ok(ExpressionNode {
            cells,
            ..self.fold(start, reducer)?
        })
    }

    fn count(&mut self) -> Result<ExpressionNode> {
        let ty = SqlType::Integer { digits: COUNT_DIGITS };
        let count = self.fold_of(ty.clone(), Reducer::Add, |call| call.each_whole_row(|_| Ok(1_i64)))?;
        let none = ExpressionNode::constant(0_i64, ty.clone());
        Ok(ExpressionNode::new(Operation::Coalesce, vec![count, none], ty))
    }

    fn sum(&mut self) -> Result<ExpressionNode> {
        match self.operand.ty {
            SqlType::Null => self.extreme(self.operand.clone(), Ordering::Less),
            SqlType::Integer { .. } | SqlType::Numeric(_) => self.exact_sum(),
            SqlType::Float(_) => self.float_sum_over(ExpressionNode::constant(1_i64, SqlType::BIGINT)),
            SqlType::Interval { .. } => self.interval_sum(),
            SqlType::Boolean => Err(invalid("Booleans cannot be added. Write count(*) FILTER (WHERE …).")),
            ref other => Err(invalid(format_args!(
                "Values of type {other} cannot be added. Cast them, as in TRY_CAST(x AS numeric)."
            ))),
        }
    }

    fn average(&mut self) -> Result<ExpressionNode> {
        if matches!(self.operand.ty, SqlType::Float(_)) {
            let count = self.count()?;
            return self.float_sum_over(count);
        }
        let mut average = arithmetic::apply(self.sum()?, Arithmetic::Divide, self.count()?)?;
        if let SqlType::Numeric(digits) = &mut average.ty {
            *digits = Digits::rounded(self.operand.ty.digits().whole);
        }
        Ok(average)
    }

    /// As in PostgreSQL, the sum of `bigint`s is a `numeric`.
    fn exact_sum(&mut self) -> Result<ExpressionNode> {
        let terms = self.operand.ty.digits();
        let whole = (terms.whole + COUNT_DIGITS).min(MAX_DIGITS);
        let digits = if terms.is_rounded {
            Digits::rounded(whole)
        } else {
            Digits { whole, ..terms }
        };
        let ty = SqlType::Numeric(digits);
        if !terms.is_uniform {
            return self.sum_with_own_decimals(digits);
        }
        let scale = terms.scale;
        let units = move |term: Numeric| match term.scale == scale {
            true => Ok(term.units),
            false => term.units_in(MAX_DIGITS, scale, Excess::Refuse),
        };
        let total = move |units: i256| Numeric::fit(units, scale.into(), Excess::Refuse);
        if terms.precision() > NARROW_DIGITS {
            let sum = self.fold_of(WIDE, Reducer::Add, move |call| {
                call.map(|term| units(term).map(i256::from_i128))
            })?;
            return Ok(ExpressionNode::call(vec![sum], ty, move |call| call.map(total)));
        }
        let sum = match self.operand.ty {
            SqlType::Integer { .. } => {
                self.fold_of(NARROW, Reducer::Add, |call| call.map(|term: i64| Ok(i128::from(term))))
            }
            _ => self.fold_of(NARROW, Reducer::Add, move |call| call.map(units)),
        }?;
        let total = move |units: i128| Numeric::checked(units, scale).map_or_else(|| total(i256::from_i128(units)), Ok);
        Ok(ExpressionNode::call(vec![sum], ty, move |call| call.map(total)))
    }

    /// The terms are added in the finest units that any could have. The sum has the most decimals that one does have.
    fn sum_with_own_decimals(&mut self, digits: Digits) -> Result<ExpressionNode> {
        let factor = |scale: u32| i256::from_i128(power_of_ten(MAX_DIGITS - scale));
        let finest_units = move |term: Numeric| Ok(i256::from_i128(term.units) * factor(term.scale));
        let sum = self.fold_of(WIDE, Reducer::Add, move |call| call.map(finest_units))?;
        let greatest = Reducer::Extreme {
            ty: SqlType::BIGINT,
            wanted: Ordering::Greater,
        };
        let scale = self.fold_of(SqlType::BIGINT, greatest, |call| {
            call.map(|term: Numeric| Ok(i64::from(term.scale)))
        })?;
        let total = move |units: i256, scale: i64| Numeric::fit(units / factor(scale as u32), scale, digits.excess());
        Ok(ExpressionNode::call(
            vec![sum, scale],
            SqlType::Numeric(digits),
            move |call| call.map2(total),
        ))
    }

    /// The sum is divided before it has to fit, so that any floats have an average.
    fn float_sum_over(&mut self, divisor: ExpressionNode) -> Result<ExpressionNode> {
        let sum = self.fold_of(SqlType::Binary, Reducer::AddFloats, |call| {
            let terms = call.arguments[0].as_primitive::<Float64Type>();
            let offsets = OffsetBuffer::from_repeated_length(size_of::<f64>(), terms.len());
            Ok(Arc::new(BinaryArray::new(
                offsets,
                terms.values().inner().clone(),
                terms.nulls().cloned(),
            )))
        })?;
        Ok(ExpressionNode::call(vec![sum, divisor], SqlType::DOUBLE, |call| {
            let mut total = FloatSum::default();
            call.map2(|parts: &[u8], divisor: i64| {
                total.clear();
                total.add_parts(parts);
                total.divided_by(divisor)
            })
        }))
    }

    fn interval_sum(&mut self) -> Result<ExpressionNode> {
        let fields: [fn(Interval) -> i128; 3] = [|term| term.months.into(), |term| term.days.into(), |term| term.nanos];
        let mut sum_of = |field: fn(Interval) -> i128| {
            self.fold_of(NARROW, Reducer::Add, move |call| call.map(|term| Ok(field(term))))
        };
        let sums = fields.into_iter().map(&mut sum_of).collect::<Result<_>>()?;
        let count = |sum: i128| i32::try_from(sum).map_err(|_| out_of_range("interval"));
        let total = move |months, days, nanos| {
            let calendar = Interval {
                months: count(months)?,
                days: count(days)?,
                nanos: 0,
            };
            calendar.plus(Interval {
                months: 0,
                days: 0,
                nanos,
            })
        };
        Ok(ExpressionNode::call(sums, self.operand.ty.clone(), move |call| {
            call.map3(total)
        }))
    }
}

/// The types of states that are plain integers of 128 and 256 bits.
const NARROW: SqlType = SqlType::Stored(Decimal128Type::DATA_TYPE);
const WIDE: SqlType = SqlType::Stored(Decimal256Type::DATA_TYPE);
