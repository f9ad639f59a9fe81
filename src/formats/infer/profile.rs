//! The tally of one column's cells. Blocks are tallied apart, on any thread, and merged in order.

use wide::u8x16;

use super::rule::{ColumnRule, FileKind, Reading};
use super::stats::{CellStats, Family};
use crate::formats::lines::{self, Grid};
use crate::formats::value::local::Ambiguity;
use crate::formats::value::plain::Moment;
use crate::model::Kind;

/// After this many cells of text, and more of them than of all others, a column is text and needs no warning.
const PLAINLY_TEXT_CELLS: u64 = 64;
/// How much of a cell is kept to show it.
const EXAMPLE_BYTES: usize = 256;
/// The bytes that one vector instruction looks at.
const LANES: u32 = 16;
const NULL_WORD: &[u8; 4] = b"NULL";

/// A cell that a message can point to.
#[derive(Clone)]
pub struct ExampleCell {
    pub line: u64,
    pub cell: Box<[u8]>,
}

impl ExampleCell {
    fn new(line: u64, cell: &[u8]) -> Self {
        Self {
            line,
            cell: cell[..cell.len().min(EXAMPLE_BYTES)].into(),
        }
    }
}

/// A count of some cells, and the first of them.
#[derive(Clone, Default)]
pub struct CellCount {
    pub count: u64,
    pub first: Option<ExampleCell>,
}

impl CellCount {
    fn add(&mut self, line: u64, cell: &[u8]) {
        self.count += 1;
        self.first.get_or_insert_with(|| ExampleCell::new(line, cell));
    }

    fn merge(&mut self, later: Self) {
        self.count += later.count;
        self.first = self.first.take().or(later.first);
    }
}

/// How the cells fare under one reading.
#[derive(Clone, Default)]
pub struct ReadingTally {
    stats: CellStats,
    pub ambiguity: Ambiguity,
    pub first_misfit: Option<ExampleCell>,
    /// The first cell whose plain form differs from its text.
    pub first_change: Option<ExampleCell>,
}

impl ReadingTally {
    fn merge(&mut self, later: Self) {
        self.stats.merge(&later.stats);
        self.ambiguity.order |= later.ambiguity.order;
        self.ambiguity.century |= later.ambiguity.century;
        self.first_misfit = self.first_misfit.take().or(later.first_misfit);
        self.first_change = self.first_change.take().or(later.first_change);
    }
}

#[derive(Clone, Default)]
pub struct Profile {
    /// Cells that are empty, or that the `null` option names.
    pub(super) nulls: u64,
    pub(super) has_named_nulls: bool,
    pub(super) null_markers: CellCount,
    /// The first cell that says `NULL`, as SQL clients write null.
    pub(super) null_word: Option<ExampleCell>,
    /// The cells that read the same under every reading which still fits.
    common: CellStats,
    /// By [`Reading`], for the other cells.
    tallies: [ReadingTally; Reading::COUNT],
    /// By [`Family`].
    families: [CellCount; Family::ALL.len()],
}

impl Profile {
    pub(super) fn tally(&self, reading: Reading) -> &ReadingTally {
        &self.tallies[reading as usize]
    }

    pub(super) fn family(&self, family: Family) -> &CellCount {
        &self.families[family as usize]
    }

    /// The count of cells that are not null.
    pub(super) fn values(&self) -> u64 {
        self.families.iter().map(|family| family.count).sum()
    }

    /// What all the cells have in common under a reading.
    pub(super) fn stats(&self, reading: Reading) -> CellStats {
        let mut stats = self.common;
        stats.merge(&self.tally(reading).stats);
        stats
    }

    /// Whether a reading is offered, and every cell so far fits it.
    pub(super) fn is_open(&self, rule: &ColumnRule, reading: Reading) -> bool {
        rule.readings.contains(&reading) && self.tally(reading).first_misfit.is_none()
    }

    /// Whether a plain number with a point can only mean what it says. `1.234` may be a thousand and more.
    fn points_are_plain(&self, rule: &ColumnRule) -> bool {
        !rule.has_decimal_comma() && !self.is_open(rule, Reading::Comma)
    }

    pub fn add_nulls(&mut self, count: u64) {
        self.nulls += count;
    }

