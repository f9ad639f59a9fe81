//! Decides which held rows are no data, once the types of the columns are known without them.

use super::sums::{Part, Sums};
use super::{HeldRow, Sign};
use crate::formats::infer::{Family, Inferred};
use crate::formats::lines::{self, Grid};
use crate::formats::read::Sink;
use crate::model::error::quoted;
use crate::model::message::{message, option};
use crate::model::{Code, Kind, Result};

/// A pivot table or a `ROLLUP` has each amount once for each of its levels.
const SUBTOTAL_LEVELS: u8 = 4;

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
    if (0..held.len())
        .any(|index| judge.summed_from(index).is_some() && (!verdicts[index] || judge.is_grand_total(index)))
    {
        let mut walk = Walk {
            judge: &judge,
            sums: Sums::new(columns.iter().map(|column| column.numbers)),
            verdicts: &mut verdicts,
            position: 0,
            next: 0,
            above: Vec::new(),
            multiplied: None,
        };
        sink.each(&mut |block, rows| {
            walk.add_block(&Grid::new(block, rows)?);
            Ok(true)
        })?;
        walk.finish()?;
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
                        && (row.cell(column).is_some_and(is_only_a_label) || is_unchecked && self.has_gap(row))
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

    /// Whether it can be nothing but the total of all rows.
    fn is_grand_total(&self, index: usize) -> bool {
        let row = &self.held[index];
        let is_total = match row.sign {
            Some(Sign::Total { column, .. }) => row.cell(column).is_some_and(is_only_a_label),
            sign => sign == Some(Sign::Unlabelled) && self.has_gap(row),
        };
        is_total && self.is_at_end(index)
    }

    /// For a row that is a total if its numbers say so: the first column that counts, what they are of the sums, and
    /// how many rows they must be of.
    fn summed_from(&self, index: usize) -> Option<(usize, Part, u64)> {
        let row = &self.held[index];
        match row.sign? {
            Sign::Total {
                column,
                is_statistic: true,
            } => self.is_at_end(index).then_some((column + 1, Part::Average, 2)),
            Sign::Total { column, .. } => {
                let has_name = row.cell(column)?.len() > "totals:".len();
                Some((
                    column + 1,
                    Part::OneIn(1),
                    if has_name && self.held.len() > 1 { 1 } else { 2 },
                ))
            }
            Sign::Unlabelled if self.is_grand_total(index) => Some((0, Part::OneIn(1), 2)),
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
    /// The cells of the last row of data before that.
    above: Vec<Vec<u8>>,
    /// A grand total of which the rows add up to a multiple.
    multiplied: Option<usize>,
}

impl Walk<'_> {
    /// A total may repeat the name of its group, but a date, an id or a name of its own makes it data.
    fn has_own_cells(&self, index: usize, first_summed: usize) -> bool {
        let row = &self.judge.held[index];
        self.above.iter().enumerate().any(|(column, above)| {
            let is_summed = column >= first_summed && self.judge.columns[column].numbers.is_some();
            let is_own = row
                .cell(column)
                .is_some_and(|cell| cell.as_bytes() != above && cell != "-");
            let may_be_a_remark =
                !self.judge.has_values(column) && self.judge.is_at_end(index) && self.judge.has_gap(row);
            is_own && column + 1 != first_summed && !is_summed && !may_be_a_remark
        })
    }

    fn check(&mut self, index: usize) {
        let Some((first, part, rows)) = self.judge.summed_from(index) else {
            return;
        };
        let row = &self.judge.held[index];
        let has = |part, rows| self.sums.are_in(|column| row.cell(column), first, part, rows);
        if has(part, rows) && !self.has_own_cells(index, first) {
            self.verdicts[index] = true;
        } else if self.judge.is_grand_total(index) && (2..=SUBTOTAL_LEVELS).any(|times| has(Part::OneIn(times), 4)) {
            self.multiplied = Some(index);
        }
    }

    fn add_block(&mut self, grid: &Grid) {
        if self.judge.ends.binary_search(&self.position).is_ok() {
            self.sums.start_file();
        }
        for row in 0..grid.rows() {
            let is_next_at =
                |next: usize, position| self.judge.held.get(next).is_some_and(|held| held.position == position);
            let is_held = is_next_at(self.next, self.position);
            let is_above_held = is_next_at(self.next + usize::from(is_held), self.position + 1);
            if is_held {
                self.check(self.next);
            }
            let cell = |column| lines::text(grid.cell(row, (column < grid.width()).then_some(column)?));
            if is_held && self.verdicts[self.next] {
                self.sums.mark();
            } else if !is_held || self.position > 0 {
                self.sums.add_row(cell);
                if is_above_held {
                    self.above = (0..grid.width())
                        .map(|column| cell(column).unwrap_or_default().into())
                        .collect();
                }
            }
            self.next += usize::from(is_held);
            self.position += 1;
        }
    }

    fn finish(&mut self) -> Result<()> {
        let Judge { held, .. } = self.judge;
        // A total may stand above its rows. One in their midst, with no other and no gap, is chance.
        if held[0].position == 0 {
            self.above = vec![Vec::new(); self.judge.columns.len()];
            self.check(0);
        }
        let mut totals = (0..held.len()).filter(|index| self.verdicts[*index]);
        if let (Some(only), None) = (totals.next(), totals.next())
            && held[only].position > 0
            && !self.judge.is_at_end(only)
            && !self.judge.has_gap(&held[only])
        {
            self.verdicts[only] = self.judge.is_evident(only);
        }
        let Some(total) = self.multiplied.map(|index| &held[index]) else {
            return Ok(());
        };
        let detail = message!(
            "The rows add up to a multiple of their total, {}, so some are subtotals, and nothing shows which. Export the \
             table without them, or pass {} and leave them out in the job.",
            quoted(&total.text),
            option("summary_rows", "keep")
        );
        Err(Code::BadFile.because(detail).on_line(total.line))
    }
}
