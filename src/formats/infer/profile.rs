//! The tally of one column's cells. Blocks are tallied apart, on any thread, and merged in order.

use std::ops::Range;

use super::number_run::NumberRun;
use super::rule::{Candidate, ColumnRule, FileKind};
use super::shapes::Shapes;
use super::stats::{CellStats, Family};
use super::tally::{CellCount, ExampleCell, OddCells, ReadingTally, Signs};
use crate::formats::lines::{self, Grid};
use crate::formats::value::amount::GROUP_DIGITS;
use crate::formats::value::plain::{DAY_NANOS, Moment};
use crate::formats::value::{date, nulls};

/// After this many cells of text, and more of them than of all others, a column is text and needs no warning.
const PLAINLY_TEXT_CELLS: u64 = 64;
/// No number, date or time is longer in a local spelling.
const LOCAL_BYTES: usize = 80;
/// The whole days that 64 bits of nanoseconds can count, before 1970 and after.
const NANOSECOND_DAYS: i32 = (i64::MAX as i128 / DAY_NANOS) as i32;

#[derive(Clone, Default)]
pub struct Profile {
    /// Cells that are empty, or that the `null` option names.
    pub(super) nulls: u64,
    pub(super) has_named_nulls: bool,
    pub(super) null_markers: CellCount,
    pub(super) signs: Signs,
    pub(super) odd: OddCells,
    /// The file says of a cell that it is text.
    has_tagged_text: bool,
    /// The cells that are plain. They read the same under every reading, unless a point groups thousands.
    common: CellStats,
    /// The first of those that has a point.
    first_point: Option<ExampleCell>,
    /// By [`Candidate`], for the other cells.
    tallies: [ReadingTally; Candidate::COUNT],
    /// By [`Family`].
    families: [CellCount; Family::ALL.len()],
}

impl Profile {
    pub(super) fn tally(&self, reading: Candidate) -> &ReadingTally {
        &self.tallies[reading as usize]
    }

    pub(super) fn family(&self, family: Family) -> &CellCount {
        &self.families[family as usize]
    }

    /// The count of cells that are not null.
    pub(super) fn values(&self) -> u64 {
        self.families.iter().map(|family| family.count).sum()
    }

    /// The count of cells that fit no reading.
    pub(super) fn odd_count(&self) -> u64 {
        self.family(Family::Text).count
    }

    /// What the plain cells have in common under a reading, if they fit it.
    fn plain_stats(&self, reading: Candidate) -> Option<CellStats> {
        match reading {
            Candidate::Comma => self.common.ungrouped(),
            Candidate::Hours if self.common == CellStats::default() => Some(self.common),
            Candidate::Hours => (self.common.family() == Family::Time).then(CellStats::default),
            _ => Some(self.common),
        }
    }

    /// What all the cells have in common under a reading.
    pub(super) fn stats(&self, reading: Candidate) -> CellStats {
        let mut stats = self.plain_stats(reading).unwrap_or(self.common);
        stats.merge(&self.tally(reading).stats);
        stats
    }

    /// Whether a reading is offered, and every cell so far fits it or is odd.
    pub(super) fn is_open(&self, rule: &ColumnRule, reading: Candidate) -> bool {
        rule.readings.contains(&reading)
            && self.tally(reading).first_misfit.is_none()
            && self.plain_stats(reading).is_some()
    }

    /// The first cell whose plain form under a reading differs from its text.
    pub(super) fn first_change(&self, reading: Candidate) -> Option<&ExampleCell> {
        let point = self.first_point.as_ref().filter(|_| reading == Candidate::Comma);
        point.or(self.tally(reading).first_change.as_ref())
    }

    /// Whether its cells were typed by someone. A number of JSON or of a spreadsheet has one meaning.
    pub(super) fn has_free_notation(&self, rule: &ColumnRule) -> bool {
        rule.file_kind != FileKind::Tagged || self.has_tagged_text
    }

    pub(super) fn has_tagged_text(&self) -> bool {
        self.has_tagged_text
    }

    /// Whether so many cells are all numbers, dates or times.
    pub fn are_all_values(&self, cells: usize) -> bool {
        self.values() - self.odd_count() == cells as u64
    }

    pub fn add_nulls(&mut self, count: u64) {
        self.nulls += count;
    }

    /// Takes back a cell that was tallied as null while it was not known whether its row is data.
    pub fn forget_null(&mut self) {
        self.nulls = self.nulls.saturating_sub(1);
    }

    /// Tallies a cell that is not empty. `is_tagged_text` is set where the file says that the cell is text.
    pub fn see(&mut self, rule: &ColumnRule, cell: &[u8], is_tagged_text: bool, line: u64) {
        self.classify(rule, cell, is_tagged_text, line);
    }

