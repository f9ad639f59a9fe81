//! The logical plan: a job with every name resolved and every option checked. It says which rows a job gives, and
//! in which order, and nothing of how they are made.

use std::sync::Arc;

use arrow::datatypes::DataType;
use uuid::Uuid;

use super::dataset::Table;
use super::join::Join;
use super::output::OutputSpec;
use super::side::Sides;
use super::term::{Named, SortTerm, Source, Term};
use super::{Column, Type, Warning};

#[derive(Clone, Debug)]
pub struct Plan {
    pub inputs: Vec<Input>,
    pub root: Arc<Relation>,
    /// The result's columns, for each row of `root`.
    pub select: Vec<Named>,
    /// Positions in `select`. The rows of `root` are sorted by their [folder](Self::folder).
    pub partition_by: Vec<usize>,
    pub keep_order: bool,
    pub max_rows: Option<u64>,
    pub report: bool,
    pub output: OutputSpec,
    pub warnings: Vec<Warning>,
}

#[derive(Clone, Debug)]
pub struct Input {
    pub alias: String,
    pub dataset_id: Uuid,
    pub table: Arc<Table>,
}

/// Rows in a defined order.
#[derive(Debug)]
pub enum Relation {
    /// The rows of one of the plan's inputs.
    Scan(usize),
    Filter {
        rows: Arc<Relation>,
        predicate: Term,
    },
    Join(JoinedRelations),
    /// The first row for each value of `keys`.
    Distinct {
        rows: Arc<Relation>,
        keys: Vec<Term>,
    },
    /// Rows that tie keep their order.
    Sort {
        rows: Arc<Relation>,
        order: Vec<SortTerm>,
    },
    Limit {
        rows: Arc<Relation>,
        count: u64,
    },
}

#[derive(Clone, Debug)]
pub struct JoinedRelations {
    pub sides: Sides<Arc<Relation>>,
    pub join: Arc<Join>,
}

impl Relation {
    pub fn filtered(self: Arc<Self>, predicate: Option<Term>) -> Arc<Self> {
        match predicate {
            Some(predicate) => Arc::new(Self::Filter { rows: self, predicate }),
            None => self,
        }
    }

    /// The joins that lead to its rows, in the order in which they apply.
    pub fn joins(&self) -> Vec<&JoinedRelations> {
        match self {
            Self::Scan(_) => Vec::new(),
            Self::Join(joined) => [joined.sides.left.joins(), vec![joined]].concat(),
            Self::Filter { rows, .. }
            | Self::Distinct { rows, .. }
            | Self::Sort { rows, .. }
            | Self::Limit { rows, .. } => rows.joins(),
        }
    }

    /// How many rows it has, given how many its last join makes. Nothing where that does not settle it.
    pub fn rows_after_joins(&self, joined_rows: u64) -> Option<u64> {
        match self {
            Self::Join(_) => Some(joined_rows),
            Self::Sort { rows, .. } => rows.rows_after_joins(joined_rows),
            Self::Limit { rows, count } => Some(rows.rows_after_joins(joined_rows)?.min(*count)),
            Self::Scan(_) | Self::Filter { .. } | Self::Distinct { .. } => None,
        }
    }
}

impl Plan {
    pub fn input_bytes(&self) -> u64 {
        self.inputs.iter().map(|input| input.table.bytes()).sum()
    }

    pub fn columns(&self) -> Vec<Column> {
        self.select.iter().map(Named::to_column).collect()
    }

    /// The columns of the result's files. Those of `partition_by` are in the names of the folders instead.
    pub fn file_columns(&self) -> Vec<Named> {
        let kept = self
            .select
            .iter()
            .enumerate()
            .filter(|(position, _)| !self.partition_by.contains(position));
        kept.map(|(_, named)| named.clone()).collect()
    }

    /// The folder of each row, where the result has partitions.
    pub fn folder(&self) -> Option<Term> {
        let columns: Arc<[Named]> = self
            .partition_by
            .iter()
            .map(|position| self.select[*position].clone())
            .collect();
        (!columns.is_empty()).then(|| Term {
            source: Source::Folder(columns),
            ty: Type::native(DataType::Utf8),
        })
    }
}
