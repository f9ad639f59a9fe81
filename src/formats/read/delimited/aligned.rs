//! Columns that are lined up with spaces. They stand between the places that are blank in all of the first lines, so a
//! cell may hold spaces, or be empty.

use std::ops::Range;

use unicode_normalization::char::is_combining_mark;

use crate::formats::infer::Family;

/// More are the words of a text.
const MAX_COLUMNS: usize = 1000;
/// A longer line is no row of a printed table.
pub const MAX_LINE_BYTES: usize = 64 << 10;

type CharWidth = fn(char) -> usize;

/// Programs pad by bytes, by what a terminal shows, or by characters. The last wins a tie.
const CHAR_WIDTHS: [CharWidth; 3] = [char::len_utf8, terminal_width, |_| 1];

fn terminal_width(character: char) -> usize {
    match u32::from(character) {
        _ if is_combining_mark(character) => 0,
        0x1100..=0x115f | 0x2e80..=0xa4cf | 0xac00..=0xd7a3 | 0xf900..=0xfaff | 0xff00..=0xff60 => 2,
        0x1f300..=0x1faff | 0x20000..=0x3fffd => 2,
        _ => 1,
    }
}

/// A word or a cell of one line.
#[derive(Clone)]
struct Span {
    bytes: Range<usize>,
    /// Where it is shown.
    place: Range<usize>,
}

impl Span {
    fn is_one_space_before(&self, next: &Self) -> bool {
        self.bytes.end + 1 == next.bytes.start
    }

    /// Makes `cell` reach to the end of this.
    fn add_to(&self, cell: &mut Option<Self>) {
        let cell = cell.get_or_insert_with(|| self.clone());
        cell.bytes.end = self.bytes.end;
        cell.place.end = self.place.end;
    }

    fn is_flush_with(&self, column: &Range<usize>) -> bool {
        self.place.start == column.start || self.place.end == column.end
    }
}

fn words(line: &str, char_width: CharWidth) -> Vec<Span> {
    let mut words = Vec::new();
    let (mut byte, mut place) = (0, 0);
    for word in line.split(' ') {
        let width = if word.is_ascii() {
            word.len()
        } else {
            word.chars().map(char_width).sum::<usize>().max(1)
        };
        if width > 0 {
            words.push(Span {
                bytes: byte..byte + word.len(),
                place: place..place + width,
            });
        }
        byte += word.len() + 1;
        place += width + 1;
    }
    words
}

/// Whether most of the cells that are not empty are of a family that passes `test`.
pub fn are_mostly<'a>(cells: impl Iterator<Item = &'a str>, test: impl Fn(Family) -> bool) -> bool {
    let votes = cells
        .filter(|cell| !matches!(*cell, "" | "NA"))
        .map(|cell| if test(Family::of(cell)) { 1 } else { -1 });
    votes.sum::<i64>() > 0
}

struct Column {
    place: Range<usize>,
    /// One for each line.
    cells: Vec<Option<Span>>,
}

impl Column {
    fn texts<'a>(&'a self, lines: &'a [&'a str]) -> impl Iterator<Item = &'a str> {
        let cells = self.cells.iter().zip(lines);
        cells.map(|(cell, line)| cell.as_ref().map_or("", |cell| &line[cell.bytes.clone()]))
    }

    fn is_typed(&self, lines: &[&str]) -> bool {
        are_mostly(self.texts(lines).skip(1), |family| family != Family::Text)
    }

    /// Whether one space stands between the two in each line in which this column, which is one of them, has a word.
    fn always_joins(&self, left: &Self, right: &Self) -> bool {
        let is_joined = |line: usize| match (&left.cells[line], &right.cells[line]) {
            (Some(left), Some(right)) => left.is_one_space_before(right),
            _ => self.cells[line].is_none(),
        };
        (0..self.cells.len()).all(is_joined)
    }
}

/// The stretches between the places that are blank in all lines. Nothing where they are too many.
fn between_blanks(lines: &[&str], char_width: CharWidth) -> Option<Vec<Column>> {
    let words_of = |(number, line): (usize, &&str)| words(line, char_width).into_iter().map(move |word| (number, word));
    let mut all = Vec::from_iter(lines.iter().enumerate().flat_map(words_of));
    all.sort_by_key(|(_, word)| word.place.start);
    let mut columns: Vec<Column> = Vec::new();
    for (line, word) in all {
        if columns.last().is_none_or(|last| last.place.end < word.place.start) {
            if columns.len() == MAX_COLUMNS {
                return None;
            }
            columns.push(Column {
                place: word.place.clone(),
                cells: vec![None; lines.len()],
            });
        }
        let column = columns.last_mut()?;
        column.place.end = column.place.end.max(word.place.end);
        word.add_to(&mut column.cells[line]);
    }
    Some(columns)
}

