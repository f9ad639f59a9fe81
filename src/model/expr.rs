//! What a job can name or compute for each row.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::datatypes::DataType;
use sqlparser::ast::BinaryOperator;
use sqlparser::tokenizer::Location;

use super::doubt::Use;
use super::error::quoted;
use super::meeting::{self, Conversion};
use super::operator::{Literal, Operator};
use super::reading::Notation;
use super::side::Sides;
use super::{Column, Error, Result, Type};

/// Something that has a value in each row. It means the same at every node of a plan.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Expr {
    pub kind: ExprKind,
    pub ty: Type,
}

/// An `input` is a position in the plan's list of stored ones, or the number of a derived one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ExprKind {
    Column {
        input: usize,
        column: usize,
    },
    /// The row's position in its input, from 1. It is null where a joined row has no row of that input.
    RowNumber {
        input: usize,
    },
    /// Null in every row.
    Null,
    /// The first of two expressions that is not null.
    Either(Arc<[Expr; 2]>),
    /// The values that an expression's cells spell in this notation.
    Plain(Arc<Expr>, Notation),
    /// Which sides of a join a row came from. It has a side where one of that side's inputs has a row.
    Indicator {
        left: Vec<usize>,
        right: Vec<usize>,
    },
    /// The number of the rule by which a row of this input was matched, from 1.
    Rule {
        input: usize,
    },
    /// How alike the texts were by which a row of this input was matched.
    Score {
        input: usize,
    },
    /// The names of the columns whose values differ between the sides of a join.
    Changes(Arc<Changes>),
    /// The folder of Hive's layout for these columns, such as `year=2025/month=1/`.
    Folder(Arc<[Named]>),
    /// A column that a job's expression computes. Only its body has the kinds below.
    Expression(Arc<Expression>),
    Literal(Literal),
    Call(Arc<Call>),
}

/// The type follows from the kind, so it adds nothing to a hash.
impl Hash for Expr {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.kind.hash(state);
    }
}

impl Expr {
    /// The input and the position of a column that is stored as text.
    pub fn stored_cell(&self) -> Option<(usize, usize)> {
        match self.kind {
            ExprKind::Column { input, column } if self.ty.spelled => Some((input, column)),
            _ => None,
        }
    }

    pub fn column(input: usize, column: usize, ty: &Type) -> Self {
        Self {
            kind: ExprKind::Column { input, column },
            ty: ty.clone(),
        }
    }

    pub fn converted(&self, conversion: Conversion) -> Self {
        conversion.map_or_else(
            || self.clone(),
            |reading| Self {
                kind: ExprKind::Plain(Arc::new(self.clone()), reading.notation),
                ty: reading.ty,
            },
        )
    }

    /// What it is ordered by.
    pub fn order(&self) -> Result<Self> {
        Ok(self.converted(self.ty.value_for(Use::Order)?))
    }

    /// What it is grouped by.
    pub fn identity(&self) -> Result<Self> {
        Ok(self.converted(self.ty.identity_for(Use::Group)?))
    }

    /// What two expressions are compared by.
    pub fn meet(exprs: Sides<&Self>, used: Use) -> Result<Sides<Self>> {
        let Sides { left, right } = meeting::meet(Sides::from_fn(|side| &exprs[side].ty), used)?;
        Ok(Sides {
            left: exprs.left.converted(left),
            right: exprs.right.converted(right),
        })
    }

    pub fn row_number(input: usize) -> Self {
        Self {
            kind: ExprKind::RowNumber { input },
            ty: Type::native(DataType::Int64),
        }
    }

    pub fn rule_number(input: usize) -> Self {
        Self {
            kind: ExprKind::Rule { input },
            ty: Type::native(DataType::Int64),
        }
    }

    pub fn indicator(left: Vec<usize>, right: Vec<usize>) -> Self {
        Self {
            kind: ExprKind::Indicator { left, right },
            ty: Type::native(DataType::Utf8),
        }
    }

    /// What it is computed from.
    pub fn children(&self) -> Vec<&Self> {
        match &self.kind {
            ExprKind::Plain(expr, _) => vec![expr],
            ExprKind::Either(exprs) => exprs.iter().collect(),
            ExprKind::Changes(changes) => changes
                .columns
                .iter()
                .flat_map(|(_, sides)| [&sides.left, &sides.right])
                .collect(),
            ExprKind::Folder(columns) => columns.iter().map(|column| &column.expr).collect(),
            ExprKind::Expression(expression) => vec![&expression.body],
            ExprKind::Call(call) => call.operands.iter().collect(),
            _ => Vec::new(),
        }
    }

    /// It and all that it is computed from.
    pub fn nodes(&self) -> impl Iterator<Item = &Self> {
        let (mut next, mut pending) = (Some(self), Vec::new());
        std::iter::from_fn(move || {
            let node = next.take().or_else(|| pending.pop())?;
            pending.extend(node.children());
            Some(node)
        })
    }

    /// Its root, or for an expression, that of its body.
    pub fn body(&self) -> &Self {
        match &self.kind {
            ExprKind::Expression(expression) => &expression.body,
            _ => self,
        }
    }

    /// The call at its root.
    pub fn call(&self) -> Option<&Call> {
        match &self.body().kind {
            ExprKind::Call(call) => Some(call),
            _ => None,
        }
    }

