//! Tells, by a row's own cells, whether it may be something other than data.

use std::hint::select_unpredictable;
use std::sync::LazyLock;

use regex::Regex;

use crate::formats::lines::{Grid, NULL_CELL};
use crate::formats::read::head::SampleRow;
use crate::formats::value::units;

/// Each may have a name after it, as in `Total North`.
const TOTALS: &str = "total,totals,grand total,subtotal,subtotals,sub-total,sub total,sum,summe,gesamt,gesamtsumme,\
    gesamtergebnis,insgesamt,zwischensumme,sous-total,totaux,somme,suma,soma,totale,subtotale,totaal,subtotaal,\
    eindtotaal,totalt,summa,i alt,yhteensä,razem,celkem,toplam,итого,всего,合計,合计,总计,小計,小计,합계";
/// As pandas labels its margins.
const ALL: &str = "all";
/// Of rows that stand below the totals.
const STATISTICS: &str = "average,avg,mean,median,count,min,max,durchschnitt,mittelwert,moyenne,gemiddelde";
/// `(3 rows)`, `3 records selected.`, `Number of rows: 3` or `Row count 3`.
static COUNT: LazyLock<Regex> = LazyLock::new(|| {
    let rows = r"rows|records|row\(s\)|record\(s\)|zeilen|lignes|filas|registros|righe|rijen";
    let before = format!(r"([0-9,]+) (?:{rows}|row|record)(?: (?:affected|selected|returned|exported|in set.*))?");
    let after = format!(r"(?:(?:total |number of )?(?:{rows})|(?:row|record) count)[:= ]+([0-9,]+)");
    Regex::new(&format!(r"(?i)^[(\[]?(?:{before}|{after})[)\].]*$")).expect("the pattern is fixed")
});
const LABEL_BYTES: usize = 80;
const RULE_BYTES: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sign {
    Header,
    Rule,
    Units,
    /// `(3 rows)`
    Count(u64),
    /// It has such a label in this column.
    Total {
        column: usize,
        is_statistic: bool,
    },
    /// Numbers, after an empty first cell.
    Unlabelled,
    /// Words in the first cell, and nothing else.
    Note,
}

impl Sign {
    /// Whether it takes no look at other rows to know that the row is no data.
    pub fn is_certain(self) -> bool {
        matches!(self, Self::Header | Self::Rule | Self::Units)
    }

    /// Whether it counts only below the last row of data.
    pub fn needs_the_end(self) -> bool {
        matches!(self, Self::Unlabelled | Self::Note)
    }

    pub fn reason(self) -> &'static str {
        match self {
            Self::Header => "It repeats the header.",
            Self::Rule => "It is a rule.",
            Self::Units => "It has the columns' units.",
            Self::Count(_) => "It counts the rows.",
            Self::Total { .. } | Self::Unlabelled => "It sums up other rows.",
            Self::Note => "It is a note below the table.",
        }
    }
}

/// What is known of a file's summary rows from its head.
pub struct Spotter {
    /// Empty where a row that repeats it could as well be data.
    header: Vec<String>,
    /// How many cells of a row, of those that are not empty, are searched for a label.
    reach: usize,
    units_line: Option<u64>,
    /// By [`slot_of`]: whether a label or the header may start so.
    starts: Box<[bool; SLOTS]>,
}

fn texts(row: &SampleRow) -> Vec<&str> {
    row.cells.iter().map(|cell| cell.text().trim()).collect()
}

/// Whether a cell is the label of a statistic other than a total, if it is a label at all.
fn label(cell: &str) -> Option<bool> {
    let cell = Some(cell).filter(|cell| cell.len() <= LABEL_BYTES)?.to_lowercase();
    let cell = cell.trim_matches(|c: char| !c.is_alphanumeric());
    let is_with_name = |label: &&str| {
        let before = cell
            .strip_prefix(label)
            .filter(|name| name.is_empty() || name.starts_with([' ', ':']));
        before.is_some() || label.ends_with("total") && cell.strip_suffix(label).is_some_and(|name| name.ends_with(' '))
    };
    let is_statistic = STATISTICS.split(',').any(|known| known == cell);
    (is_statistic || cell == ALL || TOTALS.split(',').any(|total| is_with_name(&total))).then_some(is_statistic)
}

const SLOTS: usize = 1 << 14;

/// A hash of the first bytes of a cell, in any letter case. A fourth one that is no letter counts as a space.
#[inline(always)]
fn slot_of(start: u32) -> usize {
    let kept = select_unpredictable(last_byte(start) < b'A', 0x00ff_ffff, u32::MAX);
    let folded = (start & kept) | 0x2020_2020;
    (folded.wrapping_mul(0x9e37_79b1) >> (u32::BITS - SLOTS.ilog2())) as usize
}

