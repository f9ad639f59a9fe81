//! Functions of text. Lengths and positions count code points, from 1.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, StringArray};
use arrow::buffer::{Buffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::DataType;

use super::{COUNT, Function, MANY, STORED_COUNT, as_texts, exactly, function};
use crate::expression::call::Call;
use crate::expression::cast::{no_conversion, printing};
use crate::expression::literal;
use crate::expression::tree::ExpressionNode;
use crate::expression::types::SqlType;
use crate::expression::values::failure;
use crate::model::{Result, Type};

/// The most pairs of characters that `levenshtein` compares in one row, which takes about a second.
const MAX_EDIT_STEPS: usize = 1 << 28;

pub const FUNCTIONS: &[Function] = &[
    function("upper", 1..=1, |texts| {
        to_text(texts, |call| {
            change_case(call, <[u8]>::to_ascii_uppercase, str::to_uppercase)
        })
    }),
    function("lower", 1..=1, |texts| {
        to_text(texts, |call| {
            change_case(call, <[u8]>::to_ascii_lowercase, str::to_lowercase)
        })
    }),
    function("initcap", 1..=1, |texts| {
        to_text(texts, |call| call.map(|text| Ok(initcap(text))))
    }),
    function("trim", 1..=2, |texts| trim(texts, &[Edge::Left, Edge::Right])),
    function("btrim", 1..=2, |texts| trim(texts, &[Edge::Left, Edge::Right])),
    function("ltrim", 1..=2, |texts| trim(texts, &[Edge::Left])),
    function("rtrim", 1..=2, |texts| trim(texts, &[Edge::Right])),
    function("lpad", 2..=3, |arguments| pad(arguments, Edge::Left)),
    function("rpad", 2..=3, |arguments| pad(arguments, Edge::Right)),
    function("concat", 1..=MANY, |values| join(literal::text(""), values)),
    function("concat_ws", 2..=MANY, |mut values| join(values.remove(0), values)),
    function("length", 1..=1, |values| length(values, |text| text.chars().count())),
    function("char_length", 1..=1, |values| {
        length(values, |text| text.chars().count())
    }),
    function("octet_length", 1..=1, |values| length(values, str::len)),
    function("left", 2..=2, |arguments| {
        with_count(arguments, |call| call.map2(|text, n| Ok(left(text, n))))
    }),
    function("right", 2..=2, |arguments| {
        with_count(arguments, |call| call.map2(|text, n| Ok(right(text, n))))
    }),
    function("substr", 2..=3, substr),
    function("strpos", 2..=2, |texts| {
        to_count(texts, |call| call.map2(|text, part| Ok(strpos(text, part))))
    }),
    function("starts_with", 2..=2, |texts| {
        test(texts, |text, part| text.starts_with(part))
    }),
    function("ends_with", 2..=2, |texts| {
        test(texts, |text, part| text.ends_with(part))
    }),
    function("split_part", 3..=3, |arguments| {
        with_count(arguments, |call| call.map3(split_part))
    }),
    function("replace", 3..=3, |texts| to_text(texts, replace)),
    function("translate", 3..=3, |texts| to_text(texts, translate)),
    function("repeat", 2..=2, |arguments| with_count(arguments, repeat)),
    function("reverse", 1..=1, |texts| {
        to_text(texts, |call| {
            call.map(|text: &str| Ok(String::from_iter(text.chars().rev())))
        })
    }),
    function("ascii", 1..=1, |texts| {
        to_count(texts, |call| call.map(|text| Ok(first_code_point(text))))
    }),
    function("chr", 1..=1, |arguments| with_count(arguments, |call| call.map(chr))),
    function("levenshtein", 2..=2, |texts| to_count(texts, levenshtein)),
];

type Body = fn(&Call) -> Result<ArrayRef>;

#[derive(Clone, Copy, PartialEq)]
enum Edge {
    Left,
    Right,
}

fn to_text(texts: Vec<ExpressionNode>, body: Body) -> Result<ExpressionNode> {
    Ok(ExpressionNode::call(as_texts(texts)?, SqlType::Text, body))
}

fn to_count(texts: Vec<ExpressionNode>, body: Body) -> Result<ExpressionNode> {
    Ok(ExpressionNode::call(as_texts(texts)?, COUNT, body).stored_as(STORED_COUNT))
}

fn test(texts: Vec<ExpressionNode>, holds: fn(&str, &str) -> bool) -> Result<ExpressionNode> {
    Ok(ExpressionNode::call(as_texts(texts)?, SqlType::Boolean, move |call| {
        call.map2(|text, part| Ok(holds(text, part)))
    }))
}

/// A function whose last argument is a whole number, and whose others are text.
fn with_count(mut arguments: Vec<ExpressionNode>, body: Body) -> Result<ExpressionNode> {
    let count = arguments.pop().map(ExpressionNode::whole_number).transpose()?;
    let mut operands = as_texts(arguments)?;
    operands.extend(count);
    Ok(ExpressionNode::call(operands, SqlType::Text, body))
}

/// `||`
pub fn concatenate(left: ExpressionNode, right: ExpressionNode) -> Result<ExpressionNode> {
    if left.ty == SqlType::Binary || right.ty == SqlType::Binary {
        let operands = vec![left.cast(&SqlType::Binary)?, right.cast(&SqlType::Binary)?];
        return Ok(ExpressionNode::call(operands, SqlType::Binary, |call| {
            call.map2(|a: &[u8], b: &[u8]| Ok([a, b].concat()))
        }));
    }
    to_text(vec![left, right], |call| {
        let (first, second) = (call.reader::<&str>(0), call.reader::<&str>(1));
        call.write_texts(|row, out| {
            out.push_str(first(row));
            out.push_str(second(row));
            Ok(())
        })
    })
}

/// The bytes of all its texts, if those are ASCII.
fn ascii_bytes(texts: &StringArray) -> Option<&[u8]> {
    let offsets = texts.value_offsets();
    let bytes = &texts.value_data()[offsets[0] as usize..offsets[texts.len()] as usize];
    bytes.is_ascii().then_some(bytes)
}

fn change_case(call: &Call, of_ascii: fn(&[u8]) -> Vec<u8>, of_any: fn(&str) -> String) -> Result<ArrayRef> {
    let texts = call.arguments[0].as_string::<i32>();
    let Some(bytes) = ascii_bytes(texts) else {
        return call.map(|text| Ok(of_any(text)));
    };
    call.grant.afford(bytes.len())?;
    let offsets = match texts.value_offsets()[0] {
        0 => texts.offsets().clone(),
        first => OffsetBuffer::new(texts.value_offsets().iter().map(|offset| offset - first).collect()),
    };
    let changed = StringArray::try_new(offsets, Buffer::from_vec(of_ascii(bytes)), texts.nulls().cloned())?;
    Ok(Arc::new(changed))
}

/// Null values are left out.
fn join(separator: ExpressionNode, values: Vec<ExpressionNode>) -> Result<ExpressionNode> {
    let mut operands = vec![separator.cast(&SqlType::Text)?];
    for value in values {
        let print = printing(&value.ty).ok_or_else(|| no_conversion(&value.ty, &SqlType::Text))?;
        operands.push(value.converted(print, SqlType::Text)?);
    }
    Ok(ExpressionNode::call(operands, SqlType::Text, |call| {
        let readers: Vec<_> = (0..call.arguments.len())
            .map(|position| call.nullable_reader::<&str>(position))
            .collect();
        let nulls = match &call.arguments[0] {
            separators if separators.len() == call.rows() => separators.logical_nulls(),
            separator => separator.is_null(0).then(|| NullBuffer::new_null(call.rows())),
        };
        call.write_texts_except(nulls, |row, out| {
            let separator = readers[0](row).unwrap_or_default();
            for (position, part) in readers[1..].iter().filter_map(|read| read(row)).enumerate() {
                if position > 0 && !separator.is_empty() {
                    out.push_str(separator);
                }
                call.grant.afford(out.len() + part.len())?;
                out.push_str(part);
            }
            Ok(())
        })
    }))
}

fn length(values: Vec<ExpressionNode>, measure: fn(&str) -> usize) -> Result<ExpressionNode> {
    if values[0].ty == SqlType::Binary {
        return Ok(
            ExpressionNode::call(values, COUNT, |call| call.map(|bytes: &[u8]| Ok(bytes.len() as i64)))
                .stored_as(STORED_COUNT),
        );
    }
    let body = move |call: &Call| {
        let texts = call.arguments[0].as_string::<i32>();
        if ascii_bytes(texts).is_none() {
            return call.map(|text| Ok(measure(text) as i64));
        }
        let lengths = texts.offsets().lengths().map(|length| length as i64).collect();
        Ok(Arc::new(Int64Array::new(lengths, texts.nulls().cloned())) as ArrayRef)
    };
    Ok(ExpressionNode::call(as_texts(values)?, COUNT, body).stored_as(STORED_COUNT))
}

/// A word is a run of letters and digits.
fn initcap(text: &str) -> String {
    let mut result = String::with_capacity(text.len());
    for word in text.split_inclusive(|character: char| !character.is_alphanumeric()) {
        let mut rest = word.chars();
        let Some(first) = rest.next() else { continue };
        if !first.is_alphanumeric() {
            result.push(first);
            continue;
        }
        // Some letters are two in upper case, as ß is. Only the first of those is a capital.
        let mut capitals = first.to_uppercase();
        result.extend(capitals.next());
        result.extend(capitals.flat_map(char::to_lowercase));
        // A last sigma has its own form, so the rest is lowered together with the first letter.
        let lowered_first: usize = first.to_lowercase().map(char::len_utf8).sum();
        result.push_str(&word.to_lowercase()[lowered_first..]);
    }
    result
}

fn trim(mut texts: Vec<ExpressionNode>, edges: &'static [Edge]) -> Result<ExpressionNode> {
    texts.resize(2, literal::text(" "));
    let mut cells = Type::native(DataType::Utf8);
    let trims_spaces = matches!(texts[1].ty, SqlType::Literal | SqlType::Text) && texts[1].value::<&str>() == Some(" ");
    // Spaces are no part of the value that a cell spells.
    if let Some(own) = texts[0].cells.as_deref().filter(|_| trims_spaces) {
        (cells.reads_as, cells.doubts) = (own.reads_as.clone(), own.doubts.clone());
    }
    let trimmed = ExpressionNode::call(as_texts(texts)?, SqlType::Text, move |call| {
        call.map2(|mut text: &str, characters: &str| {
            let is_trimmed = |character| match characters.as_bytes() {
                [only] => character == char::from(*only),
                _ => call.grant.check_stop().is_ok() && characters.contains(character),
            };
            for edge in edges {
                text = if *edge == Edge::Left {
                    text.trim_start_matches(is_trimmed)
                } else {
                    text.trim_end_matches(is_trimmed)
                };
            }
            call.grant.check_stop().map(|()| text)
        })
    });
    Ok(trimmed.with_cells(&cells))
}

fn pad(mut arguments: Vec<ExpressionNode>, edge: Edge) -> Result<ExpressionNode> {
    arguments.resize(3, literal::text(" "));
    let [text, length, fill] = exactly(arguments);
    let operands = vec![
        text.cast(&SqlType::Text)?,
        length.whole_number()?,
        fill.cast(&SqlType::Text)?,
    ];
    Ok(ExpressionNode::call(operands, SqlType::Text, move |call| {
        call.map3(|text: &str, length: i64, fill: &str| {
            let kept = left(text, length.max(0));
            let lacking = if fill.is_empty() {
                0
            } else {
                length.max(0) as usize - kept.chars().count()
            };
            call.grant.afford(lacking)?;
            let padding: String = fill.chars().cycle().take(lacking).collect();
            Ok(if edge == Edge::Left {
                padding + kept
            } else {
                [kept, &padding].concat()
            })
        })
    }))
}

/// The offset after `count` characters, or before the last `-count`.
fn offset(text: &str, count: i64) -> usize {
    let steps = usize::try_from(count.unsigned_abs()).unwrap_or(usize::MAX);
    let (before, after) = match text.len().min(steps) {
        bytes if count >= 0 => text.as_bytes().split_at(bytes),
        bytes => text.as_bytes().split_at(text.len() - bytes),
    };
    let passed = if count >= 0 { before } else { after };
    if passed.is_ascii() {
        return before.len();
    }
    let mut starts = text.char_indices().map(|(start, _)| start);
    if count >= 0 {
        starts.nth(steps).unwrap_or(text.len())
    } else {
        starts.nth_back(steps - 1).unwrap_or(0)
    }
}

fn left(text: &str, count: i64) -> &str {
    &text[..offset(text, count)]
}

fn right(text: &str, count: i64) -> &str {
    if count == 0 {
        ""
    } else {
        &text[offset(text, count.saturating_neg())..]
    }
}

fn substr(mut arguments: Vec<ExpressionNode>) -> Result<ExpressionNode> {
    let text = arguments.remove(0);
    if text.ty == SqlType::Binary {
        return Err(no_conversion(&text.ty, &SqlType::Text));
    }
    let mut operands = vec![text.cast(&SqlType::Text)?];
    operands.extend(
        arguments
            .into_iter()
            .map(ExpressionNode::whole_number)
            .collect::<Result<Vec<_>>>()?,
    );
    fn from(text: &str, start: i64) -> &str {
        &text[offset(text, start.max(1) - 1)..]
    }
    let cannot_fail = (operands.get(2)).is_none_or(|length| matches!(length.value::<i64>(), Some(0..)));
    let node = ExpressionNode::call(operands, SqlType::Text, |call| {
        if call.arguments.len() == 2 {
            return call.map2(|text, start| Ok(from(text, start)));
        }
        call.map3(|text, start: i64, length: i64| {
            if length < 0 {
                return Err(failure("the length of a substring is negative"));
            }
            // Positions before the first character count towards the length.
            Ok(left(
                from(text, start),
                start.saturating_add(length).saturating_sub(start.max(1)).max(0),
            ))
        })
    });
    Ok(if cannot_fail { node.cheap() } else { node })
}

/// As [`str::find`], which takes longer to set up than to search a short text.
#[inline]
fn find(text: &str, part: &str) -> Option<usize> {
    match part.as_bytes() {
        [byte] => memchr::memchr(*byte, text.as_bytes()),
        bytes => memchr::memmem::find(text.as_bytes(), bytes),
    }
}

/// As [`str::split`], for a delimiter that is not empty.
fn split<'a>(text: &'a str, delimiter: &str) -> impl Iterator<Item = &'a str> {
    let mut rest = Some(text);
    std::iter::from_fn(move || {
        let text = rest?;
        let end = find(text, delimiter);
        rest = end.map(|end| &text[end + delimiter.len()..]);
        Some(&text[..end.unwrap_or(text.len())])
    })
}

