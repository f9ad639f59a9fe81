//! Subqueries in expressions. Each becomes one or more joins, and an expression of the columns that those add.

use std::sync::Arc;

use sqlparser::ast::BinaryOperator;

use super::conjuncts::{AND, OR, reads_any};
use super::decorrelate::{is_correlated, outer_columns};
use super::join_on::JoinOn;
use super::statement::Statement;
use crate::binder::aggregation;
use crate::binder::derived::Query;
use crate::expression;
use crate::model::error::counted;
use crate::model::expr::{Expr, Written};
use crate::model::join::JoinType;
use crate::model::operator::{Literal, Operator};
use crate::model::plan::{Derived, Relation, RowOrder};
use crate::model::spec::Multiple;
use crate::model::{Code, Result};

const CASE: Operator = Operator::Case { has_subject: false };

/// A subquery that is yet to be joined with the rows of its query.
#[derive(Clone)]
pub struct Subquery {
    /// A derived input.
    pub rows: Arc<Relation>,
    pub on: JoinOn,
}

/// A test of whether a subquery has a row that meets some conditions.
pub struct Probe {
    rows: Arc<Relation>,
    /// A column of `rows` that is never null.
    mark: Expr,
    conjuncts: Vec<Expr>,
}

/// `EXISTS`, `IN`, or a comparison with `ANY` or `ALL`.
pub struct Test {
    /// It is true where this finds a row.
    found: Probe,
    /// Otherwise it is null where one of these does, and else false.
    unknown: Vec<Probe>,
    pub is_negated: bool,
}

impl Test {
    /// The joins that keep just the rows in which it is true.
    pub fn filters(self) -> Vec<Subquery> {
        let (kind, unknown) = match self.is_negated {
            true => (JoinType::Anti, self.unknown),
            false => (JoinType::Semi, Vec::new()),
        };
        let join = |probe: Probe| Subquery {
            rows: probe.rows,
            on: JoinOn::implied(kind, probe.conjuncts),
        };
        std::iter::once(self.found).chain(unknown).map(join).collect()
    }

    /// Its value, and the joins of which that is made.
    pub fn value(self, written: &Written) -> Result<(Expr, Vec<Subquery>)> {
        let truth = |truth: bool| expression::literal(Literal::Boolean(truth != self.is_negated), written);
        let mut branches = vec![self.found.mark.clone(), truth(true)?];
        for probe in &self.unknown {
            branches.extend([probe.mark.clone(), expression::literal(Literal::Null, written)?]);
        }
        branches.push(truth(false)?);
        let join = |probe: Probe| Subquery {
            rows: probe.rows,
            on: JoinOn {
                multiple: Multiple::First,
                ..JoinOn::implied(JoinType::Left, probe.conjuncts)
            },
        };
        let joins = std::iter::once(self.found).chain(self.unknown).map(join).collect();
        Ok((expression::call(CASE, &branches, written)?, joins))
    }
}

/// Whether that follows from its form.
fn has_at_most_one_row(rows: &Relation) -> bool {
    match rows {
        Relation::SingleRow | Relation::Limit { count: ..=1, .. } => true,
        Relation::Group { keys, .. } => keys.is_empty(),
        Relation::Offset { rows, count } => {
            matches!(**rows, Relation::Limit { count: limit, .. } if limit <= count.saturating_add(1))
        }
        Relation::Derived(Derived { rows, .. }) | Relation::Filter { rows, .. } | Relation::Sort { rows, .. } => {
            has_at_most_one_row(rows)
        }
        _ => false,
    }
}

fn check_width(query: &Query, width: usize, written: &Written) -> Result<()> {
    if query.select.len() == width {
        return Ok(());
    }
    let own = counted(query.select.len() as u64, ["column", "columns"]);
    let detail = format!("The subquery has {own}, and must have {width} here. Select just what is needed.");
    Err(written.place(Code::InvalidExpression.because(detail)))
}

fn chained(operator: &Operator, operands: Vec<Expr>, written: &Written) -> Result<Expr> {
    let chain = |so_far: Expr, next: &Expr| expression::call(operator.clone(), [&so_far, next], written);
    operands[1..].iter().try_fold(operands[0].clone(), chain)
}

