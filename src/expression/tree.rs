//! A typed expression, and its evaluation on a batch.
//!
//! `CASE`, `coalesce`, `AND` and `OR` evaluate an operand only in the rows that are still undecided, so that
//! one part can guard another: `z <> 0 AND 1 / z > 1`.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{and_kleene, or_kleene};
use arrow::datatypes::DataType;

use super::blend::blend;
use super::call::{Call, Kernel, kernel};
use super::fixed_point::{Columns, FixedPoint};
use super::kernel::{Argument, MemoryGrant, RowResult, constant, layout, nulls};
use super::pieces::Pieces;
use super::rows::Rows;
use super::types::SqlType;
use crate::model::{Result, Type, limits};
use crate::runtime::stop::Stop;

/// With more operands, to pick out the rows of each costs less than to evaluate all in every row.
const MAX_BLENDED_OPERANDS: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Connective {
    And,
    Or,
}

#[derive(Clone)]
pub enum Operation {
    /// The argument at this position, as it is stored.
    Column(usize),
    Constant(ArrayRef),
    Call(Kernel),
    /// A call that is named, so that a join can search by it.
    Compare(Comparison, Kernel),
    Connect(Connective),
    /// The operands are a condition and a result in turn, and last the result where no condition holds.
    Case,
    Coalesce,
}

/// What it may cost to evaluate a node in rows where that is not needed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cost {
    /// So little that it is not worth picking out rows for it.
    Little,
    /// Time, but it cannot fail.
    Time,
    Failure,
}

impl Cost {
    fn with(self, operands: &[ExpressionNode]) -> Self {
        operands.iter().map(|operand| operand.cost).fold(self, Self::max)
    }
}

#[derive(Clone)]
pub struct ExpressionNode {
    pub operation: Operation,
    pub operands: Arc<[ExpressionNode]>,
    pub ty: SqlType,
    /// The type of the result's column if this is the whole expression, where `ty` does not tell it:
    /// `x::smallint` is computed as a `bigint` and stored in 16 bits.
    pub stored_as: Option<DataType>,
    /// The count of nodes, with a shared one counted wherever it is evaluated.
    pub size: usize,
    pub cost: Cost,
    /// Set where it subtracts one number or moment from another, so that a join can search by those.
    pub difference: Option<Arc<Difference>>,
    /// Set where it gives the cells of a column that has a reading or a doubt.
    pub cells: Option<Arc<Type>>,
    pub plain: Option<Plain>,
    /// It is tried before the operation.
    pub shortcut: Option<Shortcut>,
}

/// What a node's values are in terms of the stored columns, where they can be computed as plain integers.
#[derive(Clone)]
pub enum Plain {
    Number(Arc<FixedPoint>),
    /// The dates or times of the argument at this position.
    Moments(usize),
}

/// Gives a node's values from the stored columns, or nothing. It gives nothing where any row would fail.
pub type Shortcut = Arc<dyn Fn(Columns) -> Option<ArrayRef> + Send + Sync>;

#[derive(Clone)]
pub struct Difference {
    pub minuend: ExpressionNode,
    pub subtrahend: ExpressionNode,
    /// `abs` is applied to it.
    pub is_absolute: bool,
}

impl ExpressionNode {
    pub fn new(operation: Operation, operands: Vec<ExpressionNode>, ty: SqlType) -> Self {
        let size = operands
            .iter()
            .fold(1_usize, |size, operand| size.saturating_add(operand.size));
        let cost = match operation {
            Operation::Call(_) => Cost::Failure,
            _ => Cost::Little.with(&operands),
        };
        Self {
            operation,
            operands: operands.into(),
            ty,
            stored_as: None,
            size,
            cost,
            difference: None,
            cells: None,
            plain: None,
            shortcut: None,
        }
    }

    pub fn call(
        operands: Vec<ExpressionNode>,
        ty: SqlType,
        body: impl Fn(&Call) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        Self::new(Operation::Call(kernel(body)), operands, ty)
    }

    pub fn constant(value: impl RowResult, ty: SqlType) -> Self {
        Self::new(Operation::Constant(constant(value)), Vec::new(), ty)
    }

    pub fn null(ty: SqlType) -> Self {
        Self::new(Operation::Constant(nulls(&ty, 1)), Vec::new(), ty)
    }

    /// Declares that this call cannot fail and costs little.
    pub fn cheap(self) -> Self {
        self.costing(Cost::Little)
    }

