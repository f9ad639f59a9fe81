//! Which joins may cache the index of their right side, and the key under which they do.

use std::any::Any;
use std::sync::Arc;

use super::signature;
use crate::engine::exec::context::Context;
use crate::engine::exec::index_cache::{Cached, IndexKey};
use crate::engine::exec::layout::Layout;
use crate::engine::exec::pipeline::{Flow, Interrupt};
use crate::engine::exec::reservation::Reservation;
use crate::model::expr::Expr;
use crate::model::plan::{Input, InputKind, JoinedRelations, Relation};
use crate::runtime::parallel;

#[derive(Clone)]
pub struct IndexCaching {
    pub key: IndexKey,
    /// The left rows came with the job. Such a join builds the right side for later calls, with memory that is not
    /// its own. Any other caches only what it would have built anyway.
    pub is_lookup: bool,
}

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
    first.is_some_and(|input| inputs[input].kind == InputKind::Rows)
        && !joined.join.is_reordered()
        && stored_right(&joined.sides.right, inputs, &mut Vec::new()).is_some()
}

impl IndexCaching {
    /// `layout` is that of the right side. `searches_condition` is set where an index is made for the condition.
    pub fn of(joined: &JoinedRelations, inputs: &[Input], layout: &Layout, searches_condition: bool) -> Option<Self> {
        let mut filters = Vec::new();
        let right = stored_right(&joined.sides.right, inputs, &mut filters)?;
        let signature = signature::of(&joined.join, inputs, right, &filters, layout, searches_condition);
        Some(Self {
            key: IndexKey::new(signature, inputs[right].table.files().collect()),
            is_lookup: is_lookup(joined, inputs),
        })
    }

    pub fn part(&self, name: &'static str, positions: Vec<usize>) -> Self {
        Self {
            key: self.key.part((name, positions)),
            is_lookup: self.is_lookup,
        }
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
