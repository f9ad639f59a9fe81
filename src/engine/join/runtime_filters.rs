//! Makes filters of a build side's keys, by which scans drop the rows that would find no match.

use std::sync::Arc;

use super::table::BuildTable;
use crate::engine::exec::pipeline::Flow;
use crate::engine::exec::reservation::Reservation;
use crate::engine::keys::{KeyFilter, RuntimeFilter};

/// A filter is worth making where its scans have so many rows for each key.
pub const LEAST_ROWS_PER_KEY: u64 = 2;

/// One part of a join's key, on one side.
pub struct FilterSource {
    /// The position of its values among that side's vectors.
    pub values: usize,
    pub filter: Arc<RuntimeFilter>,
    /// Of the tables that it filters.
    pub scanned_rows: u64,
}

/// Runs `probe` with those filters set that are worth making and fit in `memory`. They hold for this table alone.
pub fn with_filters(
    sources: &[FilterSource],
    table: &BuildTable,
    memory: &mut Reservation,
    probe: impl FnOnce() -> Flow,
) -> Flow {
    let keys = table.rows().rows();
    for source in sources {
        if keys as u64 * LEAST_ROWS_PER_KEY <= source.scanned_rows && memory.try_grow(KeyFilter::most_bytes(keys)) {
            let filter = KeyFilter::of(table.rows().array(source.values))?;
            source.filter.set(Some(filter));
        }
    }
    let probed = probe();
    for source in sources {
        source.filter.set(None);
    }
    probed
}
