//! The counts that a profile is made of. Each can be merged with that of later rows.

use super::stats::CellStats;
use crate::formats::value::amount::{GROUP_DIGITS, Marks};
use crate::formats::value::local::Ambiguity;
use crate::formats::value::{nulls, units};

/// How much of a cell is kept to show it.
const EXAMPLE_BYTES: usize = 256;
/// How many spellings of odd cells are kept.
const ODD_SPELLINGS: usize = 5;
/// A spreadsheet writes a number with an exponent from this one on, and keeps six of its digits. Ids end near 22.
const ROUNDED_EXPONENTS: std::ops::RangeInclusive<u32> = 11..=22;
const ROUNDED_DECIMALS: usize = 5;

/// A cell that a message can point to.
#[derive(Clone)]
pub struct ExampleCell {
    pub line: u64,
    pub cell: Box<[u8]>,
}

impl ExampleCell {
    pub fn new(line: u64, cell: &[u8]) -> Self {
        Self {
            line,
            cell: cell[..cell.len().min(EXAMPLE_BYTES)].into(),
        }
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.cell).into_owned()
    }
}

/// A count of some cells, and the first of them.
#[derive(Clone, Default)]
pub struct CellCount {
    pub count: u64,
    pub first: Option<ExampleCell>,
}

impl CellCount {
    pub fn add(&mut self, line: u64, cell: &[u8]) {
        self.count += 1;
        self.first.get_or_insert_with(|| ExampleCell::new(line, cell));
    }

    pub fn merge(&mut self, later: Self) {
        self.count += later.count;
        self.first = self.first.take().or(later.first);
    }
}

/// What one reading makes of one cell.
#[derive(Default)]
pub struct ReadCell<'a> {
    pub stats: CellStats,
    pub ambiguity: Ambiguity,
    pub marks: Marks<'a>,
}

/// How the cells fare under one reading.
#[derive(Clone, Default)]
pub struct ReadingTally {
    pub stats: CellStats,
    pub ambiguity: Ambiguity,
    pub first_misfit: Option<ExampleCell>,
    /// The first cell whose plain form differs from its text.
    pub first_change: Option<ExampleCell>,
    /// The first cell that is another date with day and month swapped, or whose year has two digits.
    pub first_ambiguous: Option<ExampleCell>,
    /// The first cell whose thousands are grouped by a point or a comma.
    pub first_grouped: Option<ExampleCell>,
    /// A cell has more than digits and commas, or a zero where an item of a list would start.
    pub is_no_list: bool,
    /// A number has digits that make no whole groups of three.
    pub has_short_group: bool,
    /// Those with `+`, with brackets, and with a minus at the end.
    pub unusual_signs: [u64; 3],
    /// Those whose thousands are grouped by spaces, and that are not negative.
    pub spaced: u64,
    /// A bit for each count of digits that those have.
    pub spaced_lengths: u64,
    pub units: UnitTally,
}

impl ReadingTally {
    pub fn add(&mut self, read: &ReadCell, is_changed: bool, line: u64, cell: &[u8]) {
        self.stats.merge(&read.stats);
        self.add_ambiguity(read.ambiguity);
        if is_changed {
            self.first_change.get_or_insert_with(|| ExampleCell::new(line, cell));
        }
        if read.ambiguity.order || read.ambiguity.century {
            self.first_ambiguous.get_or_insert_with(|| ExampleCell::new(line, cell));
        }
        if matches!(read.marks.group_mark, Some('.' | ',')) {
            self.first_grouped.get_or_insert_with(|| ExampleCell::new(line, cell));
        }
        self.count_marks(read, cell, 1);
        let is_item = |item: &[u8]| !item.starts_with(b"0") && item.iter().all(u8::is_ascii_digit);
        self.has_short_group |= !(read.stats.whole_digits() as usize).is_multiple_of(GROUP_DIGITS);
        self.is_no_list = self.is_no_list || is_changed && !cell.split(|byte| *byte == b',').all(is_item);
        if let Some(unit) = read.marks.unit {
            self.units.add(unit, line, cell);
        }
    }

