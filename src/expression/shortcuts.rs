//! Gives nodes a quicker way to their values, which computes on columns as they are stored. Where it has no result,
//! the node's own kernel is used, so a shortcut changes no value and no error.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Decimal128Array, Int64Array};
use arrow::datatypes::{DataType, Int32Type, TimeUnit};

use super::fixed_point::{Columns, FixedOperator, FixedPoint, are_within};
use super::kernel::{MemoryGrant, numerics};
use super::rows::Rows;
use super::tree::{ExpressionNode, Operation, Plain};
use super::types::{Digits, SqlType};
use super::values::numeric::{Numeric, power_of_ten};
use crate::formats::value::ticks::{self, Tick};
use crate::model::limits;
use crate::runtime::stop::Stop;

/// Larger expressions of constants are left to be evaluated with each batch.
const MAX_FOLDED_NODES: usize = 16;

/// Gives both operands of a comparison in one type that Arrow compares.
pub type Operands = Box<dyn Fn(Columns) -> Option<[ArrayRef; 2]> + Send + Sync>;

impl ExpressionNode {
    pub fn with_shortcut(self, shortcut: impl Fn(Columns) -> Option<ArrayRef> + Send + Sync + 'static) -> Self {
        Self {
            shortcut: Some(Arc::new(shortcut)),
            ..self
        }
    }

    /// Declares that it has this value, which is then how it is computed.
    pub fn computed_as(self, number: Option<Arc<FixedPoint>>) -> Self {
        let Some(number) = number else { return self };
        let is_integer = matches!(self.ty, SqlType::Integer { .. });
        let node = Self {
            plain: Some(Plain::Number(number.clone())),
            ..self
        };
        node.with_shortcut(move |columns| match is_integer {
            true => Some(Arc::new(number.narrow_units(columns)?) as ArrayRef),
            false => Some(numerics(&number.units(columns)?, number.scale())),
        })
    }

    pub fn fixed_point(&self) -> Option<Arc<FixedPoint>> {
        match (&self.plain, &self.ty) {
            (Some(Plain::Number(number)), _) => Some(number.clone()),
            (_, SqlType::Integer { .. }) => FixedPoint::constant(self.value::<i64>()?.into(), 0),
            (_, SqlType::Numeric(_)) => {
                let Numeric { units, scale } = self.value::<Numeric>()?;
                FixedPoint::constant(units, scale)
            }
            _ => None,
        }
    }

    /// The position of the argument whose dates or times it gives.
    pub fn moment_column(&self) -> Option<usize> {
        match self.plain {
            Some(Plain::Moments(position)) => Some(position),
            _ => None,
        }
    }

    /// A constant, where it is arithmetic on constants that does not fail. What is known of its type stays as it is.
    pub fn folded(self) -> Self {
        if self.operands.is_empty() || self.size > MAX_FOLDED_NODES || !self.is_of_small_constants() {
            return self;
        }
        let stop = Stop::default();
        let grant = MemoryGrant::new(limits::RECORD_BYTES, &stop);
        let Ok(value) = self.evaluate(&Rows::all(&[], 1, &grant)) else {
            return self;
        };
        Self {
            size: self.size,
            ..Self::new(Operation::Constant(value), Vec::new(), self.ty)
        }
    }

    fn is_of_small_constants(&self) -> bool {
        let is_small = self.ty.is_number() || matches!(self.ty, SqlType::Moment { .. } | SqlType::Interval { .. });
        is_small
            && !matches!(self.operation, Operation::Column(_))
            && self.operands.iter().all(Self::is_of_small_constants)
    }
}

/// For `+`, `-` and `*` of two integers or two decimals.
pub fn arithmetic(node: ExpressionNode, operator: Option<FixedOperator>) -> ExpressionNode {
    let number = operator.and_then(|operator| {
        let operands = [node.operands[0].fixed_point()?, node.operands[1].fixed_point()?];
        FixedPoint::arithmetic(operator, operands, matches!(node.ty, SqlType::Integer { .. }))
    });
    node.computed_as(number)
}

/// For two nodes that have been brought to one type.
pub fn compared(left: &ExpressionNode, right: &ExpressionNode) -> Option<Operands> {
    if let (Some(left), Some(right)) = (left.fixed_point(), right.fixed_point()) {
        return Some(boxed(move |columns| left.aligned_with(&right, columns)));
    }
    Some(match (left.moment_column(), right.moment_column()) {
        (Some(left), Some(right)) => boxed(move |columns| {
            let (left, right) = (columns(left)?, columns(right)?);
            // The least count of nanoseconds is a time, and so after the count that stands for `-infinity`.
            let has_nanos = matches!(left.data_type(), DataType::Timestamp(TimeUnit::Nanosecond, _));
            (left.data_type() == right.data_type() && !has_nanos).then_some([left, right])
        }),
        (Some(position), None) => {
            let nanos = right.value::<i128>()?;
            boxed(move |columns| with_constant(columns(position)?, nanos))
        }
        (None, Some(position)) => {
            let nanos = left.value::<i128>()?;
            boxed(move |columns| with_constant(columns(position)?, nanos).map(|[right, left]| [left, right]))
        }
        (None, None) => return None,
    })
}

