//! Binds `UNION`, `INTERSECT`, `EXCEPT` and `VALUES`.

use std::sync::Arc;

use sqlparser::ast::{self, SetExpr, SetOperator, SetQuantifier, Spanned};

use super::context::Context;
use super::join_on::JoinOn;
use super::resolver::Names;
use super::scope::{Scope, check_width};
use super::statement::{check_size, invalid};
use crate::binder::derived::{Query, derived};
use crate::binder::window;
use crate::expression;
use crate::model::doubt::Use;
use crate::model::error::counted;
use crate::model::expr::{Expr, Named, Written};
use crate::model::join::JoinType;
use crate::model::plan::{Relation, RowOrder};
use crate::model::side::Sides;
use crate::model::{Code, Result, Type, limits};

/// Where its first `SELECT` or `VALUES` stands.
fn start(body: &SetExpr) -> sqlparser::tokenizer::Location {
    match body {
        SetExpr::Select(select) => select.select_token.0.span.start,
        SetExpr::Query(query) => start(&query.body),
        SetExpr::SetOperation { left, .. } => start(left),
        other => other.span().start,
    }
}

fn is_all(quantifier: SetQuantifier) -> bool {
    quantifier == SetQuantifier::All
}

/// Makes each column of all parts hold one type of values, and returns those types.
fn unify(parts: &mut [Query], written: &Written) -> Result<Vec<Type>> {
    let width = parts[0].select.len();
    if let Some(other) = parts.iter().find(|part| part.select.len() != width) {
        let [first, other] = [width, other.select.len()].map(|width| counted(width as u64, ["column", "columns"]));
        let detail = format!(
            "One part has {first}, and another {other}. Give all the same columns, with NULL for one that is missing."
        );
        return Err(written.place(Code::InvalidExpression.because(detail)));
    }
    let unify_column = |column: usize| {
        let mut exprs = Vec::from_iter(parts.iter().map(|part| part.select[column].expr.clone()));
        let ty = expression::unified(&mut exprs, &Written::new(&written.pointer, &written.excerpt));
        let ty = ty.map_err(|error| written.place(error.within(format_args!("Column {} of the parts", column + 1))))?;
        for (part, expr) in parts.iter_mut().zip(exprs) {
            part.select[column].expr = expr;
        }
        Ok(ty)
    };
    (0..width).map(unify_column).collect()
}

/// Where rows of several parts are compared, text that meets other values is in the doubts of a key that does.
fn check_comparable(parts: &[Query], written: &Written) -> Result<()> {
    for (position, part) in parts.iter().enumerate() {
        let pairs = (parts[..position].iter()).flat_map(|earlier| earlier.select.iter().zip(&part.select));
        for (left, right) in pairs.filter(|(left, right)| left.expr.ty.kind() != right.expr.ty.kind()) {
            let sides = Sides {
                left: &left.expr,
                right: &right.expr,
            };
            Expr::meet(sides, Use::Key).map_err(|error| written.place(error))?;
        }
    }
    Ok(())
}

fn identities(query: &Query, written: &Written) -> Result<Vec<Expr>> {
    let identities = query.select.iter().map(|named| named.expr.identity());
    identities.collect::<Result<_>>().map_err(|error| written.place(error))
}

