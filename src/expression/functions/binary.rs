//! Digests of bytes, and bytes as text. A text stands for its UTF-8.

use std::sync::Arc;

use arrow::array::{AsArray, BinaryArray};
use base64::prelude::{BASE64_STANDARD, Engine};
use md5::Md5;
use sha2::{Digest, Sha256};

use super::{Function, exactly, function};
use crate::expression::call::kernel;
use crate::expression::tree::{Cost, ExpressionNode};
use crate::expression::types::{SqlType, invalid};
use crate::model::Result;

pub const FUNCTIONS: &[Function] = &[
    function("md5", 1..=1, |arguments| {
        let [value] = exactly(arguments);
        // PostgreSQL has this one for text too, so what stands in quotes is text.
        let ty = value.ty.clone().settled();
        Ok(encoded(digest::<Md5>(value.cast(&ty)?)?, push_hex))
    }),
    function("sha256", 1..=1, |arguments| {
        let [value] = exactly(arguments);
        digest::<Sha256>(value)
    }),
    function("encode", 2..=2, encode),
];

fn as_bytes(value: ExpressionNode) -> Result<ExpressionNode> {
    if value.ty == SqlType::Binary || value.ty.is_untyped() {
        return value.cast(&SqlType::Binary);
    }
    let utf8 = kernel(|call| {
        let texts = call.arguments[0].as_string::<i32>();
        Ok(Arc::new(BinaryArray::from(texts.clone())))
    });
    Ok(value.cast(&SqlType::Text)?.converted(utf8, SqlType::Binary)?.cheap())
}

fn digest<D: Digest + 'static>(value: ExpressionNode) -> Result<ExpressionNode> {
    let node = ExpressionNode::call(vec![as_bytes(value)?], SqlType::Binary, |call| {
        call.map(|bytes: &[u8]| Ok(D::digest(bytes).to_vec()))
    });
    Ok(node.costing(Cost::Time))
}

fn encode(arguments: Vec<ExpressionNode>) -> Result<ExpressionNode> {
    let [value, format] = exactly(arguments);
    let format = format.cast(&SqlType::Text)?;
    match format.value::<&str>().map(str::to_ascii_lowercase).as_deref() {
        Some("hex") => Ok(encoded(as_bytes(value)?, push_hex)),
        Some("base64") => Ok(encoded(as_bytes(value)?, push_base64)),
        _ => Err(invalid("The format must be 'hex' or 'base64', in single quotes.")),
    }
}

fn encoded(bytes: ExpressionNode, push: fn(&[u8], &mut String)) -> ExpressionNode {
    ExpressionNode::call(vec![bytes], SqlType::Text, move |call| {
        let values = call.reader::<&[u8]>(0);
        call.write_texts(|row, out| {
            call.grant.afford(out.len() + 2 * values(row).len())?;
            push(values(row), out);
            Ok(())
        })
    })
}

fn push_hex(bytes: &[u8], out: &mut String) {
    let digit = |value: u8| char::from(b"0123456789abcdef"[usize::from(value)]);
    out.extend(bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 0xf)]));
}

/// As in PostgreSQL, a line break follows every full line of 76 characters.
fn push_base64(bytes: &[u8], out: &mut String) {
    const LINE_BYTES: usize = 57;
    for line in bytes.chunks(LINE_BYTES) {
        BASE64_STANDARD.encode_string(line, out);
        if line.len() == LINE_BYTES {
            out.push('\n');
        }
    }
}
