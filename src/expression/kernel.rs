//! How a function of single values is applied to arrays of them, within a bound on memory.
//!
//! While an expression is evaluated, each type has one Arrow layout (see [`layout`]). An array of length 1
//! stands for that value in every row.

use std::borrow::Cow;
use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryBuilder, BooleanArray, Decimal128Array, ListArray, ListBuilder, NullBufferBuilder,
    PrimitiveArray, StringArray, StringBuilder, UInt32Array, new_null_array,
};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::{ArrowPrimitiveType, DataType, Decimal128Type, Decimal256Type, Float64Type, Int64Type, i256};

use super::types::SqlType;
use super::values::interval::Interval;
use super::values::numeric::Numeric;
use crate::formats::arrays;
use crate::model::{Code, Result};
use crate::runtime::stop::Stop;

/// The decimal layouts serve as plain 128 and 256 bits. Their precision and scale mean nothing.
pub fn layout(ty: &SqlType) -> DataType {
    match ty {
        SqlType::Null => DataType::Null,
        SqlType::Literal | SqlType::Text | SqlType::Json { .. } => DataType::Utf8,
        SqlType::Boolean => DataType::Boolean,
        SqlType::Integer { .. } => DataType::Int64,
        SqlType::Float(_) => DataType::Float64,
        SqlType::Binary => DataType::Binary,
        SqlType::Moment { .. } => Decimal128Type::DATA_TYPE,
        SqlType::Numeric(_) | SqlType::Interval { .. } => Decimal256Type::DATA_TYPE,
        SqlType::List(item) => DataType::new_list(layout(item), true),
        SqlType::Stored(data) => data.clone(),
    }
}

/// The memory that one evaluation may hold, and the way to stop it.
pub struct MemoryGrant<'a> {
    free_bytes: Cell<usize>,
    stop: &'a Stop,
}

impl<'a> MemoryGrant<'a> {
    pub fn new(bytes: usize, stop: &'a Stop) -> Self {
        Self {
            free_bytes: Cell::new(bytes),
            stop,
        }
    }

    /// Fails with `too_large`, upon which a batch is tried again in halves.
    #[inline]
    pub fn afford(&self, bytes: usize) -> Result<()> {
        if bytes > self.free_bytes.get() {
            return Err(Code::TooLarge.because("An expression makes a value larger than 16 MiB. Make it smaller."));
        }
        Ok(())
    }

    /// Counts an array as held, until the [`Self::scope`] around this call ends.
    pub fn hold(&self, array: &dyn Array) -> Result<()> {
        let bytes = arrays::bytes(array, 0..array.len());
        self.afford(bytes)?;
        self.free_bytes.set(self.free_bytes.get() - bytes);
        Ok(())
    }

    pub fn scope<T>(&self, work: impl FnOnce() -> T) -> T {
        let before = self.free_bytes.get();
        let made = work();
        self.free_bytes.set(before);
        made
    }

    #[inline]
    pub fn check_stop(&self) -> Result<()> {
        self.stop.check()
    }

    /// The array with a value for each of `rows` rows.
    pub fn broadcast(&self, array: &ArrayRef, rows: usize) -> Result<ArrayRef> {
        if array.len() == rows {
            return Ok(array.clone());
        }
        debug_assert_eq!(array.len(), 1);
        self.afford(arrays::bytes(array, 0..1).saturating_mul(rows))?;
        Ok(arrow::compute::take(array, &UInt32Array::from_value(0, rows), None)?)
    }
}

/// A Rust type as which a function takes an argument.
pub trait Argument<'a>: Sized {
    fn reader(array: &'a dyn Array) -> impl Fn(usize) -> Self;
}

/// A Rust type in which a function gives its result.
pub trait RowResult: Sized {
    type Builder;

    fn builder(rows: usize) -> Self::Builder;
    fn push(builder: &mut Self::Builder, value: Option<Self>);
    /// The bytes so far, where values have no fixed size.
    fn held_bytes(_builder: &Self::Builder) -> usize {
        0
    }
    fn finish(builder: Self::Builder) -> ArrayRef;
}

/// Values of a fixed size. Arrow's builders note for each that it is not null, which takes longer than most functions.
pub struct FixedSizeBuilder<T> {
    values: Vec<T>,
    /// It reaches only to the last null.
    nulls: NullBufferBuilder,
}

