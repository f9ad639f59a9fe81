//! The tally of one column's cells. Blocks are tallied apart, on any thread, and merged in order.

use std::sync::atomic::Ordering::Relaxed;

use wide::u8x16;

use super::rule::{Origin, Reading, Rule};
use super::shape::{Family, Shape};
use crate::formats::lines::{self, Grid};
use crate::formats::value::local::Doubts;

/// A cell that a message can point to.
#[derive(Clone)]
pub struct Witness {
    pub line: u64,
    pub cell: Box<[u8]>,
}

fn witness(line: u64, cell: &[u8]) -> Witness {
    Witness { line, cell: cell[..cell.len().min(256)].into() }
}

/// How the cells fare under one reading.
#[derive(Clone, Default)]
pub struct Tally {
    pub shape: Shape,
    pub doubts: Doubts,
    pub first_misfit: Option<Witness>,
    pub first_change: Option<Witness>,
}

#[derive(Clone, Default)]
pub struct Profile {
    /// Cells that are empty, or that the `null` option names.
    pub nulls: u64,
    pub named_nulls: bool,
    pub markers: u64,
    pub first_marker: Option<Witness>,
    /// The cells that read the same under every reading which still fits.
    pub shared: Shape,
    /// By [`Reading`], for the other cells.
    pub tallies: [Tally; 6],
    /// By [`Family`]: how many cells, and the first.
    pub families: [(u64, Option<Witness>); 6],
}

/// After this many cells of text, and more of them than of all others, a column is plainly text.
const PLAINLY_TEXT: u64 = 64;

impl Profile {
    fn is_open(&self, rule: &Rule, reading: Reading) -> bool {
        rule.readings.contains(&reading) && self.tallies[reading as usize].first_misfit.is_none()
    }

    /// Whether a plain number with a point can only mean what it says.
    fn points_are_plain(&self, rule: &Rule) -> bool {
        rule.mark != Some(',') && !self.is_open(rule, Reading::Comma)
    }

    /// Tallies a cell that is not empty. `marked_text` is set where the file says that the cell is text.
    pub fn see(&mut self, rule: &Rule, cell: &[u8], marked_text: bool, line: u64) {
        if rule.is_null(cell) {
            self.nulls += 1;
            self.named_nulls = true;
        } else if Rule::is_marker(cell) {
            self.markers += 1;
            self.first_marker.get_or_insert_with(|| witness(line, cell));
        } else if !rule.settled.load(Relaxed) {
            let family = self.read(rule, cell, marked_text && !rule.strict, line);
            let (count, first) = &mut self.families[family as usize];
            *count += 1;
            first.get_or_insert_with(|| witness(line, cell));
            let count = *count;
            if family == Family::Text && count > PLAINLY_TEXT && !rule.strict && count * 2 > self.values() {
                rule.settled.store(true, Relaxed);
            }
        }
    }

    pub fn values(&self) -> u64 {
        self.families.iter().map(|(count, _)| count).sum()
    }

    fn read(&mut self, rule: &Rule, cell: &[u8], marked_text: bool, line: u64) -> Family {
        let shape = Shape::of(cell);
        let one_meaning = (shape.scale == 0 || self.points_are_plain(rule)) && !self.is_open(rule, Reading::Pattern);
        if !marked_text && one_meaning && rule.admits(&shape) {
            self.shared.merge(&shape);
            return shape.family();
        }
        let (mut family, mut plain) = (Family::Text, Vec::new());
        for &reading in &rule.readings {
            let barred = match reading {
                Reading::Pattern => false,
                // Among commas, a plain number shows that the decimal mark is a point.
                Reading::Comma if rule.mark.is_none() => rule.origin == Origin::Commas && shape.scale > 0,
                Reading::Point | Reading::Comma => marked_text && shape.kind() == crate::model::Kind::Integer,
                _ => marked_text,
            };
            let tally = &mut self.tallies[reading as usize];
            let Some((shape, doubts)) = (!barred).then(|| rule.read(reading, cell, &mut plain)).flatten() else {
                tally.first_misfit.get_or_insert_with(|| witness(line, cell));
                continue;
            };
            family = if family == Family::Text { shape.family() } else { family };
            let first_change = (tally.first_change.is_none() && plain != cell).then(|| witness(line, cell));
            tally.merge(Tally { shape, doubts, first_misfit: None, first_change });
        }
        family
    }

