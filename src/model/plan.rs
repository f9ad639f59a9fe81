//! The logical plan: a job with every name resolved and every option checked. It says which rows a job gives, and
//! in which order, and nothing of how they are made.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::DataType;
use uuid::Uuid;

use super::dataset::Table;
use super::expr::{Expr, ExprKind, Named, SortExpr};
use super::job::JobInput;
use super::join::{Join, JoinOrigin, Matching};
use super::output::OutputSpec;
use super::side::Sides;
use super::window::{Frame, RankLimit, WindowFunction};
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

/// An input that reads stored rows.
#[derive(Clone, Debug)]
pub struct Input {
    pub alias: String,
    pub table: Arc<Table>,
    /// The datasets whose segments it has, in order. Only a union has several.
    pub members: Vec<Member>,
    /// The table's last column is not stored, and holds the name of each row's dataset.
    pub has_source_column: bool,
    pub kind: InputKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum InputKind {
    Datasets,
    /// A file or a table that is read for this job alone.
    File,
    /// The `rows` in the job's body.
    Rows,
    /// One row, with the keys by which a prepared plan looks its first table up.
    Parameters,
}

#[derive(Clone, Debug)]
pub struct Member {
    pub id: Uuid,
    /// Its id, where it has no name.
    pub name: String,
    /// As [`Table::label`].
    pub label: String,
    pub rows: u64,
}

/// Rows in a defined order.
#[derive(Clone, Debug)]
pub enum Relation {
    /// The rows of one of the plan's inputs.
    Scan(usize),
    /// One row without columns.
    SingleRow,
    Derived(Derived),
    /// The rows of each part in turn. All are [derived](Derived) inputs with one number, whose columns hold the same
    /// kinds of values. A column is spelled where it is in any part.
    Union(Vec<Arc<Relation>>),
    /// The same rows. They are computed once for all relations of a plan that have this `id`, which are copies.
    Shared {
        id: usize,
        rows: Arc<Relation>,
    },
    Unnest(Unnest),
    Window(Window),
    Filter {
        rows: Arc<Relation>,
        predicate: Expr,
    },
    Join(JoinedRelations),
    /// The first row for each value of `keys`, in which an aggregate is over all rows with that value. Without keys
    /// there is one row, also where `rows` has none.
    Group {
        rows: Arc<Relation>,
        keys: Vec<Expr>,
    },
    /// The first row for each value of `keys`.
    Distinct {
        rows: Arc<Relation>,
        keys: Vec<Expr>,
        /// Rows with equal keys may differ, so it matters which of them is first.
        picks_by_order: bool,
    },
    /// Rows that tie keep their order.
    Sort {
        rows: Arc<Relation>,
        order: Vec<SortExpr>,
    },
    Limit {
        rows: Arc<Relation>,
        count: u64,
    },
    /// All rows after the first `count`.
    Offset {
        rows: Arc<Relation>,
        count: u64,
    },
    /// The same rows. More than `count` are an error, at `pointer`.
    AtMost {
        rows: Arc<Relation>,
        count: u64,
        pointer: String,
    },
    /// The rows in the order of the row numbers of these inputs, and where those tie, in their own. Only the optimizer
    /// makes it, and it costs nothing where no order is required.
    RestoreOrder {
        rows: Arc<Relation>,
        inputs: Vec<usize>,
    },
    /// The same rows, whose positions are the row numbers of a new input.
    Numbered {
        rows: Arc<Relation>,
        input: usize,
    },
}

/// An input whose columns are expressions of other rows.
#[derive(Clone, Debug)]
pub struct Derived {
    /// No other input has this number, but for the other parts of a union.
    pub input: usize,
    pub rows: Arc<Relation>,
    pub columns: Vec<Expr>,
    /// What `_row` is. Without it, the rows are counted.
    pub row_number: Option<Expr>,
    pub order: RowOrder,
}

/// What a derived input asks of the order of its rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowOrder {
    /// It is kept where what is above needs it.
    AsRequired,
    /// Which rows there are depends on it, as under a limit.
    Needed,
    /// None is promised, as for SQL's groups.
    Any,
}

impl RowOrder {
    /// Whether it is kept, given whether what is above needs it.
    pub fn is_kept(self, is_required: bool) -> bool {
        self == Self::Needed || self == Self::AsRequired && is_required
    }
}

/// The same rows in the same order, with a column of a new input for each function.
#[derive(Clone, Debug)]
pub struct Window {
    pub rows: Arc<Relation>,
    pub input: usize,
    pub partition: Vec<Expr>,
    /// Rows that tie keep their order.
    pub order: Vec<SortExpr>,
    pub functions: Vec<WindowExpr>,
    /// Only the optimizer sets it. Rows past it may then be missing, and others have any values that are past it.
    pub limit: Option<RankLimit>,
}