    /// Tallies a cell that is not empty. `is_tagged_text` is set where the file says that the cell is text.
    pub fn see(&mut self, rule: &ColumnRule, cell: &[u8], is_tagged_text: bool, line: u64) {
        if rule.is_named_null(cell) {
            self.nulls += 1;
            self.has_named_nulls = true;
        } else if ColumnRule::is_null_marker(cell) {
            self.null_markers.add(line, cell);
            if cell == NULL_WORD {
                self.null_word.get_or_insert_with(|| ExampleCell::new(line, cell));
            }
        } else if !rule.is_known_text() {
            let family = self.read(rule, cell, is_tagged_text && !rule.is_strict(), line);
            self.families[family as usize].add(line, cell);
            if family == Family::Text && !rule.is_strict() && self.is_plainly_text() {
                rule.settle_as_text();
            }
        }
    }

    fn is_plainly_text(&self) -> bool {
        let texts = self.family(Family::Text).count;
        texts > PLAINLY_TEXT_CELLS && texts * 2 > self.values()
    }

    /// Tries each reading on a cell, and returns its family under the first that fits.
    fn read(&mut self, rule: &ColumnRule, cell: &[u8], is_tagged_text: bool, line: u64) -> Family {
        let as_typed = CellStats::of(cell);
        let is_clear_number = !as_typed.has_decimals() || self.points_are_plain(rule);
        if !is_tagged_text && is_clear_number && !self.is_open(rule, Reading::Pattern) && rule.admits(&as_typed) {
            self.common.merge(&as_typed);
            return as_typed.family();
        }
        let mut family = Family::Text;
        let mut plain = Vec::new();
        for &reading in &rule.readings {
            let is_barred = match reading {
                Reading::Pattern => false,
                // Among commas, a plain number shows that the decimal mark is a point.
                Reading::Comma if rule.decimal_mark.is_none() => {
                    rule.file_kind == FileKind::Commas
                        && as_typed.has_decimals()
                        && rule.earlier_numbers != Some(Reading::Comma)
                }
                // `decimal=,` is for the text `"1,5"`. It leaves a code such as `"12345"` alone.
                Reading::Point | Reading::Comma => is_tagged_text && as_typed.kind() == Kind::Integer,
                Reading::Plain | Reading::DayFirst | Reading::MonthFirst => is_tagged_text,
            };
            let read = if is_barred {
                None
            } else {
                rule.read(reading, cell, &mut plain)
            };
            let tally = &mut self.tallies[reading as usize];
            let Some((stats, ambiguity)) = read else {
                tally.first_misfit.get_or_insert_with(|| ExampleCell::new(line, cell));
                continue;
            };
            if family == Family::Text {
                family = stats.family();
            }
            let first_change = (tally.first_change.is_none() && plain != cell).then(|| ExampleCell::new(line, cell));
            tally.merge(ReadingTally {
                stats,
                ambiguity,
                first_misfit: None,
                first_change,
            });
        }
        family
    }

    /// Tallies one column of a block.
    pub fn of_column(
        rule: &ColumnRule,
        grid: &Grid,
        column: usize,
        is_tagged_text: bool,
        line_of: &dyn Fn(usize) -> u64,
    ) -> Self {
        let mut profile = Self::default();
        if rule.is_unused() {
            return profile;
        }
        let has_shortcuts = !rule.has_named_nulls();
        let mut row = 0;
        while row < grid.rows() {
            if has_shortcuts && rule.is_known_text() {
                profile.see_text(grid, column, row, line_of);
                break;
            }
            match lines::text(grid.cell(row, column)) {
                None => profile.nulls += 1,
                Some(cell) => profile.see(rule, &cell, is_tagged_text, line_of(row)),
            }
            row += 1;
            if has_shortcuts && !profile.is_open(rule, Reading::Pattern) {
                row = match profile.common.family() {
                    Family::Number => profile.see_short_numbers(rule, grid, column, row),
                    Family::Day | Family::Instant | Family::Time => profile.see_moments(rule, grid, column, row),
                    Family::Text | Family::Boolean => row,
                };
            }
        }
        profile
    }

    /// Tallies the rest of a column that is known to be text.
    fn see_text(&mut self, grid: &Grid, column: usize, first_row: usize, line_of: &dyn Fn(usize) -> u64) {
        for row in first_row..grid.rows() {
            let cell = grid.cell(row, column);
            self.nulls += u64::from(cell.is_empty());
            if cell == NULL_WORD && self.null_word.is_none() {
                self.null_word = Some(ExampleCell::new(line_of(row), cell));
            }
        }
    }

