//! What a job can name or compute for each row.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::datatypes::DataType;
use sqlparser::ast::BinaryOperator;

use super::doubt::Use;
use super::meeting::{self, Conversion};
use super::operator::{Literal, Operator};
use super::reading::Notation;
use super::side::Sides;
use super::{Column, Result, Type};

/// Something that has a value in each row. It means the same at every node of a plan.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Term {
    pub source: Source,
    pub ty: Type,
}

/// An `input` is a position in the plan's list of stored ones, or the number of a derived one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    Column {
        input: usize,
        column: usize,
    },
    /// The row's position in its input, from 1. It is null where a joined row has no row of that input.
    RowNumber {
        input: usize,
    },
    /// The first of two terms that is not null.
    Either(Arc<[Term; 2]>),
    /// The values that a term's cells spell in this notation.
    Plain(Arc<Term>, Notation),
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

/// The type follows from the source, so it adds nothing to a hash.
impl Hash for Term {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.source.hash(state);
    }
}

impl Term {
    /// The input and the position of a column that is stored as text.
    pub fn stored_cell(&self) -> Option<(usize, usize)> {
        match self.source {
            Source::Column { input, column } if self.ty.spelled => Some((input, column)),
            _ => None,
        }
    }

    pub fn column(input: usize, column: usize, ty: &Type) -> Self {
        Self {
            source: Source::Column { input, column },
            ty: ty.clone(),
        }
    }

    pub fn converted(&self, conversion: Conversion) -> Self {
        conversion.map_or_else(
            || self.clone(),
            |reading| Self {
                source: Source::Plain(Arc::new(self.clone()), reading.notation),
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

    /// What two terms are compared by.
    pub fn meet(terms: Sides<&Self>, used: Use) -> Result<Sides<Self>> {
        let Sides { left, right } = meeting::meet(Sides::from_fn(|side| &terms[side].ty), used)?;
        Ok(Sides {
            left: terms.left.converted(left),
            right: terms.right.converted(right),
        })
    }

    pub fn row_number(input: usize) -> Self {
        Self {
            source: Source::RowNumber { input },
            ty: Type::native(DataType::Int64),
        }
    }

    pub fn rule_number(input: usize) -> Self {
        Self {
            source: Source::Rule { input },
            ty: Type::native(DataType::Int64),
        }
    }

    pub fn indicator(left: Vec<usize>, right: Vec<usize>) -> Self {
        Self {
            source: Source::Indicator { left, right },
            ty: Type::native(DataType::Utf8),
        }
    }

    /// What it is computed from.
    pub fn children(&self) -> Vec<&Self> {
        match &self.source {
            Source::Plain(term, _) => vec![term],
            Source::Either(terms) => terms.iter().collect(),
            Source::Changes(changes) => changes
                .columns
                .iter()
                .flat_map(|(_, sides)| [&sides.left, &sides.right])
                .collect(),
            Source::Folder(columns) => columns.iter().map(|column| &column.term).collect(),
            Source::Expression(expression) => vec![&expression.body],
            Source::Call(call) => call.operands.iter().collect(),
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

    /// Whether it reads any input for which `is_meant` holds.
    pub fn reads(&self, is_meant: &dyn Fn(usize) -> bool) -> bool {
        let any = |left: &[usize], right: &[usize]| left.iter().chain(right).any(|input| is_meant(*input));
        self.nodes().any(|node| match &node.source {
            Source::Column { input, .. }
            | Source::RowNumber { input }
            | Source::Rule { input }
            | Source::Score { input } => is_meant(*input),
            Source::Changes(changes) => any(&changes.inputs.left, &changes.inputs.right),
            Source::Indicator { left, right } => any(left, right),
            _ => false,
        })
    }

    /// The conditions that `AND` joins in it, in order.
    pub fn conjuncts(&self) -> Vec<Self> {
        let Source::Expression(whole) = &self.source else {
            return vec![self.clone()];
        };
        let mut conjuncts = Vec::new();
        let mut pending = vec![&whole.body];
        while let Some(body) = pending.pop() {
            match &body.source {
                Source::Call(call) if call.operator == Operator::Binary(BinaryOperator::And) => {
                    pending.extend(call.operands.iter().rev());
                }
                _ => conjuncts.push(Self::computed(body.clone(), body.ty.clone(), &whole.written)),
            }
        }
        conjuncts
    }

    /// Both conditions. An error shows where this one was written.
    pub fn and(&self, other: &Self) -> Self {
        let (Source::Expression(own), Source::Expression(others)) = (&self.source, &other.source) else {
            unreachable!("conjuncts of an expression are expressions")
        };
        let ty = Type::native(DataType::Boolean);
        let call = Call {
            operator: Operator::Binary(BinaryOperator::And),
            operands: vec![own.body.clone(), others.body.clone()],
        };
        let source = Source::Call(Arc::new(call));
        Self::computed(Self { source, ty: ty.clone() }, ty, &own.written)
    }

    pub fn computed(body: Self, ty: Type, written: &Written) -> Self {
        let written = written.clone();
        Self {
            source: Source::Expression(Arc::new(Expression { body, written })),
            ty,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Named {
    pub name: String,
    pub term: Term,
}

impl Named {
    /// Each of the columns of one input, under its own name.
    pub fn all_of(input: usize, columns: &[Column]) -> Vec<Self> {
        let named = |(position, column): (usize, &Column)| Self {
            name: column.name.clone(),
            term: Term::column(input, position, &column.ty),
        };
        columns.iter().enumerate().map(named).collect()
    }

    pub fn to_column(&self) -> Column {
        Column {
            name: self.name.clone(),
            ty: self.term.ty.clone(),
        }
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Changes {
    /// The name of each column that is compared, and what it is on each side.
    pub columns: Vec<(String, Sides<Term>)>,
    /// A row has a side where one of these has a row.
    pub inputs: Sides<Vec<usize>>,
}

/// One part of an order. Nulls come last in either direction.
#[derive(Clone, Debug)]
pub struct SortTerm {
    pub term: Term,
    pub is_descending: bool,
}

impl SortTerm {
    pub fn ascending(term: Term) -> Self {
        Self {
            term,
            is_descending: false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Call {
    pub operator: Operator,
    pub operands: Vec<Term>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Expression {
    pub body: Term,
    pub written: Written,
}

/// What an error says of an expression. Two expressions are the same wherever and however they were written.
#[derive(Clone, Debug)]
pub struct Written {
    /// Where it stands in the job's body.
    pub pointer: String,
    /// In quotes, and cut where it is long.
    pub excerpt: String,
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
