//! Finds the rows of a dataset that have the keys of a file, and marks them dead. Keys are compared by a join, so they
//! are equal where a job's are, and a few of them are looked up in the cached index.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use serde_json::{Value, json};

use crate::engine::Engine;
use crate::engine::exec::context::{Context, Control};
use crate::engine::exec::layout::{Layout, Slot};
use crate::engine::exec::pipeline::{self, Interrupt, Push};
use crate::engine::operators::Scan;
use crate::engine::result::Targets;
use crate::formats::batch::Batch;
use crate::model::dataset::{Segment, Snapshot, Table};
use crate::model::dead_rows::{DeadRows, DeadRowsBuilder};
use crate::model::expr::Expr;
use crate::model::plan::{InputKind, Plan};
use crate::model::side::Sides;
use crate::model::{Code, Error, Result, request};

/// More keys are joined as any table is, since that costs little beside them and takes no room in the cache.
const MAX_LOOKUP_KEYS: u64 = 1 << 16;
/// What a join or a group takes however few its rows are, and then for each row and each byte of the file.
const LEAST_BYTES: u64 = 4 << 20;
const BYTES_PER_KEY: u64 = 256;
const FILE_COPIES: u64 = 8;

pub struct KeyedFile {
    pub table: Table,
    /// The names of the key's columns: in the file on the left, and in the dataset on the right.
    pub by: Sides<Vec<String>>,
}

impl KeyedFile {
    /// A job that gives each of its keys once.
    fn distinct_keys(&self) -> Value {
        json!({"from": "file", "group_by": self.by.left, "select": ["*"], "keep_order": false})
    }

    /// `dataset` is the job's second input, if it has one.
    fn bind(&self, body: Value, dataset: Option<&Snapshot>) -> Result<Plan> {
        let mut inputs = vec![Snapshot::of_table(None, self.table.clone())];
        inputs.extend(dataset.cloned());
        crate::binder::bind(&request::typed(body)?, &inputs).map_err(without_the_job)
    }
}

/// The client wrote no job, so an error neither points into one nor advises to change one.
fn without_the_job(mut error: Error) -> Error {
    error.0.pointer = None;
    if error.code() != Code::IncompatibleKeys {
        return error;
    }
    Code::IncompatibleKeys
        .because("The file's keys cannot be compared with the dataset's. Send them as the types that the dataset has.")
}

impl Engine {
    /// With less, the work spills.
    pub fn memory_for_keys(file: &KeyedFile, dataset: &Table) -> usize {
        let keys = LEAST_BYTES + BYTES_PER_KEY * file.table.rows() + FILE_COPIES * file.table.unpacked_bytes();
        keys as usize + Self::need_to_read(dataset).wanted
    }

    /// No client is waited for, so memory that is free may be used too.
    fn context_for_keys<'a>(&'a self, memory: usize, control: &'a Control) -> Context<'a> {
        Context {
            spare: Some(&self.pool),
            ..self.context(memory, control)
        }
    }

    /// One of the keys that the file has several times, as a line of CSV.
    pub fn repeated_key(&self, file: &KeyedFile, memory: usize, control: &Control) -> Result<Option<Vec<u8>>> {
        if file.table.rows() < 2 {
            return Ok(None);
        }
        let mut body = file.distinct_keys();
        body["having"] = json!("count(*) > 1");
        body["limit"] = json!(1);
        body["output"] = json!({"format": "csv", "header": false});
        let plan = file.bind(body, None)?;
        let mut line = Vec::new();
        let cx = self.context_for_keys(memory, control);
        let physical = self.physical(&plan, control.stop())?;
        let outcome = physical.run(cx, Targets::file(&mut line, u64::MAX))?;
        line.pop();
        Ok((outcome.delivered.rows > 0).then_some(line))
    }

