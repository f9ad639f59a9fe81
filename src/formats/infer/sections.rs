//! Finds one number in two spellings, such as the sections `1.1` and `1.10`.

use foldhash::HashMap;

use crate::formats::value::plain::Number;
use crate::model::doubt::{Cause, Doubt};

/// A column with more different numbers than this has measurements. So has one with a negative number.
const MOST_SECTIONS: usize = 20_000;
/// What all columns of a table keep together.
const MOST_KEPT: usize = 200_000;
const LONGEST_BYTES: usize = 16;

/// The numbers of one column, by their spelling without zeros at the end.
pub struct Spellings {
    /// For each, the length that it first had.
    lengths: HashMap<[u8; LONGEST_BYTES], usize>,
    room: usize,
    doubt: Option<Doubt>,
}

impl Spellings {
    /// `columns` are searched at the same time.
    pub fn new(columns: usize) -> Self {
        Self {
            lengths: HashMap::default(),
            room: MOST_SECTIONS.min(MOST_KEPT / columns),
            doubt: None,
        }
    }

    /// Whether more cells could change anything.
    pub fn is_open(&self) -> bool {
        self.doubt.is_none() && self.lengths.len() < self.room
    }

    pub fn see(&mut self, cell: &[u8]) {
        let Some(number) = Number::read(cell).filter(|_| self.is_open()) else {
            return;
        };
        if number.negative {
            self.room = 0;
        }
        // No section is numbered `1.05` or `1.00`.
        if !matches!(number.fraction, [b'1'..=b'9', ..]) || cell.len() > LONGEST_BYTES || number.negative {
            return;
        }
        let mut padded = [b'0'; LONGEST_BYTES];
        padded[..cell.len()].copy_from_slice(cell);
        let first = *self.lengths.entry(padded).or_insert(cell.len());
        if first != cell.len() {
            let shorter = String::from_utf8_lossy(&padded[..first.min(cell.len())]).into_owned();
            self.doubt = Some(Doubt::new(Cause::Sections(shorter), &padded[..first.max(cell.len())]));
        }
    }

    pub fn into_doubt(self) -> Option<Doubt> {
        self.doubt
    }
}