impl Context<'_> {
    /// All rows of the parts in turn, under the names of the first.
    fn stacked(self, mut parts: Vec<Query>, written: &Written) -> Result<Query> {
        let types = unify(&mut parts, written)?;
        let input = self.numbers.next();
        let of_part = |part: &Query| derived(input, part.rows.clone(), part.exprs(), RowOrder::AsRequired).0;
        let rows = Arc::new(Relation::Union(parts.iter().map(of_part).collect()));
        check_size(&rows)?;
        let columns = types
            .iter()
            .enumerate()
            .map(|(column, ty)| Expr::column(input, column, ty));
        Ok(parts[0].with_exprs(rows, columns))
    }

    fn distinct_rows(self, query: &Query, written: &Written) -> Result<Query> {
        let rows = Arc::new(Relation::Group {
            rows: query.rows.clone(),
            keys: identities(query, written)?,
        });
        Ok(self
            .numbers
            .derived_query(&Query::new(rows, query.select.clone()), RowOrder::Any))
    }

    pub fn values(self, values: &ast::Values) -> Result<Query> {
        let location = values
            .rows
            .first()
            .map_or(sqlparser::tokenizer::Location::empty(), |row| {
                row.opening_token.0.span.start
            });
        if values.rows.len() > limits::VALUES_ROWS {
            return Err(Code::TooLarge
                .because("VALUES has more than 5,000 rows. Give them in inputs, as rows.")
                .in_sql(location));
        }
        let no_columns = Scope::default();
        let row = |row: &ast::Parens<Vec<ast::Expr>>| {
            check_width(row.content.len())?;
            let names = Names::new(self, &no_columns);
            let exprs = row.content.iter().map(|value| names.row_expression(value, "VALUES"));
            let exprs: Vec<_> = exprs.collect::<Result<_>>()?;
            let rows = names.with_subqueries(Arc::new(Relation::SingleRow), &exprs)?;
            let unnamed = |expr| Named {
                name: String::new(),
                expr,
            };
            Ok(Query::new(rows, exprs.into_iter().map(unnamed).collect()))
        };
        let rows = values.rows.iter().map(row).collect::<Result<_>>()?;
        self.stacked(rows, &self.statement.written_at("VALUES", location))
    }

    /// The parts of a chain of `UNION` from its left, as far as they can be stacked at once.
    fn union_parts(self, body: &SetExpr, keeps_repeats: bool, parts: &mut Vec<Query>) -> Result<()> {
        match body {
            SetExpr::SetOperation {
                left,
                op: SetOperator::Union,
                set_quantifier,
                right,
            } if is_all(*set_quantifier)
                || !keeps_repeats && matches!(set_quantifier, SetQuantifier::None | SetQuantifier::Distinct) =>
            {
                self.union_parts(left, keeps_repeats, parts)?;
                parts.push(self.body(right)?);
            }
            other => parts.push(self.body(other)?),
        }
        Ok(())
    }

    pub fn set_operation(
        self,
        sides: Sides<&SetExpr>,
        operator: SetOperator,
        quantifier: SetQuantifier,
    ) -> Result<Query> {
        let written = self.statement.written_at(&operator.to_string(), start(sides.right));
        if !matches!(
            quantifier,
            SetQuantifier::All | SetQuantifier::Distinct | SetQuantifier::None
        ) {
            return Err(invalid(
                "BY NAME is not supported. List the columns in one order, or give a union in inputs.",
                written.location,
            ));
        }
        let keeps_repeats = is_all(quantifier);
        if operator == SetOperator::Union {
            let mut parts = Vec::new();
            self.union_parts(sides.left, keeps_repeats, &mut parts)?;
            parts.push(self.body(sides.right)?);
            if !keeps_repeats {
                check_comparable(&parts, &written)?;
            }
            let all = self.stacked(parts, &written)?;
            return if keeps_repeats {
                Ok(all)
            } else {
                self.distinct_rows(&all, &written)
            };
        }
        let mut parts = [self.body(sides.left)?, self.body(sides.right)?];
        check_comparable(&parts, &written)?;
        let types = unify(&mut parts, &written)?;
        // Each side has the types of both, so that their doubts count for each.
        let as_input = |part: &Query| {
            let input = self.numbers.next();
            let (rows, _) = derived(input, part.rows.clone(), part.exprs(), RowOrder::Any);
            let columns = types.iter().zip(&part.select).enumerate();
            let column = |(position, (ty, own)): (usize, (&Type, &Named))| {
                Expr::column(
                    input,
                    position,
                    &Type {
                        spelled: own.expr.ty.spelled,
                        ..ty.clone()
                    },
                )
            };
            part.with_exprs(rows, columns.map(column))
        };
        let (left, right) = (as_input(&parts[0]), as_input(&parts[1]));
        // With ALL, the nth of equal rows meets the nth of the other side.
        let keyed = |side: &Query| -> Result<_> {
            let mut keys = identities(side, &written)?;
            if !keeps_repeats {
                return Ok((side.rows.clone(), keys));
            }
            let (rows, number) = window::row_number(self.numbers, side.rows.clone(), keys.clone(), Vec::new());
            keys.push(number);
            Ok((rows, keys))
        };
        let ((left_rows, left_keys), (right_rows, right_keys)) = (keyed(&left)?, keyed(&right)?);
        let kind = if operator == SetOperator::Intersect {
            JoinType::Semi
        } else {
            JoinType::Anti
        };
        let on = JoinOn::implied(kind, Vec::new()).with_same(&left_keys, &right_keys);
        let rows = self.statement.join(
            Sides {
                left: left_rows,
                right: right_rows,
            },
            on,
        )?;
        let kept = Query::new(rows, left.select);
        if keeps_repeats {
            Ok(kept)
        } else {
            self.distinct_rows(&kept, &written)
        }
    }
}