fn strpos(text: &str, part: &str) -> i64 {
    find(text, part).map_or(0, |start| text[..start].chars().count() as i64 + 1)
}

/// A negative position counts from the end.
fn split_part<'a>(text: &'a str, delimiter: &str, position: i64) -> Result<&'a str> {
    let before = position
        .unsigned_abs()
        .checked_sub(1)
        .ok_or_else(|| failure("parts count from 1, not from 0"))? as usize;
    if delimiter.is_empty() {
        return Ok(if before == 0 { text } else { "" });
    }
    let index = if position > 0 {
        Some(before)
    } else {
        split(text, delimiter).count().checked_sub(before + 1)
    };
    Ok(index
        .and_then(|index| split(text, delimiter).nth(index))
        .unwrap_or_default())
}

fn replace(call: &Call) -> Result<ArrayRef> {
    let [texts, froms, tos] = [0, 1, 2].map(|position| call.reader::<&str>(position));
    call.write_texts(|row, out| {
        let (text, from, to) = (texts(row), froms(row), tos(row));
        if from.is_empty() {
            out.push_str(text);
            return Ok(());
        }
        for (position, kept) in split(text, from).enumerate() {
            if position > 0 {
                call.grant.afford(out.len() + to.len())?;
                out.push_str(to);
            }
            out.push_str(kept);
        }
        Ok(())
    })
}

