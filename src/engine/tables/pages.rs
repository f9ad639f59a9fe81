//! Reads a stored table on one thread: all its rows, a page of them, or one column to learn something of it.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;

use crate::engine::Engine;
use crate::engine::exec::context::Control;
use crate::engine::exec::layout::{Layout, Slot};
use crate::engine::exec::pipeline::{self, BATCH_BYTES, Interrupt, Producer, Push};
use crate::engine::operators::Scan;
use crate::engine::result::output_slots;
use crate::formats::batch::Batch;
use crate::formats::lines::{self, Grid};
use crate::formats::output;
use crate::formats::write::json;
use crate::model::dataset::Table;
use crate::model::expr::{Expr, Named};
use crate::model::{Code, Result, limits};
use crate::runtime::memory::Need;
use crate::runtime::stop::Stop;

/// A block is held as it is stored, as the index of its cells, as lines, and as JSON, which may be twice as long.
const BLOCK_COPIES: usize = 6;
/// What waits for the client, at the most.
const ANSWER_BYTES: usize = 1 << 20;

impl Engine {
    pub fn need_to_read(table: &Table) -> Need {
        // Format 1 did not note the size of its blocks.
        let block_bytes = table
            .largest_block()
            .max(BATCH_BYTES)
            .min(table.unpacked_bytes() as usize);
        Need::exactly(BLOCK_COPIES * block_bytes + ANSWER_BYTES.min(BLOCK_COPIES * table.unpacked_bytes() as usize))
    }

    /// Whether every stored value of a column fits the type that the table gives it.
    pub fn can_read(&self, table: &Table, column: usize, stop: &Stop) -> Result<bool> {
        let control = Control::with_stop(stop);
        let cx = self.context(0, &control).for_one_thread(0);
        let layout = Layout::from_iter([Slot::Value(Expr::column(0, column, &table.columns[column].ty))]);
        let scan = Scan::new(Arc::new(table.clone()), layout);
        match pipeline::run(
            cx,
            &|consumer| scan.run(cx, &|_| true, consumer),
            |_, _: Push<()>| Ok(()),
            Ok,
        ) {
            Err(Interrupt::Failed(error)) if error.code() == Code::BadValue => Ok(false),
            read => read.map(|()| true).map_err(Interrupt::into_error),
        }
    }

    /// Gives `emit` what `convert` makes of each block of the table's rows, in order.
    pub fn convert_rows<T: Send>(
        &self,
        table: &Table,
        stop: &Stop,
        convert: impl Fn(&Grid) -> Result<T> + Sync,
        mut emit: impl FnMut(T) -> Result<()> + Send,
    ) -> Result<()> {
        let control = Control::with_stop(stop);
        let cx = self.context(0, &control).for_one_thread(0);
        let slots = output_slots(&Named::all_of(0, &table.columns));
        let layout: Layout = slots.iter().cloned().collect();
        let cells = layout.positions(&slots);
        let scan = Scan::new(Arc::new(table.clone()), layout);
        let convert = |batch: Batch, push: Push<T>| {
            let text = output::to_lines(&batch.select(&cells))?;
            push(convert(&Grid::new(&text, batch.rows())?)?)
        };
        pipeline::run(cx, &|consumer| scan.run(cx, &|_| true, consumer), convert, |made| {
            Ok(emit(made)?)
        })
        .map_err(Interrupt::into_error)
    }

    /// Gives `emit` each of these rows as a JSON array. It stops early where they would pass the size of a page.
    pub fn page(
        &self,
        table: &Table,
        rows: Range<u64>,
        stop: &Stop,
        emit: &mut (dyn FnMut(String) -> Result<()> + Send),
    ) -> Result<()> {
        let control = Control::with_stop(stop);
        let cx = self.context(0, &control).for_one_thread(0);
        let slots = output_slots(&Named::all_of(0, &table.columns));
        let row_number = Slot::Value(Expr::row_number(0));
        let layout: Layout = slots.iter().chain([&row_number]).cloned().collect();
        let cells = layout.positions(&slots);
        let row_number = layout.position(&row_number);
        let scan = Scan::new(Arc::new(table.clone()), layout);
        let overlaps = |block: Range<u64>| block.start.max(rows.start) < block.end.min(rows.end);
        let blocks: Producer = &|consumer| scan.run(cx, &overlaps, consumer);

        let to_json = |batch: Batch, push: Push<String>| {
            let first_row = batch.array(row_number).as_primitive::<Int64Type>().value(0) as u64 - 1;
            let start = rows.start.saturating_sub(first_row) as usize;
            let end = (rows.end - first_row).min(batch.rows() as u64) as usize;
            let text = output::to_lines(&batch.select(&cells).slice(start, end - start))?;
            drop(batch);
            let grid = Grid::new(&text, end - start)?;
            for row in 0..grid.rows() {
                let cell = |(position, column): (usize, &crate::model::Column)| {
                    (lines::text(grid.cell(row, position)), column.ty.json_kind())
                };
                push(json::array(table.columns.iter().enumerate().map(cell)))?;
            }
            Ok(())
        };
        let mut page_bytes = 0;
        let send = |row: String| {
            // The first row is sent whatever its size, so that paging always moves on.
            if page_bytes > 0 && page_bytes + row.len() > limits::RECORD_BYTES {
                return Ok(ControlFlow::Break(()));
            }
            page_bytes += row.len();
            emit(row)?;
            Ok(ControlFlow::Continue(()))
        };
        pipeline::run_while(cx, blocks, to_json, send)
            .map(drop)
            .map_err(Interrupt::into_error)
    }
}
