//! Running sums of a table's numbers, against which a row that is labelled a total is checked.

use std::collections::VecDeque;

use crate::formats::value::plain::Number;
use crate::formats::value::{local, notation};
use crate::model::reading::Notation;

/// A subtotal starts at one of so many earlier totals, or where the table does.
const NESTED_TOTALS: usize = 64;
/// The most by which rounding its rows may move a total, as a share of it.
const ROUNDING: f64 = 1e-3;

#[derive(Clone, Copy, Default)]
struct Sum {
    total: f64,
    count: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Average,
    /// The sum, where the rows have each amount so many times.
    OneIn(u8),
}

struct NumberColumn {
    position: usize,
    notation: Notation,
    last: f64,
    least: f64,
    greatest: f64,
}

pub struct Sums {
    columns: Vec<NumberColumn>,
    /// For each of those.
    running: Vec<Sum>,
    /// What `running` was where the file started, and at its last totals.
    start: Vec<Sum>,
    marks: VecDeque<Vec<Sum>>,
    scratch: Vec<u8>,
}

/// A cell's number, and the unit of its last decimal, which is 0 for a whole number.
fn number(notation: Notation, cell: &[u8], plain: &mut Vec<u8>) -> Option<(f64, f64)> {
    if notation == Notation::Hours {
        return Some((local::hours(std::str::from_utf8(cell).ok()?)? as f64, 0.0));
    }
    notation::plain_form(notation, std::str::from_utf8(cell).ok()?, plain)?;
    let decimals = Number::read(plain)?.fraction.len() as i32;
    let value = std::str::from_utf8(plain).ok()?.parse().ok()?;
    Some((value, if decimals == 0 { 0.0 } else { 10_f64.powi(-decimals) }))
}

impl Sums {
    /// `notations` has one for each column of numbers.
    pub fn new(notations: impl Iterator<Item = Option<Notation>>) -> Self {
        let column = |(position, notation): (usize, Option<Notation>)| {
            Some(NumberColumn {
                position,
                notation: notation?,
                last: f64::NAN,
                least: f64::INFINITY,
                greatest: f64::NEG_INFINITY,
            })
        };
        let columns = Vec::from_iter(notations.enumerate().filter_map(column));
        Self {
            running: vec![Sum::default(); columns.len()],
            start: vec![Sum::default(); columns.len()],
            columns,
            marks: VecDeque::new(),
            scratch: Vec::new(),
        }
    }

    pub fn add_row<C: AsRef<[u8]>>(&mut self, cell: impl Fn(usize) -> Option<C>) {
        for (column, sum) in self.columns.iter_mut().zip(&mut self.running) {
            let read = cell(column.position).and_then(|cell| number(column.notation, cell.as_ref(), &mut self.scratch));
            if let Some((value, _)) = read {
                sum.total += value;
                sum.count += 1;
                column.last = value;
                column.least = column.least.min(value);
                column.greatest = column.greatest.max(value);
            }
        }
    }

    pub fn start_file(&mut self) {
        self.start.clone_from(&self.running);
        self.marks.clear();
    }

    /// Notes that a total stands here.
    pub fn mark(&mut self) {
        self.marks.push_front(self.running.clone());
        self.marks.truncate(NESTED_TOTALS);
    }

    /// Whether a row has, from the column `first` on, that `part` of the sums since an earlier total. They must be of
    /// `least_rows` rows.
    pub fn are_in<C: AsRef<[u8]>>(
        &self,
        cell: impl Fn(usize) -> Option<C>,
        first: usize,
        part: Part,
        least_rows: u64,
    ) -> bool {
        let read = |column: &NumberColumn| number(column.notation, cell(column.position)?.as_ref(), &mut Vec::new());
        let values = Vec::from_iter(
            self.columns
                .iter()
                .map(|column| read(column).filter(|_| column.position >= first)),
        );
        self.marks.iter().chain([&self.start]).any(|since| {
            let (mut matches, mut misses, mut rows) = (0, 0, 0);
            for (((column, value), now), before) in self.columns.iter().zip(&values).zip(&self.running).zip(since) {
                let Some((value, step)) = *value else { continue };
                let count = now.count - before.count;
                let (divisor, rounding) = match part {
                    Part::Average => (count as f64, if step == 0.0 { 0.5 } else { step }),
                    Part::OneIn(times) => (times.into(), (step * count as f64 / 2.0).min(value.abs() * ROUNDING)),
                };
                let expected = (now.total - before.total) / divisor;
                let is_equal = (expected - value).abs() <= rounding + value.abs() * 1e-9;
                // The ranks 1 and 2 add up to the next one, 1 to 4 to twice the next, and so on.
                let ranks = match part {
                    Part::Average => 3,
                    Part::OneIn(times) => 2 * u64::from(times) + 1,
                };
                let says_nothing = value == 0.0 || value == column.last + 1.0 && count <= ranks && column.least <= 1.0;
                if is_equal && count >= least_rows && !says_nothing {
                    matches += 1;
                    rows = rows.max(count);
                } else if !is_equal {
                    // A total's row may have the average of a column, such as one of prices.
                    misses += usize::from(count < 3 || !(column.least..=column.greatest).contains(&value));
                }
            }
            matches > misses || matches > 0 && matches == misses && rows > 2
        })
    }
}
