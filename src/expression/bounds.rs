//! Finds the comparisons in a join's condition by which its pairs can be searched.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, Decimal128Array};
use arrow::datatypes::DataType;

use super::tree::{Comparison, Connective, ExpressionNode, Operation};
use super::types::{Clock, SqlType};
use super::values::calendar::DAY;
use super::values::float::Width;
use super::values::interval::Interval;
use super::values::numeric::Numeric;
use super::{Compiled, compare};
use crate::model::expr::Expr;
use crate::model::side::{Side, Sides};
use crate::model::{Code, Result, limits};

/// Each alternative has an index of its own.
const MAX_ALTERNATIVES: usize = 16;

/// What each side computes of one comparison.
pub type Bound = Sides<BoundEnd>;

/// Every pair that passes the condition meets both bounds of some alternative. It has at least one.
pub struct Alternative {
    /// The right side's value is at most the left side's.
    pub low: Option<Bound>,
    /// The right side's value is at least the left side's.
    pub high: Option<Bound>,
}

/// One side's value in a bound, in a form that sorts as the values do. Where it is not exact, it errs on the side
/// that lets more pairs pass.
pub struct BoundEnd {
    whole: Compiled,
    form: Form,
    errs_upwards: bool,
}

#[derive(Clone)]
enum Form {
    Plain(ExpressionNode),
    /// A sum of values, each times a factor. It is computed in floats.
    Sum(Vec<(ExpressionNode, f64)>),
}

/// The right side's value, then `comparison`, then the left side's.
#[derive(Clone)]
struct Inequality {
    forms: Sides<Form>,
    comparison: Comparison,
}

impl Compiled {
    /// None where every pair has to be tried. `side_of` tells the side of each of the plan's inputs.
    pub fn bounds(&self, side_of: &dyn Fn(usize) -> Side) -> Vec<Alternative> {
        let finder = Finder { whole: self, side_of };
        let conjuncts = self.node.connected(Connective::And);
        let always = finder.inequalities(&self.node);
        let plain = finder.alternative(always.clone());
        if plain
            .as_ref()
            .is_some_and(|bounds| bounds.low.is_some() && bounds.high.is_some())
        {
            return Vec::from_iter(plain);
        }
        let by_branches = |conjunct: &ExpressionNode| {
            let branches = conjunct.connected(Connective::Or);
            if !(2..=MAX_ALTERNATIVES).contains(&branches.len()) {
                return None;
            }
            let alternative = |branch| {
                let own = Some(finder.inequalities(branch)).filter(|own| !own.is_empty())?;
                finder.alternative([own, always.clone()].concat())
            };
            branches.iter().map(alternative).collect::<Option<Vec<_>>>()
        };
        conjuncts
            .iter()
            .find_map(by_branches)
            .unwrap_or_else(|| Vec::from_iter(plain))
    }
}

struct Finder<'a> {
    whole: &'a Compiled,
    side_of: &'a dyn Fn(usize) -> Side,
}

