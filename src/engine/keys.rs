//! Makes a join's keys into integers or bytes that are equal exactly where the keys match.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BinaryBuilder, NullArray, new_null_array};
use arrow::datatypes::{DataType, Int64Type, TimeUnit};
use unicode_normalization::char::is_combining_mark;
use unicode_normalization::{UnicodeNormalization, is_nfc};

use super::context::Stop;
use super::terms::{Getter, Slots};
use crate::formats::batch::Batch;
use crate::formats::value::parse::{cast, unit_nanos};
use crate::formats::value::plain::{self, Number};
use crate::model::Result;
use crate::model::plan::{Compare, Join, Key};
use crate::model::spec::Normalize;

/// Letters whose stroke or ligature no Unicode decomposition takes off.
fn base_letters(c: char) -> Option<&'static str> {
    const LETTERS: [(char, &str); 13] = [
        ('ø', "o"),
        ('Ø', "O"),
        ('ł', "l"),
        ('Ł', "L"),
        ('đ', "d"),
        ('Đ', "D"),
        ('ħ', "h"),
        ('Ħ', "H"),
        ('ı', "i"),
        ('æ', "ae"),
        ('Æ', "AE"),
        ('œ', "oe"),
        ('Œ', "OE"),
    ];
    LETTERS.iter().find(|(letter, _)| *letter == c).map(|(_, base)| *base)
}

/// Text as it is compared. Nothing where normalising leaves none of it, since such keys have nothing in common.
pub fn normalized<'a>(text: &'a str, steps: &[Normalize]) -> Option<Cow<'a, str>> {
    let (ascii, was_empty, has) = (text.is_ascii(), text.is_empty(), |step| steps.contains(&step));
    let mut text = Cow::Borrowed(if has(Normalize::Trim) { text.trim() } else { text });
    if has(Normalize::Accents) && !ascii {
        // The marks of other scripts, such as Devanagari's vowels, are no accents.
        let bare = text.nfd().filter(|c| !('\u{300}'..='\u{36f}').contains(c));
        text = bare.map(|c| base_letters(c).map_or(c.to_string(), String::from)).collect::<String>().into();
    }
    if has(Normalize::Case) {
        // By way of capitals, so that ß meets SS and ς meets σ.
        text = if ascii {
            text.to_ascii_lowercase()
        } else {
            text.to_lowercase().to_uppercase().chars().flat_map(char::to_lowercase).collect()
        }
        .into();
    }
    if !ascii && !is_nfc(&text) {
        text = text.nfc().collect::<String>().into();
    }
    let kept = |c: char| c.is_alphanumeric() || is_combining_mark(c);
    if has(Normalize::Punctuation) && !text.chars().all(kept) {
        text.to_mut().retain(kept);
    }
    if has(Normalize::Zeros) && text.starts_with('0') {
        let zeros = text.find(|c| c != '0').unwrap_or(text.len() - 1);
        text.to_mut().drain(..zeros);
    }
    (was_empty || !text.is_empty()).then_some(text)
}

/// Days, times of day and instants, in nanoseconds.
pub fn nanos(array: &ArrayRef) -> Result<Vec<Option<i128>>> {
    let unit = match array.data_type() {
        _ if array.logical_null_count() == array.len() => return Ok(vec![None; array.len()]),
        DataType::Time32(unit) | DataType::Time64(unit) | DataType::Timestamp(unit, _) => unit_nanos(*unit),
        DataType::Date64 => unit_nanos(TimeUnit::Millisecond),
        _ => plain::DAY_NANOS,
    };
    let ticks = cast(array, &DataType::Int64)?;
    Ok(ticks.as_primitive::<Int64Type>().iter().map(|ticks| Some(i128::from(ticks?) * unit)).collect())
}

/// Writes one part of a row's key, and returns false where that is null.
type Writer<'a> = Box<dyn Fn(usize, &mut Vec<u8>) -> bool + 'a>;

