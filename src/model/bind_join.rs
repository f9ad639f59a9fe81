//! Binds one join: its keys, its options, and the columns that it leaves in scope.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::compute::kernels::cast_utils::parse_decimal;
use arrow::datatypes::{DataType, Decimal128Type};
use serde_json::Value;

use super::error::quoted;
use super::plan::{Asof, Axis, Checker, Compare, Join, Key, Named, Source, Term};
use super::scope::Scope;
use super::spec::{AsofSpec, JoinKind, JoinSpec, KeySide, KeySpec, Multiple, OnSpec, Overlap, Relationship, Strategy};
use super::{Code, Kind, Result, Type, Warning, WarningCode, names, request};

pub fn bind_join(
    spec: &JoinSpec,
    pointer: &str,
    scope: &mut Scope,
    right: Scope,
    checker: &dyn Checker,
    warnings: &mut Vec<Warning>,
) -> Result<Join> {
    let on = match &spec.on {
        None => Vec::new(),
        Some(OnSpec::Name(name)) => vec![KeySpec::Name(name.clone())],
        Some(OnSpec::Full(keys)) => keys.clone(),
    };
    check_options(spec, !on.is_empty(), pointer)?;
    let mut keys = Vec::new();
    // For each right column that becomes one with a left column: that column's position.
    let mut merged = HashMap::new();
    for (n, key) in on.iter().enumerate() {
        let pointer = format!("{pointer}/on/{n}");
        let (left, other) = match key {
            KeySpec::Name(name) => {
                let side = KeySide::Name(name.clone());
                (scope.side(&side, pointer.clone(), checker)?, right.side(&side, pointer.clone(), checker)?)
            }
            KeySpec::Full(pair) => (
                scope.side(&pair.left, format!("{pointer}/left"), checker)?,
                right.side(&pair.right, format!("{pointer}/right"), checker)?,
            ),
        };
        let computed = matches!(left.term.source, Source::Expression(_) | Source::Row { .. });
        if let Source::Field { column, .. } = other.term.source
            && !computed
            && left.name.to_lowercase() == other.name.to_lowercase()
            && let Some(position) = scope.columns.iter().position(|c| c.name == left.name)
        {
            merged.insert(column, position);
        }
        keys.push(bind_key(left, other, !spec.normalize.is_empty(), warnings).map_err(|e| e.at(pointer))?);
    }
    let asof = spec.asof.as_ref().map(|asof| bind_asof(asof, &format!("{pointer}/asof"), scope, &right, checker));
    let asof = asof.transpose().map_err(|e| e.at(format!("{pointer}/asof")))?;

    let left_inputs: Vec<_> = scope.inputs.iter().map(|input| input.position).collect();
    let right_input = right.inputs[0].position;
    // A condition sees pairs of rows, before any gap is filled from the other side.
    let paired = combine(scope, &right, &merged, JoinKind::Inner, Overlap::KeepBoth);
    let condition = paired.predicate(spec.condition.as_ref(), format!("{pointer}/condition"), checker)?;
    if !spec.kind.filters() {
        *scope = combine(scope, &right, &merged, spec.kind, spec.overlap);
    }
    if let Some(name) = &spec.indicator {
        if name.trim().is_empty() || scope.columns.iter().any(|column| column.name == *name) {
            let detail = format!("The indicator cannot be called {}. Give it a name that no column has.", quoted(name));
            return Err(Code::InvalidJob.because(detail).at(format!("{pointer}/indicator")));
        }
        let right = match spec.kind {
            JoinKind::Semi => left_inputs.clone(),
            JoinKind::Anti => Vec::new(),
            _ => vec![right_input],
        };
        let term = Term { source: Source::Indicator { left: left_inputs, right }, ty: Type::native(DataType::Utf8) };
        scope.columns.push(Named { name: name.clone(), term });
    }
    let mut normalize = spec.normalize.clone();
    normalize.sort();
    normalize.dedup();
    let JoinSpec { kind, nulls_match, multiple, strategy, expect, min_match, .. } = *spec;
    Ok(Join { kind, keys, nulls_match, normalize, condition, asof, multiple, strategy, expect, min_match })
}

