//! The rows of a block that are to be decoded, and the loops that pick them.

use arrow::array::{ArrayRef, UInt32Array};
use arrow::buffer::{BooleanBuffer, Buffer};
use arrow::compute::take;

use crate::model::Result;
use crate::runtime::cpu;

#[derive(Clone, Copy)]
pub struct Selection<'a> {
    pub block_rows: usize,
    /// Their positions, which rise. None where all rows are meant.
    pub rows: Option<&'a [u32]>,
}

impl Selection<'_> {
    pub fn all(block_rows: usize) -> Self {
        Self { block_rows, rows: None }
    }

    pub fn count(self) -> usize {
        self.rows.map_or(self.block_rows, <[u32]>::len)
    }

    /// Those rows of an array that has all of the block's.
    pub fn take(self, array: &ArrayRef) -> Result<ArrayRef> {
        match self.rows {
            Some(rows) => Ok(take(array, &UInt32Array::from(rows.to_vec()), None)?),
            None => Ok(array.clone()),
        }
    }
}

/// Whether each row's two values pass. It is vectorized where `passes` has no branch and reads no memory.
pub fn test_pairs(left: &[i64], right: &[i64], passes: impl Fn(i64, i64) -> bool) -> BooleanBuffer {
    const WORD_BITS: usize = u64::BITS as usize;
    debug_assert_eq!(left.len(), right.len());
    let mut words = vec![0_u64; left.len().div_ceil(WORD_BITS)];
    cpu::dispatch(
        words.as_mut_slice(),
        #[inline(always)]
        move |words| {
            let groups = left.chunks(WORD_BITS).zip(right.chunks(WORD_BITS));
            for (word, (left, right)) in words.iter_mut().zip(groups) {
                let mut bits = 0_u64;
                for (bit, (left, right)) in left.iter().zip(right).enumerate() {
                    bits |= u64::from(passes(*left, *right)) << bit;
                }
                *word = bits.to_le();
            }
        },
    );
    BooleanBuffer::new(Buffer::from_vec(words), 0, left.len())
}

/// As [`test_pairs`], for one value of each row.
pub fn test_values(values: &[i64], passes: impl Fn(i64) -> bool) -> BooleanBuffer {
    test_pairs(values, values, move |value, _| passes(value))
}
