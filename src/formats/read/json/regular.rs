//! Turns records that bring nothing new into a block, on any thread: they are valid, and have only the columns and
//! the nested types that earlier ones had. Every other chunk is left to be read a record at a time.

use std::borrow::Cow;

use foldhash::HashMap;
use serde::de::IgnoredAny;
use wide::u8x16;

use super::records::RecordChunk;
use crate::formats::infer::{ColumnRule, JsonType, Profile};
use crate::formats::lines::{self, Grid};
use crate::formats::read::tagged::Tag;
use crate::formats::value::plain;

/// A block may be this many times as large as its records. Sparse records of many columns would make it far larger.
const MOST_GROWTH: usize = 4;
/// The bytes that one vector instruction looks at.
const LANES: usize = 16;

/// What the records so far have shown.
pub struct KnownColumns {
    rules: Vec<ColumnRule>,
    json_types: Vec<JsonType>,
    column_of: HashMap<String, usize>,
    openings: Vec<Opening>,
}

/// A column's name as it starts a member, in its quotes and with the colon.
#[derive(Clone)]
struct Opening {
    bytes: Vec<u8>,
    /// The first bytes as one number, which is compared without a call to `memcmp`.
    head: u128,
    /// The bits of `head` that they fill.
    mask: u128,
}

impl Opening {
    fn new(bytes: Vec<u8>) -> Self {
        let number = |byte: &dyn Fn(u8) -> u8| {
            u128::from_le_bytes(std::array::from_fn(|place| bytes.get(place).copied().map_or(0, byte)))
        };
        let (head, mask) = (number(&|byte| byte), number(&|_| u8::MAX));
        Self { bytes, head, mask }
    }

    #[inline]
    fn starts(&self, text: &[u8]) -> bool {
        match text.first_chunk::<LANES>() {
            Some(head) if self.bytes.len() <= LANES => u128::from_le_bytes(*head) & self.mask == self.head,
            _ => text.starts_with(&self.bytes),
        }
    }
}

pub struct RegularBlock {
    pub bytes: Vec<u8>,
    pub profiles: Vec<Profile>,
}

/// The kinds of cell that a chunk has in one column.
#[derive(Clone, Default)]
struct SeenTags {
    text: bool,
    other: bool,
    /// The column's nested type with these cells.
    json_type: Option<JsonType>,
}

#[derive(Clone, Default)]
enum Cell<'a> {
    #[default]
    Missing,
    Null,
    /// It stands in a line as it is, and is the first `length` bytes of `onwards`.
    Bare {
        onwards: &'a [u8],
        length: usize,
    },
    Other(Cow<'a, str>),
}

impl KnownColumns {
    pub fn new(rules: &[ColumnRule], json_types: &[JsonType], column_of: &HashMap<String, usize>) -> Self {
        let mut openings = vec![Opening::new(b"\0".to_vec()); rules.len()];
        for (name, column) in column_of {
            openings[*column] = Opening::new(format!("{}:", serde_json::Value::from(name.as_str())).into_bytes());
        }
        Self {
            rules: rules.to_vec(),
            json_types: json_types.to_vec(),
            column_of: column_of.clone(),
            openings,
        }
    }

    pub fn convert(&self, chunk: &RecordChunk) -> Option<RegularBlock> {
        let text = simdutf8::basic::from_utf8(&chunk.bytes).ok()?;
        let mut block = Vec::with_capacity(text.len());
        let mut seen = vec![SeenTags::default(); self.rules.len()];
        let mut cells = vec![Cell::Missing; self.rules.len()];
        for (_, span) in &chunk.records {
            let mut scanner = Scanner { text, at: span.start };
            self.read_record(&mut scanner, &mut cells, &mut seen)?;
            if !text.get(scanner.at..span.end)?.trim_ascii().is_empty() || block.len() > MOST_GROWTH * text.len() {
                return None;
            }
            for (cell, rule) in cells.iter_mut().zip(&self.rules) {
                match std::mem::take(cell) {
                    Cell::Bare { onwards, length } if !rule.is_unused() => {
                        lines::push_first(&mut block, onwards, length)
                    }
                    Cell::Other(text) if !rule.is_unused() => lines::push_cell(&mut block, text.as_bytes()),
                    _ => {}
                }
                block.push(b',');
            }
            lines::end_row(&mut block);
        }
        let profiles = self.profile(&block, chunk, &seen)?;
        Some(RegularBlock { bytes: block, profiles })
    }

    fn profile(&self, block: &[u8], chunk: &RecordChunk, seen: &[SeenTags]) -> Option<Vec<Profile>> {
        let grid = Grid::new(block, chunk.records.len()).ok()?;
        let line_of = |row: usize| chunk.records[row].0;
        let profile = |(column, (rule, seen)): (usize, (&ColumnRule, &SeenTags))| {
            let has_new_type = (seen.json_type.as_ref()).is_some_and(|seen| *seen != self.json_types[column]);
            // A line does not say which of its cells were strings.
            let needs_tags = seen.text && seen.other && !rule.is_known_text();
            (!has_new_type && !needs_tags).then(|| Profile::of_column(rule, &grid, column, seen.text, &line_of))
        };
        self.rules.iter().zip(seen).enumerate().map(profile).collect()
    }

    fn read_record<'a>(&self, scanner: &mut Scanner<'a>, cells: &mut [Cell<'a>], seen: &mut [SeenTags]) -> Option<()> {
        (scanner.next_token()? == b'{').then_some(())?;
        let mut column = 0;
        loop {
            column = self.read_name(scanner, column)?;
            matches!(cells[column], Cell::Missing).then_some(())?;
            let (cell, tag) = scanner.value()?;
            if let Some(tag) = tag {
                self.note(column, &cell, tag, &mut seen[column])?;
            }
            cells[column] = cell;
            match scanner.next_token()? {
                b',' => column += 1,
                b'}' => return Some(()),
                _ => return None,
            }
        }
    }

