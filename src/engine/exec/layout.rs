//! What the columns of a batch are. Every node of a physical plan has a layout, and its batches have a vector for
//! each slot of that, in the same order.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{ArrayRef, new_empty_array};
use arrow::datatypes::DataType;
use indexmap::IndexSet;

use crate::expression::State;
use crate::formats::batch::{Batch, Vector};
use crate::formats::spans::Spans;
use crate::model::Result;
use crate::model::expr::Expr;

/// The name of a vector.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Slot {
    /// Columns of one input that keep their spelling, as the stored text of their cells. A function gets them as
    /// one line of bytes for each row.
    Cells {
        input: usize,
        columns: Arc<[usize]>,
    },
    Value(Expr),
    /// The text that CSV output would show, of an expression that is not text itself.
    Text(Expr),
    /// What an aggregate keeps of each group.
    State(State),
    /// A column that an operator has computed for itself.
    Hidden(Hidden),
    /// A number that rises with the order of the rows, as the node with this id gave it.
    Ordinal(usize),
}

impl Slot {
    pub fn value(expr: &Expr) -> Self {
        Self::Value(expr.clone())
    }

    pub fn text(expr: &Expr) -> Self {
        if expr.ty.data == DataType::Utf8 {
            Self::value(expr)
        } else {
            Self::Text(expr.clone())
        }
    }

    /// `function` gets an array for each of `arguments`, and the count of rows.
    pub fn hidden(
        name: &'static str,
        data: DataType,
        arguments: Vec<Slot>,
        function: impl Fn(&[ArrayRef], usize) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        Self::Hidden(Hidden {
            name,
            data,
            arguments: arguments.into(),
            function: Arc::new(function),
            is_infallible: false,
        })
    }

    /// Declares whether the function of a hidden slot succeeds on all values of its arguments.
    pub fn infallible_if(mut self, holds: bool) -> Self {
        if let Self::Hidden(hidden) = &mut self {
            hidden.is_infallible = holds;
        }
        self
    }

    /// Nothing for cells, which are no array.
    pub fn data_type(&self) -> Option<DataType> {
        match self {
            Self::Cells { .. } => None,
            Self::Value(expr) => Some(expr.ty.data.clone()),
            Self::Text(_) => Some(DataType::Utf8),
            Self::State(state) => Some(state.data.clone()),
            Self::Hidden(hidden) => Some(hidden.data.clone()),
            Self::Ordinal(_) => Some(DataType::Int64),
        }
    }

    /// Whether it reads any of the plan's inputs for which `is_meant` holds.
    pub fn reads(&self, is_meant: &dyn Fn(usize) -> bool) -> bool {
        match self {
            Self::Cells { input, .. } => is_meant(*input),
            Self::Value(expr) | Self::Text(expr) => expr.reads(is_meant),
            Self::Hidden(hidden) => hidden.arguments.iter().any(|argument| argument.reads(is_meant)),
            Self::State(state) => state.expression.body.reads(is_meant),
            Self::Ordinal(_) => false,
        }
    }

    fn empty_vector(&self) -> Vector {
        match (self, self.data_type()) {
            (Self::Cells { columns, .. }, _) => Vector::Spans(Spans::empty(columns.len())),
            (_, data) => Vector::Array(new_empty_array(&data.unwrap_or(DataType::Null))),
        }
    }
}

pub type ColumnFunction = Arc<dyn Fn(&[ArrayRef], usize) -> Result<ArrayRef> + Send + Sync>;

/// It equals only its own clones.
#[derive(Clone)]
pub struct Hidden {
    name: &'static str,
    data: DataType,
    arguments: Arc<[Slot]>,
    function: ColumnFunction,
    is_infallible: bool,
}

impl Hidden {
    pub fn name(&self) -> &'static str {
        self.name
    }

    pub fn arguments(&self) -> &[Slot] {
        &self.arguments
    }

    pub fn function(&self) -> ColumnFunction {
        self.function.clone()
    }

    pub fn is_infallible(&self) -> bool {
        self.is_infallible
    }
}

impl PartialEq for Hidden {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.function, &other.function)
    }
}

impl Eq for Hidden {}

impl Hash for Hidden {
    fn hash<H: Hasher>(&self, state: &mut H) {
        // Thousands may have one name, as the states of aggregates do.
        Arc::as_ptr(&self.function).cast::<()>().hash(state);
    }
}

impl std::fmt::Debug for Hidden {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(self.name)
    }
}

/// Slots in order, each once.
#[derive(Clone, Debug, Default)]
pub struct Layout(IndexSet<Slot, foldhash::fast::RandomState>);

impl Layout {
    pub fn slots(&self) -> impl ExactSizeIterator<Item = &Slot> + Clone {
        self.0.iter()
    }

    pub fn width(&self) -> usize {
        self.0.len()
    }

    pub fn find(&self, slot: &Slot) -> Option<usize> {
        self.0.get_index_of(slot)
    }

    /// For a slot that was asked of the node when the plan was made.
    pub fn position(&self, slot: &Slot) -> usize {
        self.find(slot).unwrap_or_else(|| panic!("a layout lacks {slot:?}"))
    }

    pub fn positions<'a>(&self, slots: impl IntoIterator<Item = &'a Slot>) -> Vec<usize> {
        slots.into_iter().map(|slot| self.position(slot)).collect()
    }

    /// Its own slots keep their positions.
    pub fn with(&self, more: impl IntoIterator<Item = Slot>) -> Self {
        self.slots().cloned().chain(more).collect()
    }

    pub fn empty_batch(&self) -> Batch {
        Batch::new(self.slots().map(Slot::empty_vector).collect(), 0)
    }

    pub fn describes(&self, batch: &Batch) -> bool {
        let fits = |(slot, vector): (&Slot, &Vector)| match (slot, vector) {
            (Slot::Cells { columns, .. }, Vector::Spans(spans)) => spans.cells() == columns.len(),
            (_, Vector::Array(array)) => slot
                .data_type()
                .is_some_and(|data| data.equals_datatype(array.data_type())),
            (_, Vector::Spans(_)) => false,
        };
        self.width() == batch.vectors().len() && self.slots().zip(batch.vectors()).all(fits)
    }
}

/// Two layouts are equal only with their slots in the same order.
impl PartialEq for Layout {
    fn eq(&self, other: &Self) -> bool {
        self.slots().eq(other.slots())
    }
}

impl FromIterator<Slot> for Layout {
    fn from_iter<I: IntoIterator<Item = Slot>>(slots: I) -> Self {
        Self(slots.into_iter().collect())
    }
}
