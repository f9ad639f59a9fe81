//! The sums of one batch in each of a few groups. Aggregates that have the same addends in memory share them, as
//! `sum(x)` and `avg(x)` do, and all counts.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Decimal128Type, Int64Type};

use crate::expression::{Accumulator, GroupStates, Grouping};
use crate::model::Result;

pub struct Subtotals<'a> {
    groups: Grouping<'a>,
    selections: &'a [Vec<u32>],
    /// The groups that have rows in this batch. A subtotal of 0 would end the null of any other.
    present: UInt32Array,
    /// By the address and the size of the addends, which the batch keeps alive.
    known: HashMap<(*const u8, usize), ArrayRef>,
}

impl<'a> Subtotals<'a> {
    /// Nothing unless the rows of each group are listed.
    pub fn of(groups: Grouping<'a>) -> Option<Self> {
        let selections = groups.selections?;
        let present = (0..groups.count as u32).filter(|group| !selections[*group as usize].is_empty());
        Some(Self {
            groups,
            selections,
            present: UInt32Array::from_iter_values(present),
            known: HashMap::new(),
        })
    }

    /// `addends` are a vector of the batch.
    pub fn add_to(&mut self, sums: &mut dyn GroupStates, addends: &ArrayRef) -> Result<()> {
        let buffer = match (addends.data_type(), addends.null_count()) {
            (DataType::Int64, 0) => addends.as_primitive::<Int64Type>().values().inner(),
            (DataType::Decimal128(..), 0) => addends.as_primitive::<Decimal128Type>().values().inner(),
            _ => return sums.add(addends.as_ref(), &[], self.groups),
        };
        let subtotals = match self.known.entry((buffer.as_ptr(), buffer.len())) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let of_all: ArrayRef = if are_ones(addends) {
                    let counts = self.selections.iter().map(|rows| rows.len() as i64);
                    Arc::new(Int64Array::from_iter_values(counts))
                } else {
                    Accumulator::Add.reduce(addends, self.groups)?
                };
                entry.insert(take(of_all.as_ref(), &self.present, None)?)
            }
        };
        let present: &[u32] = self.present.values();
        sums.add(&**subtotals, &[], Grouping::new(present, self.groups.count))
    }
}

fn are_ones(addends: &ArrayRef) -> bool {
    let Some(counts) = addends.as_primitive_opt::<Int64Type>() else {
        return false;
    };
    // A loop that does not stop early is vectorized.
    counts
        .values()
        .iter()
        .fold(0_i64, |others, count| others | (*count ^ 1))
        == 0
}

#[cfg(test)]
mod tests {
    use arrow::array::Decimal128Array;

    use super::*;

    #[test]
    fn the_same_addends_are_summed_once_and_a_group_without_addends_stays_null() {
        let prices: ArrayRef = Arc::new(Decimal128Array::from(vec![5_i128, 7, 9]));
        let ones: ArrayRef = Arc::new(Int64Array::from(vec![1_i64, 1, 1]));
        let counts: ArrayRef = Arc::new(Int64Array::from(vec![1_i64, 3, 1]));
        let with_null: ArrayRef = Arc::new(Int64Array::from(vec![Some(1_i64), Some(1), None]));
        let by_rows = Grouping::new(&[0, 2, 0], 3);
        let selections = by_rows.rows_of_groups();
        let listed = Grouping {
            selections: Some(selections.as_slice()),
            ..by_rows
        };
        let mut subtotals = Subtotals::of(listed).unwrap();
        for addends in [&prices, &ones, &counts, &with_null, &prices, &ones] {
            let [mut quick, mut plain] = [(); 2].map(|()| {
                let mut sums = Accumulator::Add.in_place(addends.data_type()).unwrap();
                let nulls = arrow::array::new_null_array(addends.data_type(), 3);
                sums.add(nulls.as_ref(), &[], Grouping::new(&[0, 1, 2], 3)).unwrap();
                sums
            });
            subtotals.add_to(&mut *quick, addends).unwrap();
            plain.add(addends.as_ref(), &[], by_rows).unwrap();
            assert_eq!(quick.finish().to_data(), plain.finish().to_data());
        }
        assert_eq!(subtotals.known.len(), 3);
    }
}
