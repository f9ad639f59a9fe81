//! Computes exact numbers as plain integers over whole arrays, with one scale for all rows: in 64 bits, or else in 128.
//!
//! Nothing here fails. Where any value does not fit, there is no result, and the general kernels give theirs or their
//! error.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array, Decimal256Array, Int64Array};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::datatypes::{ArrowNativeType, DataType, Decimal128Type, Decimal256Type, Int64Type, i256};
use chrono::{Datelike, NaiveDate};

use super::values::calendar::DAY;
use super::values::numeric::{MAX_DIGITS, power_of_ten};
use crate::formats::value::parse::cast;
use crate::formats::value::ticks::{self, Tick};
use crate::runtime::cpu;

/// Where the whole has no result, each of its parts is tried again, so it must not be large.
const MAX_TERMS: usize = 16;

/// Gives the argument at a position, as it is stored.
pub type Columns<'a> = &'a dyn Fn(usize) -> Option<ArrayRef>;

/// A number that has `scale` decimals in every row.
pub struct FixedPoint {
    source: Source,
    scale: u32,
    terms: usize,
}

enum Source {
    /// Of integers, or of the units of decimals.
    Column(usize),
    Constant(i128),
    /// A field of the dates or timestamps in a column.
    DateField(usize, fn(NaiveDate) -> i32),
    Arithmetic {
        operator: FixedOperator,
        operands: [Arc<FixedPoint>; 2],
        /// Its result must fit in 64 bits.
        is_integer: bool,
    },
}

#[derive(Clone, Copy)]
pub enum FixedOperator {
    Add,
    Subtract,
    Multiply,
}

impl FixedPoint {
    fn new(source: Source, scale: u32, terms: usize) -> Option<Arc<Self>> {
        (scale <= MAX_DIGITS && terms <= MAX_TERMS).then(|| Arc::new(Self { source, scale, terms }))
    }

    pub fn column(position: usize, scale: u32) -> Option<Arc<Self>> {
        Self::new(Source::Column(position), scale, 1)
    }

    pub fn constant(units: i128, scale: u32) -> Option<Arc<Self>> {
        Self::new(Source::Constant(units), scale, 1)
    }

    pub fn date_field(position: usize, field: fn(NaiveDate) -> i32) -> Option<Arc<Self>> {
        Self::new(Source::DateField(position, field), 0, 1)
    }

    pub fn arithmetic(operator: FixedOperator, operands: [Arc<Self>; 2], is_integer: bool) -> Option<Arc<Self>> {
        let [left, right] = &operands;
        let scale = match operator {
            FixedOperator::Multiply => left.scale + right.scale,
            _ => left.scale.max(right.scale),
        };
        let terms = left.terms + right.terms;
        let source = Source::Arithmetic {
            operator,
            operands,
            is_integer,
        };
        Self::new(source, scale, terms)
    }

    pub fn scale(&self) -> u32 {
        self.scale
    }

    /// Its units where they fit in 64 bits. As everywhere, one value stands for all rows.
    pub fn narrow_units(&self, columns: Columns) -> Option<Int64Array> {
        let Units { values, nulls } = self.evaluate::<i64>(columns)?;
        Some(Int64Array::new(values, nulls))
    }

    pub fn units(&self, columns: Columns) -> Option<Decimal128Array> {
        match self.computed_narrow_units(columns) {
            Some(narrow) => Some(narrow.unary::<_, Decimal128Type>(i128::from)),
            None => self.full_units(columns),
        }
    }

    pub fn wide_units(&self, columns: Columns) -> Option<Decimal256Array> {
        Some(match self.computed_narrow_units(columns) {
            Some(narrow) => narrow.unary::<_, Decimal256Type>(|units| i256::from_i128(units.into())),
            None => self.full_units(columns)?.unary::<_, Decimal256Type>(i256::from_i128),
        })
    }

    /// Nothing for a column, since one of decimals has 128 bits as it is.
    fn computed_narrow_units(&self, columns: Columns) -> Option<Int64Array> {
        match self.source {
            Source::Column(_) => None,
            _ => self.narrow_units(columns),
        }
    }

    fn full_units(&self, columns: Columns) -> Option<Decimal128Array> {
        let Units { values, nulls } = self.evaluate::<i128>(columns)?;
        Some(Decimal128Array::new(values, nulls))
    }