fn check_options(spec: &JoinSpec, keyed: bool, pointer: &str) -> Result<()> {
    let matched = keyed || spec.condition.is_some() || spec.asof.is_some();
    let cross = spec.kind == JoinKind::Cross;
    let shares = spec.min_match.map(|min| [min.left, min.right].into_iter().flatten().collect::<Vec<_>>());
    let faults = [
        (
            !cross && !matched,
            "",
            "This join has nothing to match on. Give it on, condition or asof, or the type cross.",
        ),
        (cross && matched, "/type", "A cross join pairs every row. Use the type inner with on, condition or asof."),
        (cross && spec.multiple != Multiple::All, "/multiple", "A cross join pairs every row. Leave multiple out."),
        (
            !keyed && matches!(spec.strategy, Strategy::Partitioned | Strategy::SortMerge),
            "/strategy",
            "This strategy splits rows by key, and the join has none. Add on, or use auto or broadcast.",
        ),
        (!keyed && !spec.normalize.is_empty(), "/normalize", "normalize applies to keys. Add on, or leave it out."),
        (!keyed && spec.nulls_match, "/nulls_match", "nulls_match applies to keys. Add on, or leave it out."),
        (!keyed && spec.expect.is_some(), "/expect", "expect applies to keys. Add on, or leave it out."),
        (spec.expect == Some(Relationship::ManyToMany), "/expect", "many_to_many always holds. Leave expect out."),
        (
            spec.asof.is_some() && !matches!(spec.kind, JoinKind::Inner | JoinKind::Left),
            "/type",
            "An as-of join has the type inner or left.",
        ),
        (spec.asof.is_some() && spec.multiple != Multiple::All, "/multiple", "asof picks one row. Leave multiple out."),
        (
            spec.kind.filters() && spec.overlap != Overlap::KeepBoth,
            "/overlap",
            "A semi or anti join has no right columns. Leave overlap out.",
        ),
        (
            shares.is_some_and(|shares| shares.is_empty() || shares.iter().any(|share| !(0.0..=1.0).contains(share))),
            "/min_match",
            "min_match has left, right or both, each a share from 0 to 1.",
        ),
    ];
    match faults.into_iter().find(|fault| fault.0) {
        Some((_, field, detail)) => Err(Code::InvalidJob.because(detail).at(format!("{pointer}{field}"))),
        None => Ok(()),
    }
}

fn describe(named: &Named) -> String {
    format!("{} ({})", quoted(&named.name), names::word(named.term.ty.kind()))
}

/// The expression that makes `side` comparable with `other`, where there is a usual one.
fn conversion_hint(side: &Named, other: &Named) -> Option<String> {
    let operand = match side.term.source {
        Source::Expression(_) => format!("({})", side.name),
        _ => format!("\"{}\"", side.name.replace('"', "\"\"")),
    };
    Some(match (side.term.ty.kind(), other.term.ty.kind()) {
        (Kind::Timestamptz, Kind::Date) => format!("CAST({operand} AS date)"),
        (Kind::Timestamptz, Kind::Timestamp) => format!("CAST({operand} AS timestamp)"),
        (Kind::Timestamp | Kind::Timestamptz, Kind::Time) => format!("CAST({operand} AS time)"),
        (Kind::Date, Kind::Integer) => format!("CAST(to_char({operand}, '%Y%m%d') AS bigint)"),
        (Kind::Timestamp | Kind::Timestamptz, number) if number.is_number() => format!("EXTRACT(epoch FROM {operand})"),
        (Kind::Boolean, number) if number.is_number() => format!("CAST({operand} AS integer)"),
        (Kind::Text, Kind::Binary) => format!("CAST({operand} AS bytea)"),
        _ => return None,
    })
}

fn bind_key(left: Named, right: Named, normalized: bool, warnings: &mut Vec<Warning>) -> Result<Key> {
    let (a, b) = (&left.term.ty, &right.term.ty);
    let pair = format!("{} and {}", describe(&left), describe(&right));
    let is_normalized_text = normalized && (a.kind() == Kind::Text || b.kind() == Kind::Text);
    let Some(compare) = Compare::of(a, b).or(is_normalized_text.then_some(Compare::Text)) else {
        let conversion = conversion_hint(&left, &right).or_else(|| conversion_hint(&right, &left));
        let hint = conversion.map_or("Choose other keys, or convert one with an expression.".into(), |sql| {
            format!("Convert one with an expression, such as {}.", serde_json::json!({ "expr": sql }))
        });
        return Err(Code::IncompatibleKeys.because(format!("{pair} cannot be compared. {hint}")));
    };
    if (a.kind() == Kind::Text) != (b.kind() == Kind::Text) && !a.empty && !b.empty {
        let message = format!("{pair} are compared as text, so 007 does not match 7 unless normalize has zeros.");
        warnings.push(WarningCode::KeyTypesDiffer.because(message).in_column(&left.name));
    }
    let fractional = |ty: &Type| ty.spelled && (ty.kind() == Kind::Float || ty.exact_digits().is_some_and(|d| d.1 > 0));
    if let Some(side) = [&left, &right].into_iter().find(|side| compare == Compare::Number && fractional(&side.term.ty))
    {
        let message = format!(
            "{} is matched by value, so 1.1 meets 1.10. If these are codes, upload it with type.{}=text.",
            quoted(&side.name),
            side.name
        );
        warnings.push(WarningCode::FractionalKeys.because(message).in_column(&side.name));
    }
    Ok(Key { left: left.term, right: right.term, compare })
}

