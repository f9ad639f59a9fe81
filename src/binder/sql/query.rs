//! Binds a query: its `WITH`, its body, and its order and limits.

use arrow::array::{Array, AsArray};
use arrow::datatypes::Int64Type;
use sqlparser::ast::{self, LimitClause, OrderByExpr, OrderByKind, SetExpr, Spanned};

use super::context::Context;
use super::resolver::Names;
use super::scope::{self, Scope, Source};
use super::select::{output_or_expression, sorted};
use super::statement::{check_size, invalid, start};
use crate::binder::derived::{self, Query};
use crate::binder::input::BoundInput;
use crate::expression::{self, Compiled};
use crate::model::error::quoted;
use crate::model::expr::ExprKind;
use crate::model::operator::Operator;
use crate::model::plan::RowOrder;
use crate::model::side::Sides;
use crate::model::{Error, Result};
use crate::runtime::stop::Stop;

fn order_by(query: &ast::Query) -> &[OrderByExpr] {
    match query.order_by.as_ref().map(|order| &order.kind) {
        Some(OrderByKind::Expressions(items)) => items,
        _ => &[],
    }
}

impl Context<'_> {
    #[recursive::recursive]
    pub fn query(self, query: &ast::Query) -> Result<Query> {
        if !query.locks.is_empty() || query.for_clause.is_some() {
            return Err(invalid("A query takes no FOR. Leave it out.", query.body.span().start));
        }
        let mut with = self.new_with();
        for cte in query.with.iter().flat_map(|with| &with.cte_tables) {
            let name = &cte.alias.name;
            if with
                .queries
                .iter()
                .any(|(earlier, _)| earlier.eq_ignore_ascii_case(&name.value))
            {
                let detail = format!("WITH names two queries {}. Rename one.", quoted(&name.value));
                return Err(invalid(detail, name.span.start));
            }
            let mut bound = self
                .numbers
                .derived_query(&self.under(&with).query(&cte.query)?, RowOrder::AsRequired);
            scope::rename(&mut bound.select, &cte.alias)?;
            bound.rows = self.numbers.shared(bound.rows);
            with.queries.push((name.value.clone(), bound));
        }
        let cx = self.under(&with);
        let mut bound = match &*query.body {
            SetExpr::Select(select) => cx.select(select, order_by(query))?,
            other => cx.ordered(cx.body(other)?, order_by(query))?,
        };
        let (limit, offset) = cx.limits(query)?;
        bound.rows = derived::limited(bound.rows, limit, offset.unwrap_or(0));
        check_size(&bound.rows)?;
        Ok(bound)
    }

    pub fn body(self, body: &SetExpr) -> Result<Query> {
        match body {
            SetExpr::Select(select) => self.select(select, &[]),
            SetExpr::Query(query) => self.query(query),
            SetExpr::Values(values) => self.values(values),
            SetExpr::SetOperation {
                left,
                op,
                set_quantifier,
                right,
            } => self.set_operation(Sides { left, right }, *op, *set_quantifier),
            _ => Err(Error::internal("a statement that writes was parsed")),
        }
    }

    /// For the rows of a body that is no single `SELECT`, which are ordered by their own columns.
    fn ordered(self, query: Query, items: &[OrderByExpr]) -> Result<Query> {
        if items.is_empty() {
            return Ok(query);
        }
        let query = self.numbers.derived_query(&query, RowOrder::AsRequired);
        let Source { rows, scope } = Source::of_table("the result", None, BoundInput::from(query.clone()))?;
        let names = Names::new(self, &scope);
        names.outputs.replace(query.select.clone());
        let mut keys = Vec::new();
        for item in items {
            let key = output_or_expression(&item.expr, &names)?;
            (names.check_is_of_rows(&key.expr, "This ORDER BY")).map_err(|error| error.in_sql(key.location))?;
            keys.push(key);
        }
        let rows = names.with_subqueries(rows, keys.iter().map(|key| &key.expr))?;
        Ok(Query::new(sorted(rows, items, &keys)?, query.select))
    }

    /// The limit and the offset.
    fn limits(self, query: &ast::Query) -> Result<(Option<u64>, Option<u64>)> {
        let (limit, offset) = match &query.limit_clause {
            Some(LimitClause::LimitOffset { limit, offset, .. }) => {
                (limit.as_ref(), offset.as_ref().map(|offset| &offset.value))
            }
            Some(LimitClause::OffsetCommaLimit { offset, limit }) => (Some(limit), Some(offset)),
            None => (None, None),
        };
        let count = |parsed: Option<&ast::Expr>| parsed.map_or(Ok(None), |parsed| self.count(parsed));
        let limit = match &query.fetch {
            Some(fetch) if fetch.with_ties || fetch.percent || limit.is_some() => {
                let detail =
                    "FETCH takes no TIES, PERCENT or LIMIT. For ties, write QUALIFY rank() OVER (ORDER BY …) <= n.";
                return Err(invalid(
                    detail,
                    fetch.quantity.as_ref().map_or(query.body.span().start, start),
                ));
            }
            Some(ast::Fetch { quantity: None, .. }) => Some(1),
            Some(fetch) => count(fetch.quantity.as_ref())?,
            None => count(limit)?,
        };
        Ok((limit, count(offset)?))
    }

    /// Nothing for null, which sets no limit.
    fn count(self, parsed: &ast::Expr) -> Result<Option<u64>> {
        let refusal = || invalid("LIMIT and OFFSET take a number from 0, or a parameter.", start(parsed));
        let count = Names::new(self, &Scope::default()).row_expression(parsed, "LIMIT")?;
        let to_integer = Operator::Cast {
            to: ast::DataType::BigInt(None),
            is_lenient: false,
        };
        let count = expression::call(to_integer, [&count], &self.statement.written(parsed))?;
        let ExprKind::Expression(constant) = &count.kind else {
            return Err(refusal());
        };
        if count.reads(&|_| true) {
            return Err(refusal());
        }
        let values = Compiled::new(constant, &Stop::default())?.values(&[], 1)?;
        match values
            .as_primitive_opt::<Int64Type>()
            .filter(|values| values.is_valid(0))
        {
            Some(values) => u64::try_from(values.value(0)).map(Some).map_err(|_| refusal()),
            None => Ok(None),
        }
    }
}
