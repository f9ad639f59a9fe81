//! Binds a join's `asof`: the axis on which distance is measured, and the tolerance on it.

use arrow::compute::kernels::cast_utils::parse_decimal;
use arrow::datatypes::Decimal128Type;
use serde_json::Value;

use super::scope::Scope;
use super::{invalid, key};
use crate::model::doubt::Use;
use crate::model::expr::{Expr, Named};
use crate::model::join::{Asof, Axis, Equality};
use crate::model::limits::DECIMAL_DIGITS;
use crate::model::side::Sides;
use crate::model::spec::{AsofSpec, Direction};
use crate::model::{Code, Kind, Result, Type, request};

const DAY_NANOS: u128 = 86_400_000_000_000;

pub fn bind(spec: &AsofSpec, pointer: &str, scopes: Sides<&Scope>) -> Result<Asof> {
    let sides = Sides {
        left: scopes.left.key_side(&spec.left, &format!("{pointer}/left"))?,
        right: scopes.right.key_side(&spec.right, &format!("{pointer}/right"))?,
    };
    between(&sides, spec.direction, spec.tolerance.as_ref(), pointer)
}

pub fn between(sides: &Sides<Named>, direction: Direction, most: Option<&Value>, pointer: &str) -> Result<Asof> {
    let exprs = Expr::meet(Sides::from_fn(|side| &sides[side].expr), Use::Order)
        .and_then(|exprs| Sides::try_from_fn(|side| exprs[side].order()))
        .map_err(|error| error.at(pointer))?;
    let types = [&exprs.left.ty, &exprs.right.ty];
    if types.iter().all(|ty| ty.empty) {
        // Nothing can match, so any axis will do.
        return Ok(Asof {
            exprs,
            direction,
            axis: Axis::Float,
            tolerance: None,
        });
    }
    let axis = axis(types).ok_or_else(|| {
        let found = key::describe(sides);
        let detail = format!(
            "asof needs two numbers, dates, times or intervals, and has {found}. Convert them with an expression."
        );
        Code::IncompatibleKeys.because(detail).at(pointer)
    })?;
    let are_dates = types.iter().all(|ty| ty.empty || ty.kind() == Kind::Date);
    let unusable = || {
        let wanted = if axis == Axis::Nanoseconds {
            "a time such as \"10m\" or \"2d\""
        } else {
            "a number from 0"
        };
        invalid(format!("The tolerance of these columns is {wanted}.")).at(format!("{pointer}/tolerance"))
    };
    let tolerance = most.map(|value| tolerance(value, axis, are_dates).ok_or_else(unusable));
    Ok(Asof {
        exprs,
        direction,
        axis,
        tolerance: tolerance.transpose()?,
    })
}

fn axis([left, right]: [&Type; 2]) -> Option<Axis> {
    let scale = |ty: &Type| ty.exact_digits().map_or(0, |digits| digits.scale);
    match Equality::of(left, right)? {
        Equality::Number if left.kind() == Kind::Float || right.kind() == Kind::Float => Some(Axis::Float),
        Equality::Integer | Equality::Number => Some(Axis::Exact(scale(left).max(scale(right)))),
        Equality::Moment => Some(Axis::Nanoseconds),
        Equality::Boolean | Equality::Text | Equality::Nested => None,
    }
}

/// Between dates, a bare number is a count of days.
fn tolerance(value: &Value, axis: Axis, are_dates: bool) -> Option<u128> {
    // `abs` makes 0 of -0, whose bits would be the greatest of all.
    let number = value.as_f64().filter(|number| *number >= 0.0).map(f64::abs);
    match (axis, value.as_u64()) {
        (Axis::Nanoseconds, Some(days)) if are_dates => Some(u128::from(days) * DAY_NANOS),
        (Axis::Nanoseconds, _) => Some(request::duration("tolerance", value.as_str()?).ok()?.as_nanos()),
        (Axis::Float, _) => Some(number?.to_bits().into()),
        // Distances are whole units of the axis, so finer digits of the tolerance change nothing.
        (Axis::Exact(scale), whole) => {
            let digits = whole.map_or(number?.to_string(), |whole| whole.to_string());
            let units = parse_decimal::<Decimal128Type>(&digits, DECIMAL_DIGITS, scale as i8);
            Some(units.map_or(u128::MAX, i128::unsigned_abs))
        }
    }
}
