//! A column as its different values, and each row's position among them.

use std::hash::Hash;

use foldhash::HashMap;

/// A dictionary is given up unless each value stands in this many rows, on average.
const LEAST_REPEATS: usize = 4;
/// It is given up early where fewer than one in ten of this many first rows repeats an earlier one.
const TRIAL_ROWS: usize = 250;
const MOST_TRIAL_VALUES: usize = TRIAL_ROWS * 9 / 10;

pub struct Dictionary<T> {
    pub values: Vec<T>,
    pub codes: Vec<i64>,
}

impl<T: Copy + Eq + Hash> Dictionary<T> {
    /// Nothing where too few values repeat.
    pub fn of(column: impl ExactSizeIterator<Item = T>) -> Option<Self> {
        let most_values = column.len() / LEAST_REPEATS;
        let mut code_of = HashMap::default();
        let mut values = Vec::new();
        let mut codes = Vec::with_capacity(column.len());
        for value in column {
            codes.push(*code_of.entry(value).or_insert_with(|| {
                values.push(value);
                values.len() as i64 - 1
            }));
            if values.len() > most_values || codes.len() == TRIAL_ROWS && values.len() > MOST_TRIAL_VALUES {
                return None;
            }
        }
        Some(Self { values, codes })
    }
}
