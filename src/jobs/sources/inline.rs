//! The `rows` that come in a job's body.

use std::sync::Arc;

use serde_json::value::RawValue;

use super::TableSource;
use super::scan::{Scan, ScanRequest, Scanned};
use crate::files::Pinned;
use crate::formats::inline::InlineRows;
use crate::model::Result;
use crate::model::dataset::{BlockFormat, Snapshot, Table};
use crate::runtime::stop::Stop;
use crate::storage::segment::{self, SegmentWriter};
use crate::storage::{Durability, Store};

pub struct InlineSource {
    pub store: Arc<Store>,
    pub json: Arc<RawValue>,
    /// That of the input.
    pub pointer: String,
    /// Only a job that is stored or goes to a cluster needs it `Durable`.
    pub durability: Durability,
}

impl InlineSource {
    fn read(&self, stop: &Stop) -> Result<Pinned<Snapshot>> {
        let InlineRows {
            block,
            rows,
            columns,
            nulls,
        } = InlineRows::parse(self.json.get())?;
        let (segment, pin) = match self.durability {
            Durability::Transient => segment::in_memory(&self.store, block, rows, columns, nulls),
            Durability::Durable | Durability::Part => {
                let mut writer = SegmentWriter::new(&self.store, self.durability)?;
                writer.push(&block, rows)?;
                writer.publish(BlockFormat::Lines, columns, nulls, stop)?
            }
        };
        let snapshot = Snapshot {
            is_inline: true,
            ..Snapshot::of_table(None, Table::of(segment))
        };
        Ok(Pinned::new(snapshot, vec![pin]))
    }
}

impl TableSource for InlineSource {
    fn scan(self: Box<Self>, request: ScanRequest) -> Scan {
        Scan::blocking(move || {
            let table = self.read(&request.stop);
            let table = table.map_err(|error| error.at(format!("{}/rows", self.pointer)))?;
            Ok(Scanned::of(vec![Arc::new(table)]))
        })
    }
}