impl Window {
    pub fn column(&self, position: usize) -> Expr {
        Expr::column(self.input, position, &self.functions[position].ty)
    }
}

#[derive(Clone, Debug)]
pub struct WindowExpr {
    pub function: WindowFunction,
    pub frame: Frame,
    /// A value and any default, which hold the same kind of values. An aggregate has its own call, without `OVER`.
    pub arguments: Vec<Expr>,
    /// Where a bound of the frame goes by values: the key of the order, and then the value of each such bound. These
    /// too hold one kind of values.
    pub range: Vec<Expr>,
    pub ty: Type,
}

/// Each row once for each of its elements, or once with null where it has none.
#[derive(Clone, Debug)]
pub struct Unnest {
    pub rows: Arc<Relation>,
    /// A list, or where there is a separator, anything that has a text.
    pub whole: Expr,
    pub separator: Option<String>,
    /// A new one, whose only column is `element`.
    pub input: usize,
    pub element: Expr,
}

#[derive(Clone, Debug)]
pub struct JoinedRelations {
    pub sides: Sides<Arc<Relation>>,
    pub join: Arc<Join>,
}

impl Relation {
    pub fn filtered(self: Arc<Self>, predicate: Option<Expr>) -> Arc<Self> {
        match predicate {
            Some(predicate) => Arc::new(Self::Filter { rows: self, predicate }),
            None => self,
        }
    }

    /// The relations of which it is made.
    pub fn children(&self) -> Vec<&Self> {
        match self {
            Self::Scan(_) | Self::SingleRow => Vec::new(),
            Self::Union(parts) => parts.iter().map(Arc::as_ref).collect(),
            Self::Join(joined) => vec![&joined.sides.left, &joined.sides.right],
            Self::Derived(Derived { rows, .. })
            | Self::Unnest(Unnest { rows, .. })
            | Self::Window(Window { rows, .. })
            | Self::Shared { rows, .. }
            | Self::Offset { rows, .. }
            | Self::Filter { rows, .. }
            | Self::Group { rows, .. }
            | Self::Distinct { rows, .. }
            | Self::Sort { rows, .. }
            | Self::Limit { rows, .. }
            | Self::AtMost { rows, .. }
            | Self::RestoreOrder { rows, .. }
            | Self::Numbered { rows, .. } => vec![rows],
        }
    }

    pub fn children_mut(&mut self) -> Vec<&mut Arc<Self>> {
        match self {
            Self::Scan(_) | Self::SingleRow => Vec::new(),
            Self::Union(parts) => parts.iter_mut().collect(),
            Self::Join(JoinedRelations { sides, .. }) => vec![&mut sides.left, &mut sides.right],
            Self::Derived(Derived { rows, .. })
            | Self::Unnest(Unnest { rows, .. })
            | Self::Window(Window { rows, .. })
            | Self::Shared { rows, .. }
            | Self::Offset { rows, .. }
            | Self::Filter { rows, .. }
            | Self::Group { rows, .. }
            | Self::Distinct { rows, .. }
            | Self::Sort { rows, .. }
            | Self::Limit { rows, .. }
            | Self::AtMost { rows, .. }
            | Self::RestoreOrder { rows, .. }
            | Self::Numbered { rows, .. } => vec![rows],
        }
    }

    /// It and all below it, each after its children. What is shared comes once, below its first use.
    pub fn all(&self) -> Vec<&Self> {
        let mut all = Vec::new();
        self.collect_all(&mut all, &mut HashSet::new());
        all
    }