    /// The same. Returns the cell's family, if it was read as a value or as an odd cell.
    fn classify(&mut self, rule: &ColumnRule, cell: &[u8], is_tagged_text: bool, line: u64) -> Option<Family> {
        if rule.is_named_null(cell) {
            self.nulls += 1;
            self.has_named_nulls = true;
            return None;
        }
        self.signs.see(line, cell);
        if rule.is_known_text() {
            return None;
        }
        if nulls::is_marker(cell) {
            self.null_markers.add(line, cell);
            return None;
        }
        self.has_tagged_text |= is_tagged_text;
        let family = self.read(rule, cell, line);
        self.families[family as usize].add(line, cell);
        if family == Family::Text && !rule.is_strict() {
            self.odd.add(cell);
            if self.is_plainly_text() {
                rule.settle_as_text();
            }
        }
        Some(family)
    }

    fn is_plainly_text(&self) -> bool {
        let texts = self.odd_count() - self.odd.placeholders;
        texts > PLAINLY_TEXT_CELLS && texts * 2 > self.values()
    }

    /// Tries the readings on a cell, and returns its family under the first that fits.
    fn read(&mut self, rule: &ColumnRule, cell: &[u8], line: u64) -> Family {
        let as_typed = CellStats::of(cell);
        let is_clear_number = !as_typed.has_decimals() || !rule.has_decimal_comma();
        if is_clear_number && !self.is_open(rule, Candidate::Pattern) && rule.admits(&as_typed) {
            self.common.merge(&as_typed);
            if as_typed.has_decimals() {
                self.first_point.get_or_insert_with(|| ExampleCell::new(line, cell));
            }
            return as_typed.family();
        }
        if !rule.is_strict() && (cell.len() > LOCAL_BYTES || !cell.iter().any(u8::is_ascii_digit)) {
            return if rule.admits(&as_typed) {
                self.add_plain(as_typed)
            } else {
                Family::Text
            };
        }
        let mut family = None;
        let mut misfits = [false; Candidate::COUNT];
        let mut plain = Vec::new();
        // The readings that are closed only tell whether the cell is odd.
        for is_open in [true, false] {
            for &reading in &rule.readings {
                let tally = &mut self.tallies[reading as usize];
                if tally.first_misfit.is_none() != is_open || !is_open && family.is_some() {
                    continue;
                }
                match rule.read(reading, cell, &mut plain) {
                    Some(read) => {
                        family.get_or_insert(read.stats.family());
                        tally.add(&read, plain != cell, line, cell);
                    }
                    None => misfits[reading as usize] = true,
                }
            }
        }
        if family.is_some() || rule.is_strict() {
            for (tally, _) in self.tallies.iter_mut().zip(misfits).filter(|(_, is_misfit)| *is_misfit) {
                tally.first_misfit.get_or_insert_with(|| ExampleCell::new(line, cell));
            }
        }
        family.unwrap_or(Family::Text)
    }

    fn add_plain(&mut self, stats: CellStats) -> Family {
        self.common.merge(&stats);
        stats.family()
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
        let mut shapes = Shapes::new(grid, column);
        let mut row = 0;
        while row < grid.rows() {
            if has_shortcuts && rule.is_known_text() {
                profile.see_text(grid, column, row, line_of);
                break;
            }
            let has_open_pattern = profile.is_open(rule, Candidate::Pattern);
            let cell = lines::text(grid.cell(row, column));
            profile.nulls += u64::from(cell.is_none());
            let family = cell.and_then(|cell| profile.classify(rule, &cell, is_tagged_text, line_of(row)));
            // A pattern may tell cells of one shape apart.
            let goes_by_shape = |family: &Family| match family {
                Family::Number => !has_open_pattern,
                Family::Day => !has_open_pattern || rule.pattern_order().is_some(),
                _ => false,
            };
            if let Some(family) = family.filter(goes_by_shape)
                && has_shortcuts
                && profile.tallies.iter().any(|tally| tally.first_change.is_some())
            {
                shapes.add(row, family);
            }
            row += 1;
            if has_shortcuts && !profile.is_open(rule, Candidate::Pattern) && profile.values() > 0 {
                row = match profile.common.family() {
                    // The first point is left to `read`, which keeps it as an example.
                    Family::Number if profile.first_point.is_none() => {
                        profile.see_short_numbers::<false>(grid, column, row)
                    }
                    Family::Number => profile.see_short_numbers::<true>(grid, column, row),
                    Family::Day | Family::Instant | Family::Time => profile.see_moments(rule, grid, column, row),
                    Family::Text | Family::Boolean | Family::Hours => row,
                };
            }
            if let Some(run) = shapes.skip(row) {
                profile.nulls += run.nulls;
                profile.families[run.family as usize].count += run.values;
                row += (run.values + run.nulls) as usize;
            }
        }
        profile.count_marks(rule, shapes);
        profile
    }