    /// Declares the cost of this call itself, without its operands.
    pub fn costing(self, cost: Cost) -> Self {
        Self {
            cost: cost.with(&self.operands),
            ..self
        }
    }

    pub fn is_cheap(&self) -> bool {
        self.cost == Cost::Little
    }

    /// Arithmetic on constants, such as `DATE '1994-01-01' + INTERVAL '1' year`, fails in every row or in none.
    pub fn cheap_if_constant(self) -> Self {
        let is_arithmetic = self.ty.is_number() || self.ty.clock().is_some();
        let is_constant = |operand: &Self| matches!(operand.operation, Operation::Constant(_));
        if self.is_cheap() || !is_arithmetic || !self.operands.iter().all(is_constant) {
            return self;
        }
        let stop = Stop::default();
        let grant = MemoryGrant::new(limits::RECORD_BYTES, &stop);
        let succeeds = self.evaluate(&Rows::all(&[], 1, &grant)).is_ok();
        if succeeds { self.cheap() } else { self }
    }

    pub fn stored_as(self, data: DataType) -> Self {
        Self {
            stored_as: Some(data),
            ..self
        }
    }

    /// The value of a constant that is not null.
    pub fn value<'a, A: Argument<'a>>(&'a self) -> Option<A> {
        match &self.operation {
            Operation::Constant(array) if array.logical_null_count() == 0 => Some(A::reader(array.as_ref())(0)),
            _ => None,
        }
    }

    /// The positions of the arguments that it reads.
    pub fn columns(&self) -> BTreeSet<usize> {
        let mut columns = BTreeSet::new();
        let mut pending = vec![self];
        while let Some(node) = pending.pop() {
            if let Operation::Column(position) = node.operation {
                columns.insert(position);
            }
            pending.extend(node.operands.iter());
        }
        columns
    }

    /// The conditions that it connects by `connective`, or itself alone.
    pub fn connected(&self, connective: Connective) -> &[Self] {
        match self.operation {
            Operation::Connect(own) if own == connective => &self.operands,
            _ => std::slice::from_ref(self),
        }
    }

    /// `day + INTERVAL '1 day'` is a date here and a timestamp in PostgreSQL, so a literal keeps its time against it.
    pub fn is_shifted_date(&self) -> bool {
        self.ty == SqlType::DATE
            && self
                .operands
                .iter()
                .any(|operand| matches!(operand.ty, SqlType::Interval { .. }))
    }

    /// A value for each row, or one value for all.
    #[recursive::recursive]
    pub fn evaluate(&self, rows: &Rows) -> Result<ArrayRef> {
        rows.grant.check_stop()?;
        if let Some(values) = self.by_shortcut(rows) {
            return Ok(values);
        }
        rows.grant.scope(|| match &self.operation {
            Operation::Column(position) => rows.column(*position),
            Operation::Constant(value) => Ok(value.clone()),
            Operation::Call(kernel) | Operation::Compare(_, kernel) => {
                let arguments = self
                    .operands
                    .iter()
                    .map(|operand| operand.held(rows))
                    .collect::<Result<Vec<_>>>()?;
                kernel(&Call::new(&arguments, rows.grant))
            }
            Operation::Connect(connective) => self.connect(*connective, rows),
            Operation::Case => self.blended(rows).map_or_else(|| self.case(rows), Ok),
            Operation::Coalesce => self.coalesce(rows),
        })
    }

    fn by_shortcut(&self, rows: &Rows) -> Option<ArrayRef> {
        let shortcut = self.shortcut.as_ref()?;
        shortcut(&|position: usize| rows.column(position).ok())
    }

    fn held(&self, rows: &Rows) -> Result<ArrayRef> {
        let values = self.evaluate(rows)?;
        rows.grant.hold(&values)?;
        Ok(values)
    }

    /// A value for each row.
    pub fn evaluate_full(&self, rows: &Rows) -> Result<ArrayRef> {
        rows.grant.broadcast(&self.evaluate(rows)?, rows.count)
    }

