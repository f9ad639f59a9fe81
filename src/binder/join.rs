//! Binds one join: its options, and the columns that it leaves in scope.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::DataType;

use super::expression::Names;
use super::key::{self, BoundKey};
use super::scope::{Merging, Scope};
use super::{asof, fuzzy, invalid};
use crate::model::doubt::Use;
use crate::model::expr::{Changes, Expr, ExprKind, SortExpr};
use crate::model::join::{Asof, Choice, Join, JoinOrigin, JoinType, Matching, Predicate, Rule};
use crate::model::side::{Side, Sides};
use crate::model::spec::{
    JoinKind, JoinOrderSpec, JoinOrdered, JoinSpec, Multiple, Overlap, Relationship, RuleSpec, Strategy,
};
use crate::model::{Code, Result, Type, Warning, limits};

const NORMALIZE_WITHOUT_KEYS: &str = "normalize applies to keys. Add on, or leave it out.";

/// Returns the join, and the scope after it.
pub fn bind(
    spec: &JoinSpec,
    pointer: &str,
    scopes: Sides<&Scope>,
    warnings: &mut Vec<Warning>,
) -> Result<(Join, Scope)> {
    if let Some((field, detail)) = conflict(spec) {
        return Err(invalid(detail).at(format!("{pointer}{field}")));
    }
    let BoundKey { key, mut merged } = key::bind(&spec.own_rule(), spec.nulls_match, pointer, scopes, warnings)?;
    if !spec.otherwise.is_empty() {
        // Where another rule matched, the two sides of this key differ.
        merged.clear();
    }
    let asof = match &spec.asof {
        Some(closest) => Some(asof::bind(closest, &format!("{pointer}/asof"), scopes)?),
        None => None,
    };
    // A condition sees pairs of rows, before any gap is filled from the other side.
    let in_pairs = Merging {
        keys: merged,
        may_lack_left: false,
        overlap: Overlap::KeepBoth,
    };
    let pairs = scopes.left.joined_with(scopes.right, &in_pairs);
    let condition = pairs.predicate(spec.condition.as_deref(), &format!("{pointer}/condition"))?;
    let first = Rule {
        predicate: Predicate { key, condition },
        fuzzy: fuzzy::bind(spec.fuzzy.as_ref(), spec, pointer, scopes)?,
    };
    let otherwise = further_rules(spec, &format!("{pointer}/otherwise"), scopes, &pairs, warnings)?;
    let order = order(spec, &format!("{pointer}/order_by"), scopes.right, &pairs)?;
    let join = Join {
        pointer: pointer.into(),
        origin: JoinOrigin::at(pointer),
        names: Sides::from_fn(|side| scopes[side].aliases(" + ")),
        inputs: Sides::from_fn(|side| scopes[side].input_positions()),
        kind: spec.kind.into(),
        matching: matching(spec, first, otherwise, asof, order),
        shows_rule: spec.rule.is_some(),
        changes: (spec
            .changes
            .as_ref()
            .map(|_| changes(scopes, &in_pairs.keys))
            .transpose())
        .map_err(|error| error.at(format!("{pointer}/changes")))?,
        strategy: spec.strategy,
        expect: spec.expect,
        min_match: spec.min_match,
        estimated_pairs: None,
        build_side: None,
    };
    let mut scope = if join.kind.only_filters() {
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
    let (score_field, score_name) = fuzzy::score_column(spec, pointer)?;
    let new_columns = [
        (score_field.as_str(), &score_name, Some(join.score())),
        ("rule", &spec.rule, Some(join.rule_number())),
        ("changes", &spec.changes, join.changes.clone()),
        ("indicator", &spec.indicator, Some(indicator(spec.kind, scopes))),
    ];
    for (field, name, expr) in new_columns {
        if let (Some(name), Some(expr)) = (name, expr) {
            scope.add(name, expr, &format!("{pointer}/{field}"))?;
        }
    }
    Ok((join, scope))
}

/// What a variant has no place for was refused before, by [`conflict`] or by [`fuzzy::bind`].
fn matching(spec: &JoinSpec, first: Rule, otherwise: Vec<Rule>, asof: Option<Asof>, order: Vec<SortExpr>) -> Matching {
    if spec.kind == JoinKind::Cross {
        return Matching::Cross;
    }
    if let Some(asof) = asof {
        return Matching::Asof {
            predicate: first.predicate,
            otherwise: otherwise.into_iter().map(|rule| rule.predicate).collect(),
            asof: Box::new(asof),
        };
    }
    if first.fuzzy.is_none() && otherwise.is_empty() && order.is_empty() {
        return Matching::Single {
            predicate: first.predicate,
            multiple: spec.multiple,
        };
    }
    let choice = match spec.multiple {
        Multiple::All => Choice::All,
        Multiple::First => Choice::First(order),
        Multiple::Last => Choice::Last(order),
        Multiple::Pair => Choice::Pair(order),
    };
    Matching::Rules {
        first,
        otherwise,
        choice,
    }
}

fn further_rules(
    spec: &JoinSpec,
    pointer: &str,
    scopes: Sides<&Scope>,
    pairs: &Scope,
    warnings: &mut Vec<Warning>,
) -> Result<Vec<Rule>> {
    if spec.otherwise.len() > limits::FURTHER_RULES {
        let detail = "otherwise has at most 32 rules. Join the rows that are left in a second job.";
        return Err(Code::TooLarge.because(detail).at(pointer));
    }
    let bind_rule = |(position, rule): (usize, &RuleSpec)| {
        let pointer = format!("{pointer}/{position}");
        if rule.keys().is_empty() && !rule.normalize.is_empty() {
            return Err(invalid(NORMALIZE_WITHOUT_KEYS).at(format!("{pointer}/normalize")));
        }
        if rule.keys().is_empty() && rule.condition.is_none() && rule.fuzzy.is_none() {
            return Err(invalid("This rule has nothing to match on. Give it on, condition or fuzzy.").at(pointer));
        }
        Ok(Rule {
            fuzzy: fuzzy::bind(rule.fuzzy.as_ref(), spec, &pointer, scopes)?,
            predicate: Predicate {
                key: key::bind(rule, spec.nulls_match, &pointer, scopes, warnings)?.key,
                condition: pairs.predicate(rule.condition.as_deref(), &format!("{pointer}/condition"))?,
            },
        })
    };
    spec.otherwise.iter().enumerate().map(bind_rule).collect()
}

fn order(spec: &JoinSpec, pointer: &str, right: &Scope, pairs: &Scope) -> Result<Vec<SortExpr>> {
    // `first` and `last` choose among right rows, so a name that both sides have can only mean the right one.
    let column = |name: &str| match right.resolve(name) {
        Ok(own) if spec.multiple != Multiple::Pair => Ok(own.expr),
        _ => pairs.resolve(name).map(|named| named.expr),
    };
    let bind_item = |(position, item): (usize, &JoinOrderSpec)| {
        let pointer = format!("{pointer}/{position}");
        let (expr, is_descending) = match item {
            JoinOrderSpec::Name(name) => (column(name), false),
            JoinOrderSpec::Full(JoinOrdered {
                column: Some(name),
                expr: None,
                desc,
            }) => (column(name), *desc),
            JoinOrderSpec::Full(JoinOrdered {
                column: None,
                expr: Some(sql),
                desc,
            }) => (pairs.expression(sql, &format!("{pointer}/expr")), *desc),
            JoinOrderSpec::Full(_) => (
                Err(invalid("An item of order_by has either \"column\" or \"expr\".")),
                false,
            ),
        };
        let expr = expr.and_then(|expr| expr.order()).map_err(|error| error.at(pointer))?;
        Ok(SortExpr::nulls_last(expr, is_descending))
    };
    spec.order_by.iter().enumerate().map(bind_item).collect()
}

/// Compares the columns that both sides have by one name, in any letter case, but for the keys that became one.
fn changes(scopes: Sides<&Scope>, merged_keys: &HashMap<usize, usize>) -> Result<Expr> {
    let left_keys: HashSet<_> = merged_keys.values().collect();
    let mut unclaimed: HashMap<String, Vec<_>> = HashMap::new();
    for (position, column) in scopes.right.columns().iter().enumerate() {
        if !merged_keys.contains_key(&position) {
            unclaimed.entry(column.name.to_lowercase()).or_default().push(column);
        }
    }
    let mut columns = Vec::new();
    for (position, left) in scopes.left.columns().iter().enumerate() {
        let Some(namesakes) = unclaimed
            .get_mut(&left.name.to_lowercase())
            .filter(|_| !left_keys.contains(&position))
        else {
            continue;
        };
        let exact = namesakes.iter().position(|right| right.name == left.name);
        let unmet = || {
            namesakes
                .iter()
                .position(|right| scopes.left.position_of(&right.name).is_none())
        };
        if let Some(namesake) = exact.or_else(unmet) {
            let exprs = Sides {
                left: &left.expr,
                right: &namesakes.remove(namesake).expr,
            };
            columns.push((left.name.clone(), Expr::meet(exprs, Use::Mention)?));
        }
    }
    let inputs = Sides::from_fn(|side| scopes[side].input_positions());
    Ok(Expr {
        kind: ExprKind::Changes(Arc::new(Changes { columns, inputs })),
        ty: Type::native(DataType::new_list(DataType::Utf8, true)),
    })
}

fn indicator(kind: JoinKind, scopes: Sides<&Scope>) -> Expr {
    let left = scopes.left.input_positions();
    // These two carry no right row, but every row of a semi join has one, and none of an anti join.
    let right = match kind {
        JoinKind::Semi => left.clone(),
        JoinKind::Anti => Vec::new(),
        _ => scopes.right.input_positions(),
    };
    Expr::indicator(left, right)
}

/// The first option that does not go with the others, and why.
fn conflict(spec: &JoinSpec) -> Option<(&'static str, &'static str)> {
    let has_key = !spec.own_rule().keys().is_empty();
    let has_test = has_key || spec.condition.is_some() || spec.asof.is_some() || spec.fuzzy.is_some();
    let is_cross = spec.kind == JoinKind::Cross;
    let only_filters = JoinType::from(spec.kind).only_filters();
    let has_bad_shares = spec.min_match.is_some_and(|least| {
        let shares: Vec<_> = least.left.into_iter().chain(least.right).collect();
        shares.is_empty() || shares.iter().any(|share| !(0.0..=1.0).contains(share))
    });
    Some(if !is_cross && !has_test {
        (
            "",
            "This join has nothing to match on. Give it on, condition, asof or fuzzy, or the type cross.",
        )
    } else if is_cross && has_test {
        (
            "/type",
            "A cross join pairs every row. Use the type inner with on, condition, asof or fuzzy.",
        )
    } else if is_cross && spec.multiple != Multiple::All {
        ("/multiple", "A cross join pairs every row. Leave multiple out.")
    } else if !has_key && matches!(spec.strategy, Strategy::Partitioned | Strategy::SortMerge) {
        (
            "/strategy",
            "This strategy splits rows by key, and the join has none. Add on, or use auto or broadcast.",
        )
    } else if !has_key && !spec.normalize.is_empty() {
        ("/normalize", NORMALIZE_WITHOUT_KEYS)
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
    } else if only_filters && spec.overlap != Overlap::KeepBoth {
        (
            "/overlap",
            "A semi or anti join has no right columns. Leave overlap out.",
        )
    } else if !spec.order_by.is_empty() && spec.multiple == Multiple::All {
        (
            "/order_by",
            "A join's order_by says which row first, last or pair takes. Add multiple, or sort the result with the job's order_by.",
        )
    } else if is_cross && !spec.otherwise.is_empty() {
        ("/otherwise", "A cross join pairs every row. Leave otherwise out.")
    } else if only_filters && spec.changes.is_some() {
        (
            "/changes",
            "A semi or anti join has no right columns to compare. Use the type inner, left or full.",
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