impl Finder<'_> {
    /// The one side whose columns a node reads. One that reads none counts as the left side's.
    fn side(&self, node: &ExpressionNode) -> Option<Side> {
        let exprs = Vec::from_iter(self.whole.columns(node.columns()));
        let reads = |side| {
            exprs
                .iter()
                .any(|expr| expr.reads(&|input| (self.side_of)(input) == side))
        };
        match (reads(Side::Left), reads(Side::Right)) {
            (true, true) => None,
            (false, true) => Some(Side::Right),
            (_, false) => Some(Side::Left),
        }
    }

    /// Those that hold wherever `node` is true.
    fn inequalities(&self, node: &ExpressionNode) -> Vec<Inequality> {
        let mut found = Vec::new();
        for conjunct in node.connected(Connective::And) {
            let (Operation::Compare(comparison, _), [first, second]) = (&conjunct.operation, &*conjunct.operands)
            else {
                continue;
            };
            if *comparison == Comparison::NotEqual {
                continue;
            }
            for (first, comparison, second) in [(first, *comparison, second), (second, comparison.mirrored(), first)] {
                if self.side(first) == Some(Side::Right)
                    && self.side(second) == Some(Side::Left)
                    && !second.columns().is_empty()
                {
                    let forms = Sides {
                        left: Form::Plain(second.clone()),
                        right: Form::Plain(first.clone()),
                    };
                    found.push(Inequality { forms, comparison });
                }
                found.extend(self.of_difference(first, comparison, second).into_iter().flatten());
            }
        }
        found
    }

    /// For `a - b <= c`, `abs(a - b) <= c` and the like, where `a` and `b` are of different sides.
    fn of_difference(
        &self,
        subject: &ExpressionNode,
        comparison: Comparison,
        limit: &ExpressionNode,
    ) -> Option<Vec<Inequality>> {
        let difference = subject.difference.as_ref()?;
        let sides = [
            self.side(&difference.minuend)?,
            self.side(&difference.subtrahend)?,
            self.side(limit)?,
        ];
        if sides[0] == sides[1] || !(limit.ty.is_number() || matches!(limit.ty, SqlType::Interval { .. })) {
            return None;
        }
        // Dates are measured in nanoseconds, and their difference in days.
        let unit = if difference.minuend.ty.clock() == Some(Clock::Date) && limit.ty.is_number() {
            DAY as f64
        } else {
            1.0
        };
        // Brings `a - b + limit_sign * c`, compared with 0, into the form of an inequality.
        let moved = |limit_sign: f64, comparison| {
            let mut sums = Sides::<Vec<(ExpressionNode, f64)>>::default();
            let terms = [
                (&difference.minuend, 1.0),
                (&difference.subtrahend, -1.0),
                (limit, limit_sign * unit),
            ];
            for ((node, factor), side) in terms.into_iter().zip(sides) {
                sums[side].push((node.clone(), if side == Side::Right { factor } else { -factor }));
            }
            Inequality {
                forms: Sides {
                    left: Form::Sum(sums.left),
                    right: Form::Sum(sums.right),
                },
                comparison,
            }
        };
        match (difference.is_absolute, comparison.holds(Ordering::Greater)) {
            (false, _) => Some(vec![moved(-1.0, comparison)]),
            (true, false) => Some(vec![
                moved(-1.0, Comparison::LessOrEqual),
                moved(1.0, Comparison::GreaterOrEqual),
            ]),
            (true, true) => None,
        }
    }

    /// An equality is both bounds, and narrows the most.
    fn alternative(&self, mut inequalities: Vec<Inequality>) -> Option<Alternative> {
        inequalities.sort_by_key(|inequality| inequality.comparison != Comparison::Equal);
        let bound = |excluded: Ordering, greater_side: Side| {
            let forms = &inequalities
                .iter()
                .find(|inequality| !inequality.comparison.holds(excluded))?
                .forms;
            Some(Sides::from_fn(|side| {
                BoundEnd::new(self.whole, forms[side].clone(), side == greater_side)
            }))
        };
        let low = bound(Ordering::Greater, Side::Left);
        let high = bound(Ordering::Less, Side::Right);
        (low.is_some() || high.is_some()).then_some(Alternative { low, high })
    }
}

/// A text follows the middle one of these bytes, so that the other two alone are below and above all texts.
const TEXT_MARKS: [u8; 3] = [0, 1, 2];

impl BoundEnd {
    fn new(whole: &Compiled, form: Form, errs_upwards: bool) -> Self {
        let read = match &form {
            Form::Plain(node) => node.columns(),
            Form::Sum(terms) => terms.iter().flat_map(|(node, _)| node.columns()).collect(),
        };
        Self {
            whole: Compiled {
                read: read.into_iter().collect(),
                ..whole.clone()
            },
            form,
            errs_upwards,
        }
    }

    pub fn arguments(&self) -> impl Iterator<Item = &Expr> {
        self.whole.columns(self.whole.read.iter().copied())
    }

    fn is_text(&self) -> bool {
        matches!(&self.form, Form::Plain(node) if node.ty == SqlType::Text)
    }

    pub fn data_type(&self) -> DataType {
        if self.is_text() {
            DataType::Binary
        } else {
            DataType::Decimal128(limits::DECIMAL_DIGITS, 0)
        }
    }