impl Statement<'_> {
    /// `conditions` gives the conjuncts on the probe's columns.
    fn probe(
        &self,
        rows: Arc<Relation>,
        mut columns: Vec<Expr>,
        written: &Written,
        conditions: impl FnOnce(&[Expr]) -> Result<Vec<Expr>>,
    ) -> Result<Probe> {
        columns.push(expression::literal(Literal::Boolean(true), written)?);
        let (rows, columns) = self.numbers.derived(rows, columns, RowOrder::Any);
        let (mark, columns) = columns.split_last().expect("the mark was added");
        Ok(Probe {
            rows,
            mark: mark.clone(),
            conjuncts: conditions(columns)?,
        })
    }

    pub(super) fn exists(&self, query: Query, is_negated: bool, written: &Written) -> Result<Test> {
        Ok(Test {
            found: self.probe(query.rows, Vec::new(), written, |_| Ok(Vec::new()))?,
            unknown: Vec::new(),
            is_negated,
        })
    }

    /// Whether `subject` compares so with any row of the query. With `tells_null` unset, null is taken as false.
    pub(super) fn any(
        &self,
        subject: &[Expr],
        comparison: &BinaryOperator,
        mut query: Query,
        tells_null: bool,
        written: &Written,
    ) -> Result<Test> {
        check_width(&query, subject.len(), written)?;
        if subject.len() > 1 && *comparison != BinaryOperator::Eq {
            let detail = "Several columns are compared with a subquery only by IN and NOT IN. Write EXISTS.";
            return Err(written.place(Code::InvalidExpression.because(detail)));
        }
        if tells_null && !is_correlated(&query.rows) {
            query = self.numbers.derived_query(&query, RowOrder::Any);
            query.rows = self.numbers.shared(query.rows);
        }
        let compared = |columns: &[Expr]| -> Result<Vec<Expr>> {
            let compare = |(own, other)| expression::call(Operator::Binary(comparison.clone()), [own, other], written);
            subject.iter().zip(columns).map(compare).collect()
        };
        let has_null = |exprs: &[Expr]| {
            let tests = exprs
                .iter()
                .map(|expr| expression::call(Operator::IsNull, [expr], written));
            chained(&OR, tests.collect::<Result<_>>()?, written)
        };
        // One comparison is null just where an operand is. Of several, none may be false besides.
        let unknown = |nulls: &[Expr], columns: &[Expr]| {
            let mut conjuncts = vec![has_null(nulls)?];
            if subject.len() > 1 {
                let all = chained(&AND, compared(columns)?, written)?;
                conjuncts.push(expression::call(Operator::IsUnknown, [&all], written)?);
            }
            Ok(conjuncts)
        };
        let probe = |conditions: &dyn Fn(&[Expr]) -> Result<Vec<Expr>>| {
            self.probe(query.rows.clone(), query.exprs(), written, conditions)
        };
        Ok(Test {
            found: probe(&compared)?,
            unknown: match tells_null {
                true => vec![
                    probe(&|columns| unknown(columns, columns))?,
                    probe(&|columns| unknown(subject, columns))?,
                ],
                false => Vec::new(),
            },
            is_negated: false,
        })
    }

    /// The one value of a query, or null where it has no row. Several rows fail only where the value is used.
    pub(super) fn scalar(&self, query: Query, written: &Written) -> Result<(Expr, Subquery)> {
        check_width(&query, 1, written)?;
        let is_single = has_at_most_one_row(&query.rows);
        let (mut rows, mut columns) = self.numbers.derived(query.rows.clone(), query.exprs(), RowOrder::Any);
        let mut value = columns[0].clone();
        if !is_single {
            let count = Operator::Aggregate {
                name: "count".into(),
                is_distinct: false,
                order: Vec::new(),
                has_filter: false,
            };
            let one_group = Arc::new(Relation::Group {
                rows,
                keys: vec![expression::literal(Literal::Boolean(true), written)?],
            });
            let of_group = vec![value, expression::call(count, [], written)?];
            (rows, columns) = self.numbers.derived(one_group, of_group, RowOrder::Any);
            let is_one = expression::call(Operator::AtMostOne, [&columns[1]], written)?;
            value = expression::call(CASE, [&is_one, &columns[0]], written)?;
        }
        let on = JoinOn::implied(JoinType::Left, Vec::new());
        Ok((value, Subquery { rows, on }))
    }

    /// The rows after a join with each subquery in turn.
    pub(super) fn joined_with(&self, rows: Arc<Relation>, subqueries: Vec<Subquery>) -> Result<Arc<Relation>> {
        if subqueries.is_empty() {
            return Ok(rows);
        }
        // A domain is made of the same rows.
        let base = self.numbers.shared(rows);
        let join = |rows, subquery: Subquery| self.dependent_join(rows, &base, subquery.rows, subquery.on);
        subqueries.into_iter().try_fold(base.clone(), join)
    }
}

impl Subquery {
    /// Whether an expression reads a column that its join adds.
    pub fn is_read_by(&self, expr: &Expr) -> bool {
        reads_any(expr, &self.rows.inputs())
    }

    /// The same subquery in a query with groups, whose columns it then reads.
    pub fn over_groups(&self, groups: &aggregation::GroupColumns) -> Result<Self> {
        let conjuncts = self.on.conjuncts.iter().map(|conjunct| groups.rewrite(conjunct));
        Ok(Self {
            rows: self.rows.replaced(&|part| {
                groups
                    .column_for(part)
                    .filter(|_| part.call().is_none() && part.reads(&|_| true))
            }),
            on: JoinOn {
                conjuncts: conjuncts.collect::<Result<_>>()?,
                ..self.on.clone()
            },
        })
    }

    /// The columns of these inputs that it reads.
    pub fn outer_columns(&self, outer: &[usize]) -> Vec<Expr> {
        let of_join = super::decorrelate::columns(&self.on.conjuncts, |input| outer.contains(&input));
        [outer_columns(&self.rows, outer), of_join].concat()
    }
}
