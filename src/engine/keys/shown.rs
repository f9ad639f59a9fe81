//! Keys as a report shows them. On their way there, each is a canonical line with a cell for each of its parts.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{Array, AsArray, BinaryBuilder};
use arrow::datatypes::DataType;
use serde_json::value::RawValue;

use crate::engine::exec::layout::Slot;
use crate::formats::lines::{self, Grid};
use crate::formats::write::json;
use crate::model::join::{Key, KeyPart};
use crate::model::report::{KeyValues, ScoredPair};
use crate::model::side::{Side, Sides};
use crate::model::{Error, Kind, Result};

/// A longer text is cut, and ends in an ellipsis. A report keeps dozens of keys, and each could have 16 MiB.
const PART_BYTES: usize = 10_000;

fn shortened(text: &str) -> Cow<'_, str> {
    if text.len() <= PART_BYTES {
        text.into()
    } else {
        format!("{}…", &text[..text.ceil_char_boundary(PART_BYTES)]).into()
    }
}

/// For a text that [`parts`] gave.
pub fn is_cut(text: &str) -> bool {
    text.len() > PART_BYTES
}

/// The line of each row's key on one side. The key has at least one part.
pub fn slot(key: &Key, side: Side) -> Slot {
    let texts = key.parts.iter().map(|part| Slot::text(&part.exprs[side])).collect();
    Slot::hidden("shown key", DataType::Binary, texts, |parts, rows| {
        let parts: Vec<_> = parts.iter().map(|texts| texts.as_string::<i32>()).collect();
        let mut lines = BinaryBuilder::new();
        let mut line = Vec::new();
        for row in 0..rows {
            line.clear();
            for texts in &parts {
                if texts.is_valid(row) {
                    lines::push_cell(&mut line, shortened(texts.value(row)).as_bytes());
                }
                line.push(b',');
            }
            lines::end_row(&mut line);
            lines.append_value(&line);
        }
        Ok(Arc::new(lines.finish()))
    })
}

/// The text of each part of a key.
pub fn parts(line: &[u8]) -> Vec<Option<String>> {
    let Ok(grid) = Grid::new(line, 1) else {
        return Vec::new();
    };
    let text = |column| lines::text(grid.cell(0, column)).map(|text| String::from_utf8_lossy(&text).into_owned());
    (0..grid.width()).map(text).collect()
}

/// A key as a JSON array.
pub fn to_json(key: &Key, side: Side, line: &[u8]) -> String {
    let cell = |(text, part): (Option<String>, &KeyPart)| {
        let is_whole = !text.as_deref().is_some_and(is_cut);
        (
            text,
            if is_whole {
                part.exprs[side].ty.kind()
            } else {
                Kind::Text
            },
        )
    };
    json::array(parts(line).into_iter().zip(&key.parts).map(cell))
}

pub fn key_values(key: &Key, side: Side, line: &[u8]) -> Result<KeyValues> {
    RawValue::from_string(to_json(key, side, line))
        .map(KeyValues)
        .map_err(Error::internal)
}

pub fn scored_pair(key: &Key, lines: Sides<&[u8]>, score: f64) -> Result<ScoredPair> {
    let Sides { left, right } = Sides::try_from_fn(|side| key_values(key, side, lines[side]))?;
    Ok(ScoredPair { left, right, score })
}
