//! Cells of one *shape* fare alike under every reading, as `1.234,56` and `9.876,54` do. So only the first of each
//! in a block has to be read, and the others are counted.

use std::ops::Range;

use foldhash::HashMap;
use wide::u8x16;

use super::stats::Family;
use crate::formats::lines::Grid;
use crate::formats::value::quick::NumericDate;
use crate::model::reading::DateOrder;

/// The shapes of the cells that were read, in one column of a block.
pub struct Shapes<'a> {
    grid: &'a Grid<'a>,
    column: usize,
    /// For each: the first cell, and the count of the others.
    numbers: HashMap<u128, (&'a [u8], u64)>,
    /// A bit for each.
    dates: u128,
    /// That of the last shape.
    family: Option<Family>,
}

/// Rows whose cells are empty, or of a known shape.
pub struct Run {
    pub family: Family,
    pub values: u64,
    pub nulls: u64,
}

/// The place of a cell that is not empty, without its quotes.
#[inline(always)]
fn unquoted(bytes: &[u8], span: Range<usize>) -> Range<usize> {
    let quotes = usize::from(bytes[span.start] == b'"');
    span.start + quotes..span.end - quotes
}

/// The cell with a 1 for each digit but 0, filled up with a byte that UTF-8 does not have.
#[inline(always)]
fn number_shape(bytes: &[u8], cell: Range<usize>) -> Option<u128> {
    let lanes = bytes[cell.start..].first_chunk::<16>()?;
    if cell.len() > lanes.len() {
        return None;
    }
    let lanes = u8x16::from_array(*lanes);
    let above_one = lanes - u8x16::splat(b'1');
    let is_digit = above_one.min(u8x16::splat(8)).simd_eq(above_one);
    let ones = u128::from_le_bytes((lanes - (above_one & is_digit)).to_array());
    Some(ones | u128::MAX.unbounded_shl(u8::BITS * cell.len() as u32))
}

/// One bit, whose place has all that a reading can make of the date.
#[inline(always)]
fn date_shape(cell: &[u8]) -> Option<u128> {
    let date = NumericDate::read(cell)?;
    let is_day_first = date.month_and_day(DateOrder::DayFirst).is_some();
    let is_month_first = date.month_and_day(DateOrder::MonthFirst).is_some();
    let traits = [
        is_day_first,
        is_month_first,
        date.parts[0] == date.parts[1],
        date.time.is_empty(),
        date.year == *b"9999",
    ];
    let place = traits
        .iter()
        .fold(date.gap - b'-', |place, has| (place << 1) | u8::from(*has));
    (is_day_first | is_month_first).then_some(1 << place)
}

/// Counts the cells that `is_known` holds of, and the empty ones, up to the first other.
#[inline(always)]
fn count_run(spans: impl Iterator<Item = Range<usize>>, mut is_known: impl FnMut(Range<usize>) -> bool) -> (u64, u64) {
    let (mut values, mut nulls) = (0, 0);
    for span in spans {
        if span.is_empty() {
            nulls += 1;
        } else if is_known(span) {
            values += 1;
        } else {
            break;
        }
    }
    (values, nulls)
}

impl<'a> Shapes<'a> {
    pub fn new(grid: &'a Grid<'a>, column: usize) -> Self {
        Self {
            grid,
            column,
            numbers: HashMap::default(),
            dates: 0,
            family: None,
        }
    }

    /// Notes a cell that was read as a number or as a day.
    pub fn add(&mut self, row: usize, family: Family) {
        let bytes = self.grid.bytes();
        let span = unquoted(bytes, self.grid.span(row, self.column, 1));
        let cell = &bytes[span.clone()];
        // Beside letters the digits' values count: `13 pm` is a number, and `11 pm` a time.
        if family == Family::Number
            && !cell.iter().any(u8::is_ascii_alphabetic)
            && let Some(shape) = number_shape(bytes, span)
        {
            self.numbers.entry(shape).or_insert((cell, 0));
            self.family = Some(family);
        } else if family == Family::Day
            && let Some(shape) = date_shape(cell)
        {
            self.dates |= shape;
            self.family = Some(family);
        }
    }