fn writer<'a>(array: &'a ArrayRef, compare: Compare, steps: &'a [Normalize]) -> Result<Writer<'a>> {
    fn each<'a, T>(value: impl Fn(usize) -> Option<T> + 'a, write: impl Fn(T, &mut Vec<u8>) + 'a) -> Writer<'a> {
        Box::new(move |row, out| value(row).map(|value| write(value, out)).is_some())
    }
    if array.logical_null_count() == array.len() {
        return Ok(Box::new(|_, _| false));
    }
    let strings = array.as_string_opt::<i32>();
    let text = move |row| strings.filter(|strings| strings.is_valid(row)).map(|strings| strings.value(row));
    Ok(match compare {
        Compare::Text if steps.is_empty() && strings.is_some_and(|strings| strings.values().is_ascii()) => {
            each(text, |text, out| out.extend_from_slice(text.as_bytes()))
        }
        Compare::Text => {
            each(move |row| normalized(text(row)?, steps), |text, out| out.extend_from_slice(text.as_bytes()))
        }
        Compare::Number => each(text, |text, out| match Number::read(text.as_bytes()) {
            Some(number) => number.push_identity(out),
            None => out.push(
                plain::special_float(text.as_bytes())
                    .map_or(0, |special| u8::from(special > 0.0) + 2 * u8::from(special < 0.0)),
            ),
        }),
        Compare::Moment => {
            let nanos = nanos(array)?;
            each(move |row| nanos[row], |nanos, out| out.extend_from_slice(&nanos.to_le_bytes()))
        }
        Compare::Integer | Compare::Boolean => {
            let values = cast(array, &DataType::Int64)?.as_primitive::<Int64Type>().clone();
            each(
                move |row| values.is_valid(row).then(|| values.value(row)),
                |value, out| out.extend_from_slice(&value.to_le_bytes()),
            )
        }
    })
}

/// One side of a join's keys.
pub struct KeyMaker {
    parts: Vec<KeyPart>,
    nulls_match: bool,
}

struct KeyPart {
    getter: Getter,
    compare: Compare,
    normalize: Vec<Normalize>,
}

impl KeyMaker {
    /// For those of the join's keys that are `wanted`.
    pub fn new(join: &Join, side: usize, wanted: fn(&Key) -> bool, stop: &Stop) -> Result<Self> {
        let part = |key: &Key| {
            let term = [&key.left, &key.right][side];
            let getter = match key.compare {
                Compare::Text | Compare::Number => Getter::text(term, stop)?,
                _ => Getter::value(term, stop)?,
            };
            let normalize = if key.has_text() { join.normalize.clone() } else { Vec::new() };
            Ok(KeyPart { getter, compare: key.compare, normalize })
        };
        let parts = join.keys.iter().filter(|key| wanted(key)).map(part).collect::<Result<_>>()?;
        Ok(Self { parts, nulls_match: join.nulls_match })
    }

    pub fn needs(&self, slots: &mut Slots) {
        self.parts.iter().for_each(|part| part.getter.needs(slots));
    }

    /// Whether the keys are plain integers.
    pub fn is_integer(&self) -> bool {
        matches!(self.parts[..], [KeyPart { compare: Compare::Integer, .. }]) && !self.nulls_match
    }

    /// A null matches nothing. Where nulls match, a key's first byte says whether it has one. A join without
    /// keys gets an array of the null type, in which every row matches every other.
    pub fn keys(&self, slots: &Slots, batch: &Batch) -> Result<ArrayRef> {
        let arrays = self.parts.iter().map(|part| part.getter.get(slots, batch)).collect::<Result<Vec<_>>>()?;
        match (&arrays[..], &self.parts[..]) {
            ([], _) => return Ok(Arc::new(NullArray::new(batch.rows))),
            ([only], _) if self.is_integer() && only.logical_null_count() == batch.rows => {
                return Ok(new_null_array(&DataType::Int64, batch.rows));
            }
            ([only], _) if self.is_integer() => return cast(only, &DataType::Int64),
            ([only], [KeyPart { compare: Compare::Text, normalize, .. }])
                if !self.nulls_match && normalize.is_empty() && only.as_string::<i32>().values().is_ascii() =>
            {
                return Ok(Arc::new(BinaryArray::from(only.as_string::<i32>().clone())));
            }
            _ => {}
        }
        let writers = arrays
            .iter()
            .zip(&self.parts)
            .map(|(array, part)| writer(array, part.compare, &part.normalize))
            .collect::<Result<Vec<_>>>()?;
        let (mut keys, mut key) = (BinaryBuilder::with_capacity(batch.rows, batch.rows * 16), Vec::new());
        for row in 0..batch.rows {
            key.clear();
            key.extend(self.nulls_match.then_some(0));
            let mut whole = true;
            for writer in &writers {
                let start = key.len();
                let present = writer(row, &mut key);
                whole &= present;
                // Each part ends with its length, so that no two lists of parts give the same bytes.
                if writers.len() > 1 || self.nulls_match {
                    key.extend_from_slice(&if present { (key.len() - start) as u32 } else { u32::MAX }.to_le_bytes());
                }
            }
            if self.nulls_match {
                key[0] = u8::from(!whole);
            }
            keys.append_option((whole || self.nulls_match).then_some(&key));
        }
        Ok(Arc::new(keys.finish()))
    }
}