    /// Adds more cells of the shape of one that was added.
    pub fn repeat(&mut self, read: &ReadCell, cell: &[u8], times: u64) {
        self.count_marks(read, cell, times);
        if read.marks.unit.is_some() {
            self.units.cells.count += times;
        }
    }

    fn count_marks(&mut self, read: &ReadCell, cell: &[u8], times: u64) {
        if let Some(sign) = read.marks.unusual_sign {
            self.unusual_signs["+(".find(sign).unwrap_or(2)] += times;
        }
        if read.marks.group_mark.is_some_and(char::is_whitespace)
            && matches!(cell, [b'+' | b'0'..=b'9', .., b'0'..=b'9'])
        {
            self.spaced += times;
            self.spaced_lengths |= 1 << read.stats.whole_digits().min(u64::BITS - 1);
        }
    }

    fn add_ambiguity(&mut self, more: Ambiguity) {
        self.ambiguity.order |= more.order;
        self.ambiguity.century |= more.century;
        self.ambiguity.may_be_code |= more.may_be_code;
    }

    pub fn merge(&mut self, later: Self) {
        self.stats.merge(&later.stats);
        self.add_ambiguity(later.ambiguity);
        self.first_misfit = self.first_misfit.take().or(later.first_misfit);
        self.first_change = self.first_change.take().or(later.first_change);
        self.first_ambiguous = self.first_ambiguous.take().or(later.first_ambiguous);
        for (count, more) in self.unusual_signs.iter_mut().zip(later.unusual_signs) {
            *count += more;
        }
        self.first_grouped = self.first_grouped.take().or(later.first_grouped);
        self.is_no_list |= later.is_no_list;
        self.has_short_group |= later.has_short_group;
        self.spaced += later.spaced;
        self.spaced_lengths |= later.spaced_lengths;
        self.units.merge(later.units);
    }
}

#[derive(Clone, Default)]
pub struct UnitTally {
    pub cells: CellCount,
    /// That of the first cell.
    pub unit: String,
    /// The first cell with another one.
    pub other: Option<ExampleCell>,
    pub has_unknown: bool,
}

impl UnitTally {
    fn add(&mut self, unit: &str, line: u64, cell: &[u8]) {
        if self.cells.count == 0 {
            self.unit = unit.into();
        } else if unit != self.unit {
            self.other.get_or_insert_with(|| ExampleCell::new(line, cell));
        }
        if !self.has_unknown && (self.cells.count == 0 || unit != self.unit) {
            self.has_unknown = !units::is_known(unit);
        }
        self.cells.add(line, cell);
    }

    fn merge(&mut self, later: Self) {
        if self.cells.count == 0 {
            self.unit.clone_from(&later.unit);
        }
        let first_of_other = later.cells.first.clone().filter(|_| later.unit != self.unit);
        self.other = self.other.take().or(first_of_other).or(later.other);
        self.has_unknown |= later.has_unknown;
        self.cells.merge(later.cells);
    }
}

/// The cells that fit no reading.
#[derive(Clone, Default)]
pub struct OddCells {
    /// Those with no letter and no digit, such as `-`. However many there are, they make no text of numbers.
    pub placeholders: u64,
    pub spellings: Vec<String>,
}

impl OddCells {
    pub fn add(&mut self, cell: &[u8]) {
        let text = String::from_utf8_lossy(cell);
        self.placeholders += u64::from(cell.len() <= ODD_SPELLINGS && !text.contains(char::is_alphanumeric));
        self.note(&text);
    }

    fn note(&mut self, text: &str) {
        let has_room = self.spellings.len() < ODD_SPELLINGS && text.len() <= EXAMPLE_BYTES;
        if has_room && !self.spellings.iter().any(|known| known == text) {
            self.spellings.push(text.into());
        }
    }

