//! Stores a table anew, with other text in the cells of some columns.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryBuilder, StringArray};

use crate::engine::Engine;
use crate::engine::exec::context::Control;
use crate::engine::exec::layout::Slot;
use crate::engine::exec::pipeline::{self, Interrupt, Push};
use crate::engine::operators::Scan;
use crate::engine::result::{TableRows, TableWriter};
use crate::formats::batch::{Batch, Vector};
use crate::formats::value::spell;
use crate::model::dataset::Table;
use crate::model::expr::{Expr, Named};
use crate::model::{Column, Result};
use crate::runtime::stop::Stop;
use crate::storage::FilePin;

/// Writes the new text of a cell, given the index of its column among those that change. Nothing makes it null.
pub type Rewrite<'a> = &'a (dyn Fn(usize, &[u8], &mut Vec<u8>) -> Option<()> + Sync);

fn rewritten(values: &ArrayRef, index: usize, rewrite: Rewrite) -> Result<ArrayRef> {
    let mut texts = BinaryBuilder::new();
    let mut text = Vec::new();
    for cell in spell::spell(values)?.as_string::<i32>() {
        text.clear();
        let is_kept = cell.and_then(|cell| rewrite(index, cell.as_bytes(), &mut text));
        texts.append_option(is_kept.map(|()| &text));
    }
    Ok(Arc::new(StringArray::try_from_binary(texts.finish())?))
}

impl Engine {
    /// The new table has `columns`. Those at `positions` change, and keep their spelling or are text.
    pub fn respelled(
        &self,
        table: &Table,
        columns: &[Column],
        positions: &[usize],
        rewrite: Rewrite,
        stop: &Stop,
    ) -> Result<(Table, FilePin)> {
        let control = Control::with_stop(stop);
        let cx = self.context(0, &control).for_one_thread(0);
        let slot = |expr: &Expr| {
            if expr.ty.spelled {
                Slot::text(expr)
            } else {
                Slot::value(expr)
            }
        };
        let layout = Named::all_of(0, &table.columns)
            .iter()
            .map(|named| slot(&named.expr))
            .collect();
        let scan = Scan::new(Arc::new(table.clone()), layout);
        let change = |batch: Batch, push: Push<TableRows>| {
            let mut vectors = batch.vectors().to_vec();
            for (index, position) in positions.iter().enumerate() {
                vectors[*position] = Vector::Array(rewritten(batch.array(*position), index, rewrite)?);
            }
            push(TableRows::new(&Batch::new(vectors, batch.rows()), columns)?)
        };
        let mut writer = TableWriter::new(cx, columns)?;
        pipeline::run(cx, &|consumer| scan.run(cx, &|_| true, consumer), change, |rows| {
            Ok(writer.push(rows)?)
        })
        .map_err(Interrupt::into_error)?;
        writer.finish(stop)
    }
}