fn bind_asof(spec: &AsofSpec, pointer: &str, left: &Scope, right: &Scope, checker: &dyn Checker) -> Result<Asof> {
    let left = left.side(&spec.left, format!("{pointer}/left"), checker)?;
    let right = right.side(&spec.right, format!("{pointer}/right"), checker)?;
    let (a, b) = (&left.term.ty, &right.term.ty);
    let scale = |ty: &Type| ty.exact_digits().map_or(0, |digits| digits.1);
    let axis = match Compare::of(a, b) {
        Some(Compare::Number) if a.kind() == Kind::Float || b.kind() == Kind::Float => Axis::Float,
        Some(Compare::Integer | Compare::Number) => Axis::Exact(scale(a).max(scale(b))),
        Some(Compare::Moment) => Axis::Nanoseconds,
        _ if a.empty && b.empty => {
            return Ok(Asof {
                left: left.term,
                right: right.term,
                direction: spec.direction,
                axis: Axis::Float,
                tolerance: None,
            });
        }
        _ => {
            return Err(Code::IncompatibleKeys.because(format!(
                "asof needs two numbers, dates or times, and has {} and {}. Convert them with an expression.",
                describe(&left),
                describe(&right)
            )));
        }
    };
    let days = [a, b].iter().all(|ty| ty.empty || ty.kind() == Kind::Date);
    let tolerance = spec.tolerance.as_ref().map(|value| {
        tolerance(value, axis, days).ok_or_else(|| {
            let wanted = if axis == Axis::Nanoseconds { "a time such as \"10m\" or \"2d\"" } else { "a number from 0" };
            Code::InvalidJob
                .because(format!("The tolerance of these columns is {wanted}."))
                .at(format!("{pointer}/tolerance"))
        })
    });
    Ok(Asof { left: left.term, right: right.term, direction: spec.direction, axis, tolerance: tolerance.transpose()? })
}

fn tolerance(value: &Value, axis: Axis, days: bool) -> Option<i128> {
    let number = value.as_f64().filter(|number| *number >= 0.0).map(f64::abs);
    match axis {
        Axis::Nanoseconds if days && value.is_u64() => Some(i128::from(value.as_u64()?) * 86_400_000_000_000),
        Axis::Nanoseconds => request::duration("", value.as_str()?).ok()?.as_nanos().try_into().ok(),
        Axis::Float => Some(number?.to_bits().into()),
        // Distances are whole units of the axis, so finer digits of the tolerance change nothing.
        Axis::Exact(scale) => {
            let digits = value.as_u64().map_or(number?.to_string(), |whole| whole.to_string());
            Some(parse_decimal::<Decimal128Type>(&digits, 38, scale as i8).unwrap_or(i128::MAX))
        }
    }
}

/// The columns of both sides: the left ones, then those right ones that were not merged into them.
fn combine(left: &Scope, right: &Scope, keys: &HashMap<usize, usize>, kind: JoinKind, overlap: Overlap) -> Scope {
    let mut scope = left.clone();
    let mut added = right.inputs[0].clone();
    let positions: HashMap<&str, usize> = left.columns.iter().enumerate().map(|(n, c)| (c.name.as_str(), n)).collect();
    let mut taken: HashSet<String> = left.columns.iter().chain(&right.columns).map(|c| c.name.clone()).collect();
    for (n, Named { name, term }) in right.columns.iter().enumerate() {
        let same_name = positions.get(name.as_str());
        if let Some(&position) = keys.get(&n).or(same_name.filter(|_| overlap != Overlap::KeepBoth)) {
            let column = &mut scope.columns[position];
            if !keys.contains_key(&n) && overlap == Overlap::PreferRight {
                column.term = either(term, &column.term);
            } else if !keys.contains_key(&n) || kind.keeps_lone_right() {
                column.term = either(&column.term, term);
            }
            added.shown[n].clone_from(&column.name);
            continue;
        }
        if same_name.is_some() {
            let suffixed = format!("{name}_{}", added.alias);
            added.shown[n] =
                if taken.insert(suffixed.clone()) { suffixed } else { names::numbered(&suffixed, 2, &mut taken) };
        }
        scope.columns.push(added.named(n));
    }
    scope.inputs.push(added);
    scope
}

fn either(first: &Term, second: &Term) -> Term {
    let mut ty = first.ty.widen(&second.ty).unwrap_or(Type::spelled(DataType::Utf8));
    // Each value keeps its own spelling, unless both sides are values of one type.
    ty.spelled = first.ty.spelled || second.ty.spelled || first.ty.data != second.ty.data;
    Term { source: Source::Either(Arc::new([first.clone(), second.clone()])), ty }
}
