//! Backslash escapes, as Spark, MySQL and PostgreSQL's text format write them.

use std::borrow::Cow;

use memchr::{memchr, memchr_iter, memchr3, memmem, memrchr3};

use crate::model::message::{message, option};
use crate::model::{Code, Result};

pub const BACKSLASH: u8 = b'\\';

/// Where a backslash escapes what follows it.
#[derive(Clone, Copy, PartialEq)]
pub enum Escapes {
    None,
    /// As they are detected: Spark leaves `C:\new` as it is, unless the cell needs quotes.
    InQuotes,
    Everywhere,
}

/// Whether the byte after `before` is escaped.
pub fn is_escaped(before: &[u8]) -> bool {
    before.iter().rev().take_while(|byte| **byte == BACKSLASH).count() % 2 == 1
}

/// The byte that a backslash and `next` stand for.
fn escaped_byte(next: u8) -> Option<u8> {
    Some(match next {
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'b' => 0x08,
        b'f' => 0x0c,
        b'v' => 0x0b,
        b'0' => 0,
        BACKSLASH | b'\n' | b'\r' => next,
        _ => return None,
    })
}

/// What a cell says. A backslash that escapes nothing stays. Inside quotes, a doubled quote is one too.
pub fn unescape<'a>(cell: &'a [u8], quote: &[u8], delimiter: &[u8], is_quoted: bool) -> Cow<'a, [u8]> {
    if memchr(BACKSLASH, cell).is_none() {
        return if is_quoted {
            crate::formats::lines::undouble(cell, quote)
        } else {
            cell.into()
        };
    }
    let mut text = Vec::with_capacity(cell.len());
    let mut rest = cell;
    loop {
        rest = match rest {
            [] => return text.into(),
            [BACKSLASH, next, after @ ..] if quote.first() == Some(next) || delimiter.first() == Some(next) => {
                text.push(*next);
                after
            }
            [BACKSLASH, next, after @ ..] if let Some(byte) = escaped_byte(*next) => {
                text.push(byte);
                after
            }
            _ if is_quoted && let Some(after) = rest.strip_prefix(quote) => {
                text.extend_from_slice(quote);
                after.strip_prefix(quote).unwrap_or(after)
            }
            [byte, after @ ..] => {
                text.push(*byte);
                after
            }
        };
    }
}

/// What the backslashes of text that is read without escapes look like. The first three are lines.
#[derive(Clone, Copy, Default)]
pub struct Backslashes {
    /// The first `\n`, `\r`, `\t` or `\\`.
    first_escape: Option<u64>,
    /// The first of those in a cell that is no path, pattern or JSON.
    first_in_text: Option<u64>,
    /// The first before a delimiter or a line end.
    first_at_cell_end: Option<u64>,
    /// A cell is `\N`, as databases write null.
    has_null: bool,
    /// Something shows that the writer escapes nothing: `C:\new`, `\d`, or a doubled quote.
    has_plain_one: bool,
}

/// Whether the backslash at `position` is the first of a path: `C:\new`, `..\new` or `\\server`.
fn starts_path(text: &[u8], position: usize, starts_cell: bool) -> bool {
    let starts_word = |before: &[u8]| before.last().is_none_or(|last| b" \t\r\n,;|".contains(last));
    match (&text[..position], &text[position + 1..]) {
        // `\\x00` is PostgreSQL's binary.
        (_, [BACKSLASH, first, second, ..]) => {
            starts_cell && *first != b'x' && first.is_ascii_alphabetic() && second.is_ascii_alphabetic()
        }
        (_, [BACKSLASH, ..]) => false,
        ([before @ .., drive, b':'], _) => {
            drive.is_ascii_alphabetic() && !before.last().is_some_and(u8::is_ascii_alphanumeric)
        }
        ([before @ .., b'.', b'.'] | [before @ .., b'.'], _) => starts_word(before),
        _ => false,
    }
}