    pub fn merge(&mut self, later: Self) {
        self.placeholders += later.placeholders;
        later.spellings.iter().for_each(|text| self.note(text));
    }
}

/// The cells that matter in a column of any type.
#[derive(Clone, Default)]
pub struct Signs {
    /// `NULL`, as SQL clients write null.
    pub null_words: CellCount,
    /// A spreadsheet's, such as `#N/A`.
    pub errors: CellCount,
    /// `01234`
    pub zeros: Option<ExampleCell>,
    /// `4.00638E+12`
    pub rounded: Option<ExampleCell>,
}

/// How the cells start that [`Signs`] counts: the first bytes, and the second ones.
const SIGN_STARTS: [[&[u8]; 2]; 5] = [
    [b"Nn", b"Uu"],
    [b"#", b"NRDVSCEWBZG\xc2"],
    [b"0", b"0123456789"],
    [b"123456789", b"."],
    [b"\"", b"123456789"],
];
/// The bit of the one among those that starts with a zero.
const ZEROS_BIT: u8 = 1 << 2;
/// By byte: a bit for each of those that may have it in its place.
const FIRST_BYTES: [u8; 256] = sign_bits(0);
const SECOND_BYTES: [u8; 256] = sign_bits(1);

const fn sign_bits(place: usize) -> [u8; 256] {
    let mut bits = [0; 256];
    let mut sign = 0;
    while sign < SIGN_STARTS.len() {
        let mut bytes = SIGN_STARTS[sign][place];
        while let [byte, rest @ ..] = bytes {
            bits[*byte as usize] |= 1 << sign;
            bytes = rest;
        }
        sign += 1;
    }
    bits
}

fn is_rounded(cell: &[u8]) -> Option<()> {
    let (mantissa, exponent) = std::str::from_utf8(cell).ok()?.split_once("E+")?;
    let decimals = match mantissa.as_bytes() {
        [b'1'..=b'9', b'.' | b',', decimals @ ..] => decimals,
        _ => return None,
    };
    let is_short = (1..=ROUNDED_DECIMALS).contains(&decimals.len()) && decimals.iter().all(u8::is_ascii_digit);
    (is_short && ROUNDED_EXPONENTS.contains(&exponent.parse().ok()?)).then_some(())
}

impl Signs {
    /// A bit for each start that can still show something. In a column of codes, every cell may start with a zero.
    pub fn sought(&self) -> u8 {
        if self.zeros.is_some() { !ZEROS_BIT } else { u8::MAX }
    }

    /// Whether a stored cell that starts with these bytes is worth a look. The second may be the delimiter after it.
    #[inline(always)]
    pub fn may_show([first, second]: [u8; 2], sought: u8) -> bool {
        FIRST_BYTES[usize::from(first)] & SECOND_BYTES[usize::from(second)] & sought != 0
    }

    pub fn see(&mut self, line: u64, cell: &[u8]) {
        match cell {
            [b'N' | b'n', ..] if nulls::is_word(cell) => self.null_words.add(line, cell),
            [b'#', ..] if nulls::is_error(cell) => self.errors.add(line, cell),
            [b'0', _, ..] if self.zeros.is_none() && cell.iter().all(u8::is_ascii_digit) => {
                self.zeros = Some(ExampleCell::new(line, cell));
            }
            [.., b'+', _, _] | [.., b'+', _, _, _] if self.rounded.is_none() => {
                self.rounded = is_rounded(cell).map(|()| ExampleCell::new(line, cell));
            }
            _ => {}
        }
    }

    pub fn merge(&mut self, later: Self) {
        self.null_words.merge(later.null_words);
        self.errors.merge(later.errors);
        self.zeros = self.zeros.take().or(later.zeros);
        self.rounded = self.rounded.take().or(later.rounded);
    }
}