    /// Reads a member's name and its colon, and returns its column.
    #[inline]
    fn read_name(&self, scanner: &mut Scanner, likely_column: usize) -> Option<usize> {
        scanner.skip_spaces();
        if let Some(opening) = self.openings.get(likely_column)
            && opening.starts(scanner.rest())
        {
            scanner.at += opening.bytes.len();
            return Some(likely_column);
        }
        let name = match scanner.simple_string() {
            Some((name, _)) => Cow::Borrowed(name),
            None => Cow::Owned(serde_json::from_str::<String>(scanner.any_value()?).ok()?),
        };
        (scanner.next_token()? == b':').then_some(())?;
        self.column_of.get(name.as_ref()).copied()
    }

    #[inline]
    fn note(&self, column: usize, cell: &Cell, tag: Tag, seen: &mut SeenTags) -> Option<()> {
        let is_text = matches!(tag, Tag::Text | Tag::Nested);
        seen.text |= is_text;
        seen.other |= !is_text;
        match (&self.json_types[column], tag, cell) {
            (JsonType::Mixed, ..) => Some(()),
            (known, Tag::Nested, Cell::Other(json)) => {
                let json_type = seen.json_type.get_or_insert_with(|| known.clone());
                json_type.see(json, &mut 0).ok()
            }
            _ => None,
        }
    }
}

/// A place in the text of a chunk. It may run past a record's end, so its user checks where it stopped.
struct Scanner<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Scanner<'a> {
    #[inline]
    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    #[inline]
    fn skip_spaces(&mut self) {
        while let [b' ' | b'\t' | b'\n' | b'\r', ..] = self.rest() {
            self.at += 1;
        }
    }

    #[inline]
    fn next_token(&mut self) -> Option<u8> {
        self.skip_spaces();
        let token = *self.rest().first()?;
        self.at += 1;
        Some(token)
    }

    /// A value, and its tag unless it is null.
    #[inline]
    fn value(&mut self) -> Option<(Cell<'a>, Option<Tag>)> {
        self.skip_spaces();
        let rest = self.rest();
        if let Some((text, has_comma)) = self.simple_string() {
            let tag = match plain::special_float(text.as_bytes()) {
                Some(_) => Tag::Plain,
                None => Tag::Text,
            };
            let cell = match text.as_bytes() {
                [] | [b' ', ..] | [.., b' '] => Cell::Other(text.into()),
                _ if has_comma => Cell::Other(text.into()),
                _ => Cell::Bare {
                    onwards: &rest[1..],
                    length: text.len(),
                },
            };
            return Some((cell, Some(tag)));
        }
        let (length, tag) = match rest {
            [b'n', b'u', b'l', b'l', ..] => ("null".len(), None),
            [b'N', b'a', b'N', ..] => ("NaN".len(), None),
            [b't', b'r', b'u', b'e', ..] => ("true".len(), Some(Tag::Plain)),
            [b'f', b'a', b'l', b's', b'e', ..] => ("false".len(), Some(Tag::Plain)),
            _ => match simple_number(rest) {
                Some(length) => (length, Some(Tag::Number)),
                None => {
                    let cell = super::tagged_cell(self.any_value()?).ok()??;
                    return Some((Cell::Other(cell.text), Some(cell.tag)));
                }
            },
        };
        self.at += length;
        Some((tag.map_or(Cell::Null, |_| Cell::Bare { onwards: rest, length }), tag))
    }

    /// Reads a string that has no escape. Returns its text, and whether that has a comma.
    #[inline(always)]
    fn simple_string(&mut self) -> Option<(&'a str, bool)> {
        let inside = self.rest().strip_prefix(b"\"")?;
        let mut has_comma = false;
        for (step, lanes) in inside.as_chunks::<LANES>().0.iter().enumerate() {
            let lanes = u8x16::from_array(*lanes);
            let equal = |byte| lanes.simd_eq(u8x16::splat(byte));
            let is_control = lanes.min(u8x16::splat(b' ' - 1)).simd_eq(lanes);
            let stops = (equal(b'"') | equal(b'\\') | is_control).to_bitmask();
            let before_stop = stops.wrapping_sub(1) & !stops;
            has_comma |= equal(b',').to_bitmask() & before_stop != 0;
            if stops != 0 {
                let length = step * LANES + stops.trailing_zeros() as usize;
                (inside[length] == b'"').then_some(())?;
                let text = &self.text[self.at + 1..][..length];
                self.at += length + "\"\"".len();
                return Some((text, has_comma));
            }
        }
        None
    }

    /// Reads a valid value of any kind, and returns its JSON.
    fn any_value(&mut self) -> Option<&'a str> {
        let rest = self.text.get(self.at..)?;
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<IgnoredAny>();
        values.next()?.ok()?;
        self.at += values.byte_offset();
        Some(&rest[..values.byte_offset()])
    }
}

/// The length of the JSON number that starts `text`, if it has no exponent.
#[inline]
fn simple_number(text: &[u8]) -> Option<usize> {
    let digits = |from: usize| text[from..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    let sign = usize::from(text.first() == Some(&b'-'));
    let whole = digits(sign);
    if whole == 0 || whole > 1 && text[sign] == b'0' {
        return None;
    }
    let mut length = sign + whole;
    if text.get(length) == Some(&b'.') {
        length += 1 + Some(digits(length + 1)).filter(|fraction| *fraction > 0)?;
    }
    (!matches!(text.get(length), Some(b'e' | b'E'))).then_some(length)
}
