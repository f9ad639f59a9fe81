//! The unit of a union's timestamps. 64 bits of nanoseconds end in 2262, so only the rows tell whether they will do.

use arrow::datatypes::{DataType, TimeUnit};

use crate::engine::Engine;
use crate::model::dataset::Snapshot;
use crate::model::{Column, Kind, Result, column, names};
use crate::runtime::stop::Stop;

fn has_nanoseconds(column: &Column) -> bool {
    matches!(column.ty.data, DataType::Timestamp(TimeUnit::Nanosecond, _)) && !column.ty.empty
}

/// The part and the position of each coarser column that meets one of nanoseconds, with that one.
pub fn coarser_times(parts: &[Snapshot]) -> Vec<(usize, usize, Column)> {
    let columns = parts.iter().flat_map(|part| &part.table.columns);
    let mut fine = std::collections::HashMap::new();
    for column in columns.filter(|column| parts.len() > 1 && has_nanoseconds(column)) {
        fine.entry(names::loosely(&column.name)).or_insert(column);
    }
    let mut coarser = Vec::new();
    for (part, snapshot) in parts.iter().enumerate().filter(|_| !fine.is_empty()) {
        for (position, column) in snapshot.table.columns.iter().enumerate() {
            let is_coarser = matches!(column.ty.kind(), Kind::Date | Kind::Timestamp | Kind::Timestamptz)
                && !has_nanoseconds(column);
            let met = fine.get(&names::loosely(&column.name)).filter(|_| is_coarser);
            coarser.extend(met.map(|fine| (part, position, Column::clone(fine))));
        }
    }
    coarser
}

impl Engine {
    /// Gives a column microseconds in all parts, where one of them has times that nanoseconds cannot count.
    pub fn fit_union_times(&self, parts: &mut [Snapshot], stop: &Stop) -> Result<()> {
        for (part, position, fine) in coarser_times(parts) {
            let mut table = parts[part].table.clone();
            table.columns[position].ty.data = fine.ty.data;
            if self.can_read(&table, position, stop)? {
                continue;
            }
            let columns = parts.iter_mut().flat_map(|part| &mut part.table.columns);
            for namesake in columns.filter(|own| names::loosely(&own.name) == names::loosely(&fine.name)) {
                namesake.ty.data = column::without_nanoseconds(&namesake.ty.data);
            }
        }
        Ok(())
    }
}