    /// Whether any part of it is a call of such an operator.
    pub fn calls(&self, is_meant: impl Fn(&Operator) -> bool) -> bool {
        (self.nodes()).any(|node| matches!(&node.kind, ExprKind::Call(call) if is_meant(&call.operator)))
    }

    /// Whether it reads any input for which `is_meant` holds.
    pub fn reads(&self, is_meant: &dyn Fn(usize) -> bool) -> bool {
        let any = |left: &[usize], right: &[usize]| left.iter().chain(right).any(|input| is_meant(*input));
        self.nodes().any(|node| match &node.kind {
            ExprKind::Column { input, .. }
            | ExprKind::RowNumber { input }
            | ExprKind::Rule { input }
            | ExprKind::Score { input } => is_meant(*input),
            ExprKind::Changes(changes) => any(&changes.inputs.left, &changes.inputs.right),
            ExprKind::Indicator { left, right } => any(left, right),
            _ => false,
        })
    }

    /// The conditions that `AND` joins in it, in order.
    pub fn conjuncts(&self) -> Vec<Self> {
        let ExprKind::Expression(whole) = &self.kind else {
            return vec![self.clone()];
        };
        let mut conjuncts = Vec::new();
        let mut pending = vec![&whole.body];
        while let Some(body) = pending.pop() {
            match &body.kind {
                ExprKind::Call(call) if call.operator == Operator::Binary(BinaryOperator::And) => {
                    pending.extend(call.operands.iter().rev());
                }
                _ => conjuncts.push(Self::computed(body.clone(), body.ty.clone(), &whole.written)),
            }
        }
        conjuncts
    }

    /// Both conditions. An error shows where this one was written.
    pub fn and(&self, other: &Self) -> Self {
        self.connect(BinaryOperator::And, other)
    }

    /// As [`Self::and`], for either condition.
    pub fn or(&self, other: &Self) -> Self {
        self.connect(BinaryOperator::Or, other)
    }

    /// Nothing where there are no conditions. Pairs are connected first, so the tree stays low however many there are.
    pub fn connected(conditions: &[Self], connect: fn(&Self, &Self) -> Self) -> Option<Self> {
        if conditions.len() < 2 {
            return conditions.first().cloned();
        }
        let (earlier, later) = conditions.split_at(conditions.len() / 2);
        Some(connect(
            &Self::connected(earlier, connect)?,
            &Self::connected(later, connect)?,
        ))
    }

    fn connect(&self, connective: BinaryOperator, other: &Self) -> Self {
        let ty = Type::native(DataType::Boolean);
        let call = Call {
            operator: Operator::Binary(connective),
            operands: vec![self.body().clone(), other.body().clone()],
        };
        let kind = ExprKind::Call(Arc::new(call));
        Self::computed(Self { kind, ty: ty.clone() }, ty, &self.written())
    }

    /// A bare column has no text of its own.
    pub fn written(&self) -> Written {
        match &self.kind {
            ExprKind::Expression(expression) => expression.written.clone(),
            _ => Written::new("", ""),
        }
    }

    pub fn computed(body: Self, ty: Type, written: &Written) -> Self {
        let written = written.clone();
        Self {
            kind: ExprKind::Expression(Arc::new(Expression { body, written })),
            ty,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Named {
    pub name: String,
    pub expr: Expr,
}

impl Named {
    /// Each of the columns of one input, under its own name.
    pub fn all_of(input: usize, columns: &[Column]) -> Vec<Self> {
        let named = |(position, column): (usize, &Column)| Self {
            name: column.name.clone(),
            expr: Expr::column(input, position, &column.ty),
        };
        columns.iter().enumerate().map(named).collect()
    }

    pub fn to_column(&self) -> Column {
        Column {
            name: self.name.clone(),
            ty: self.expr.ty.clone(),
        }
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Changes {
    /// The name of each column that is compared, and what it is on each side.
    pub columns: Vec<(String, Sides<Expr>)>,
    /// A row has a side where one of these has a row.
    pub inputs: Sides<Vec<usize>>,
}

/// One part of an order.
#[derive(Clone, Debug, PartialEq)]
pub struct SortExpr {
    pub expr: Expr,
    pub is_descending: bool,
    pub nulls_first: bool,
}

impl SortExpr {
    /// As a job's `order_by` sorts: nulls come last in either direction.
    pub fn nulls_last(expr: Expr, is_descending: bool) -> Self {
        Self {
            expr,
            is_descending,
            nulls_first: false,
        }
    }

    pub fn ascending(expr: Expr) -> Self {
        Self::nulls_last(expr, false)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Call {
    pub operator: Operator,
    pub operands: Vec<Expr>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Expression {
    pub body: Expr,
    pub written: Written,
}

/// What an error says of an expression. Two expressions are the same wherever and however they were written.
#[derive(Clone, Debug)]
pub struct Written {
    /// Where it stands in the job's body.
    pub pointer: String,
    /// In quotes, and cut where it is long.
    pub excerpt: String,
    /// Where it starts in the job's `sql`. It is empty for an expression that is a field of its own.
    pub location: Location,
}

impl Written {
    pub fn new(pointer: &str, sql: &str) -> Self {
        Self {
            pointer: pointer.into(),
            excerpt: quoted(sql),
            location: Location::empty(),
        }
    }

    /// Names its place in an error that has none.
    pub fn place(&self, error: Error) -> Error {
        error.in_sql(self.location).at(&self.pointer)
    }
}

impl PartialEq for Written {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Written {}

impl Hash for Written {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}