    fn collect_all<'a>(&'a self, all: &mut Vec<&'a Self>, shared: &mut HashSet<usize>) {
        if !matches!(self, Self::Shared { id, .. } if !shared.insert(*id)) {
            (self.children().into_iter()).for_each(|child| child.collect_all(all, shared));
        }
        all.push(self);
    }

    /// The inputs whose columns its rows have.
    pub fn inputs(&self) -> Vec<usize> {
        match self {
            Self::Scan(input) | Self::Derived(Derived { input, .. }) => vec![*input],
            Self::Union(parts) => parts[0].inputs(),
            Self::Join(joined) if joined.join.kind.only_filters() => joined.sides.left.inputs(),
            Self::Window(Window { rows, input, .. }) | Self::Unnest(Unnest { rows, input, .. }) => {
                [rows.inputs(), vec![*input]].concat()
            }
            other => other.children().into_iter().flat_map(Self::inputs).collect(),
        }
    }

    /// Those that it evaluates itself.
    pub fn exprs(&self) -> Vec<&Expr> {
        match self {
            Self::Scan(_)
            | Self::SingleRow
            | Self::Union(_)
            | Self::Shared { .. }
            | Self::Offset { .. }
            | Self::Limit { .. }
            | Self::AtMost { .. }
            | Self::RestoreOrder { .. }
            | Self::Numbered { .. } => Vec::new(),
            Self::Derived(derived) => derived.columns.iter().chain(&derived.row_number).collect(),
            Self::Unnest(unnest) => vec![&unnest.whole],
            Self::Window(window) => {
                let order = window.order.iter().map(|part| &part.expr);
                let read = (window.functions.iter()).flat_map(|own| own.arguments.iter().chain(&own.range));
                window.partition.iter().chain(order).chain(read).collect()
            }
            Self::Filter { predicate, .. } => vec![predicate],
            Self::Join(joined) => joined.join.exprs(),
            Self::Group { keys, .. } | Self::Distinct { keys, .. } => keys.iter().collect(),
            Self::Sort { order, .. } => order.iter().map(|part| &part.expr).collect(),
        }
    }

    /// Its joins and those of its queries, in the order in which they apply.
    pub fn joins(&self) -> Vec<&JoinedRelations> {
        let joins = self.all().into_iter().filter_map(|relation| match relation {
            Self::Join(joined) => Some(joined),
            _ => None,
        });
        let mut seen = HashSet::new();
        joins.filter(|joined| seen.insert(&joined.join.pointer)).collect()
    }

    /// Those of its joins that never run, since none of their rows is wanted.
    pub fn unread_joins(&self) -> Vec<&JoinedRelations> {
        let limits = (self.all().into_iter()).filter(|relation| matches!(relation, Self::Limit { count: 0, .. }));
        limits.flat_map(Self::joins).collect()
    }

    /// The stored inputs that it reads.
    pub fn scanned_inputs(&self) -> impl Iterator<Item = usize> {
        self.all().into_iter().filter_map(|relation| match relation {
            Self::Scan(input) => Some(*input),
            _ => None,
        })
    }

    /// Whether the job itself says that a row is to become several.
    pub fn multiplies_on_purpose(&self) -> bool {
        self.all().into_iter().any(|relation| match relation {
            Self::Join(JoinedRelations { join, .. }) => {
                let takes_all = join.key().parts.is_empty() && join.is_decided_by_keys();
                matches!(join.matching, Matching::Cross) || takes_all && join.origin != JoinOrigin::Implied
            }
            other => matches!(other, Self::Unnest(_) | Self::Union(_) | Self::Shared { .. }),
        })
    }

    /// Whether the job gave the order of its rows.
    pub fn is_sorted(&self) -> bool {
        matches!(self, Self::Sort { .. })
    }

    /// How many rows it has, given how many its last join makes. Nothing where that does not settle it.
    pub fn rows_after_joins(&self, joined_rows: u64) -> Option<u64> {
        match self {
            Self::Join(joined) if joined.join.is_listed() => Some(joined_rows),
            Self::Sort { rows, .. } => rows.rows_after_joins(joined_rows),
            Self::Limit { rows, count } => Some(rows.rows_after_joins(joined_rows)?.min(*count)),
            _ => None,
        }
    }
}

impl Plan {
    /// The datasets that it reads, as a job lists them.
    pub fn datasets(&self) -> Vec<JobInput> {
        let stored = self.inputs.iter().filter(|input| input.kind == InputKind::Datasets);
        let listed = stored.flat_map(|input| {
            input.members.iter().map(|member| JobInput {
                alias: input.alias.clone(),
                dataset_id: member.id,
                rows: member.rows,
            })
        });
        listed.collect()
    }

    pub fn reports_on(&self, join: &Join) -> bool {
        self.report && join.is_listed()
    }

    pub fn input_bytes(&self) -> u64 {
        self.inputs.iter().map(|input| input.table.bytes()).sum()
    }

    pub fn columns(&self) -> Vec<Column> {
        let mut columns = Vec::from_iter(self.select.iter().map(Named::to_column));
        for column in &mut columns {
            (column.ty.computed, column.ty.is_int4) = (None, false);
        }
        columns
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
    pub fn folder(&self) -> Option<Expr> {
        let columns: Arc<[Named]> = self
            .partition_by
            .iter()
            .map(|position| self.select[*position].clone())
            .collect();
        (!columns.is_empty()).then(|| Expr {
            kind: ExprKind::Folder(columns),
            ty: Type::native(DataType::Utf8),
        })
    }
}
