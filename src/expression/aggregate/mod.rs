//! Aggregates. Each is one or more *partial aggregates*, and a node that makes its value of theirs.
//!
//! A partial aggregate gives every row a *state*, and its [`Accumulator`] makes one state of several. A null state
//! counts for nothing.

mod collect;
mod ordered_set;
mod syntax;
mod variance;

use std::cmp::Ordering;
use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, Int64Array};
use arrow::buffer::{NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow::compute::SortOptions;
use arrow::datatypes::{ArrowPrimitiveType, Decimal128Type, Decimal256Type, Float64Type, i256};

pub use self::syntax::ParsedCall;
use super::accumulator::Accumulator;
use super::arithmetic::{self, Arithmetic};
use super::call::Call;
use super::fixed_point::FixedPoint;
use super::operators;
use super::tree::{ExpressionNode, Operation, Plain};
use super::types::{Clock, Digits, SqlType, invalid};
use super::values::float_sum::FloatSum;
use super::values::interval::Interval;
use super::values::numeric::{Excess, MAX_DIGITS, Numeric, power_of_ten};
use super::values::out_of_range;
use crate::model::Result;
use crate::model::doubt::Use;
use crate::model::operator::ORDERED_SETS;

/// All but the [`ORDERED_SETS`].
pub const NAMES: [&str; 19] = [
    "count",
    "sum",
    "avg",
    "min",
    "max",
    "any_value",
    "bool_and",
    "every",
    "bool_or",
    "variance",
    "var_samp",
    "var_pop",
    "stddev",
    "stddev_samp",
    "stddev_pop",
    "string_agg",
    "array_agg",
    "collect_list",
    "collect_set",
];

/// A count, and so what a sum has more than its addends. It only settles how many decimals a result has room for.
const COUNT_DIGITS: u32 = 12;
/// Ten billion numbers of this many digits add up within 128 bits.
const NARROW_DIGITS: u32 = 28;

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

fn is_variance(name: &str) -> bool {
    name.starts_with("var") || name.starts_with("stddev")
}

pub struct AggregateCall<'a> {
    pub name: &'a str,
    pub arguments: Vec<ExpressionNode>,
    pub order: Vec<(ExpressionNode, SortOptions)>,
    pub is_distinct: bool,
    pub filter: Option<ExpressionNode>,
}

/// Takes a partial aggregate, and gives the position of the argument in which a group's state will be.
type Register<'a> = &'a mut dyn FnMut(PartialAggregate) -> Result<usize>;

impl AggregateCall<'_> {
    pub fn bind(mut self, register: Register) -> Result<ExpressionNode> {
        if self.order.iter().any(|(key, _)| key.ty.is_json()) {
            return Err(invalid(
                "JSON has no order. Take a part of it with ->>, or cast it to text.",
            ));
        }
        let operand = match self.order.first() {
            Some((key, _)) if ORDERED_SETS.contains(&self.name) => Some(key),
            _ => self.arguments.first(),
        };
        let every_row = || ExpressionNode::constant(true, SqlType::Boolean);
        let operand = operand.cloned().unwrap_or_else(every_row);
        let operand = operand.clone().cast(&operand.ty.settled())?;
        operand.admit(Use::Aggregate)?;
        let operand = match self.name {
            "count" => operand.admit(Use::NullTest).map(|()| operand),
            "sum" | "avg" if operand.ty.clock() == Some(Clock::Time) => operand.cast(&SqlType::INTERVAL),
            "sum" | "avg" | "median" | "percentile_cont" => operand.valued(Use::Arithmetic),
            name if is_variance(name) => operand.valued(Use::Arithmetic),
            _ => Ok(operand),
        }?;
        self.is_distinct |= self.name == "collect_set";
        if self.name.starts_with("collect_") || self.name == "string_agg" && !self.order.is_empty() {
            self.skip_nulls(operand.clone())?;
        }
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
            "any_value" => partials.any_value(),
            "bool_and" | "every" => partials.extreme(operand.condition()?, Ordering::Less),
            "bool_or" => partials.extreme(operand.condition()?, Ordering::Greater),
            name if is_variance(name) => partials.variance(),
            "median" => partials.median(),
            "percentile_cont" => partials.continuous_percentile(),
            "percentile_disc" => partials.discrete_percentile(),
            "mode" => partials.mode(),
            "string_agg" => partials.text(),
            "array_agg" => partials.list(operand),
            _ => partials.list_or_empty(),
        };
        bound.map_err(|error| error.within(self.name))
    }

    /// A list would have them as items.
    fn skip_nulls(&mut self, operand: ExpressionNode) -> Result<()> {
        // Words for null are values here, as they are for the aggregates that skip nulls by themselves.
        let is_null = operators::is_null(ExpressionNode { cells: None, ..operand })?;
        self.filter = Some(self.filtered(operators::not(is_null)?));
        Ok(())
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

    /// The least as it is stored, which is the same in every run and depends on no reading.
    fn any_value(&mut self) -> Result<ExpressionNode> {
        let mut stored = self.operand.clone();
        let cells = stored.cells.take();
        Ok(ExpressionNode {
            cells,
            ..self.extreme(stored, Ordering::Less)?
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
                Some(match is_wide {
                    true => Arc::new(addend.wide_units(columns)?) as ArrayRef,
                    false => Arc::new(addend.units(columns)?) as ArrayRef,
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
        let scale = self.most_decimals()?;
        let total = move |units: i256, scale: i64| Numeric::fit(units / factor(scale as u32), scale, digits.excess());
        Ok(ExpressionNode::call(
            vec![sum, scale],
            SqlType::Numeric(digits),
            move |call| call.map2(total),
        ))
    }

    /// Of any value of the operand, which is a `numeric`.
    fn most_decimals(&mut self) -> Result<ExpressionNode> {
        let greatest = Accumulator::Extreme {
            ty: SqlType::BIGINT,
            wanted: Ordering::Greater,
        };
        self.partial_of(SqlType::BIGINT, greatest, |call| {
            call.map(|value: Numeric| Ok(i64::from(value.scale)))
        })
    }

    /// The parts of the exact sum.
    fn float_sum(&mut self) -> Result<ExpressionNode> {
        self.partial_of(SqlType::Binary, Accumulator::AddFloats, |call| {
            let addends = call.arguments[0].as_primitive::<Float64Type>();
            let offsets = OffsetBuffer::from_repeated_length(size_of::<f64>(), addends.len());
            Ok(Arc::new(BinaryArray::new(
                offsets,
                addends.values().inner().clone(),
                addends.nulls().cloned(),
            )))
        })
    }

    /// The sum is divided before it has to fit, so that any floats have an average.
    fn float_sum_over(&mut self, divisor: ExpressionNode) -> Result<ExpressionNode> {
        let sum = self.float_sum()?;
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
