//! Gives the values of a bound their places on one line of integers.

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray};
use arrow::datatypes::Decimal128Type;

pub enum Scale {
    /// The values are integers already.
    Integers,
    /// No fixed count of bytes tells all texts apart, so each is placed among those of the build side.
    Texts { texts: BinaryArray, sorted_rows: Vec<u32> },
}

impl Scale {
    pub fn new(build_values: &ArrayRef) -> Self {
        let Some(texts) = build_values.as_binary_opt::<i32>() else {
            return Self::Integers;
        };
        let mut sorted_rows: Vec<_> = (0..texts.len() as u32)
            .filter(|row| texts.is_valid(*row as usize))
            .collect();
        sorted_rows.sort_unstable_by_key(|row| texts.value(*row as usize));
        sorted_rows.dedup_by_key(|row| texts.value(*row as usize));
        Self::Texts {
            texts: texts.clone(),
            sorted_rows,
        }
    }

    /// Nothing for a null.
    pub fn places(&self, values: &ArrayRef) -> Vec<Option<i128>> {
        let Self::Texts { texts, sorted_rows } = self else {
            return values.as_primitive::<Decimal128Type>().iter().collect();
        };
        // The build side's own texts have the odd places, and those between two of them the even ones.
        let place = |text: &[u8]| match sorted_rows.binary_search_by_key(&text, |row| texts.value(*row as usize)) {
            Ok(position) => 2 * position as i128 + 1,
            Err(position) => 2 * position as i128,
        };
        values.as_binary::<i32>().iter().map(|text| text.map(place)).collect()
    }
}
