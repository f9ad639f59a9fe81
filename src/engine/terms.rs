//! What a scan has to provide for a plan's terms, and how their values are then got from a batch.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::compute::kernels::zip::zip;
use arrow::datatypes::DataType;
use indexmap::IndexSet;

use super::context::Stop;
use super::expression::Compiled;
use crate::formats::batch::Batch;
use crate::formats::value::{parse, spell};
use crate::model::Result;
use crate::model::plan::{Source, Term};

/// One part of a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slot {
    pub input: usize,
    pub holds: Holds,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Holds {
    Span(Stretch),
    /// The text of a column that keeps its spelling.
    Text(usize),
    Value(usize),
    /// The row's position in its dataset, from 1.
    Row,
}

/// Columns that keep their spelling, from `first` on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stretch {
    first: usize,
    length: usize,
    /// A bit for each of the first 64 that is left out.
    gaps: u64,
}

impl Stretch {
    pub fn of(first: usize) -> Self {
        Self { first, length: 1, gaps: 0 }
    }

    /// The same with one more column at its end, where that can be.
    pub fn to(self, column: usize, may_skip: bool) -> Option<Self> {
        let (Self { first, length, gaps }, offset) = (self, column.checked_sub(self.first)?);
        let skips = may_skip && (length..64).contains(&offset);
        let skipped = if skips { (1 << offset) - (1 << length) } else { 0 };
        (skips || offset == length).then_some(Self { first, length: offset + 1, gaps: gaps | skipped })
    }

    pub fn columns(self) -> impl Iterator<Item = usize> {
        (0..self.length).filter(move |n| *n >= 64 || self.gaps >> n & 1 == 0).map(move |n| self.first + n)
    }
}

/// The parts of some batches, in order.
pub type Slots = IndexSet<Slot, foldhash::fast::RandomState>;

pub enum Getter {
    Slot(Slot),
    Spell(Box<Getter>),
    Parse(Box<Getter>, DataType),
    Either(Box<[Getter; 2]>),
    Indicator([Vec<Slot>; 2]),
    Sql(Box<Computed>),
    /// The text of an expression whose values keep their own count of decimals.
    SqlText(Box<Computed>),
}

/// An expression, and how its arguments are got.
pub struct Computed {
    pub compiled: Compiled,
    arguments: Vec<Option<Getter>>,
}

impl Computed {
    pub fn new(compiled: Compiled, stop: &Stop) -> Result<Self> {
        let getter = |term: Option<&Term>| term.map(|term| Getter::value(term, stop)).transpose();
        let arguments = compiled.arguments().into_iter().map(getter).collect::<Result<_>>()?;
        Ok(Self { compiled, arguments })
    }

    pub fn columns(&self, slots: &Slots, batch: &Batch) -> Result<Vec<Option<ArrayRef>>> {
        self.arguments.iter().map(|getter| getter.as_ref().map(|getter| getter.get(slots, batch)).transpose()).collect()
    }
}

impl Getter {
    pub fn value(term: &Term, stop: &Stop) -> Result<Self> {
        let row = |input: &usize| Slot { input: *input, holds: Holds::Row };
        Ok(match &term.source {
            Source::Field { input, column } => Self::Slot(Slot { input: *input, holds: Holds::Value(*column) }),
            Source::Row { input } => Self::Slot(row(input)),
            Source::Either(_) if term.ty.spelled => {
                Self::Parse(Box::new(Self::text(term, stop)?), term.ty.data.clone())
            }
            Source::Either(terms) => {
                Self::Either(Box::new([Self::value(&terms[0], stop)?, Self::value(&terms[1], stop)?]))
            }
            Source::Indicator { left, right } => {
                Self::Indicator([left, right].map(|inputs| inputs.iter().map(row).collect()))
            }
            Source::Expression(expression) => {
                Self::Sql(Box::new(Computed::new(Compiled::new(expression, stop)?, stop)?))
            }
        })
    }

    /// The text that CSV output would show.
    pub fn text(term: &Term, stop: &Stop) -> Result<Self> {
        Ok(match &term.source {
            Source::Field { input, column } if term.ty.spelled && term.ty.data != DataType::Utf8 => {
                Self::Slot(Slot { input: *input, holds: Holds::Text(*column) })
            }
            Source::Either(terms) => {
                Self::Either(Box::new([Self::text(&terms[0], stop)?, Self::text(&terms[1], stop)?]))
            }
            Source::Expression(expression) if term.ty.spelled => {
                Self::SqlText(Box::new(Computed::new(Compiled::new(expression, stop)?, stop)?))
            }
            _ => Self::Spell(Box::new(Self::value(term, stop)?)),
        })
    }

    /// Adds the slots that it reads.
    pub fn needs(&self, slots: &mut Slots) {
        match self {
            Self::Slot(slot) => _ = slots.insert(*slot),
            Self::Spell(inner) | Self::Parse(inner, _) => inner.needs(slots),
            Self::Either(both) => both.iter().for_each(|inner| inner.needs(slots)),
            Self::Indicator(sides) => slots.extend(sides.iter().flatten()),
            Self::Sql(sql) | Self::SqlText(sql) => sql.arguments.iter().flatten().for_each(|inner| inner.needs(slots)),
        }
    }

    pub fn get(&self, slots: &Slots, batch: &Batch) -> Result<ArrayRef> {
        let array =
            |slot: &Slot| batch.parts[slots.get_index_of(slot).expect("a getter's slots are asked for")].array();
        match self {
            Self::Slot(slot) => Ok(array(slot).clone()),
            Self::Spell(inner) => spell::spell(&inner.get(slots, batch)?),
            Self::Parse(inner, data) => parse::parse_text(&inner.get(slots, batch)?, data),
            Self::Either(both) => match both[0].get(slots, batch)? {
                first if first.logical_null_count() == 0 => Ok(first),
                first => Ok(zip(&arrow::compute::is_null(&first)?, &both[1].get(slots, batch)?, &first)?),
            },
            Self::Indicator(sides) => {
                let [left, right] = sides.each_ref().map(|rows| rows.iter().map(array).collect::<Vec<_>>());
                let word = |row| match [&left, &right].map(|side| side.iter().any(|array| array.is_valid(row))) {
                    [true, true] => Some("both"),
                    [true, false] => Some("left_only"),
                    [false, true] => Some("right_only"),
                    [false, false] => None,
                };
                Ok(Arc::new((0..batch.rows).map(word).collect::<StringArray>()))
            }
            Self::Sql(sql) => sql.compiled.values(&sql.columns(slots, batch)?, batch.rows),
            Self::SqlText(sql) => sql.compiled.texts(&sql.columns(slots, batch)?, batch.rows),
        }
    }

    /// The rows for which a condition is true.
    pub fn passing(&self, slots: &Slots, batch: &Batch) -> Result<Vec<u32>> {
        let mut rows = Vec::new();
        super::flow::in_halves(batch, 0, &|piece| self.get(slots, piece), &mut |(start, truth)| {
            let truth = truth.as_boolean_opt().into_iter().flatten();
            rows.extend(truth.zip(start as u32..).filter(|(value, _)| *value == Some(true)).map(|(_, row)| row));
            Ok(())
        })?;
        Ok(rows)
    }
}