/// Whether a cell has backslashes of its own: it is quoted, JSON, a pattern, a file's path or `DOMAIN\user`.
fn is_code(cell: &[u8]) -> bool {
    const MAX_EXTENSION: usize = 4;
    let first_step = cell.split(|byte| *byte == BACKSLASH).next().unwrap_or(cell);
    let is_account = first_step.len() > 1 && first_step.iter().all(u8::is_ascii_uppercase);
    let extension = cell.iter().rev().take_while(|byte| byte.is_ascii_alphabetic()).count();
    let is_file = (1..=MAX_EXTENSION).contains(&extension) && cell[..cell.len() - extension].ends_with(b".");
    let is_pattern = cell.iter().any(|byte| b"^$*+[|".contains(byte));
    matches!(cell, [b'"' | b'{' | b'[', ..]) || is_file || !cell.contains(&b' ') && (is_account || is_pattern)
}

impl Backslashes {
    /// `line_at` gives the line of a position in `text`.
    pub fn of(text: &[u8], delimiter: u8, line_at: impl Fn(usize) -> u64) -> Self {
        let is_edge = |byte: Option<&u8>| byte.is_none_or(|byte| [delimiter, b'\n', b'\r'].contains(byte));
        let mut found = Self::default();
        let mut after_last = 0;
        let mut cell_end = 0;
        for position in memchr_iter(BACKSLASH, text) {
            if position < after_last {
                continue;
            }
            after_last = position + 2;
            let starts_cell = is_edge(text[..position].last());
            let next = text.get(position + 1);
            match next {
                Some(b'N') if !text.get(after_last).is_some_and(u8::is_ascii_alphanumeric) => {
                    found.has_null |= starts_cell && is_edge(text.get(after_last));
                }
                Some(b'"' | b'\'') => {}
                _ if starts_path(text, position, starts_cell) => return Self::plain(),
                _ if is_edge(next) => _ = found.first_at_cell_end.get_or_insert_with(|| line_at(position)),
                Some(b'n' | b'r' | b't' | &BACKSLASH) => {
                    found.first_escape.get_or_insert_with(|| line_at(position));
                    if found.first_in_text.is_none() && position >= cell_end {
                        let start = memrchr3(delimiter, b'\n', b'\r', &text[..position]).map_or(0, |edge| edge + 1);
                        let length = memchr3(delimiter, b'\n', b'\r', &text[position..]);
                        cell_end = length.map_or(text.len(), |length| position + length);
                        found.first_in_text = (!is_code(&text[start..cell_end])).then(|| line_at(position));
                    }
                }
                _ => return Self::plain(),
            }
        }
        let is_doubled_quote = |position: usize| text.get(position + 2).is_some_and(u8::is_ascii_alphanumeric);
        let has_signs = found.first_escape.or(found.first_at_cell_end).is_some();
        found.has_plain_one = has_signs && memmem::find_iter(text, b"\"\"").any(is_doubled_quote);
        found
    }

    fn plain() -> Self {
        Self {
            has_plain_one: true,
            ..Self::default()
        }
    }

    pub fn add(&mut self, later: Self) {
        self.first_escape = self.first_escape.or(later.first_escape);
        self.first_in_text = self.first_in_text.or(later.first_in_text);
        self.first_at_cell_end = self.first_at_cell_end.or(later.first_at_cell_end);
        self.has_null |= later.has_null;
        self.has_plain_one |= later.has_plain_one;
    }

    /// Tabs, `\N` and escapes are what PostgreSQL and MySQL write.
    pub fn show_a_dump(self, delimiter: &[u8]) -> bool {
        delimiter == b"\t" && self.has_null && self.first_escape.is_some() && !self.has_plain_one
    }

    pub fn may_join_cells(self) -> bool {
        self.first_at_cell_end.is_some() && !self.has_plain_one
    }

    /// Refuses a file that was read as it stands, where something besides its backslashes speaks for escapes. Without
    /// that, `\n` in a file of commas is text, since no common program escapes there.
    pub fn check(self, delimiter: &[u8], has_escaped_quotes: bool, has_short_rows: bool) -> Result<()> {
        let doubts = [
            self.first_escape.filter(|_| self.has_null || has_escaped_quotes),
            self.first_in_text.filter(|_| delimiter == b"\t"),
            self.first_at_cell_end.filter(|_| has_short_rows),
        ];
        match doubts.into_iter().flatten().min() {
            Some(line) if !self.has_plain_one => {
                let detail = message!(
                    "Backslashes may be escapes, as a database writes them, or text. If they are escapes, pass {}. \
                     If not, pass {}.",
                    option("escape", '\\'),
                    option("escape", "none")
                );
                Err(Code::BadFile.because(detail).on_line(line))
            }
            _ => Ok(()),
        }
    }
}
