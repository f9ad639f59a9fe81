//! Aggregates. Each is one or more *partial aggregates*, and a node that makes its value of theirs.
//!
//! A partial aggregate gives every row a *state*, and its [`Accumulator`] makes one state of several. A null state
//! counts for nothing.

use std::cmp::Ordering;
use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, Int64Array};
use arrow::buffer::{NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow::datatypes::{ArrowPrimitiveType, Decimal128Type, Decimal256Type, Float64Type, i256};
use sqlparser::ast::{self, DuplicateTreatment, Function, FunctionArg, FunctionArgExpr, FunctionArguments};

use super::accumulator::Accumulator;
use super::arithmetic::{self, Arithmetic};
use super::call::Call;
use super::fixed_point::FixedPoint;
use super::functions::list;
use super::tree::{ExpressionNode, Operation, Plain};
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

/// A count, and so what a sum has more than its addends. It only settles how many decimals a result has room for.
const COUNT_DIGITS: u32 = 12;
/// Ten billion numbers of this many digits add up within 128 bits.
const NARROW_DIGITS: u32 = 28;

/// Rows take no room for their separators until they are joined, so these must be short.
const SEPARATOR_BYTES: usize = 100;

#[derive(Clone)]
pub struct PartialAggregate {
    /// The state of one row.
    pub start: ExpressionNode,
    pub accumulator: Accumulator,
    /// Of a group's rows in which these are equal, only the first counts. It is empty without `DISTINCT`.
    pub distinct_by: Vec<ExpressionNode>,
}

/// The states of a count. All batches share one buffer, so nothing is written for a row.
pub fn ones(rows: usize, nulls: Option<NullBuffer>) -> ArrayRef {
    static SHARED: LazyLock<ScalarBuffer<i64>> = LazyLock::new(|| vec![1; 1 << 16].into());
    let values = match rows <= SHARED.len() {
        true => SHARED.slice(0, rows),
        false => vec![1; rows].into(),
    };
    Arc::new(Int64Array::new(values, nulls))
}

/// The arguments of a call, and whether it has `DISTINCT`. `count(*)` has none.
pub fn arguments<'a>(name: &str, call: &'a Function) -> Result<(Vec<&'a ast::Expr>, bool)> {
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

/// Takes a partial aggregate, and gives the position of the argument in which a group's state will be.
type Register<'a> = &'a mut dyn FnMut(PartialAggregate) -> Result<usize>;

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
        let mut partials = Partials {
            call: &self,
            operand: operand.clone(),
            register,
        };
        let bound = match self.name {
            "count" => partials.count(),
            "sum" => partials.sum(),
            "avg" => partials.average(),
            "min" => partials.extreme(operand, Ordering::Less),
            "max" => partials.extreme(operand, Ordering::Greater),
            "bool_and" => partials.extreme(operand.condition()?, Ordering::Less),
            "bool_or" => partials.extreme(operand.condition()?, Ordering::Greater),
            "string_agg" => partials.partial(operand.cast(&SqlType::Text)?, Accumulator::JoinTexts(self.separator()?)),
            _ => partials.partial(list::of_items(vec![operand])?, Accumulator::Concatenate),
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

struct Partials<'a> {
    call: &'a AggregateCall<'a>,
    operand: ExpressionNode,
    register: Register<'a>,
}

impl Partials<'_> {
    /// Returns the node that reads a group's state.
    fn partial(&mut self, start: ExpressionNode, accumulator: Accumulator) -> Result<ExpressionNode> {
        let mut state = ExpressionNode::null(start.ty.clone());
        let mut distinct_by = Vec::new();
        if self.call.is_distinct
            && !matches!(
                accumulator,
                Accumulator::Extreme { .. } | Accumulator::ExtremeValue { .. }
            )
        {
            distinct_by.push(self.call.filtered(self.operand.clone().identity()?));
            distinct_by.extend(self.call.filter.clone());
        }
        state.stored_as.clone_from(&start.stored_as);
        state.operation = Operation::Column((self.register)(PartialAggregate {
            start: self.call.filtered(start),
            accumulator,
            distinct_by,
        })?);
        Ok(state)
    }

    /// A partial aggregate whose states `body` makes of the operand.
    fn partial_of(
        &mut self,
        ty: SqlType,
        accumulator: Accumulator,
        body: impl Fn(&Call) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Result<ExpressionNode> {
        self.partial(ExpressionNode::call(vec![self.operand.clone()], ty, body), accumulator)
    }

    fn extreme(&mut self, start: ExpressionNode, wanted: Ordering) -> Result<ExpressionNode> {
        start.admit(Use::Order)?;
        let accumulator = match start.reads_as() {
            Some(reading) => Accumulator::ExtremeValue {
                reading: Arc::new(reading.clone()),
                wanted,
            },
            None => Accumulator::Extreme {
                ty: start.ty.clone(),
                wanted,
            },
        };
        let cells = start.cells.clone();
        Ok(ExpressionNode {
            cells,
            ..self.partial(start, accumulator)?
        })
    }

    fn count(&mut self) -> Result<ExpressionNode> {
        let ty = SqlType::Integer { digits: COUNT_DIGITS };
        let mut start = if self.call.arguments.is_empty() {
            ExpressionNode::constant(1_i64, ty.clone())
        } else {
            ExpressionNode::call(vec![self.operand.clone()], ty.clone(), |call| {
                Ok(ones(call.rows(), call.arguments[0].logical_nulls()))
            })
        };
        if let (SqlType::Numeric(_), Some(number)) = (&self.operand.ty, self.operand.fixed_point()) {
            start = start.with_shortcut(move |columns| {
                let units = number.units(columns)?;
                Some(ones(units.len(), units.nulls().cloned()))
            });
        }
        let count = self.partial(start, Accumulator::Add)?;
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
        let addends = self.operand.ty.digits();
        let whole = (addends.whole + COUNT_DIGITS).min(MAX_DIGITS);
        let digits = if addends.is_rounded {
            Digits::rounded(whole)
        } else {
            Digits { whole, ..addends }
        };
        let ty = SqlType::Numeric(digits);
        if !addends.is_uniform {
            return self.sum_with_own_decimals(digits);
        }
        let scale = addends.scale;
        let units = move |addend: Numeric| match addend.scale == scale {
            true => Ok(addend.units),
            false => addend.units_in(MAX_DIGITS, scale, Excess::Refuse),
        };
        let is_wide = addends.precision() > NARROW_DIGITS;
        let operands = vec![self.operand.clone()];
        let mut start = match self.operand.ty {
            _ if is_wide => ExpressionNode::call(operands, WIDE, move |call| {
                call.map(|addend| units(addend).map(i256::from_i128))
            }),
            SqlType::Integer { .. } => {
                ExpressionNode::call(operands, NARROW, |call| call.map(|addend: i64| Ok(i128::from(addend))))
            }
            _ => ExpressionNode::call(operands, NARROW, move |call| call.map(units)),
        };
        if let Some(addend) = self.operand.fixed_point().filter(|addend| addend.scale() == scale) {
            start = start.with_shortcut(move |columns| {
                let units = addend.units(columns)?;
                Some(match is_wide {
                    true => Arc::new(units.unary::<_, Decimal256Type>(i256::from_i128)) as ArrayRef,
                    false => Arc::new(units) as ArrayRef,
                })
            });
        }
        let sum = self.partial(start, Accumulator::Add)?;
        let total = move |units: i256| match units.to_i128().and_then(|units| Numeric::checked(units, scale)) {
            Some(total) => Ok(total),
            None => Numeric::fit(units, scale.into(), Excess::Refuse),
        };
        if is_wide {
            return Ok(ExpressionNode::call(vec![sum], ty, move |call| call.map(total)));
        }
        let state = sum.columns().first().copied();
        let node = ExpressionNode::call(vec![sum], ty, move |call| {
            call.map(|units: i128| total(i256::from_i128(units)))
        });
        Ok(ExpressionNode {
            plain: state
                .and_then(|state| FixedPoint::column(state, scale))
                .map(Plain::Number),
            ..node
        })
    }

    /// The addends are added in the finest units that any could have. The sum has the most decimals that one does have.
    fn sum_with_own_decimals(&mut self, digits: Digits) -> Result<ExpressionNode> {
        let factor = |scale: u32| i256::from_i128(power_of_ten(MAX_DIGITS - scale));
        let finest_units = move |addend: Numeric| Ok(i256::from_i128(addend.units) * factor(addend.scale));
        let sum = self.partial_of(WIDE, Accumulator::Add, move |call| call.map(finest_units))?;
        let greatest = Accumulator::Extreme {
            ty: SqlType::BIGINT,
            wanted: Ordering::Greater,
        };
        let scale = self.partial_of(SqlType::BIGINT, greatest, |call| {
            call.map(|addend: Numeric| Ok(i64::from(addend.scale)))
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
        let sum = self.partial_of(SqlType::Binary, Accumulator::AddFloats, |call| {
            let addends = call.arguments[0].as_primitive::<Float64Type>();
            let offsets = OffsetBuffer::from_repeated_length(size_of::<f64>(), addends.len());
            Ok(Arc::new(BinaryArray::new(
                offsets,
                addends.values().inner().clone(),
                addends.nulls().cloned(),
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
        let fields: [fn(Interval) -> i128; 3] = [
            |addend| addend.months.into(),
            |addend| addend.days.into(),
            |addend| addend.nanos,
        ];
        let mut sum_of = |field: fn(Interval) -> i128| {
            self.partial_of(NARROW, Accumulator::Add, move |call| {
                call.map(|addend| Ok(field(addend)))
            })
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