    /// The dataset's table, in which the rows that have the file's keys are dead. It has the same files.
    pub fn without_keys(
        &self,
        dataset: &Snapshot,
        file: &KeyedFile,
        keys_repeat: bool,
        memory: usize,
        control: &Control,
    ) -> Result<Table> {
        // The dataset may repeat a key too, and then the pairs would grow with the product.
        let from = match keys_repeat {
            true => json!({"query": file.distinct_keys(), "as": "file"}),
            false => json!({"dataset": "file", "as": "file"}),
        };
        let pairs = file.by.left.iter().zip(&file.by.right);
        let on = Vec::from_iter(pairs.map(|(left, right)| json!({"left": left, "right": right})));
        let body = json!({"from": from, "joins": [{"dataset": "dataset", "as": "dataset", "on": on}],
            "select": [{"expr": "1", "as": "position"}], "keep_order": false});
        let mut plan = file.bind(body, Some(dataset))?;
        // A job cannot name the row numbers of a dataset that has a column called `_row`.
        plan.select[0].expr = Expr::row_number(1);
        if file.table.rows() <= MAX_LOOKUP_KEYS {
            plan.inputs[0].kind = InputKind::Rows;
        }

        let cx = self.context_for_keys(memory, control);
        let mut found = DeadRowsBuilder::default();
        self.physical(&plan, control.stop())?.for_each_batch(cx, |batch| {
            let numbers = batch.array(0).as_primitive::<Int64Type>().values();
            found.add(numbers.iter().map(|number| *number as u64 - 1));
        })?;
        let found = found.finish();

        let mut table = dataset.table.clone();
        let mut first_row = 0;
        for segment in &mut table.segments {
            let rows = first_row..first_row + segment.rows;
            first_row = rows.end;
            let dying = DeadRows::from_iter(found.within(rows.clone()).map(|row| row - rows.start));
            if !dying.is_empty() {
                *segment = without_rows(cx, &dataset.table.label, segment, &dying)?;
            }
        }
        Ok(table)
    }
}

/// `dying` has live positions. `label` is that of the segment's table.
fn without_rows(cx: Context, label: &str, segment: &Segment, dying: &DeadRows) -> Result<Segment> {
    let rows = segment.rows - dying.len();
    // Only a column that has both nulls and values must be read to learn which of them go.
    let is_mixed = |column: &usize| rows > 0 && (1..segment.rows).contains(&segment.nulls[*column]);
    let mixed = Vec::from_iter((0..segment.nulls.len()).filter(is_mixed));
    let mut nulls = Vec::from_iter(segment.nulls.iter().map(|nulls| rows.min(*nulls)));
    if !mixed.is_empty() {
        let table = Table {
            label: label.into(),
            ..Table::of(segment.clone())
        };
        for (column, lost) in mixed.iter().zip(count_nulls(cx, table, &mixed, dying)?) {
            nulls[*column] = segment.nulls[*column].saturating_sub(lost);
        }
    }
    let dead = &segment.dead;
    Ok(Segment {
        rows,
        dead: dead.with(dying.iter().map(|live| dead.stored_position(live))),
        nulls,
        ..segment.clone()
    })
}

/// For each of these columns, the nulls in the rows at these positions. It reads only the blocks that have them.
fn count_nulls(cx: Context, table: Table, columns: &[usize], rows: &DeadRows) -> Result<Vec<u64>> {
    let cx = cx.for_one_thread(0);
    let slot = |column: &usize| {
        let expr = Expr::column(0, *column, &table.columns[*column].ty);
        if expr.ty.spelled {
            Slot::text(&expr)
        } else {
            Slot::value(&expr)
        }
    };
    let slots = columns.iter().map(slot).chain([Slot::Value(Expr::row_number(0))]);
    let layout: Layout = slots.collect();
    let scan = Scan::new(Arc::new(table), layout);
    let has_any = |block: Range<u64>| rows.within(block).next().is_some();
    let count = |batch: Batch, push: Push<Vec<u64>>| {
        let first = batch.array(columns.len()).as_primitive::<Int64Type>().value(0) as u64 - 1;
        let own = rows.within(first..first + batch.rows() as u64);
        let own = Vec::from_iter(own.map(|row| (row - first) as usize));
        let of_column = |column: usize| {
            let nulls = batch.array(column).logical_nulls();
            nulls.map_or(0, |nulls| own.iter().filter(|row| nulls.is_null(**row)).count() as u64)
        };
        push((0..columns.len()).map(of_column).collect())
    };
    let mut totals = vec![0; columns.len()];
    pipeline::run(cx, &|consumer| scan.run(cx, &has_any, consumer), count, |counts| {
        for (total, count) in totals.iter_mut().zip(counts) {
            *total += count;
        }
        Ok(())
    })
    .map_err(Interrupt::into_error)?;
    Ok(totals)
}
