//! Chooses each row's value from one of two arrays, for `CASE` and `coalesce` of values that have a fixed size.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, PrimitiveArray};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::{ArrowPrimitiveType, DataType, Decimal128Type, Decimal256Type, Float64Type, Int64Type};

/// `chosen` in the rows that are set, and `other` in the rest. Each has a value for every row, or one for all.
pub fn blend(rows: &BooleanBuffer, chosen: &ArrayRef, other: &ArrayRef) -> Option<ArrayRef> {
    match chosen.data_type() {
        DataType::Int64 => blend_as::<Int64Type>(rows, chosen, other),
        DataType::Float64 => blend_as::<Float64Type>(rows, chosen, other),
        DataType::Decimal128(..) => blend_as::<Decimal128Type>(rows, chosen, other),
        DataType::Decimal256(..) => blend_as::<Decimal256Type>(rows, chosen, other),
        _ => None,
    }
}

fn blend_as<T: ArrowPrimitiveType>(rows: &BooleanBuffer, chosen: &ArrayRef, other: &ArrayRef) -> Option<ArrayRef> {
    let (chosen, other) = (chosen.as_primitive_opt::<T>()?, other.as_primitive_opt::<T>()?);
    let mut values = match &other.values()[..] {
        [only] => vec![*only; rows.len()],
        all => all.to_vec(),
    };
    let stride = usize::from(chosen.len() > 1);
    for row in rows.set_indices() {
        values[row] = chosen.values()[row * stride];
    }
    let present = |array: &PrimitiveArray<T>| match array.nulls().filter(|nulls| nulls.null_count() > 0) {
        None => BooleanBuffer::new_set(rows.len()),
        Some(nulls) if nulls.len() == 1 => BooleanBuffer::new_unset(rows.len()),
        Some(nulls) => nulls.inner().clone(),
    };
    let nulls = (chosen.null_count() + other.null_count() > 0)
        .then(|| NullBuffer::new(&(rows & &present(chosen)) | &(&!rows & &present(other))));
    Some(Arc::new(PrimitiveArray::<T>::new(values.into(), nulls)))
}

#[cfg(test)]
mod tests {
    use arrow::array::Int64Array;
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn each_row_has_the_value_or_the_null_of_its_side(
            rows in vec(any::<(bool, [Option<i64>; 2])>(), 2..80),
            are_constant in any::<[bool; 2]>(),
        ) {
            let side = |side: usize| -> ArrayRef {
                let all = Int64Array::from_iter(rows.iter().map(|(_, values)| values[side]));
                Arc::new(all.slice(1, if are_constant[side] { 1 } else { rows.len() - 1 }))
            };
            let mask = BooleanBuffer::from_iter(rows[1..].iter().map(|(is_chosen, _)| *is_chosen));
            let expected = Int64Array::from_iter(rows[1..].iter().map(|(is_chosen, values)| {
                let side = usize::from(!is_chosen);
                if are_constant[side] { rows[1].1[side] } else { values[side] }
            }));
            let blended = blend(&mask, &side(0), &side(1)).unwrap();
            prop_assert_eq!(blended.as_primitive::<Int64Type>(), &expected);
        }
    }
}
