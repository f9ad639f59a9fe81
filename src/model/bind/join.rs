//! Binds one join: its options, and the columns that it leaves in scope.

use super::key::{self, BoundKey};
use super::scope::{Merging, Scope};
use super::{asof, invalid};
use crate::model::error::quoted;
use crate::model::join::{Join, Selection};
use crate::model::side::{Side, Sides};
use crate::model::spec::{JoinKind, JoinSpec, Multiple, Overlap, Relationship, Strategy};
use crate::model::term::{Named, Term};
use crate::model::{Result, Warning};

/// Returns the join, and the scope after it.
pub fn bind<'a>(
    spec: &JoinSpec,
    pointer: &str,
    scopes: Sides<&Scope<'a>>,
    warnings: &mut Vec<Warning>,
) -> Result<(Join, Scope<'a>)> {
    if let Some((field, detail)) = conflict(spec) {
        return Err(invalid(detail).at(format!("{pointer}{field}")));
    }
    let BoundKey { key, merged } = key::bind(spec, pointer, scopes, warnings)?;
    let selection = match (&spec.asof, spec.multiple) {
        (Some(closest), _) => Selection::Closest(Box::new(asof::bind(closest, &format!("{pointer}/asof"), scopes)?)),
        (None, Multiple::All) => Selection::Every,
        (None, Multiple::First) => Selection::First,
        (None, Multiple::Last) => Selection::Last,
        (None, Multiple::Pair) => Selection::Pair,
    };
    // A condition sees pairs of rows, before any gap is filled from the other side.
    let in_pairs = Merging {
        keys: merged,
        may_lack_left: false,
        overlap: Overlap::KeepBoth,
    };
    let pairs = scopes.left.joined_with(scopes.right, &in_pairs);
    let join = Join {
        pointer: pointer.into(),
        names: Sides::from_fn(|side| scopes[side].aliases(" + ")),
        inputs: Sides::from_fn(|side| scopes[side].input_range()),
        kind: spec.kind,
        key,
        condition: pairs.predicate(spec.condition.as_deref(), &format!("{pointer}/condition"))?,
        selection,
        strategy: spec.strategy,
        expect: spec.expect,
        min_match: spec.min_match,
    };
    let mut scope = if spec.kind.only_filters() {
        scopes.left.clone()
    } else {
        let may_lack_left = join.outputs_alone(Side::Right, false);
        scopes.left.joined_with(
            scopes.right,
            &Merging {
                may_lack_left,
                overlap: spec.overlap,
                ..in_pairs
            },
        )
    };
    if let Some(name) = &spec.indicator {
        if name.trim().is_empty() || scope.position_of(name).is_some() {
            let detail = format!(
                "The indicator cannot be called {}. Give it a name that no column has.",
                quoted(name)
            );
            return Err(invalid(detail).at(format!("{pointer}/indicator")));
        }
        scope.add(Named {
            name: name.clone(),
            term: indicator(spec.kind, scopes),
        });
    }
    Ok((join, scope))
}

fn indicator(kind: JoinKind, scopes: Sides<&Scope>) -> Term {
    let left = scopes.left.input_positions();
    // These two carry no right row, but every row of a semi join has one, and none of an anti join.
    let right = match kind {
        JoinKind::Semi => left.clone(),
        JoinKind::Anti => Vec::new(),
        _ => scopes.right.input_positions(),
    };
    Term::indicator(left, right)
}

/// The first option that does not go with the others, and why.
fn conflict(spec: &JoinSpec) -> Option<(&'static str, &'static str)> {
    let has_key = !spec.keys().is_empty();
    let has_test = has_key || spec.condition.is_some() || spec.asof.is_some();
    let is_cross = spec.kind == JoinKind::Cross;
    let has_bad_shares = spec.min_match.is_some_and(|least| {
        let shares: Vec<_> = least.left.into_iter().chain(least.right).collect();
        shares.is_empty() || shares.iter().any(|share| !(0.0..=1.0).contains(share))
    });
    Some(if !is_cross && !has_test {
        (
            "",
            "This join has nothing to match on. Give it on, condition or asof, or the type cross.",
        )
    } else if is_cross && has_test {
        (
            "/type",
            "A cross join pairs every row. Use the type inner with on, condition or asof.",
        )
    } else if is_cross && spec.multiple != Multiple::All {
        ("/multiple", "A cross join pairs every row. Leave multiple out.")
    } else if !has_key && matches!(spec.strategy, Strategy::Partitioned | Strategy::SortMerge) {
        (
            "/strategy",
            "This strategy splits rows by key, and the join has none. Add on, or use auto or broadcast.",
        )
    } else if !has_key && !spec.normalize.is_empty() {
        ("/normalize", "normalize applies to keys. Add on, or leave it out.")
    } else if !has_key && spec.nulls_match {
        ("/nulls_match", "nulls_match applies to keys. Add on, or leave it out.")
    } else if !has_key && spec.expect.is_some() {
        ("/expect", "expect applies to keys. Add on, or leave it out.")
    } else if spec.expect == Some(Relationship::ManyToMany) {
        ("/expect", "many_to_many always holds. Leave expect out.")
    } else if spec.asof.is_some() && !matches!(spec.kind, JoinKind::Inner | JoinKind::Left) {
        ("/type", "An as-of join has the type inner or left.")
    } else if spec.asof.is_some() && spec.multiple != Multiple::All {
        ("/multiple", "asof picks one row. Leave multiple out.")
    } else if spec.kind.only_filters() && spec.overlap != Overlap::KeepBoth {
        (
            "/overlap",
            "A semi or anti join has no right columns. Leave overlap out.",
        )
    } else if has_bad_shares {
        (
            "/min_match",
            "min_match has left, right or both, each a share from 0 to 1.",
        )
    } else {
        return None;
    })
}