fn boxed(operands: impl Fn(Columns) -> Option<[ArrayRef; 2]> + Send + Sync + 'static) -> Operands {
    Box::new(operands)
}

/// Some moments, and a constant in their type. Nothing unless that is whole ticks, and between the infinities.
fn with_constant(moments: ArrayRef, nanos: i128) -> Option<[ArrayRef; 2]> {
    let tick = Tick::of(moments.data_type())?;
    let count = i64::try_from(nanos / tick.nanos).ok()?;
    if nanos % tick.nanos != 0 || count.unsigned_abs() >= tick.infinity.unwrap_or(i64::MAX).unsigned_abs() {
        return None;
    }
    let constant = ticks::from_counts(Int64Array::from(vec![count]), moments.data_type()).ok()?;
    Some([moments, constant])
}

/// Units of the scale of `digits` as a column of the type `data`, where all of them fit.
pub fn exported(units: Decimal128Array, digits: Digits, data: &DataType) -> Option<ArrayRef> {
    if !are_within(units.values(), power_of_ten(digits.precision())) {
        return None;
    }
    if *data == DataType::Int32 && digits.scale == 0 && digits.precision() <= i32::MAX.ilog10() {
        return Some(Arc::new(units.unary::<_, Int32Type>(|units| units as i32)));
    }
    let own_type = DataType::Decimal128(digits.precision() as u8, digits.scale as i8);
    (*data == own_type).then(|| Arc::new(units.with_data_type(own_type)) as ArrayRef)
}

#[cfg(test)]
mod tests {
    use arrow::array::{ArrayData, Date32Array, Int32Array, TimestampMicrosecondArray, TimestampNanosecondArray};
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;
    use sqlparser::ast::Ident;

    use super::*;
    use crate::expression::{Argument, Compiled, Resolver};
    use crate::model::expr::{Expr, ExprKind};
    use crate::model::params::Params;
    use crate::model::{Result, Type};

    const NAMES: [&str; 9] = ["big", "small", "price", "rate", "fine", "due", "paid", "seen", "ticked"];

    struct Table {
        columns: Vec<ArrayRef>,
        params: Params,
    }

    impl Resolver for Table {
        fn params(&self) -> &Params {
            &self.params
        }

        fn column(&self, parts: &[Ident]) -> Result<Expr> {
            let position = NAMES.iter().position(|name| *name == parts[0].value).unwrap();
            let ty = Type::native(self.columns[position].data_type().clone());
            Ok(Expr::column(0, position, &ty))
        }

        fn in_aggregate(&self) -> Option<&dyn Resolver> {
            Some(self)
        }

        fn is_in_statement(&self) -> bool {
            false
        }
    }

    impl Table {
        /// Most values are small, and some are at the edge of their type.
        fn random(seed: u64) -> Self {
            let mut rng = fastrand::Rng::with_seed(seed);
            let rows = rng.usize(1..5);
            let mut values = |unit: i128, edge: i128| {
                Vec::from_iter((0..rows).map(|_| match rng.u8(..24) {
                    0..3 => None,
                    3 => Some(edge),
                    4 => Some(-edge),
                    _ => Some(rng.i128(-3..4) * unit),
                }))
            };
            let decimals = |values: Vec<Option<i128>>, precision: u8, scale: i8| -> ArrayRef {
                Arc::new(Decimal128Array::from(values).with_data_type(DataType::Decimal128(precision, scale)))
            };
            let longs = |values: Vec<Option<i128>>| Vec::from_iter(values.into_iter().map(|v| v.map(|v| v as i64)));
            let ints = |values: Vec<Option<i128>>| Vec::from_iter(values.into_iter().map(|v| v.map(|v| v as i32)));
            let (long, int) = (i128::from(i64::MAX), i128::from(i32::MAX));
            let columns: Vec<ArrayRef> = vec![
                Arc::new(Int64Array::from(longs(values(1, long)))),
                Arc::new(Int32Array::from(ints(values(1, int)))),
                decimals(values(50, power_of_ten(15) - 1), 15, 2),
                decimals(values(5, 999), 3, 3),
                decimals(values(power_of_ten(18) / 2, power_of_ten(38) - 1), 38, 18),
                Arc::new(Date32Array::from(ints(values(1, int)))),
                Arc::new(Date32Array::from(ints(values(200, 800_000)))),
                Arc::new(TimestampMicrosecondArray::from(longs(values(43_200_000_000, long)))),
                Arc::new(TimestampNanosecondArray::from(longs(values(43_200_000_000_000, long)))),
            ];
            Self {
                columns,
                params: Params::default(),
            }
        }

        fn compile(&self, sql: &str) -> Compiled {
            let expr = crate::expression::bind(sql, "", self).unwrap();
            let ExprKind::Expression(expression) = &expr.kind else {
                unreachable!("{sql} is no name")
            };
            Compiled::new(expression, &Stop::default()).unwrap()
        }

