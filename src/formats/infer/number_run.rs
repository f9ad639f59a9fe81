//! Counts the digits in a run of short plain numbers, which is what most columns of numbers are.

use wide::u8x16;

use crate::formats::lines::Grid;

/// The bytes that one vector instruction looks at.
const LANES: u32 = 16;
const WIDTH: usize = LANES as usize;
/// So many cells show whether a column keeps to one scale.
const TRIAL_ROWS: usize = 32;
/// So many cells of one scale are checked together.
const BATCH_ROWS: usize = 128;

/// What the bytes of a number of one scale may be, in the vector that ends where it does.
struct Template {
    scale: usize,
    /// That of a number with one whole digit.
    least_length: usize,
    /// By length without the sign: each lane's lowest byte, and how far above that it may be.
    bounds: [[u8x16; 2]; WIDTH + 1],
}

impl Template {
    fn new(scale: usize) -> Self {
        let least_length = if scale > 0 { "0.".len() + scale } else { 1 };
        let bounds = std::array::from_fn(|length| {
            let (mut lowest, mut range) = ([b'0'; WIDTH], [9; WIDTH]);
            let first = WIDTH - length;
            range[..first].fill(u8::MAX);
            if scale > 0 {
                (lowest[WIDTH - 1 - scale], range[WIDTH - 1 - scale]) = (b'.', 0);
            }
            if length > least_length {
                (lowest[first], range[first]) = (b'1', 8);
            }
            [u8x16::from_array(lowest), u8x16::from_array(range)]
        });
        Self {
            scale,
            least_length,
            bounds,
        }
    }
}

/// Rows whose cells are empty, or plain numbers that one vector holds.
#[derive(Debug, Default, PartialEq)]
pub struct NumberRun {
    /// The row after the last.
    pub end: usize,
    pub nulls: u64,
    /// The most digits before a point.
    pub whole: u32,
    /// A bit for each count of decimals.
    pub scales: u16,
    /// The same, of the numbers that end in a zero, where points are allowed.
    pub zero_scales: u16,
}

impl NumberRun {
    pub fn read<const ALLOWS_POINT: bool>(grid: &Grid, column: usize, first_row: usize) -> Self {
        let mut run = Self {
            end: first_row,
            ..Self::default()
        };
        run.add_cells::<ALLOWS_POINT>(grid, column, TRIAL_ROWS);
        if run.end == first_row + TRIAL_ROWS {
            if run.scales.is_power_of_two() {
                let template = Template::new(run.scales.trailing_zeros() as usize);
                while run.end < grid.rows() && run.add_batch::<ALLOWS_POINT>(grid, column, &template).is_some() {}
            }
            run.add_cells::<ALLOWS_POINT>(grid, column, grid.rows());
        }
        run
    }

    /// Adds at most `count` cells, up to the first that is no such number.
    fn add_cells<const ALLOWS_POINT: bool>(&mut self, grid: &Grid, column: usize, count: usize) {
        let mut run = Self { ..*self };
        for span in grid.spans_from(run.end, column, 1).take(count) {
            if span.is_empty() {
                run.nulls += 1;
            } else if let Some(digits) = short_number(&grid.bytes()[span.start..], span.len(), ALLOWS_POINT) {
                run.whole = digits.whole.max(run.whole);
                run.scales |= 1 << digits.scale;
                run.zero_scales |= u16::from(ALLOWS_POINT & digits.ends_in_zero) << digits.scale;
            } else {
                break;
            }
            run.end += 1;
        }
        *self = run;
    }

