//! Decides which held rows are no data, once the types of the columns are known without them.

use super::sums::Sums;
use super::{HeldRow, Sign};
use crate::formats::infer::{Family, Inferred};
use crate::formats::lines::{self, Grid};
use crate::formats::read::Sink;
use crate::model::{Kind, Result};

/// Says of each held row whether it is no data. `ends` has the position after the last row of each file.
pub fn judge(held: &[HeldRow], columns: &[Inferred], ends: &[u64], sink: &mut dyn Sink) -> Result<Vec<bool>> {
    let rows = ends.last().copied().unwrap_or(0);
    let judge = Judge {
        columns,
        held,
        ends,
        rows,
    };
    let mut verdicts = Vec::from_iter((0..held.len()).map(|index| judge.is_evident(index)));
    if (0..held.len()).any(|index| !verdicts[index] && judge.summed_from(index).is_some()) {
        let mut walk = Walk {
            judge: &judge,
            sums: Sums::new(columns.iter().map(|column| column.numbers)),
            verdicts: &mut verdicts,
            position: 0,
            next: 0,
        };
        sink.each(&mut |block, rows| {
            walk.add_block(&Grid::new(block, rows)?);
            Ok(true)
        })?;
        walk.finish();
    }
    // A note may follow a total, or another note.
    for index in 1..held.len() {
        let is_note = held[index].sign == Some(Sign::Note) && judge.is_at_end(index);
        verdicts[index] |= is_note && verdicts[index - 1] && held[index - 1].position + 1 == held[index].position;
    }
    Ok(verdicts)
}

/// No firm is called so.
fn is_only_a_label(cell: &str) -> bool {
    let letters = cell.to_lowercase().replace(|c: char| !c.is_alphabetic(), "");
    matches!(&*letters, "grandtotal" | "subtotal" | "gesamtsumme" | "gesamtergebnis") || cell.ends_with(':')
}

struct Judge<'a> {
    /// As they are without the held rows.
    columns: &'a [Inferred],
    held: &'a [HeldRow],
    ends: &'a [u64],
    rows: u64,
}

impl Judge<'_> {
    /// The positions of the rows of the file that has this one.
    fn file_of(&self, position: u64) -> std::ops::Range<u64> {
        let file = self.ends.partition_point(|end| *end <= position);
        self.ends[..file].last().copied().unwrap_or(0)..self.ends[file]
    }

    /// Whether only held rows follow it in its file.
    fn is_at_end(&self, index: usize) -> bool {
        let position = self.held[index].position;
        let following = (self.file_of(position).end - 1 - position) as usize;
        self.held
            .get(index + following)
            .is_some_and(|last| last.position == position + following as u64)
    }

    /// Whether a column has nothing but values, so that a word in it is out of place.
    fn has_values(&self, column: usize) -> bool {
        let Some(Inferred { ty, nulls, .. }) = self.columns.get(column) else {
            return false;
        };
        (ty.kind() != Kind::Text || ty.reads_as.is_some() || ty.rivalry().is_some()) && *nulls < self.rows
    }

    /// Whether a row is empty where all rows of data are filled.
    fn has_gap(&self, row: &HeldRow) -> bool {
        let is_always_filled = |column: &Inferred| column.nulls == self.held.len() as u64 && !column.is_unused;
        let mut columns = self.columns.iter().enumerate();
        columns.any(|(position, column)| row.cell(position).is_none() && is_always_filled(column))
    }

    /// Whether a row is no data, whatever its numbers are.
    fn is_evident(&self, index: usize) -> bool {
        let row = &self.held[index];
        let stands_apart = || self.has_values(0) || row.is_after_blank && self.has_gap(row);
        match row.sign {
            Some(Sign::Total { column, .. }) => {
                let has_numbers = self
                    .columns
                    .iter()
                    .enumerate()
                    .any(|(position, column)| column.numbers.is_some() && row.cell(position).is_some());
                let is_unchecked = !has_numbers && self.columns.iter().any(|column| column.is_unused);
                self.has_values(column)
                    || self.is_at_end(index)
                        && (row.cell(column).is_some_and(is_only_a_label) || is_unchecked)
                        && self.has_gap(row)
            }
            Some(Sign::Count(count)) => {
                let file = self.file_of(row.position);
                let is_alone = self.columns.len() > 1 && row.cells.iter().flatten().count() == 1;
                let held_before = self.held[..index]
                    .iter()
                    .filter(|held| held.position >= file.start)
                    .count() as u64;
                let is_right = (row.position - file.start - held_before..=row.position - file.start).contains(&count);
                self.is_at_end(index) && (is_right || is_alone && stands_apart())
            }
            Some(Sign::Note) => {
                let is_words = row
                    .cell(0)
                    .is_some_and(|cell| Family::of(cell) == Family::Text && cell.contains(char::is_alphabetic));
                self.columns.len() > 1 && self.is_at_end(index) && is_words && stands_apart()
            }
            _ => false,
        }
    }

    /// For a row that is a total if its numbers say so: the first column that counts, whether they are averages, and
    /// how many rows they must be of.
    fn summed_from(&self, index: usize) -> Option<(usize, bool, u64)> {
        let row = &self.held[index];
        match row.sign? {
            Sign::Total { column, is_average } => {
                let has_own_label = row.cell(column)?.len() > "totals:".len() && !is_average;
                Some((
                    column + 1,
                    is_average,
                    if has_own_label && self.held.len() > 1 { 1 } else { 2 },
                ))
            }
            Sign::Unlabelled if self.is_at_end(index) && self.has_gap(row) => Some((0, false, 2)),
            _ => None,
        }
    }
}

/// Goes through the table's rows in order, and checks each held one against the sums of those before it.
struct Walk<'a> {
    judge: &'a Judge<'a>,
    sums: Sums,
    verdicts: &'a mut [bool],
    position: u64,
    /// The first held row that it has not reached.
    next: usize,
}

impl Walk<'_> {
    fn is_total(&self, index: usize) -> bool {
        let row = &self.judge.held[index];
        let is_in_sums =
            |(first, is_average, rows)| self.sums.are_in(|column| row.cell(column), first, is_average, rows);
        self.judge.summed_from(index).is_some_and(is_in_sums)
    }

    fn add_block(&mut self, grid: &Grid) {
        if self.judge.ends.binary_search(&self.position).is_ok() {
            self.sums.start_file();
        }
        for row in 0..grid.rows() {
            let is_held = self
                .judge
                .held
                .get(self.next)
                .is_some_and(|held| held.position == self.position);
            if is_held {
                self.verdicts[self.next] |= self.is_total(self.next);
            }
            if is_held && self.verdicts[self.next] {
                self.sums.mark();
            } else if !is_held || self.position > 0 {
                self.sums
                    .add_row(|column| lines::text(grid.cell(row, (column < grid.width()).then_some(column)?)));
            }
            self.next += usize::from(is_held);
            self.position += 1;
        }
    }

    /// A total may stand above its rows.
    fn finish(&mut self) {
        if self.judge.held[0].position == 0 {
            self.verdicts[0] |= self.is_total(0);
        }
    }
}
