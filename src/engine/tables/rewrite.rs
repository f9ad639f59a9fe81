//! Stores a table's rows anew: all in one segment, or without those that new rows replace. Both are small jobs.

use serde_json::{Value, json};

use crate::engine::Engine;
use crate::engine::exec::context::Control;
use crate::engine::result::{SinkOutput, Targets};
use crate::model::dataset::{BlockFormat, Segment, Snapshot, Table};
use crate::model::{Error, Result, request};
use crate::runtime::stop::Stop;
use crate::storage::FilePin;
use crate::storage::repack::repack;

/// What is left of a table once new rows have replaced some.
pub struct Remainder {
    pub table: Table,
    pub holds: Vec<FilePin>,
    /// The table had one row for each value of the columns that name its rows, and the new rows repeat a value.
    pub loses_uniqueness: bool,
}

/// Runs jobs on tables that are no datasets.
struct Runner<'a> {
    engine: &'a Engine,
    memory: usize,
    control: &'a Control,
}

impl Runner<'_> {
    /// `tables` are the job's inputs in order, whatever it calls them.
    fn run(&self, body: Value, tables: &[&Table], save: bool) -> Result<SinkOutput> {
        let inputs: Vec<_> = tables
            .iter()
            .map(|table| Snapshot::of_table(None, Table::clone(table)))
            .collect();
        let plan = crate::binder::bind(&request::typed(body)?, &inputs)?;
        let targets = Targets {
            file: None,
            part: Default::default(),
            allows_parts: false,
            preview: false,
            save,
            max_bytes: u64::MAX,
        };
        Ok(self.engine.run(&plan, self.memory, self.control, targets)?.delivered)
    }

    fn count(&self, body: Value, tables: &[&Table]) -> Result<u64> {
        Ok(self.run(body, tables, false)?.rows)
    }

    fn save(&self, body: Value, tables: &[&Table]) -> Result<(Table, Vec<FilePin>)> {
        let delivered = self.run(body, tables, true)?;
        Ok((
            delivered
                .saved
                .ok_or_else(|| Error::internal("a table was not saved"))?,
            delivered.holds,
        ))
    }
}

impl Engine {
    /// The live rows, as one segment.
    pub fn copy(&self, table: &Table, stop: &Stop) -> Result<(Segment, Vec<FilePin>)> {
        if let [segment] = &table.segments[..]
            && segment.format == BlockFormat::Packed
        {
            let (repacked, pin) = repack(&self.store, segment, stop).map_err(|error| table.blame(error))?;
            return Ok((repacked, vec![pin]));
        }
        let runner = Runner {
            engine: self,
            memory: Self::need_to_read(table).wanted,
            control: &Control::with_stop(stop),
        };
        let (mut copy, holds) = runner.save(json!({"from": "table"}), &[table])?;
        Ok((copy.segments.remove(0), holds))
    }

    /// `old` without the rows whose `by` columns hold values that a row of `new` has. Segments that have no such row
    /// are kept as they are.
    pub fn without_matching(
        &self,
        old: &Table,
        new: &Table,
        by: &[String],
        memory: usize,
        control: &Control,
    ) -> Result<Remainder> {
        let runner = Runner {
            engine: self,
            memory,
            control,
        };
        let distinct = json!({"from": "table", "select": by, "distinct": true, "keep_order": false});
        let (values, _held) = runner.save(distinct.clone(), &[new])?;
        let joins = |kind: &str| json!([{"dataset": "values", "type": kind, "on": by, "nulls_match": true}]);
        let mut kept = Vec::new();
        let mut holds = Vec::new();
        for segment in &old.segments {
            let tables = [&old.with_segments(vec![segment.clone()]), &values];
            let replaced_rows = runner.count(json!({"from": "old", "joins": joins("semi"), "select": by}), &tables)?;
            if replaced_rows == 0 {
                kept.push(segment.clone());
            } else if replaced_rows < segment.rows {
                let (rest, rest_holds) = runner.save(json!({"from": "old", "joins": joins("anti")}), &tables)?;
                kept.extend(rest.segments);
                holds.extend(rest_holds);
            }
        }
        let table = old.with_segments(kept);
        let may_have_been_unique = old.rows() > 1 && old.rows() - table.rows() <= values.rows();
        Ok(Remainder {
            loses_uniqueness: values.rows() < new.rows()
                && may_have_been_unique
                && runner.count(distinct, &[old])? == old.rows(),
            table,
            holds,
        })
    }
}