    /// Passes over the run that starts at `row`. Nothing where no shape is known.
    pub fn skip(&mut self, row: usize) -> Option<Run> {
        let family = self.family?;
        let bytes = self.grid.bytes();
        let spans = self.grid.spans_from(row, self.column, 1);
        let (values, nulls) = if family == Family::Number {
            count_run(spans, |span| {
                let known = number_shape(bytes, unquoted(bytes, span)).and_then(|shape| self.numbers.get_mut(&shape));
                let Some((_, others)) = known else { return false };
                *others += 1;
                true
            })
        } else {
            count_run(spans, |span| {
                date_shape(&bytes[unquoted(bytes, span)]).is_some_and(|shape| self.dates & shape != 0)
            })
        };
        Some(Run { family, values, nulls })
    }

    /// Each number that was read, with the count of those of its shape that were passed over.
    pub fn repeated_numbers(self) -> impl Iterator<Item = (&'a [u8], u64)> {
        self.numbers.into_values().filter(|(_, others)| *others > 0)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::string::string_regex;

    use super::*;
    use crate::formats::infer::{ColumnRule, FileKind, Profile, infer_type};
    use crate::formats::lines;
    use crate::model::read_options::ReadOptions;

    /// A second column keeps the first from the block's end, where no vector fits.
    fn block_of(cells: &[impl AsRef<str>]) -> Vec<u8> {
        let mut block = Vec::new();
        for cell in cells {
            if !cell.as_ref().is_empty() {
                lines::push_cell(&mut block, cell.as_ref().as_bytes());
            }
            block.extend_from_slice(b",the second column\n");
        }
        block
    }

    #[test]
    fn a_run_ends_at_the_first_new_shape() {
        for (family, cells) in [
            (Family::Number, ["1.234,56", "9.876,54", "", "1.234,50"]),
            (Family::Day, ["31.01.2026", "13.2.1999", "", "01.02.2026"]),
        ] {
            let block = block_of(&cells);
            let grid = Grid::new(&block, cells.len()).unwrap();
            let mut shapes = Shapes::new(&grid, 0);
            shapes.add(0, family);
            let run = shapes.skip(1).unwrap();
            assert_eq!((run.values, run.nulls), (1, 1), "{cells:?}");
        }
    }

    /// Columns of one spelling, in which a few cells have another.
    fn columns() -> impl Strategy<Value = Vec<String>> {
        let spellings = || {
            prop::sample::select(vec![
                r"-?[019](\.[019]{3})?(,[019]{2})?",
                r"[19],[019]{3}",
                r"[19]{3} [19]{3}",
                r"\+[19]{2}",
                r"[19],[09] (€|%)",
                r"[19]{2},5 €",
                r"1[0-9] pm",
                r"[0-3][0-9]\.[01][0-9]\.(1677|2024|9999)",
                r"[12]/1?[1-3]/2026( 1[0-9]:30)?",
                r"|NA|-",
            ])
        };
        (spellings(), spellings()).prop_flat_map(|(usual, rare)| {
            let cell = prop_oneof![40 => string_regex(usual).unwrap(), 1 => string_regex(rare).unwrap()];
            prop::collection::vec(cell, 1..40)
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

        #[test]
        fn counting_shapes_gives_the_type_that_reading_each_cell_gives(
            cells in columns(),
            (name, value) in prop::sample::select(vec![
                ("trim", "true"), ("decimal", ","), ("date_format", "%d.%m.%Y"), ("type.a", "decimal"),
            ]),
        ) {
            let mut options = ReadOptions::default();
            options.set(name, value).unwrap();
            let rule = ColumnRule::new("a", &["a".into()], &options, FileKind::Semicolons);
            let outcome = |profile: &Profile| {
                format!("{:?}", infer_type(&rule, profile).map(|column| (column.ty, column.nulls, column.warnings)))
            };
            let mut one_by_one = Profile::default();
            for (line, cell) in (0..).zip(&cells) {
                match cell.as_bytes() {
                    [] => one_by_one.add_nulls(1),
                    cell => one_by_one.see(&rule, cell, false, line),
                }
            }
            let block = block_of(&cells);
            let grid = Grid::new(&block, cells.len()).unwrap();
            let by_shape = Profile::of_column(&rule, &grid, 0, false, &|row| row as u64);
            prop_assert_eq!(outcome(&by_shape), outcome(&one_by_one));
        }
    }
}