        /// The states of an aggregate or else the values, with shortcuts and without.
        fn both_ways(&self, sql: &str) -> [Result<ArrayData, String>; 2] {
            let whole = self.compile(sql);
            let state = whole.arguments().find_map(|argument| match argument {
                Argument::State(state) => Some(state),
                Argument::Expr(_) => None,
            });
            let quick = state.as_ref().map_or(whole.clone(), |state| whole.partial(state).start);
            let general = Compiled {
                node: without_shortcuts(&quick.node),
                ..quick.clone()
            };
            let arguments = Vec::from_iter(quick.arguments().map(|argument| match argument {
                Argument::Expr(Expr {
                    kind: ExprKind::Column { column, .. },
                    ..
                }) => self.columns[*column].clone(),
                _ => unreachable!("only columns are read"),
            }));
            let rows = self.columns[0].len();
            [quick, general].map(|compiled| {
                let array = match state {
                    Some(_) => compiled.states(&arguments, rows),
                    None => compiled.values(&arguments, rows),
                };
                array.map(|array| array.to_data()).map_err(|error| error.to_string())
            })
        }
    }

    fn without_shortcuts(node: &ExpressionNode) -> ExpressionNode {
        ExpressionNode {
            operands: node.operands.iter().map(without_shortcuts).collect(),
            plain: None,
            shortcut: None,
            ..node.clone()
        }
    }

    fn number() -> impl Strategy<Value = String> {
        let leaves = vec![
            "big",
            "small",
            "price",
            "rate",
            "fine",
            "1",
            "0.50",
            "-big",
            "-price",
            "CASE WHEN small > 0 THEN -big ELSE big * big END",
            "coalesce(big, small * big)",
            "4611686018427387904",
            "extract(year FROM due)",
            "extract(week FROM paid)",
            "extract(day FROM seen)",
            "extract(dow FROM ticked)",
        ];
        let leaf = select(leaves).prop_map(|leaf| format!("({leaf})"));
        leaf.prop_recursive(3, 8, 2, |inner| {
            let terms = (inner.clone(), select(vec!["+", "-", "*"]), inner);
            terms.prop_map(|(left, operator, right)| format!("({left} {operator} {right})"))
        })
    }

    fn comparison() -> impl Strategy<Value = String> {
        let moments = vec![
            "due",
            "paid",
            "seen",
            "ticked",
            "DATE '1970-01-02'",
            "TIMESTAMP '1970-01-01 12:00:00'",
            "DATE 'infinity'",
            "TIMESTAMP '-infinity'",
            "DATE '1970-01-03' - INTERVAL '1 day'",
        ];
        let moment = select(moments).prop_map(String::from);
        let operands = prop_oneof![(number(), number()), (moment.clone(), moment)];
        (operands, select(vec!["=", "<>", "<", "<=", ">", ">="]))
            .prop_map(|((left, right), operator)| format!("{left} {operator} {right}"))
    }

    proptest! {
        #[test]
        fn shortcuts_give_the_values_and_the_errors_of_the_kernels(
            seed in any::<u64>(),
            number in number(),
            tests in vec(comparison(), 3),
        ) {
            let table = Table::random(seed);
            let condition = format!("{} AND ({} OR {})", tests[0], tests[1], tests[2]);
            let calls = ["sum", "count", "max"].map(|name| format!("{name}({number})"));
            for sql in [&number, &format!("{number}::text"), &tests[0], &condition].into_iter().chain(&calls) {
                let [quick, general] = table.both_ways(sql);
                prop_assert_eq!(quick, general, "{}", sql);
            }
        }

        #[test]
        fn a_short_list_gives_what_its_comparisons_do(
            seed in any::<u64>(),
            items in vec(select(vec!["-1", "0", "2", "NULL"]), 2..5),
        ) {
            let table = Table::random(seed);
            let comparisons = Vec::from_iter(items.iter().map(|item| format!("big = {item}"))).join(" OR ");
            let [listed, _] = table.both_ways(&format!("big IN ({})", items.join(", ")));
            let [_, compared] = table.both_ways(&comparisons);
            prop_assert_eq!(listed, compared);
        }
    }

    #[test]
    fn only_what_cannot_fail_counts_as_cheap() {
        let table = Table::random(0);
        for (sql, is_cheap) in [
            ("price * (1 - rate) > small + 1", true),
            ("substring('abc' FROM small FOR 2) IN ('a', 'b')", true),
            ("substring('abc' FROM 1 FOR small) = 'a'", false),
            ("due <= DATE '1998-12-01' - INTERVAL '90' day (3)", true),
            ("price * price * price > 0", false),
            ("small * small > 0", false),
            ("big + 1 > 0", false),
            ("price / 2 > 0", false),
        ] {
            assert_eq!(table.compile(sql).is_cheap(), is_cheap, "{sql}");
        }
    }

    #[test]
    fn usual_arithmetic_and_filters_have_a_shortcut() {
        let table = Table::random(0);
        for sql in [
            "price * (1 - rate)",
            "extract(year FROM due)",
            "price < 24",
            "due < paid",
            "due < DATE '1994-01-01' + INTERVAL '1 year'",
        ] {
            assert!(table.compile(sql).node.shortcut.is_some(), "{sql}");
        }
    }
}