    fn connect(&self, connective: Connective, rows: &Rows) -> Result<ArrayRef> {
        let mut so_far = self.operands[0].evaluate_full(rows)?.as_boolean().clone();
        for operand in &self.operands[1..] {
            let decided = rows_with(&so_far, connective == Connective::Or);
            let next = match decided.count_set_bits() {
                count if count == rows.count => break,
                count if count == 0 || operand.is_cheap() => operand.evaluate_full(rows)?,
                _ => match operand.by_shortcut(rows) {
                    Some(truths) => rows.grant.broadcast(&truths, rows.count)?,
                    None => {
                        let open: Vec<u32> = (!&decided).set_indices_u32().collect();
                        let mut pieces = Pieces::new(&SqlType::Boolean, rows.count);
                        pieces.add(operand.held(&rows.only(&open))?, &open);
                        pieces.assemble(rows.grant)?
                    }
                },
            };
            so_far = match connective {
                Connective::And => and_kleene(&so_far, next.as_boolean())?,
                Connective::Or => or_kleene(&so_far, next.as_boolean())?,
            };
        }
        Ok(Arc::new(so_far))
    }

    /// Its values where it needs no guard: it is cheap, or its shortcut shows that no row fails.
    fn unguarded(&self, rows: &Rows) -> Option<ArrayRef> {
        if self.is_cheap() {
            self.evaluate(rows).ok()
        } else {
            self.by_shortcut(rows)
        }
    }

    /// A short `CASE` of values that have a fixed size, with all its operands evaluated in every row.
    fn blended(&self, rows: &Rows) -> Option<ArrayRef> {
        let may_be_unguarded = |operand: &Self| operand.is_cheap() || operand.shortcut.is_some();
        if self.operands.len() > MAX_BLENDED_OPERANDS
            || !layout(&self.ty).is_primitive()
            || !self.operands.iter().all(may_be_unguarded)
        {
            return None;
        }
        let (branches, otherwise) = self.operands.as_chunks::<2>();
        let mut values = match otherwise {
            [otherwise] => otherwise.unguarded(rows)?,
            _ => nulls(&self.ty, 1),
        };
        for [condition, result] in branches.iter().rev() {
            let truths = rows.grant.broadcast(&condition.unguarded(rows)?, rows.count).ok()?;
            values = blend(&rows_with(truths.as_boolean(), true), &result.unguarded(rows)?, &values)?;
        }
        Some(values)
    }

    fn case(&self, rows: &Rows) -> Result<ArrayRef> {
        let mut pieces = Pieces::new(&self.ty, rows.count);
        let mut open: Vec<u32> = (0..rows.count as u32).collect();
        for branch in self.operands.chunks(2) {
            let chosen = match branch {
                _ if open.is_empty() => break,
                [condition, _] => {
                    let holds = rows_with(condition.evaluate_full(&rows.only(&open))?.as_boolean(), true);
                    let chosen = holds.set_indices().map(|n| open[n]).collect();
                    open = (!&holds).set_indices().map(|n| open[n]).collect();
                    chosen
                }
                _ => std::mem::take(&mut open),
            };
            if !chosen.is_empty()
                && let Some(result) = branch.last()
            {
                pieces.add(result.held(&rows.only(&chosen))?, &chosen);
            }
        }
        pieces.assemble(rows.grant)
    }

    fn coalesce(&self, rows: &Rows) -> Result<ArrayRef> {
        let mut pieces = Pieces::new(&self.ty, rows.count);
        let mut open: Vec<u32> = (0..rows.count as u32).collect();
        for operand in self.operands.iter() {
            let values = operand.held(&rows.only(&open))?;
            let nulls = values.logical_nulls().filter(|nulls| nulls.null_count() > 0);
            if nulls.is_none() && open.len() == rows.count {
                return Ok(values);
            }
            if let [_, fallback] = &self.operands[..]
                && pieces.is_empty()
                && values.data_type().is_primitive()
                && let Some(present) = nulls.as_ref().filter(|nulls| nulls.len() == rows.count)
                && let Some(fallbacks) = fallback.unguarded(rows)
                && let Some(blended) = blend(present.inner(), &values, &fallbacks)
            {
                return Ok(blended);
            }
            pieces.add(values, &open);
            match nulls {
                None => break,
                Some(nulls) if nulls.null_count() == nulls.len() => {}
                Some(nulls) => open = (!nulls.inner()).set_indices().map(|n| open[n]).collect(),
            }
        }
        pieces.assemble(rows.grant)
    }
}

/// The rows that have this value, which a null has not.
pub fn rows_with(truth: &BooleanArray, value: bool) -> BooleanBuffer {
    let equal = if value { truth.values().clone() } else { !truth.values() };
    match truth.nulls() {
        Some(nulls) => &equal & nulls.inner(),
        None => equal,
    }
}