/// The first four bytes, as [`Grid::word_at`] gives them.
fn start_of(text: &[u8]) -> u32 {
    u32::from_le_bytes(std::array::from_fn(|position| {
        text.get(position).copied().unwrap_or(b' ')
    }))
}

#[inline(always)]
fn last_byte(word: u32) -> u8 {
    (word >> 24) as u8
}

#[inline(always)]
fn is_end_of_total(end: u32) -> bool {
    end | 0x2020_2020 == u32::from_le_bytes(*b"otal")
}

/// Whether a byte is a digit or a letter, and not the start of a byte-order mark.
#[inline(always)]
fn is_ordinary(byte: u8) -> bool {
    const ORDINARY: [bool; 256] = {
        let mut ordinary = [false; 256];
        let mut byte = 0;
        while byte < 0xef_u8 {
            ordinary[byte as usize] = byte.is_ascii_alphanumeric() || !byte.is_ascii();
            byte += 1;
        }
        ordinary
    };
    ORDINARY[usize::from(byte)]
}

/// `name` is the first of the header.
fn starts(name: Option<&str>) -> Box<[bool; SLOTS]> {
    let mut starts = Box::new([false; SLOTS]);
    for label in TOTALS.split(',').chain(STATISTICS.split(',')).chain([ALL]).chain(name) {
        starts[slot_of(start_of(label.as_bytes()))] = true;
        starts[slot_of(start_of(label.to_uppercase().as_bytes()))] = true;
    }
    starts
}

fn count(text: &str) -> Option<u64> {
    let found = COUNT.captures(text)?;
    found.get(1).or(found.get(2))?.as_str().replace(',', "").parse().ok()
}

fn is_rule(cell: &str) -> bool {
    cell.bytes().all(|byte| b"-=_+|: ".contains(&byte))
}

fn is_unit(cell: &str) -> bool {
    let is_bracketed = cell.starts_with(['[', '(']) && cell.ends_with([']', ')']);
    is_bracketed || cell.split('/').all(|part| units::is_known(part.trim()))
}

/// Whether the first of these rows has units above the numbers of the others, and nothing else.
fn starts_with_units(rows: &[SampleRow]) -> bool {
    let [first, others @ ..] = rows else { return false };
    let is_typed = |column: usize| {
        let mut cells = others
            .iter()
            .filter_map(|row| row.cells.get(column))
            .filter(|cell| cell.value().is_some());
        let count = cells.clone().count();
        count > 0 && 2 * cells.by_ref().filter(|cell| cell.is_text()).count() < count
    };
    let mut has_unit = false;
    let fits = first.cells.iter().enumerate().all(|(column, cell)| {
        let text = cell.text().trim();
        has_unit |= is_typed(column) && cell.is_text() && is_unit(text);
        let is_label = matches!(&*text.to_lowercase(), "" | "-" | "unit" | "units" | "einheit");
        is_label || cell.is_text() && (is_typed(column) || is_unit(text))
    });
    fits && has_unit
}

impl Spotter {
    /// `data` are the first rows below the header.
    pub fn new(header: Option<&SampleRow>, data: &[SampleRow]) -> Self {
        let has_values = data
            .iter()
            .flat_map(|row| &row.cells)
            .any(|cell| cell.value().is_some() && !cell.is_text());
        let header = header.filter(|header| header.extent() > 1 || has_values);
        let labelled = |row: &SampleRow| {
            texts(row)
                .iter()
                .filter(|cell| !cell.is_empty())
                .position(|cell| label(cell).is_some())
        };
        Self {
            header: header.map_or(Vec::new(), |header| {
                Vec::from_iter(texts(header)[..header.extent()].iter().map(|name| name.to_string()))
            }),
            starts: starts(header.and_then(|header| texts(header).first().copied())),
            reach: 1 + data.iter().filter_map(labelled).max().unwrap_or(0),
            units_line: data
                .first()
                .map(|row| row.line)
                .filter(|_| header.is_some() && starts_with_units(data)),
        }
    }

    /// Whether a line from this one on is known to be no data.
    pub fn awaits(&self, line: u64) -> bool {
        self.units_line.is_some_and(|own| own >= line)
    }

