//! The forms in which aggregates are written.

use arrow::compute::SortOptions;
use sqlparser::ast::{
    self, DuplicateTreatment, Function, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments,
    OrderByExpr,
};

use crate::expression::types::invalid;
use crate::model::Result;
use crate::model::operator::ORDERED_SETS;

/// A call, apart from its `FILTER` and `OVER`.
pub struct ParsedCall<'a> {
    /// `count(*)` has none.
    pub arguments: Vec<&'a ast::Expr>,
    /// An ordered-set aggregate has one key, which is the value that it aggregates.
    pub order: Vec<(&'a ast::Expr, SortOptions)>,
    pub is_distinct: bool,
}

/// As in PostgreSQL, null is the greatest value unless a key says otherwise.
fn sort_keys(keys: &[OrderByExpr]) -> Vec<(&ast::Expr, SortOptions)> {
    let options = |key: &OrderByExpr| {
        let descending = key.options.asc == Some(false);
        SortOptions::new(descending, key.options.nulls_first.unwrap_or(descending))
    };
    keys.iter().map(|key| (&key.expr, options(key))).collect()
}

fn is_row(parsed: &ast::Expr) -> bool {
    match parsed {
        ast::Expr::Function(call) => call.name.to_string().eq_ignore_ascii_case("row"),
        other => matches!(other, ast::Expr::Tuple(_)),
    }
}

impl<'a> ParsedCall<'a> {
    pub fn of(name: &str, call: &'a Function) -> Result<Self> {
        let refusal = |way_out: &str| Err(invalid(format_args!("{name} {way_out}")));
        let FunctionArguments::List(list) = &call.args else {
            return refusal("takes its argument in parentheses.");
        };
        let has_other_clause = call.null_treatment.is_some() || call.parameters != FunctionArguments::None;
        let order = match &list.clauses[..] {
            [] if !has_other_clause => Vec::new(),
            [FunctionArgumentClause::OrderBy(keys)] if !has_other_clause => sort_keys(keys),
            _ => return refusal("takes no clauses but DISTINCT, ORDER BY and FILTER."),
        };
        let plain = |argument: &'a FunctionArg| match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
            _ => None,
        };
        let arguments = list.args.iter().map(plain).collect::<Option<Vec<_>>>();
        let are_plain = arguments.is_some();
        let parsed = Self {
            arguments: arguments.unwrap_or_default(),
            order,
            is_distinct: list.duplicate_treatment == Some(DuplicateTreatment::Distinct),
        };
        if ORDERED_SETS.contains(&name) {
            return match parsed.within_group(name, sort_keys(&call.within_group)) {
                Some(parsed) if are_plain => Ok(parsed),
                _ if name == "median" => refusal("is written as median(x), and takes no DISTINCT."),
                _ if name == "mode" => refusal("is written as mode(x) or mode() WITHIN GROUP (ORDER BY x)."),
                _ => refusal(&format!("is written as {name}(0.9) WITHIN GROUP (ORDER BY x).")),
            };
        }
        match (name, &list.args[..], parsed.arguments.len()) {
            _ if !call.within_group.is_empty() => refusal("takes no WITHIN GROUP. Put ORDER BY after its arguments."),
            ("count", [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)], _) if !parsed.is_distinct => Ok(parsed),
            ("count", ..) if parsed.is_distinct && !matches!(parsed.arguments[..], [only] if !is_row(only)) => refusal(
                "takes one value. For distinct rows, write SELECT count(*) FROM (SELECT DISTINCT a, b FROM …), and \
                 select the keys of any groups there too.",
            ),
            ("string_agg", _, 2) => Ok(parsed),
            ("string_agg", ..) => refusal("takes a value and a separator, as in string_agg(x, ', ')."),
            (_, _, 1) => Ok(parsed),
            ("min" | "max", ..) => refusal("takes 1 argument. For the values of one row, use least or greatest."),
            _ => refusal("takes 1 argument."),
        }
    }

    /// The call of an ordered-set aggregate, where it has a form of that.
    fn within_group(mut self, name: &str, keys: Vec<(&'a ast::Expr, SortOptions)>) -> Option<Self> {
        if self.is_distinct || !self.order.is_empty() {
            return None;
        }
        self.order = match (name, self.arguments.len(), keys.len()) {
            ("median" | "mode", 1, 0) => vec![(self.arguments.remove(0), SortOptions::new(false, false))],
            ("mode", 0, 1) | ("percentile_cont" | "percentile_disc", 1, 1) => keys,
            _ => return None,
        };
        Some(self)
    }
}