    /// Counts the signs and units of the numbers that were passed over. Those of a closed reading decide nothing.
    fn count_marks(&mut self, rule: &ColumnRule, shapes: Shapes) {
        let mut plain = Vec::new();
        for (cell, times) in shapes.repeated_numbers() {
            for &reading in &rule.readings {
                let tally = &mut self.tallies[reading as usize];
                if tally.first_misfit.is_none()
                    && let Some(read) = rule.read(reading, cell, &mut plain)
                {
                    tally.repeat(&read, cell, times);
                }
            }
        }
    }

    /// Tallies the rest of a column that is known to be text.
    fn see_text(&mut self, grid: &Grid, column: usize, first_row: usize, line_of: &dyn Fn(usize) -> u64) {
        let mut nulls = 0;
        let mut sought = self.signs.sought();
        for (row, span) in (first_row..).zip(grid.spans_from(first_row, column, 1)) {
            nulls += u64::from(span.is_empty());
            if grid.bytes()[span.start..]
                .first_chunk()
                .is_some_and(|start| Signs::may_show(*start, sought))
            {
                self.see_sign(&grid.bytes()[span], || line_of(row));
                sought = self.signs.sought();
            }
        }
        self.nulls += nulls;
    }

    #[inline(never)]
    fn see_sign(&mut self, cell: &[u8], line: impl Fn() -> u64) {
        if let Some(cell) = lines::text(cell) {
            self.signs.see(line(), &cell);
        }
    }

    /// Tallies the run of empty cells and ISO moments like those so far that starts at `first_row`. Returns its end.
    fn see_moments(&mut self, rule: &ColumnRule, grid: &Grid, column: usize, first_row: usize) -> usize {
        let family = self.common.family();
        let mut admitted = None;
        let mut nulls = 0;
        let mut row = first_row;
        for span in grid.spans_from(first_row, column, 1) {
            if span.is_empty() {
                nulls += 1;
            } else if !(family == Family::Day && date::is_ordinary(&grid.bytes()[span.clone()])) {
                let Some(moment) = Moment::read(&grid.bytes()[span]) else {
                    break;
                };
                let is_ordinary_date =
                    moment.nanos.is_none() && moment.days.is_some_and(|days| days.abs() <= NANOSECOND_DAYS);
                // Such a date says nothing new of a column of days.
                if !(is_ordinary_date && family == Family::Day) {
                    let stats = CellStats::of_moment(&moment);
                    if admitted != Some(stats) {
                        if stats.family() != family || !rule.admits(&stats) {
                            break;
                        }
                        self.common.merge(&stats);
                        admitted = Some(stats);
                    }
                }
            }
            row += 1;
        }
        self.nulls += nulls;
        self.families[family as usize].count += (row - first_row) as u64 - nulls;
        row
    }

    /// Tallies the run of empty cells and short plain numbers that starts at `first_row`. Returns where it ends.
    fn see_short_numbers<const ALLOWS_POINT: bool>(&mut self, grid: &Grid, column: usize, first_row: usize) -> usize {
        let NumberRun {
            end: row,
            nulls,
            whole,
            scales,
            zero_scales,
        } = NumberRun::read::<ALLOWS_POINT>(grid, column, first_row);
        // For numbers with three decimals or none: `0.125` and `1234.125` have no group of thousands.
        let is_certain = |span: Range<usize>| {
            let cell = &grid.bytes()[span];
            let unsigned = cell.strip_prefix(b"-").unwrap_or(cell);
            matches!(unsigned, [b'0', b'.', ..] | [_, _, _, _, .., b'.', _, _, _])
        };
        let mut spans = grid.spans_from(first_row, column, 1).take(row - first_row);
        let has_certain_point = scales & !(1 | 1 << GROUP_DIGITS) != 0 || scales > 1 && spans.any(is_certain);
        let has_trailing_zero = zero_scales >= 1 << 2;
        self.common
            .merge(&CellStats::numbers(whole, scales, has_trailing_zero, has_certain_point));
        self.nulls += nulls;
        self.families[Family::Number as usize].count += (row - first_row) as u64 - nulls;
        row
    }

    /// Adds the tally of later rows.
    pub fn merge(&mut self, later: Self) {
        self.nulls += later.nulls;
        self.has_named_nulls |= later.has_named_nulls;
        self.null_markers.merge(later.null_markers);
        self.signs.merge(later.signs);
        self.odd.merge(later.odd);
        self.has_tagged_text |= later.has_tagged_text;
        self.first_point = self.first_point.take().or(later.first_point);
        self.common.merge(&later.common);
        for (tally, later) in self.tallies.iter_mut().zip(later.tallies) {
            tally.merge(later);
        }
        for (family, later) in self.families.iter_mut().zip(later.families) {
            family.merge(later);
        }
    }
}
