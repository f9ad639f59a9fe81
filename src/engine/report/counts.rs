//! How often each key of one partition occurs on each side of a join.

use std::ops::Range;

use arrow::array::{AsArray, BinaryArray};
use arrow::datatypes::Int64Type;

use crate::engine::keys::{self, KeySet};
use crate::formats::batch::Batch;
use crate::formats::spans::NO_ROW;
use crate::model::join::Key;
use crate::model::side::{Side, Sides};
use crate::model::spec::Multiple;

/// Where the vectors of a counted batch are.
#[derive(Clone, Copy)]
pub struct Positions {
    pub key: usize,
    /// A plain integer is shown as it is, and has none.
    pub shown: Option<usize>,
    /// Only where `normalize` is to be suggested.
    pub family: Option<usize>,
    pub ordinal: usize,
}

impl Positions {
    /// The keys of a family must meet for the suggestions.
    pub fn split_by(self) -> usize {
        self.family.unwrap_or(self.key)
    }
}

/// One distinct key.
#[derive(Default)]
pub struct KeyTally {
    pub rows: Sides<u64>,
    /// Of its first row on each side.
    pub first_ordinal: Sides<i64>,
    /// The same for all keys that some `normalize` could make equal.
    pub family: i64,
    /// It has a null in it, and nulls match.
    pub has_null: bool,
    shown: Sides<Range<u32>>,
}

#[derive(Default)]
pub struct Counts {
    keys: KeySet,
    tallies: Vec<KeyTally>,
    /// The rows whose key is null and matches nothing.
    null_rows: Sides<u64>,
    lines: Vec<u8>,
}

impl Counts {
    pub fn tallies(&self) -> &[KeyTally] {
        &self.tallies
    }

    pub fn null_rows(&self) -> Sides<u64> {
        self.null_rows
    }

    /// With room for its lists to double, and for the suggestions that are worked out from it.
    pub fn memory(&self) -> usize {
        self.keys.memory() + 2 * (size_of_val(self.tallies.as_slice()) + self.lines.len())
    }

    pub fn reserve(&mut self, keys: usize) {
        self.keys.reserve(keys);
        self.tallies.reserve(keys);
    }

    /// A key as its first row on one side has it.
    pub fn shown(&self, id: usize, side: Side) -> Vec<u8> {
        let line = &self.tallies[id].shown[side];
        // A date's key is an integer too, but it has a line.
        match self.keys.integer(id).filter(|_| self.lines.is_empty()) {
            Some(key) => format!("{key}\n").into(),
            None => self.lines[line.start as usize..line.end as usize].to_vec(),
        }
    }

    pub fn add(&mut self, key: &Key, side: Side, batch: &Batch, at: Positions) {
        let integers = |position| batch.array(position).as_primitive::<Int64Type>();
        let ordinals = integers(at.ordinal);
        let families = at.family.map(integers);
        let lines: Option<&BinaryArray> = at.shown.map(|position| batch.array(position).as_binary());
        let encoded = batch.array(at.key).as_binary_opt::<i32>();
        for (row, id) in self.keys.insert(batch.array(at.key)).into_iter().enumerate() {
            if id == NO_ROW {
                self.null_rows[side] += 1;
                continue;
            }
            if id as usize == self.tallies.len() {
                self.tallies.push(KeyTally {
                    family: families.map_or(0, |families| families.value(row)),
                    has_null: encoded.is_some_and(|encoded| keys::has_null_part(key, encoded.value(row))),
                    ..KeyTally::default()
                });
            }
            let tally = &mut self.tallies[id as usize];
            if tally.rows[side] == 0 {
                let start = self.lines.len() as u32;
                self.lines
                    .extend_from_slice(lines.map_or(&[], |lines| lines.value(row)));
                tally.shown[side] = start..self.lines.len() as u32;
                tally.first_ordinal[side] = ordinals.value(row);
            }
            tally.rows[side] += 1;
        }
    }
}

/// What the rows of one key give.
#[derive(Default)]
pub struct Matches {
    pub pairs: u64,
    /// The rows of each side that are in any pair.
    pub rows: Sides<u64>,
}

impl Matches {
    /// As if the key alone decided.
    pub fn of(multiple: Multiple, Sides { left, right }: Sides<u64>) -> Self {
        match multiple {
            _ if left == 0 || right == 0 => Self::default(),
            Multiple::All => Self {
                pairs: left.saturating_mul(right),
                rows: Sides { left, right },
            },
            Multiple::First | Multiple::Last => Self {
                pairs: left,
                rows: Sides { left, right: 1 },
            },
            Multiple::Pair => Self {
                pairs: left.min(right),
                rows: Sides::from_fn(|_| left.min(right)),
            },
        }
    }
}