impl<T: Default> FixedSizeBuilder<T> {
    fn new(rows: usize) -> Self {
        Self {
            values: Vec::with_capacity(rows),
            nulls: NullBufferBuilder::new(rows),
        }
    }

    #[inline(always)]
    fn push(&mut self, value: Option<T>) {
        match value {
            Some(value) => self.values.push(value),
            None => self.push_null(),
        }
    }

    fn push_null(&mut self) {
        self.nulls.append_n_non_nulls(self.values.len() - self.nulls.len());
        self.nulls.append_null();
        self.values.push(T::default());
    }

    fn finish(mut self) -> (Vec<T>, Option<NullBuffer>) {
        self.nulls.append_n_non_nulls(self.values.len() - self.nulls.len());
        (self.values, self.nulls.finish())
    }
}

macro_rules! fixed_size {
    ($rust:ty, $arrow:ty, $read:expr, $write:expr) => {
        impl<'a> Argument<'a> for $rust {
            fn reader(array: &'a dyn Array) -> impl Fn(usize) -> Self {
                let values: &[_] = array.as_primitive::<$arrow>().values();
                move |row| $read(values[row])
            }
        }

        impl RowResult for $rust {
            type Builder = FixedSizeBuilder<<$arrow as ArrowPrimitiveType>::Native>;

            fn builder(rows: usize) -> Self::Builder {
                FixedSizeBuilder::new(rows)
            }

            #[inline(always)]
            fn push(builder: &mut Self::Builder, value: Option<Self>) {
                builder.push(value.map($write));
            }

            fn finish(builder: Self::Builder) -> ArrayRef {
                let (values, nulls) = builder.finish();
                Arc::new(PrimitiveArray::<$arrow>::new(values.into(), nulls))
            }
        }
    };
}

fixed_size!(i64, Int64Type, std::convert::identity, std::convert::identity);
fixed_size!(f64, Float64Type, std::convert::identity, std::convert::identity);
fixed_size!(i128, Decimal128Type, std::convert::identity, std::convert::identity);
fixed_size!(i256, Decimal256Type, std::convert::identity, std::convert::identity);
fixed_size!(
    Numeric,
    Decimal256Type,
    |encoded: i256| {
        let (units, scale) = encoded.to_parts();
        Numeric {
            units: units as i128,
            scale: scale as u32,
        }
    },
    encode_numeric
);
fixed_size!(
    Interval,
    Decimal256Type,
    |encoded: i256| {
        let (nanos, calendar) = encoded.to_parts();
        Interval {
            months: (calendar >> 32) as i32,
            days: calendar as i32,
            nanos: nanos as i128,
        }
    },
    |value: Interval| {
        i256::from_parts(
            value.nanos as u128,
            i128::from(value.months) << 32 | i128::from(value.days as u32),
        )
    }
);

fn encode_numeric(value: Numeric) -> i256 {
    i256::from_parts(value.units as u128, value.scale.into())
}

/// Units of one scale, in the layout of a `numeric`.
pub fn numerics(units: &Decimal128Array, scale: u32) -> ArrayRef {
    Arc::new(units.unary::<_, Decimal256Type>(|units| encode_numeric(Numeric { units, scale })))
}

impl<'a> Argument<'a> for bool {
    fn reader(array: &'a dyn Array) -> impl Fn(usize) -> Self {
        let values: &BooleanArray = array.as_boolean();
        move |row| values.value(row)
    }
}

impl RowResult for bool {
    type Builder = FixedSizeBuilder<Self>;

    fn builder(rows: usize) -> Self::Builder {
        FixedSizeBuilder::new(rows)
    }

    #[inline(always)]
    fn push(builder: &mut Self::Builder, value: Option<Self>) {
        builder.push(value);
    }

    fn finish(builder: Self::Builder) -> ArrayRef {
        let (values, nulls) = builder.finish();
        let values = BooleanBuffer::collect_bool(values.len(), |row| values[row]);
        Arc::new(BooleanArray::new(values, nulls))
    }
}

impl<'a> Argument<'a> for &'a str {
    fn reader(array: &'a dyn Array) -> impl Fn(usize) -> Self {
        let values: &StringArray = array.as_string();
        move |row| values.value(row)
    }
}

