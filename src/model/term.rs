//! What a job can name or compute for each row.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::datatypes::DataType;

use super::doubt::Use;
use super::meeting::{self, Conversion};
use super::params::Params;
use super::reading::Notation;
use super::side::{Side, Sides};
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
    /// Holds the place of an aggregate among an expression's arguments.
    Aggregate,
    /// The folder of Hive's layout for these columns, such as `year=2025/month=1/`.
    Folder(Arc<[Named]>),
    Expression(Arc<Expression>),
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

    /// Whether it reads any input for which `is_meant` holds.
    pub fn reads(&self, is_meant: &dyn Fn(usize) -> bool) -> bool {
        match &self.source {
            Source::Column { input, .. }
            | Source::RowNumber { input }
            | Source::Rule { input }
            | Source::Score { input } => is_meant(*input),
            Source::Changes(changes) => Side::BOTH
                .iter()
                .flat_map(|side| &changes.inputs[*side])
                .any(|input| is_meant(*input)),
            Source::Aggregate => false,
            Source::Plain(term, _) => term.reads(is_meant),
            Source::Either(terms) => terms.iter().any(|term| term.reads(is_meant)),
            Source::Indicator { left, right } => left.iter().chain(right).any(|input| is_meant(*input)),
            Source::Folder(columns) => columns.iter().any(|column| column.term.reads(is_meant)),
            Source::Expression(expression) => expression.arguments.iter().any(|term| term.reads(is_meant)),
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
pub struct Expression {
    pub sql: String,
    /// What each name and aggregate in `sql` means, in the order in which the [`TypeChecker`] asked for them.
    pub arguments: Vec<Term>,
    pub params: Params,
    /// Where it stands in the job's body.
    pub pointer: String,
    /// Where only some of the conditions that `AND` joins in `sql` are meant, their positions.
    pub conjuncts: Option<Vec<usize>>,
}

/// What an expression refers to. A name is given as its parts.
#[derive(Clone, Copy)]
pub enum Reference<'a> {
    Column(&'a [String]),
    /// A name in the argument or the filter of an aggregate.
    AggregatedColumn(&'a [String]),
    /// One of the values that the aggregate with this name keeps for each group.
    Aggregate(&'a str),
}

/// Gives the type of what is referred to.
pub type Resolve<'a> = &'a mut dyn FnMut(Reference) -> Result<Type>;

/// Checks SQL expressions. The engine provides it, since it knows the functions.
pub trait TypeChecker {
    /// The type of `sql`. `resolve` is called once for each reference.
    fn check(&self, sql: &str, params: &Params, resolve: Resolve) -> Result<Type>;
}
