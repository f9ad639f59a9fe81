//! Makes one batch of the few rows that filters leave of several blocks, since each later step has a cost for each batch.

use crate::engine::exec::pipeline::{BATCH_BYTES, Flow, Push};
use crate::formats::batch::Batch;
use crate::model::Result;

/// What a row is taken to add to a batch, however narrow it is.
const LEAST_ROW_BYTES: usize = 8;

/// Pushes the rows in their order. It makes no batch larger than [`BATCH_BYTES`].
pub fn coalesce(batches: impl Iterator<Item = Result<Batch>>, push: Push) -> Flow {
    let mut pending = Vec::new();
    let mut pending_bytes = 0;
    for batch in batches {
        let batch = batch?;
        let bytes = batch.bytes().max(batch.rows() * LEAST_ROW_BYTES);
        if !pending.is_empty() && pending_bytes + bytes > BATCH_BYTES {
            push(Batch::concat(std::mem::take(&mut pending))?)?;
            pending_bytes = 0;
        }
        pending.push(batch);
        pending_bytes += bytes;
    }
    if pending.is_empty() {
        return Ok(());
    }
    push(Batch::concat(pending)?)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::Int64Array;

    use super::*;

    #[test]
    fn small_batches_become_one_and_large_ones_stay_apart() {
        let full = BATCH_BYTES / size_of::<i64>();
        let batch = |rows: usize| Ok(Batch::new(Vec::new(), rows).with(Arc::new(Int64Array::from_value(7, rows))));
        let mut sizes = Vec::new();
        let ran = coalesce([3, 4, full, 5, 6].into_iter().map(batch), &mut |batch: Batch| {
            sizes.push(batch.rows());
            Ok(())
        });
        assert!(ran.is_ok());
        assert_eq!(sizes, [7, full, 11]);
    }
}
