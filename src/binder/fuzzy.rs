//! Binds a rule's `fuzzy`.

use super::scope::Scope;
use super::{invalid, key};
use crate::model::doubt::Use;
use crate::model::join::{Equality, Fuzzy, Key, KeyPart};
use crate::model::side::Sides;
use crate::model::spec::{FuzzySpec, JoinSpec, KeySpec, Multiple};
use crate::model::{Result, limits};

/// `pointer` is that of the rule, which is `join` or one of its `otherwise`.
pub fn bind(spec: Option<&FuzzySpec>, join: &JoinSpec, pointer: &str, scopes: Sides<&Scope>) -> Result<Option<Fuzzy>> {
    let Some(spec) = spec else { return Ok(None) };
    let top = spec.top.unwrap_or(1) as usize;
    let is_pairing = join.multiple == Multiple::Pair;
    let is_outside_scores = |value: Option<f64>| value.is_some_and(|value| !(0.0..=1.0).contains(&value));
    let faults = [
        (
            spec.on.keys().is_empty(),
            "/on",
            "on is empty. Name the column whose text is compared.",
        ),
        (
            is_outside_scores(spec.threshold),
            "/threshold",
            "threshold is a score from 0 to 1, such as 0.6.",
        ),
        (
            is_outside_scores(spec.margin),
            "/margin",
            "margin is a difference of scores from 0 to 1, such as 0.1.",
        ),
        (
            !(1..=limits::FUZZY_TOP).contains(&top),
            "/top",
            "top is a count from 1 to 100.",
        ),
        (
            is_pairing && top > 1,
            "/top",
            "pair gives each left row one right row. Leave out top or multiple.",
        ),
        (
            join.asof.is_some(),
            "",
            "fuzzy and asof each pick the best row. Use them in two joins.",
        ),
    ];
    if let Some((_, field, detail)) = faults.into_iter().find(|(holds, ..)| *holds) {
        return Err(invalid(detail).at(format!("{pointer}/fuzzy{field}")));
    }
    let part = |(position, part): (usize, &KeySpec)| {
        let pointer = format!("{pointer}/fuzzy/on/{position}");
        let sides = key::resolve(part, &pointer, scopes)?;
        for side in [&sides.left, &sides.right] {
            side.expr.ty.admit(Use::Key).map_err(|error| error.at(&pointer))?;
        }
        Ok(KeyPart {
            exprs: Sides::from_fn(|side| sides[side].expr.clone()),
            equality: Equality::Text,
        })
    };
    let default_margin = if is_pairing || top > 1 {
        0.0
    } else {
        Fuzzy::DEFAULT_MARGIN
    };
    Ok(Some(Fuzzy {
        key: Key {
            parts: spec.on.keys().iter().enumerate().map(part).collect::<Result<_>>()?,
            ..Key::default()
        },
        threshold: spec.threshold.unwrap_or(Fuzzy::DEFAULT_THRESHOLD),
        margin: spec.margin.unwrap_or(default_margin),
        top,
        explains: false,
    }))
}

/// The name of the join's column of scores, and the field that gives it.
pub fn score_column(join: &JoinSpec, pointer: &str) -> Result<(String, Option<String>)> {
    let further =
        (join.otherwise.iter().enumerate()).map(|(position, rule)| (format!("otherwise/{position}/"), &rule.fuzzy));
    let rules = std::iter::once((String::new(), &join.fuzzy)).chain(further);
    let mut named =
        rules.filter_map(|(rule, fuzzy)| Some((rule + "fuzzy/score", Some(fuzzy.as_ref()?.score.clone()?))));
    let first = named.next().unwrap_or_default();
    match named.find(|(_, name)| *name != first.1) {
        Some((field, _)) => Err(
            invalid("A join has one column of scores, for all its rules. Name it once.")
                .at(format!("{pointer}/{field}")),
        ),
        None => Ok(first),
    }
}