    /// Tallies the run of empty cells and ISO moments like those so far that starts at `first_row`. Returns its end.
    fn see_moments(&mut self, rule: &ColumnRule, grid: &Grid, column: usize, first_row: usize) -> usize {
        let family = self.common.family();
        let mut admitted = None;
        for row in first_row..grid.rows() {
            let cell = grid.cell(row, column);
            if cell.is_empty() {
                self.nulls += 1;
                continue;
            }
            let stats = Moment::read(cell).map(|moment| CellStats::of_moment(&moment));
            if stats.is_none() || stats != admitted {
                let Some(stats) = stats.filter(|stats| stats.family() == family && rule.admits(stats)) else {
                    return row;
                };
                self.common.merge(&stats);
                admitted = Some(stats);
            }
            self.families[family as usize].count += 1;
        }
        grid.rows()
    }

    /// Tallies the run of empty cells and short plain numbers that starts at `first_row`. Returns where it ends.
    fn see_short_numbers(&mut self, rule: &ColumnRule, grid: &Grid, column: usize, first_row: usize) -> usize {
        let allows_point = self.points_are_plain(rule) && rule.admits(&CellStats::number(1, 1));
        let mut most = DigitCounts::default();
        let mut nulls = 0;
        let mut row = first_row;
        while row < grid.rows() {
            let span = grid.span(row, column, 1);
            if span.is_empty() {
                nulls += 1;
            } else if let Some(digits) = short_number(&grid.bytes()[span.start..], span.len(), allows_point) {
                most.whole = most.whole.max(digits.whole);
                most.scale = most.scale.max(digits.scale);
            } else {
                break;
            }
            row += 1;
        }
        self.common.merge(&CellStats::number(most.whole, most.scale));
        self.nulls += nulls;
        self.families[Family::Number as usize].count += (row - first_row) as u64 - nulls;
        row
    }

    /// Adds the tally of later rows.
    pub fn merge(&mut self, later: Self) {
        self.nulls += later.nulls;
        self.has_named_nulls |= later.has_named_nulls;
        self.null_markers.merge(later.null_markers);
        self.null_word = self.null_word.take().or(later.null_word);
        self.common.merge(&later.common);
        for (tally, later) in self.tallies.iter_mut().zip(later.tallies) {
            tally.merge(later);
        }
        for (family, later) in self.families.iter_mut().zip(later.families) {
            family.merge(later);
        }
    }
}

#[derive(Debug, Default, PartialEq)]
struct DigitCounts {
    whole: u32,
    scale: u32,
}

/// The digits of the first `length` bytes of `text`, if those are a plain number that one vector holds.
#[inline(always)]
fn short_number(text: &[u8], length: usize, allows_point: bool) -> Option<DigitCounts> {
    let sign = usize::from(text[0] == b'-');
    let length = (length - sign) as u32;
    let lanes = text[sign..].first_chunk::<{ LANES as usize }>()?;
    if !(1..=LANES).contains(&length) {
        return None;
    }
    let values = u8x16::from_array(*lanes) - u8x16::splat(b'0');
    let digits = values.min(u8x16::splat(9)).simd_eq(values).to_bitmask();
    // A bit for each of the cell's bytes that is no digit.
    let others = !digits & ((1 << length) - 1);
    let whole = (others | 1 << length).trailing_zeros();
    let is_plain = others == 0 || {
        let is_one_point = others & (others - 1) == 0 && lanes[(whole % LANES) as usize] == b'.';
        allows_point && is_one_point && whole > 0 && whole + 1 < length
    };
    let has_leading_zero = lanes[0] == b'0' && whole > 1;
    (is_plain && !has_leading_zero).then(|| DigitCounts {
        whole,
        scale: length.saturating_sub(whole + 1),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_numbers_take_the_short_way() {
        let digits = |cell: &str| short_number(format!("{cell},1111111111111111").as_bytes(), cell.len(), true);
        assert_eq!(digits("-120.50"), Some(DigitCounts { whole: 3, scale: 2 }));
        assert_eq!(digits("1234567890123456"), Some(DigitCounts { whole: 16, scale: 0 }));
        for other in ["-", "007", "1.", ".5", "1.2.3", "1e5", "1:2", "12345678901234567"] {
            assert_eq!(digits(other), None, "{other}");
        }
    }
}