/// Spaces inside cells can line up too, as between a date and its time. A stretch is part of its neighbour where one
/// space always joins them, and it lacks a name or values, or both are text.
fn join_parts(columns: &mut Vec<Column>, lines: &[&str], has_header: bool) {
    let mut position = 0;
    while let Some(column) = columns.get(position) {
        let is_row_number = position == 0 && matches!(column.texts(lines).nth(1), Some("0" | "1"));
        let lacks_values = lines.len() > 1 && column.cells[1..].iter().all(Option::is_none);
        let is_part = has_header && !is_row_number && (column.cells[0].is_none() || lacks_values);
        let joins_next = |next: &Column| is_part && column.always_joins(column, next);
        let joins_last = |last: &Column| {
            let follows = column.always_joins(last, column);
            let are_text = || !last.is_typed(lines) && !column.is_typed(lines);
            is_part && follows || (follows || last.always_joins(last, column)) && are_text()
        };
        if !columns.get(position + 1).is_some_and(joins_next) {
            if !columns[..position].last().is_some_and(joins_last) {
                position += 1;
                continue;
            }
            position -= 1;
        }
        let right = columns.remove(position + 1);
        let left = &mut columns[position];
        left.place.end = right.place.end;
        for (cell, part) in left.cells.iter_mut().zip(right.cells) {
            if let Some(part) = part {
                part.add_to(cell);
            }
        }
    }
}

#[derive(Clone)]
pub struct Alignment {
    /// In order, and not empty.
    columns: Vec<Range<usize>>,
    char_width: CharWidth,
}

impl Alignment {
    /// The columns of a rule such as `--  -----`, where all `lines` keep to them.
    pub fn of_rule(rule: &str, lines: &[&str]) -> Option<Self> {
        let with_width = |char_width: CharWidth| Self {
            columns: words(rule, char_width).into_iter().map(|word| word.place).collect(),
            char_width,
        };
        let fits = |found: &Self| found.columns.len() > 1 && lines.iter().all(|line| found.cut(line).is_some());
        CHAR_WIDTHS.into_iter().map(with_width).rfind(fits)
    }

    /// Nothing where some column's cells neither start nor end in one place. Numbers may be lined up at their point.
    pub fn of_lines(lines: &[&str], has_header: bool) -> Option<Self> {
        let with_width = |char_width: CharWidth| {
            let mut columns = between_blanks(lines, char_width)?;
            join_parts(&mut columns, lines, has_header);
            let is_flush = |column: &Column| {
                let mut cells = column.cells.iter().flatten();
                cells.all(|cell| cell.is_flush_with(&column.place)) || column.is_typed(lines)
            };
            let found = Self {
                columns: columns.iter().map(|column| column.place.clone()).collect(),
                char_width,
            };
            let fits = !columns.is_empty() && columns.iter().all(is_flush);
            (fits && lines.iter().all(|line| found.cut(line).is_some())).then_some(found)
        };
        let found = CHAR_WIDTHS.into_iter().filter_map(with_width);
        found.max_by_key(|found| found.columns.len())
    }

    /// Whether two spaces or more stand between all columns.
    pub fn has_wide_gaps(&self) -> bool {
        self.columns.windows(2).all(|pair| pair[0].end + 1 < pair[1].start)
    }

    /// The one column that `place` meets. The last has no end.
    fn column_at(&self, place: &Range<usize>) -> Option<usize> {
        let before = self.columns.partition_point(|column| column.end <= place.start);
        let first = before.min(self.columns.len() - 1);
        let end = self.columns.partition_point(|column| column.start < place.end);
        (end == first + 1).then_some(first)
    }

    /// A cell for each column. A later line's cells may reach into the gaps, but not into another column.
    pub fn cut<'a>(&self, line: &'a str) -> Option<Vec<&'a str>> {
        if line.len() > MAX_LINE_BYTES {
            return None;
        }
        let mut cells: Vec<Option<Span>> = vec![None; self.columns.len()];
        let mut crowded: Vec<usize> = Vec::new();
        for phrase in words(line, self.char_width).chunk_by(Span::is_one_space_before) {
            let of_phrase = self.column_at(&(phrase.first()?.place.start..phrase.last()?.place.end));
            for word in phrase {
                let column = of_phrase.or_else(|| self.column_at(&word.place))?;
                word.add_to(&mut cells[column]);
                crowded.extend(of_phrase.is_none().then_some(column));
            }
        }
        // Cells with one space between them must be in their places, or one has run over and pushed the others on.
        let is_in_place = |column: &usize| {
            let cell = cells[*column].as_ref();
            cell.is_some_and(|cell| cell.is_flush_with(&self.columns[*column]))
        };
        if !crowded.iter().all(is_in_place) {
            return None;
        }
        let texts = cells.into_iter().map(|cell| cell.map_or("", |cell| &line[cell.bytes]));
        Some(texts.collect())
    }
}