    /// A quick test that no row fails which has a sign in the middle of a table. Cells may have their quotes.
    #[inline]
    pub fn may_have_sign<'a>(&self, cells: impl Iterator<Item = &'a [u8]>) -> bool {
        // A cell as the file has it must count as its text does.
        let is_filled =
            |cell: &&[u8]| *cell != NULL_CELL && !cell.iter().all(|byte| matches!(byte, b'"' | b' ' | b'\r' | 0));
        let mut filled = cells.filter(is_filled).take(self.reach);
        filled.any(|cell| match cell {
            [b'0'..=b'9', .., b'0'..=b'9'] | [b'0'..=b'9'] => false,
            _ => self.may_be_marked(cell),
        })
    }

    /// The same for all rows of a block. Most are told by the two ends of their first cell.
    pub fn may_have_any_sign(&self, grid: &Grid, starts_with_values: bool) -> bool {
        if starts_with_values && self.reach == 1 {
            return false;
        }
        // The slot of a name shorter than this depends on the cell after it.
        let short_name = self
            .header
            .first()
            .map(String::len)
            .filter(|length| *length < 3)
            .unwrap_or(0);
        let cells = |row| (0..grid.width()).map(move |column| grid.cell(row, column));
        // As a closure, the body would not be inlined.
        for (row, span) in grid.spans(0, 1).enumerate() {
            let quotes = usize::from(grid.bytes()[span.start] == b'"');
            let start = grid.word_at(span.start + quotes);
            let end = grid.word_at(span.end.saturating_sub(4 + quotes));
            // An empty cell starts with a delimiter, and a rule or a decoration starts or ends with another mark.
            let is_worth_a_look = (self.reach > 1)
                | !is_ordinary(start as u8)
                | !is_ordinary(last_byte(end))
                | (span.len() <= short_name + 2 * quotes)
                | self.starts[slot_of(start)]
                | is_end_of_total(end);
            if is_worth_a_look && self.may_have_sign(cells(row)) {
                return true;
            }
        }
        false
    }

    fn may_be_marked(&self, mut cell: &[u8]) -> bool {
        while let [b'"' | b' ' | b'*' | b'\'', rest @ ..] | [rest @ .., b'"' | b' ' | b'*' | b'\'' | b':' | b'\r'] =
            cell
        {
            cell = rest;
        }
        let ends_in_total = cell
            .last_chunk()
            .is_some_and(|end: &[u8; 3]| end.eq_ignore_ascii_case(b"tal"));
        let may_be_label = ends_in_total || self.starts[slot_of(start_of(cell))];
        may_be_label && label(&String::from_utf8_lossy(cell)).is_some()
            || matches!(cell, [b'-' | b'=' | b'_' | b'+' | b'|', b'-' | b'=' | b'_', ..])
            || cell.ends_with(b"rows)")
            || self.header.iter().find(|name| !name.is_empty()).is_some_and(|name| {
                name.as_bytes()
                    .eq_ignore_ascii_case(cell.strip_prefix("\u{feff}".as_bytes()).unwrap_or(cell))
            })
    }

    /// `cells` have no quotes, and are empty where they are null.
    pub fn sign(&self, cells: &[&str], line: u64) -> Option<Sign> {
        let cells = Vec::from_iter(cells.iter().map(|cell| cell.trim_start_matches('\u{feff}').trim()));
        let extent = 1 + cells.iter().rposition(|cell| !cell.is_empty())?;
        let cells = &cells[..extent];
        let filled = || cells.iter().enumerate().filter(|(_, cell)| !cell.is_empty());
        let has_digit = |cell: &str| cell.contains(|c: char| c.is_ascii_digit());
        if self.units_line == Some(line) {
            return Some(Sign::Units);
        }
        if extent == self.header.len()
            && cells
                .iter()
                .zip(&self.header)
                .all(|(cell, name)| cell.eq_ignore_ascii_case(name))
        {
            return Some(Sign::Header);
        }
        if filled().all(|(_, cell)| is_rule(cell)) && cells.iter().any(|cell| cell.len() >= RULE_BYTES) {
            return Some(Sign::Rule);
        }
        let counted = match cells {
            [only] => count(only),
            // `3,rows` is a row of data.
            [words, number] if !has_digit(words) => count(&format!("{words} {number}")),
            _ => None,
        };
        let labelled = || {
            filled().find_map(|(column, cell)| {
                Some(Sign::Total {
                    column,
                    is_statistic: label(cell)?,
                })
            })
        };
        let is_amount = |cell: &str| has_digit(cell) && cell.chars().filter(|c| c.is_alphabetic()).count() <= 3;
        counted.map(Sign::Count).or_else(labelled).or(match cells {
            [only] if only.contains([' ', ':']) => Some(Sign::Note),
            ["", ..] if filled().all(|(_, cell)| is_amount(cell)) => Some(Sign::Unlabelled),
            _ => None,
        })
    }
}
