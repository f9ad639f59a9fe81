//! Work on one stored table: a page of its rows, and taking out the rows that new ones replace.

use uuid::Uuid;

use super::context::Stop;
use super::flow::{self, Drive};
use super::shape::Projection;
use super::terms::{Holds, Slot, Slots};
use super::{Control, Engine, Targets, scan};
use crate::formats::batch::Batch;
use crate::formats::lines::{self, Grid};
use crate::formats::output;
use crate::formats::write::json;
use crate::model::dataset::{Segment, Snapshot, Table};
use crate::model::plan::{Named, Source, Term};
use crate::model::spec::JobSpec;
use crate::model::{Error, Result, limits};
use crate::parallel::Emit;
use crate::storage::Hold;

impl Engine {
    pub fn need_to_read(_: &Table) -> crate::memory::Need {
        crate::memory::Need::exactly(1 << 20)
    }

    pub fn can_read(&self, table: &Table, column: usize, stop: &Stop) -> Result<bool> {
        let slots = Slots::from_iter([Slot { input: 0, holds: Holds::Value(column) }]);
        match self.with_context(stop, |cx| {
            flow::run(cx, &|drive| scan::scan_table(cx, table, &slots, &|_| true, drive), |_, _: Emit<()>| Ok(()), Ok)
        }) {
            Err(error) if error.code() == crate::model::Code::BadValue => Ok(false),
            read => read.map(|()| true),
        }
    }

    pub fn copy(&self, table: &Table, stop: &Stop) -> Result<(Segment, Vec<Hold>)> {
        let plan = super::bind(&JobSpec::reading("table"), &[Snapshot::of_table(None, table.clone())])?;
        let targets = Targets { file: None, id: Uuid::nil(), preview: false, save: true, max_bytes: u64::MAX };
        let delivered = self.run(&plan, 1 << 20, &Control::with_stop(stop), targets)?.delivered;
        Ok((delivered.saved.unwrap_or_default().segments.remove(0), delivered.holds))
    }

    /// Up to `limit` rows from `offset` on, and fewer where they would pass the size of a page.
    pub fn page(&self, table: &Table, rows: std::ops::Range<u64>, stop: &Stop, out: Emit<String>) -> Result<()> {
        let (offset, limit) = (rows.start, rows.end - rows.start);
        let field = |(column, own): (usize, &crate::model::Column)| Named {
            name: String::new(),
            term: Term { source: Source::Field { input: 0, column }, ty: own.ty.clone() },
        };
        let projection =
            Projection::new(&table.columns.iter().enumerate().map(field).collect::<Vec<_>>(), &[], &Stop::default())?;
        let mut slots = Slots::from_iter([Slot { input: 0, holds: Holds::Row }]);
        projection.needs(&mut slots);
        let (end, mut rows, mut bytes) = (offset.saturating_add(limit), Vec::new(), 0);
        let spell = |batch: Batch, emit: Emit<String>| {
            let first = arrow::array::AsArray::as_primitive::<arrow::datatypes::Int64Type>(batch.parts[0].array())
                .value(0) as u64
                - 1;
            let skipped = offset.saturating_sub(first) as usize;
            let wanted = batch.slice(skipped, (end - first).min(batch.rows as u64) as usize - skipped);
            let text = output::to_lines(&projection.apply(&slots, &wanted)?)?;
            let grid = Grid::new(&text, wanted.rows)?;
            let cells = |row| {
                table
                    .columns
                    .iter()
                    .enumerate()
                    .map(|(n, column)| (lines::text(grid.cell(row, n)), column.ty.kind()))
                    .collect::<Vec<_>>()
            };
            (0..grid.rows).try_for_each(|row| emit(json::array(cells(row).into_iter())))
        };
        self.with_context(stop, |cx| {
            let blocks = |drive: Drive| {
                scan::scan_table(cx, table, &slots, &|rows| rows.start < end && offset < rows.end && limit > 0, drive)
            };
            flow::run_while(cx, &blocks, spell, |row| {
                bytes += row.len();
                let fits = rows.is_empty() || bytes <= limits::RECORD_BYTES;
                rows.extend(fits.then_some(row));
                Ok(fits)
            })
        })?;
        rows.into_iter().try_for_each(out)
    }

    /// `old` without the rows whose `by` columns hold values that a row of `new` has. Segments that have no
    /// such row are kept as they are.
    pub fn without_matching(
        &self,
        old: &Table,
        new: &Table,
        by: &[String],
        memory: usize,
        control: &Control,
    ) -> Result<(Table, Vec<Hold>)> {
        let run = |spec: serde_json::Value, tables: &[&Table], save: bool| {
            let spec: JobSpec = serde_json::from_value(spec).map_err(Error::internal)?;
            let datasets: Vec<_> = tables.iter().map(|table| Snapshot::of_table(None, (*table).clone())).collect();
            let targets = Targets { file: None, id: Uuid::nil(), preview: false, save, max_bytes: u64::MAX };
            self.run(&super::bind(&spec, &datasets)?, memory, control, targets).map(|outcome| outcome.delivered)
        };
        let values =
            run(serde_json::json!({"from": "new", "select": by, "distinct": true, "keep_order": false}), &[new], true)?;
        let join = |kind: &str| serde_json::json!([{"dataset": "new", "type": kind, "on": by, "nulls_match": true}]);
        let (mut kept, mut holds) = (old.with_segments(Vec::new()), Vec::new());
        for segment in &old.segments {
            let tables = [&old.with_segments(vec![segment.clone()]), values.saved.as_ref().unwrap_or(new)];
            match run(serde_json::json!({"from": "old", "joins": join("semi"), "select": by}), &tables, false)?.rows {
                0 => kept.segments.push(segment.clone()),
                all if all == segment.rows => {}
                _ => {
                    let rest = run(serde_json::json!({"from": "old", "joins": join("anti")}), &tables, true)?;
                    kept.segments.extend(rest.saved.into_iter().flat_map(|table| table.segments));
                    holds.extend(rest.holds);
                }
            }
        }
        Ok((kept, holds))
    }
}