    /// Its values and the other's, in one unit and one type.
    pub fn aligned_with(&self, other: &Self, columns: Columns) -> Option<[ArrayRef; 2]> {
        fn both<W: Word>(left: &FixedPoint, right: &FixedPoint, columns: Columns) -> Option<[ArrayRef; 2]> {
            let scale = left.scale.max(right.scale);
            let left = left.in_scale::<W>(scale, columns)?;
            Some([W::array(left), W::array(right.in_scale::<W>(scale, columns)?)])
        }
        both::<i64>(self, other, columns).or_else(|| both::<i128>(self, other, columns))
    }

    /// `scale` is no smaller than its own.
    fn in_scale<W: Word>(&self, scale: u32, columns: Columns) -> Option<Units<W>> {
        let units = self.evaluate::<W>(columns)?;
        if scale == self.scale {
            return Some(units);
        }
        units.zip(Units::constant(power_of_ten(scale - self.scale))?, W::times)
    }

    fn evaluate<W: Word>(&self, columns: Columns) -> Option<Units<W>> {
        match &self.source {
            Source::Column(position) => Units::of_array(&columns(*position)?),
            Source::Constant(units) => Units::constant(*units),
            Source::DateField(position, field) => Units::of_array(&date_fields(&columns(*position)?, *field)?),
            Source::Arithmetic {
                operator,
                operands: [left, right],
                is_integer,
            } => {
                let operand = |operand: &Self| match operator {
                    FixedOperator::Multiply => operand.evaluate::<W>(columns),
                    _ => operand.in_scale::<W>(self.scale, columns),
                };
                let (left, right) = (operand(left)?, operand(right)?);
                let units = match operator {
                    FixedOperator::Add => left.zip(right, W::plus),
                    FixedOperator::Subtract => left.zip(right, W::minus),
                    FixedOperator::Multiply => left.zip(right, W::times),
                }?;
                let bound = match *is_integer {
                    true => i128::from(i64::MAX),
                    false => power_of_ten(MAX_DIGITS),
                };
                W::are_within(&units.values, bound).then_some(units)
            }
        }
    }
}

/// Whether all lie between `bound` and its negative.
pub fn are_within(values: &[i128], bound: i128) -> bool {
    values.iter().all(|value| value.unsigned_abs() < bound.unsigned_abs())
}

fn date_fields(moments: &ArrayRef, field: fn(NaiveDate) -> i32) -> Option<ArrayRef> {
    let tick = Tick::of(moments.data_type())?;
    let day_ticks = (DAY / tick.nanos) as i64;
    let counts = ticks::counts(moments).ok()?;
    let mut fields = Vec::with_capacity(counts.len());
    for count in counts.values().iter().copied() {
        let days = if day_ticks == 1 {
            count
        } else {
            count.div_euclid(day_ticks)
        };
        let date = NaiveDate::from_epoch_days(i32::try_from(days).ok()?)?;
        if tick.is_infinite(count) || date.year() < 1 {
            return None;
        }
        fields.push(i64::from(field(date)));
    }
    Some(Arc::new(Int64Array::new(fields.into(), counts.nulls().cloned())))
}

/// A value for each row, or one for all. What stands in the place of a null is computed too.
struct Units<W: ArrowNativeType> {
    values: ScalarBuffer<W>,
    nulls: Option<NullBuffer>,
}

impl<W: Word> Units<W> {
    fn constant(units: i128) -> Option<Self> {
        let values = W::of_decimals(&ScalarBuffer::from(vec![units]))?;
        Some(Self { values, nulls: None })
    }

    fn of_array(array: &ArrayRef) -> Option<Self> {
        let values = match array.as_primitive_opt::<Decimal128Type>() {
            Some(decimals) => W::of_decimals(decimals.values())?,
            None if *array.data_type() == DataType::Utf8 => return None,
            None => {
                let integers = cast(array, &DataType::Int64).ok()?;
                W::of_integers(integers.as_primitive::<Int64Type>().values())
            }
        };
        let nulls = array.nulls().cloned();
        Some(Self { values, nulls })
    }

    /// `operation` also says whether it overflows.
    fn zip(self, other: Self, operation: impl Fn(W, W) -> (W, bool)) -> Option<Self> {
        let nulls = NullBuffer::union(self.nulls.as_ref(), other.nulls.as_ref());
        let values = match self.values.len() {
            1 => updated(other.values, &self.values, |right, left| operation(left, right)),
            _ => updated(self.values, &other.values, operation),
        }?;
        Some(Self { values, nulls })
    }
}