    /// Adds the next cells if all fit the template, and otherwise none.
    #[inline(never)]
    fn add_batch<const ALLOWS_POINT: bool>(&mut self, grid: &Grid, column: usize, template: &Template) -> Option<()> {
        let Template {
            scale,
            least_length,
            ref bounds,
        } = *template;
        let bytes = grid.bytes();
        let rows = BATCH_ROWS.min(grid.rows() - self.end);
        let (mut misfits, mut least_bytes) = (u8x16::splat(0), u8x16::splat(u8::MAX));
        let (mut nulls, mut most_length) = (0, least_length);
        for row in self.end..self.end + rows {
            let span = grid.span(row, column, 1);
            if span.start == span.end {
                nulls += 1;
                continue;
            }
            let lanes = bytes.get(..span.end)?.last_chunk::<WIDTH>()?;
            let length = span.end - span.start - usize::from(*bytes.get(span.start)? == b'-');
            if !(least_length..=WIDTH).contains(&length) {
                return None;
            }
            let (lanes, [lowest, range]) = (u8x16::from_array(*lanes), bounds[length]);
            misfits |= (lanes - lowest).saturating_sub(range);
            least_bytes = least_bytes.min(lanes);
            most_length = most_length.max(length);
        }
        if !misfits.simd_eq(u8x16::splat(0)).all() {
            return None;
        }
        let zeros = least_bytes.simd_eq(u8x16::splat(b'0')).to_bitmask();
        self.end += rows;
        self.nulls += nulls;
        self.whole = self.whole.max((most_length - least_length + 1) as u32);
        self.zero_scales |= u16::from(ALLOWS_POINT && zeros >> (WIDTH - 1) != 0) << scale;
        Some(())
    }
}

#[derive(Debug, Default, PartialEq)]
struct DigitCounts {
    whole: u32,
    scale: u32,
    ends_in_zero: bool,
}

/// The digits of the first `length` bytes of `text`, if those are a plain number that one vector holds.
#[inline(always)]
fn short_number(text: &[u8], length: usize, allows_point: bool) -> Option<DigitCounts> {
    let sign = usize::from(text[0] == b'-');
    let length = (length - sign) as u32;
    let lanes = text[sign..].first_chunk::<WIDTH>()?;
    if !(1..=LANES).contains(&length) {
        return None;
    }
    let lanes = u8x16::from_array(*lanes);
    // The masks have a bit for each of the cell's bytes. A branch on any one of them could not be foreseen.
    let (cell, last) = ((1_u32 << length) - 1, 1_u32 << (length - 1));
    let equal = |byte: u8| lanes.simd_eq(u8x16::splat(byte)).to_bitmask() & cell;
    let values = lanes - u8x16::splat(b'0');
    let digits = values.min(u8x16::splat(9)).simd_eq(values).to_bitmask() & cell;
    let zeros = equal(b'0');
    let points = if allows_point { equal(b'.') } else { 0 };
    let others = cell & !(digits | points);
    let stray_points = points & (points.wrapping_sub(1) | 1 | last);
    let leading_zero = zeros & (digits >> 1) & 1;
    let whole = (points | (cell + 1)).trailing_zeros();
    ((others | stray_points | leading_zero) == 0).then(|| DigitCounts {
        whole,
        scale: length.saturating_sub(whole + 1),
        ends_in_zero: zeros & last != 0,
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn batches_are_tallied_as_their_cells_are_one_by_one(
            wholes in prop::collection::vec("|-?[1-9][0-9]{0,5}|0", 200),
            decimals in "|\\.5|\\.50|\\.125",
            stray in "-?[0-9]{0,17}[.x]?[019]{0,3}",
            stray_row in 0_usize..200,
        ) {
            let cell = |whole: &String| if whole.is_empty() { String::new() } else { format!("{whole}{decimals}") };
            let mut cells = Vec::from_iter(wholes.iter().map(cell));
            cells[stray_row] = stray;
            let lines = String::from_iter(cells.iter().map(|cell| format!("{cell},1111111111111111\n")));
            let grid = Grid::new(lines.as_bytes(), cells.len()).unwrap();
            let mut expected = NumberRun::default();
            expected.add_cells::<true>(&grid, 0, cells.len());
            prop_assert_eq!(NumberRun::read::<true>(&grid, 0, 0), expected);
        }
    }

    #[test]
    fn only_plain_numbers_take_the_short_way() {
        let digits = |cell: &str| short_number(format!("{cell},1111111111111111").as_bytes(), cell.len(), true);
        let counts = |cell: &str| digits(cell).map(|counts| (counts.whole, counts.scale, counts.ends_in_zero));
        assert_eq!(counts("-120.50"), Some((3, 2, true)));
        assert_eq!(counts("0.5"), Some((1, 1, false)));
        assert_eq!(counts("1234567890123456"), Some((16, 0, false)));
        for other in ["-", "007", "1.", ".5", "1.2.3", "1e5", "1:2", "12345678901234567"] {
            assert_eq!(digits(other), None, "{other}");
        }
    }
}