/// A character of `from` that has no counterpart in `to` is removed.
fn translate(call: &Call) -> Result<ArrayRef> {
    let mut table: HashMap<char, Option<char>, foldhash::fast::RandomState> = HashMap::default();
    let mut table_of = ("", "");
    call.map3(|text: &str, from: &str, to: &str| {
        if table_of != (from, to) {
            table_of = (from, to);
            table.clear();
            let mut counterparts = to.chars();
            for character in from.chars() {
                table.entry(character).or_insert(counterparts.next());
            }
        }
        Ok(String::from_iter(text.chars().filter_map(|character| {
            table.get(&character).copied().unwrap_or(Some(character))
        })))
    })
}

fn repeat(call: &Call) -> Result<ArrayRef> {
    call.map2(|text: &str, count: i64| {
        let count = usize::try_from(count).unwrap_or(0);
        call.grant.afford(text.len().saturating_mul(count))?;
        Ok(text.repeat(count))
    })
}

fn first_code_point(text: &str) -> i64 {
    text.chars().next().map_or(0, |first| u32::from(first).into())
}

fn chr(code_point: i64) -> Result<String> {
    let character = u32::try_from(code_point)
        .ok()
        .and_then(char::from_u32)
        .filter(|character| *character != '\0');
    character
        .map(String::from)
        .ok_or_else(|| failure(format!("{code_point} is not the number of a character")))
}