    /// Tallies one column of a block.
    pub fn of_column(rule: &Rule, grid: &Grid, column: usize, line_of: &dyn Fn(usize) -> u64) -> Self {
        let mut profile = Self::default();
        let mut row = 0;
        while row < grid.rows {
            if rule.nulls.is_empty() && rule.settled.load(Relaxed) {
                profile.nulls += grid.spans(column, 1).skip(row).filter(|span| span.is_empty()).count() as u64;
                break;
            }
            match lines::text(grid.cell(row, column)) {
                None => profile.nulls += 1,
                Some(cell) => profile.see(rule, &cell, false, line_of(row)),
            }
            row += 1;
            if profile.shared.family() == Family::Number
                && rule.nulls.is_empty()
                && !profile.is_open(rule, Reading::Pattern)
            {
                row = profile.short_numbers(rule, grid, column, row);
            }
        }
        profile
    }

    /// Tallies the run of empty cells and short plain numbers that starts at `row`. Returns where it ends.
    fn short_numbers(&mut self, rule: &Rule, grid: &Grid, column: usize, first: usize) -> usize {
        let points = self.points_are_plain(rule) && rule.admits(&Shape::number(1, 1));
        let (mut whole, mut scale, mut nulls, mut row) = (0, 0, 0, first);
        while row < grid.rows {
            let span = grid.span(row, column, 1);
            let start = span.start + usize::from(grid.bytes[span.start] == b'-');
            let (length, Some(word)) = ((span.end - start) as u32, grid.bytes[start..].first_chunk::<16>()) else {
                break;
            };
            if length.wrapping_sub(1) >= 16 {
                if !span.is_empty() {
                    break;
                }
                nulls += 1;
            } else {
                let values = u8x16::from_array(*word) - u8x16::splat(b'0');
                let others = !values.min(u8x16::splat(9)).simd_eq(values).to_bitmask() & ((1 << length) - 1);
                let point = (others | 1 << length).trailing_zeros();
                let pointed = points && others & others.wrapping_sub(1) == 0 && word[point as usize % 16] == b'.';
                if others != 0 && !(pointed && point > 0 && point + 1 < length) || word[0] == b'0' && point > 1 {
                    break;
                }
                whole = whole.max(point);
                scale = scale.max(length.saturating_sub(point + 1));
            }
            row += 1;
        }
        self.shared.merge(&Shape::number(whole, scale));
        self.nulls += nulls;
        self.families[Family::Number as usize].0 += (row - first) as u64 - nulls;
        row
    }

    /// Adds the tally of later rows.
    pub fn merge(&mut self, later: Self) {
        self.nulls += later.nulls;
        self.named_nulls |= later.named_nulls;
        self.markers += later.markers;
        self.first_marker = self.first_marker.take().or(later.first_marker);
        self.shared.merge(&later.shared);
        self.tallies.iter_mut().zip(later.tallies).for_each(|(tally, later)| tally.merge(later));
        for ((count, first), later) in self.families.iter_mut().zip(later.families) {
            *count += later.0;
            *first = first.take().or(later.1);
        }
    }
}

impl Tally {
    fn merge(&mut self, later: Self) {
        self.shape.merge(&later.shape);
        self.doubts.order |= later.doubts.order;
        self.doubts.century |= later.doubts.century;
        self.first_misfit = self.first_misfit.take().or(later.first_misfit);
        self.first_change = self.first_change.take().or(later.first_change);
    }
}
