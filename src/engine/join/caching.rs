//! Which joins may cache the index of their right side, and the key under which they do.

use std::any::Any;
use std::sync::Arc;

use super::delta::Delta;
use super::signature;
use super::table::BuildTable;
use crate::engine::exec::context::Context;
use crate::engine::exec::index_cache::{Cached, IndexKey};
use crate::engine::exec::layout::{Layout, Slot};
use crate::engine::exec::pipeline::{Flow, Interrupt};
use crate::engine::exec::reservation::Reservation;
use crate::engine::exec::table_version::TableVersion;
use crate::model::expr::{Expr, ExprKind};
use crate::model::plan::{Input, InputKind, JoinedRelations, Relation};
use crate::runtime::parallel;

#[derive(Clone)]
pub struct IndexCaching {
    pub key: IndexKey,
    /// The left rows came with the job. Such a join builds the right side for later calls, with memory that is not
    /// its own. Any other caches only what it would have built anyway.
    pub is_lookup: bool,
    /// The index of an earlier version may serve, with a [`Delta`].
    takes_deltas: bool,
    /// The position of the right side's row numbers among its vectors.
    row_numbers: Option<usize>,
}

/// A delta as it is cached.
pub struct Update {
    pub delta: Delta,
    base: Arc<TableVersion>,
    /// The rows that were read for it, and for the deltas of the same base before it.
    rows_read: u64,
}

/// A cached table, with what makes it current if it is not.
pub type CachedTable = (Arc<Cached<BuildTable>>, Option<Arc<Cached<Update>>>);

/// The stored input of which the right side has all rows, or those that pass filters.
fn stored_right<'a>(mut rows: &'a Relation, inputs: &[Input], filters: &mut Vec<&'a Expr>) -> Option<usize> {
    loop {
        match rows {
            Relation::Scan(input) if inputs[*input].kind == InputKind::Datasets => {
                // A file that is scanned in place serves no later job, and runtime filters spare most of its rows.
                return inputs[*input].table.morsel_bytes().is_none().then_some(*input);
            }
            Relation::Filter { rows: all, predicate } => {
                filters.push(predicate);
                rows = all;
            }
            _ => return None,
        }
    }
}

pub fn is_lookup(joined: &JoinedRelations, inputs: &[Input]) -> bool {
    let first = joined.sides.left.scanned_inputs().next();
    first.is_some_and(|input| matches!(inputs[input].kind, InputKind::Rows | InputKind::Parameters))
        && !joined.join.is_reordered()
        && stored_right(&joined.sides.right, inputs, &mut Vec::new()).is_some()
}

/// A lookup's right side that is filtered needs this slot too, by which a delta tells the rows that have died.
pub fn row_numbers_for_deltas(joined: &JoinedRelations, inputs: &[Input]) -> Option<Slot> {
    let mut filters = Vec::new();
    let right = stored_right(&joined.sides.right, inputs, &mut filters)?;
    (!filters.is_empty() && is_lookup(joined, inputs)).then(|| Slot::Value(Expr::row_number(right)))
}

fn has_row_number(expr: &Expr) -> bool {
    expr.nodes().any(|node| matches!(node.kind, ExprKind::RowNumber { .. }))
}

fn reads_row_number(slot: &Slot) -> bool {
    match slot {
        Slot::Value(expr) | Slot::Text(expr) => has_row_number(expr),
        Slot::Hidden(hidden) => hidden.arguments().iter().any(reads_row_number),
        _ => false,
    }
}