/// Each value with its operand, or with the only one. Values that nothing else holds are overwritten, and any others
/// are copied first. Nothing where a result overflows.
fn updated<W: Word>(
    values: ScalarBuffer<W>,
    operands: &[W],
    operation: impl Fn(W, W) -> (W, bool),
) -> Option<ScalarBuffer<W>> {
    let mut values = Vec::<W>::from(values);
    let mut any_overflows = false;
    cpu::dispatch(
        values.as_mut_slice(),
        #[inline(always)]
        |out: &mut [W]| {
            any_overflows = match operands {
                &[only] => update(out.iter_mut().map(|place| (place, only)), operation),
                _ => update(out.iter_mut().zip(operands.iter().copied()), operation),
            };
        },
    );
    (!any_overflows).then(|| values.into())
}

/// Returns whether any result overflows.
#[inline(always)]
fn update<'a, W: Word>(pairs: impl Iterator<Item = (&'a mut W, W)>, operation: impl Fn(W, W) -> (W, bool)) -> bool {
    let mut any_overflows = false;
    for (place, operand) in pairs {
        let (value, overflows) = operation(*place, operand);
        *place = value;
        any_overflows |= overflows;
    }
    any_overflows
}

/// An integer type in which units are computed.
trait Word: ArrowNativeType {
    fn plus(self, other: Self) -> (Self, bool);
    fn minus(self, other: Self) -> (Self, bool);
    fn times(self, other: Self) -> (Self, bool);
    fn of_integers(values: &ScalarBuffer<i64>) -> ScalarBuffer<Self>;
    fn of_decimals(values: &ScalarBuffer<i128>) -> Option<ScalarBuffer<Self>>;
    /// For a bound that all integers of 64 bits may be taken to meet.
    fn are_within(values: &[Self], bound: i128) -> bool;
    fn array(units: Units<Self>) -> ArrayRef;
}

/// Tests of the signs are vectorized, which those of the processor's overflow flag are not.
macro_rules! overflowing_operations {
    () => {
        #[inline]
        fn plus(self, other: Self) -> (Self, bool) {
            let sum = self.wrapping_add(other);
            (sum, ((self ^ sum) & (other ^ sum)) < 0)
        }

        #[inline]
        fn minus(self, other: Self) -> (Self, bool) {
            let difference = self.wrapping_sub(other);
            (difference, ((self ^ other) & (self ^ difference)) < 0)
        }

        #[inline]
        fn times(self, other: Self) -> (Self, bool) {
            self.overflowing_mul(other)
        }
    };
}

impl Word for i64 {
    overflowing_operations!();

    fn of_integers(values: &ScalarBuffer<i64>) -> ScalarBuffer<Self> {
        values.clone()
    }

    fn of_decimals(values: &ScalarBuffer<i128>) -> Option<ScalarBuffer<Self>> {
        // Vector instructions have no lanes of 128 bits, so each value is read as two halves.
        let (values, _) = values.inner().typed_data::<i64>().as_chunks::<2>();
        let mut narrowed = vec![0; values.len()];
        let mut all_fit = false;
        cpu::dispatch(
            narrowed.as_mut_slice(),
            #[inline(always)]
            |out: &mut [i64]| {
                let mut lost_bits = 0_i64;
                for (place, halves) in out.iter_mut().zip(values) {
                    let [mut low, mut high] = *halves;
                    if cfg!(target_endian = "big") {
                        std::mem::swap(&mut low, &mut high);
                    }
                    *place = low;
                    lost_bits |= high ^ (low >> (Self::BITS - 1));
                }
                all_fit = lost_bits == 0;
            },
        );
        all_fit.then(|| narrowed.into())
    }

    fn are_within(_: &[Self], _: i128) -> bool {
        true
    }

    fn array(units: Units<Self>) -> ArrayRef {
        Arc::new(Int64Array::new(units.values, units.nulls))
    }
}

impl Word for i128 {
    overflowing_operations!();

    fn of_integers(values: &ScalarBuffer<i64>) -> ScalarBuffer<Self> {
        values.iter().map(|value| i128::from(*value)).collect()
    }

    fn of_decimals(values: &ScalarBuffer<i128>) -> Option<ScalarBuffer<Self>> {
        Some(values.clone())
    }

    fn are_within(values: &[Self], bound: i128) -> bool {
        are_within(values, bound)
    }

    fn array(units: Units<Self>) -> ArrayRef {
        Arc::new(Decimal128Array::new(units.values, units.nulls))
    }
}
