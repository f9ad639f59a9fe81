//! Backslash escapes, as Spark, MySQL and PostgreSQL's text format write them.

use std::borrow::Cow;

use memchr::{memchr, memchr_iter, memmem};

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
            _ if is_quoted && rest.starts_with(quote) => {
                text.extend_from_slice(quote);
                rest.get(2 * quote.len()..).unwrap_or_default()
            }
            [byte, after @ ..] => {
                text.push(*byte);
                after
            }
        };
    }
}

/// What the backslashes of text that is read without escapes look like.
#[derive(Clone, Copy, Default)]
pub struct Backslashes {
    /// The line of the first that looks like an escape.
    first_escape: Option<u64>,
    /// Something shows that the writer escapes nothing: `C:\new`, `\d`, or a doubled quote.
    has_plain_one: bool,
}

impl Backslashes {
    /// `line_at` gives the line of a position in `text`.
    pub fn of(text: &[u8], delimiter: u8, line_at: impl Fn(usize) -> u64) -> Self {
        let mut first_escape = None;
        let mut after_last = 0;
        for position in memchr_iter(BACKSLASH, text) {
            if position < after_last {
                continue;
            }
            after_last = position + 2;
            let is_after_drive = text[..position].ends_with(b":");
            match text.get(position + 1) {
                Some(b'N' | b'"') => continue,
                Some(&BACKSLASH) => {}
                Some(next) if !is_after_drive && (*next == delimiter || b"nrt\n".contains(next)) => {}
                _ => {
                    return Self {
                        first_escape: None,
                        has_plain_one: true,
                    };
                }
            }
            first_escape.get_or_insert(position);
        }
        let is_doubled_quote = |position: usize| text.get(position + 2).is_some_and(u8::is_ascii_alphanumeric);
        Self {
            first_escape: first_escape.map(line_at),
            has_plain_one: first_escape.is_some() && memmem::find_iter(text, b"\"\"").any(is_doubled_quote),
        }
    }

    pub fn add(&mut self, later: Self) {
        self.first_escape = self.first_escape.or(later.first_escape);
        self.has_plain_one |= later.has_plain_one;
    }

    /// The line of the first, where all of them look like escapes.
    pub fn suspect_line(self) -> Option<u64> {
        self.first_escape.filter(|_| !self.has_plain_one)
    }
}