impl IndexCaching {
    /// `layout` is that of the right side. `searches_condition` is set where an index is made for the condition.
    pub fn of(joined: &JoinedRelations, inputs: &[Input], layout: &Layout, searches_condition: bool) -> Option<Self> {
        let mut filters = Vec::new();
        let right = stored_right(&joined.sides.right, inputs, &mut filters)?;
        let signature = signature::of(&joined.join, inputs, right, &filters, layout, searches_condition);
        let numbers = Slot::Value(Expr::row_number(right));
        let row_numbers = layout.find(&numbers);
        // A row's number changes when an earlier row dies, and so would all that was made of it.
        let depends_on_numbers = layout.slots().any(|slot| *slot != numbers && reads_row_number(slot))
            || filters.iter().copied().any(has_row_number);
        Some(Self {
            key: IndexKey::new(signature, TableVersion::of(&inputs[right].table)),
            is_lookup: is_lookup(joined, inputs),
            takes_deltas: !depends_on_numbers && (filters.is_empty() || row_numbers.is_some()),
            row_numbers,
        })
    }

    pub fn part(&self, name: &'static str, positions: Vec<usize>) -> Self {
        Self {
            key: self.key.part((name, positions)),
            is_lookup: self.is_lookup,
            takes_deltas: false,
            row_numbers: None,
        }
    }

    /// For a lookup: the table of an earlier version with a delta, for which `build_from` makes a table of the right
    /// rows from a position on. Nothing where a whole build is due, which is once the deltas of one base have read as
    /// many rows as that has. So all deltas together never cost more than the builds that they put off.
    pub fn updated(
        &self,
        cx: Context,
        build_from: impl FnOnce(u64, Context, &mut Reservation) -> Flow<Option<BuildTable>>,
    ) -> Flow<Option<CachedTable>> {
        let Some(cache) = cx.index_cache.filter(|_| self.takes_deltas) else {
            return Ok(None);
        };
        let kept = cache.of_any_version::<BuildTable>(&self.key);
        let Some((table, base)) = kept.filter(|(_, base)| **base != *self.key.version()) else {
            return Ok(None);
        };
        let key = self.key.delta();
        let is_of_base = |update: &Arc<Cached<Update>>| Arc::ptr_eq(&update.base, &base) || update.base == base;
        if let Some(update) = cache.get::<Update>(&key) {
            return Ok(is_of_base(&update).then_some((table, Some(update))));
        }
        cx.control.check_unbounded()?;
        let difference = self.key.version().since(&base);
        let earlier = cache.of_any_version::<Update>(&key).map(|(update, _)| update);
        let rows_read = difference.added + earlier.filter(is_of_base).map_or(0, |update| update.rows_read);
        if rows_read >= difference.kept {
            return Ok(None);
        }
        let build = |cx: Context, memory: &mut Reservation| -> Flow<Option<Update>> {
            let added = build_from(difference.kept - difference.dead.len(), cx, memory)?;
            Ok(added.map(|added| Update {
                delta: Delta::new(&table, difference, added, self.row_numbers),
                base: base.clone(),
                rows_read,
            }))
        };
        let of_delta = Self { key, ..self.clone() };
        let update = of_delta.get_or_build(cx, 0, build)?.filter(is_of_base);
        Ok(update.map(|update| (table, Some(update))))
    }

    /// For a lookup: what is cached, or else what `build` makes within the reservation that it is given, which is
    /// expected to be `bytes`. Nothing where there is no room.
    pub fn get_or_build<T: Any + Send + Sync>(
        &self,
        cx: Context,
        bytes: usize,
        build: impl FnOnce(Context, &mut Reservation) -> Flow<Option<T>>,
    ) -> Flow<Option<Arc<Cached<T>>>> {
        let Some(cache) = cx.index_cache.filter(|cache| bytes <= cache.pool().largest_grant()) else {
            return Ok(None);
        };
        let build = || {
            let building = Context {
                threads: parallel::cores(),
                ..cx
            };
            let mut memory = Reservation::new(0, Some(cache.pool()));
            let built = build(building, &mut memory).map_err(Interrupt::into_error)?;
            Ok(built.map(|value| Cached::new(value, memory.into_borrowed())))
        };
        Ok(cache.get_or_build(&self.key, cx.control.stop(), build)?)
    }
}