    /// Another part of the condition may guard against values that fail, so a failure here only bounds nothing.
    pub fn evaluate(&self, arguments: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        let unbounded = if self.errs_upwards { i128::MAX } else { i128::MIN };
        let computed = match &self.form {
            Form::Plain(node) if self.is_text() => self.texts(node, arguments, rows),
            Form::Plain(node) => self.ranks(node, arguments, rows),
            Form::Sum(terms) => self.sums(terms, arguments, rows, unbounded),
        };
        match computed {
            Err(error) if error.code() == Code::BadValue && self.is_text() => {
                let mark = [TEXT_MARKS[if self.errs_upwards { 2 } else { 0 }]];
                Ok(Arc::new(BinaryArray::from_iter_values(vec![mark; rows])))
            }
            Err(error) if error.code() == Code::BadValue => Ok(self.of_places(vec![Some(unbounded); rows])),
            computed => computed,
        }
    }

    fn of_places(&self, places: Vec<Option<i128>>) -> ArrayRef {
        Arc::new(Decimal128Array::from(places).with_data_type(self.data_type()))
    }

    fn texts(&self, node: &ExpressionNode, arguments: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        self.whole
            .collect(node, arguments, rows, &DataType::Binary, |texts, _| {
                let marked = |text: &str| [&TEXT_MARKS[1..2], text.as_bytes()].concat();
                Ok(Arc::new(
                    texts
                        .as_string::<i32>()
                        .iter()
                        .map(|text| text.map(marked))
                        .collect::<BinaryArray>(),
                ))
            })
    }

    fn ranks(&self, node: &ExpressionNode, arguments: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        let mut places = Vec::with_capacity(rows);
        self.whole.each_slice(node, arguments, rows, &mut |values, _| {
            places.extend(compare::ranks(values, &node.ty));
            Ok(())
        })?;
        Ok(self.of_places(places))
    }

    fn sums(
        &self,
        terms: &[(ExpressionNode, f64)],
        arguments: &[ArrayRef],
        rows: usize,
        unbounded: i128,
    ) -> Result<ArrayRef> {
        // For each row, the sum and the sum of the sizes of its terms, on which the error of rounding depends.
        let mut sums = vec![Some((0.0, 0.0)); rows];
        for (node, factor) in terms {
            let mut unfilled = sums.iter_mut();
            self.whole.each_slice(node, arguments, rows, &mut |values, _| {
                for (value, sum) in measures(values, &node.ty).into_iter().zip(&mut unfilled) {
                    *sum = sum
                        .zip(value)
                        .map(|((sum, size), value)| (sum + factor * value, size + (factor * value).abs()));
                }
                Ok(())
            })?;
        }
        // Far more than what the sum and the condition's own subtraction can lose together.
        let has_singles = terms.iter().any(|(node, _)| node.ty == SqlType::Float(Width::Single));
        let slack = 16.0
            * if has_singles {
                f64::from(f32::EPSILON)
            } else {
                f64::EPSILON
            };
        let place = |(sum, size): (f64, f64)| {
            let moved = if self.errs_upwards {
                sum + size * slack
            } else {
                sum - size * slack
            };
            if moved.is_finite() {
                compare::float_rank(moved)
            } else {
                unbounded
            }
        };
        Ok(self.of_places(sums.into_iter().map(|sum| sum.map(place)).collect()))
    }
}

/// Numbers as floats, and times and intervals as their nanoseconds.
fn measures(values: &dyn Array, ty: &SqlType) -> Vec<Option<f64>> {
    match ty {
        SqlType::Integer { .. } => compare::each_value(values, |value: i64| value as f64),
        SqlType::Numeric(_) => compare::each_value(values, Numeric::to_f64),
        SqlType::Float(_) => compare::each_value(values, |value: f64| value),
        SqlType::Moment { .. } => compare::each_value(values, |nanos: i128| nanos as f64),
        SqlType::Interval { .. } => compare::each_value(values, |value: Interval| value.total_nanos() as f64),
        _ => vec![Some(f64::NAN); values.len()],
    }
}