fn levenshtein(call: &Call) -> Result<ArrayRef> {
    call.map2(|a: &str, b: &str| {
        call.grant.check_stop()?;
        if a.len().saturating_mul(b.len()) > MAX_EDIT_STEPS {
            return Err(failure(
                "two texts are too long for levenshtein; shorten them with left(x, 1000)",
            ));
        }
        // strsim keeps a number for each character of its second text.
        let (longer, shorter) = if a.len() > b.len() { (a, b) } else { (b, a) };
        Ok(strsim::levenshtein(longer, shorter) as i64)
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::expression::kernel::MemoryGrant;
    use crate::runtime::stop::Stop;

    proptest! {
        #[test]
        fn searches_and_offsets_are_those_of_characters(text in "[ab é]{0,90}", part in "[ab é]{1,2}", count in 1..9_usize) {
            prop_assert!(split(&text, &part).eq(text.split(&part)));
            let characters = Vec::from_iter(text.chars());
            let kept = count.min(characters.len());
            prop_assert_eq!(left(&text, count as i64), String::from_iter(&characters[..kept]));
            prop_assert_eq!(right(&text, count as i64), String::from_iter(&characters[characters.len() - kept..]));
        }
    }

    #[test]
    fn the_case_of_a_slice_changes_with_and_without_other_letters_than_ascii() {
        let texts = StringArray::from(vec![Some("x"), Some("ab"), None, Some("c"), Some("ß")]);
        let stop = Stop::default();
        let grant = MemoryGrant::new(100, &stop);
        for rows in [3, 4] {
            let arguments = [Arc::new(texts.slice(1, rows)) as ArrayRef];
            let upper = change_case(
                &Call::new(&arguments, &grant),
                <[u8]>::to_ascii_uppercase,
                str::to_uppercase,
            )
            .unwrap();
            let expected = [Some("AB"), None, Some("C"), Some("SS")];
            assert_eq!(Vec::from_iter(upper.as_string::<i32>()), expected[..rows]);
        }
    }
}