impl<'a> Argument<'a> for &'a [u8] {
    fn reader(array: &'a dyn Array) -> impl Fn(usize) -> Self {
        let values = array.as_binary::<i32>();
        move |row| values.value(row)
    }
}

/// A list, as the positions of its items among the array's values.
impl<'a> Argument<'a> for Range<usize> {
    fn reader(array: &'a dyn Array) -> impl Fn(usize) -> Self {
        let lists: &ListArray = array.as_list();
        move |row| lists.offsets()[row] as usize..lists.offsets()[row + 1] as usize
    }
}

/// The position of a value of any type in its array.
impl<'a> Argument<'a> for usize {
    fn reader(_: &'a dyn Array) -> impl Fn(usize) -> Self {
        std::convert::identity
    }
}

macro_rules! built_by {
    ($rust:ty, $builder:ty, $new:expr, $held:expr) => {
        impl RowResult for $rust {
            type Builder = $builder;

            fn builder(rows: usize) -> Self::Builder {
                $new(rows)
            }

            #[inline(always)]
            fn push(builder: &mut Self::Builder, value: Option<Self>) {
                builder.append_option(value);
            }

            fn held_bytes(builder: &Self::Builder) -> usize {
                $held(builder)
            }

            fn finish(mut builder: Self::Builder) -> ArrayRef {
                Arc::new(builder.finish())
            }
        }
    };
}

fn text_builder(rows: usize) -> StringBuilder {
    StringBuilder::with_capacity(rows, 0)
}

fn text_bytes(builder: &StringBuilder) -> usize {
    builder.values_slice().len()
}

fn list_builder(rows: usize) -> ListBuilder<StringBuilder> {
    ListBuilder::with_capacity(text_builder(rows), rows)
}

fn list_bytes(builder: &ListBuilder<StringBuilder>) -> usize {
    text_bytes(builder.values_ref()) + size_of_val(builder.values_ref().offsets_slice())
}

built_by!(&str, StringBuilder, text_builder, text_bytes);
built_by!(String, StringBuilder, text_builder, text_bytes);
built_by!(Cow<'_, str>, StringBuilder, text_builder, text_bytes);
built_by!(
    Vec<u8>,
    BinaryBuilder,
    |rows| BinaryBuilder::with_capacity(rows, 0),
    |builder: &BinaryBuilder| { builder.values_slice().len() }
);
built_by!(Vec<Option<&str>>, ListBuilder<StringBuilder>, list_builder, list_bytes);
built_by!(
    Vec<Option<String>>,
    ListBuilder<StringBuilder>,
    list_builder,
    list_bytes
);

/// A result that may be null.
impl<T: RowResult> RowResult for Option<T> {
    type Builder = T::Builder;

    fn builder(rows: usize) -> Self::Builder {
        T::builder(rows)
    }

    #[inline(always)]
    fn push(builder: &mut Self::Builder, value: Option<Self>) {
        T::push(builder, value.flatten());
    }

    fn held_bytes(builder: &Self::Builder) -> usize {
        T::held_bytes(builder)
    }

    fn finish(builder: Self::Builder) -> ArrayRef {
        T::finish(builder)
    }
}

pub fn constant<T: RowResult>(value: T) -> ArrayRef {
    let mut builder = T::builder(1);
    T::push(&mut builder, Some(value));
    T::finish(builder)
}

pub fn nulls(ty: &SqlType, rows: usize) -> ArrayRef {
    new_null_array(&layout(ty), rows)
}

#[cfg(test)]
mod tests {
    use arrow::array::Int64Array;
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn built<T: RowResult + Copy>(values: &[Option<T>]) -> ArrayRef {
        let mut builder = T::builder(values.len());
        values.iter().for_each(|value| T::push(&mut builder, *value));
        T::finish(builder)
    }

    proptest! {
        #[test]
        fn nulls_stay_in_their_rows(numbers in vec(any::<Option<i64>>(), 0..80), truths in vec(any::<Option<bool>>(), 0..80)) {
            let (built_numbers, built_truths) = (built::<i64>(&numbers), built::<bool>(&truths));
            prop_assert_eq!(built_numbers.as_primitive::<Int64Type>(), &Int64Array::from(numbers));
            prop_assert_eq!(built_truths.as_boolean(), &BooleanArray::from(truths));
        }
    }
}
