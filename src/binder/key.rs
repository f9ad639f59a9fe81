//! Binds a join's `on`: which expressions are compared, how, and which of them become one column.

use std::collections::HashMap;

use super::scope::Scope;
use crate::model::doubt::{Cause, Use};
use crate::model::error::quoted;
use crate::model::expr::{ExprKind, Named};
use crate::model::join::{Equality, Key, KeyPart};
use crate::model::message::{job_field, message};
use crate::model::side::{Side, Sides};
use crate::model::spec::{KeySide, KeySpec, Normalize, RuleSpec};
use crate::model::{Code, Kind, Result, Warning, WarningCode, meeting, names};

pub struct BoundKey {
    pub key: Key,
    /// For each right column that becomes one with a left column, the position of that.
    pub merged: HashMap<usize, usize>,
}

pub fn bind(
    spec: &RuleSpec,
    nulls_match: bool,
    pointer: &str,
    scopes: Sides<&Scope>,
    warnings: &mut Vec<Warning>,
) -> Result<BoundKey> {
    let mut normalize = spec.normalize.clone();
    normalize.sort();
    normalize.dedup();
    let mut parts = Vec::new();
    let mut merged = HashMap::new();
    for (position, part) in spec.keys().iter().enumerate() {
        let pointer = format!("{pointer}/on/{position}");
        let sides = resolve(part, &pointer, scopes)?;
        merged.extend(merged_columns(&sides, scopes.left));
        parts.push(bind_part(sides, &normalize, warnings).map_err(|error| error.at(pointer))?);
    }
    Ok(BoundKey {
        key: Key {
            parts,
            nulls_match,
            normalize,
        },
        merged,
    })
}

pub fn bind_part(sides: Sides<Named>, normalize: &[Normalize], warnings: &mut Vec<Warning>) -> Result<KeyPart> {
    let sides = compared(sides, normalize)?;
    let equality = equality(&sides, !normalize.is_empty())?;
    warnings.extend(differing_types(&sides).filter(|_| !normalize.contains(&Normalize::Zeros)));
    Ok(KeyPart {
        exprs: Sides {
            left: sides.left.expr,
            right: sides.right.expr,
        },
        equality,
    })
}

/// The sides by what they are matched by.
fn compared(mut sides: Sides<Named>, normalize: &[Normalize]) -> Result<Sides<Named>> {
    let mut exprs = Sides::from_fn(|side| sides[side].expr.clone());
    if normalize.contains(&Normalize::Zeros) {
        for side in Side::BOTH {
            exprs[side].ty.doubts.retain(|doubt| doubt.cause != Cause::Zeros);
        }
    }
    let conversions = meeting::meet(Sides::from_fn(|side| &exprs[side].ty), Use::Key)?;
    for (side, conversion) in Side::BOTH.into_iter().zip(conversions.into_array()) {
        sides[side].expr = sides[side].expr.converted(conversion);
    }
    Ok(sides)
}

pub fn resolve(part: &KeySpec, pointer: &str, scopes: Sides<&Scope>) -> Result<Sides<Named>> {
    match part {
        KeySpec::Name(name) => {
            let sides = Sides::try_from_fn(|side| scopes[side].key_side(&KeySide::Name(name.clone()), pointer))?;
            let checked = scopes.left.check_shared_key(name, &sides.left.expr, scopes.right);
            checked.map(|()| sides).map_err(|error| error.at(pointer))
        }
        KeySpec::Full(pair) => Ok(Sides {
            left: scopes.left.key_side(&pair.left, &format!("{pointer}/left"))?,
            right: scopes.right.key_side(&pair.right, &format!("{pointer}/right"))?,
        }),
    }
}

/// Two columns become one where they have one name, in any letter case. Returns the right position and the left.
fn merged_columns(sides: &Sides<Named>, left_scope: &Scope) -> Option<(usize, usize)> {
    let ExprKind::Column { column, .. } = sides.right.expr.kind else {
        return None;
    };
    let is_computed = matches!(
        sides.left.expr.kind,
        ExprKind::Expression(_) | ExprKind::RowNumber { .. }
    );
    if is_computed || sides.left.name.to_lowercase() != sides.right.name.to_lowercase() {
        return None;
    }
    Some((column, left_scope.position_of(&sides.left.name)?))
}

/// Such as `"id" (integer) and "code" (text)`.
pub fn describe(sides: &Sides<Named>) -> String {
    let one = |named: &Named| format!("{} ({})", quoted(&named.name), names::word(named.expr.ty.kind()));
    format!("{} and {}", one(&sides.left), one(&sides.right))
}

fn is_text(named: &Named) -> bool {
    named.expr.ty.kind() == Kind::Text
}

fn equality(sides: &Sides<Named>, is_normalized: bool) -> Result<Equality> {
    let Sides { left, right } = sides;
    if let Some(equality) = Equality::of(&left.expr.ty, &right.expr.ty) {
        return Ok(equality);
    }
    if is_normalized && (is_text(left) || is_text(right)) {
        return Ok(Equality::Text);
    }
    let hint = match conversion_hint(left, right).or_else(|| conversion_hint(right, left)) {
        Some(sql) => format!(
            "Convert one with an expression, such as {}.",
            serde_json::json!({ "expr": sql })
        ),
        None => "Choose other keys, or convert one with an expression.".into(),
    };
    Err(Code::IncompatibleKeys.because(format!("{} cannot be compared. {hint}", describe(sides))))
}

/// The expression that makes `side` comparable with `other`, where there is a usual one.
fn conversion_hint(side: &Named, other: &Named) -> Option<String> {
    let operand = match side.expr.kind {
        ExprKind::Expression(_) => format!("({})", side.name),
        _ => format!("\"{}\"", side.name.replace('"', "\"\"")),
    };
    Some(match (side.expr.ty.kind(), other.expr.ty.kind()) {
        (Kind::Timestamptz, Kind::Date) => format!("CAST({operand} AS date)"),
        (Kind::Timestamptz, Kind::Timestamp) => format!("CAST({operand} AS timestamp)"),
        (Kind::Timestamp | Kind::Timestamptz, Kind::Time) => format!("CAST({operand} AS time)"),
        (Kind::Date, Kind::Integer) => format!("CAST(to_char({operand}, '%Y%m%d') AS bigint)"),
        (Kind::Timestamp | Kind::Timestamptz, number) if number.is_number() => format!("EXTRACT(epoch FROM {operand})"),
        (Kind::Boolean, number) if number.is_number() => format!("CAST({operand} AS integer)"),
        _ => return None,
    })
}

fn differing_types(sides: &Sides<Named>) -> Option<Warning> {
    let Sides { left, right } = sides;
    if is_text(left) == is_text(right) || left.expr.ty.empty || right.expr.ty.empty {
        return None;
    }
    let message = message!(
        "{} are compared as text, so 007 does not match 7 unless {} has zeros.",
        describe(sides),
        job_field("normalize")
    );
    Some(WarningCode::KeyTypesDiffer.because(message).in_column(&left.name))
}
