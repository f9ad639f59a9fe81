//! Merges the small segments that appends leave, so that a dataset reads as quickly as one that came whole.
//!
//! The merged segment is published first, and one transaction then puts it in the others' place. A crash between
//! the two leaves the dataset as it was. The rows, their order and the etag stay the same.

use std::ops::Range;
use std::time::Duration;

use super::Datasets;
use crate::catalog::Part;
use crate::engine::Engine;
use crate::formats::read::BLOCK_BYTES;
use crate::model::Result;
use crate::runtime::parallel::off_thread;
use crate::runtime::stop::Stop;

/// A segment of a few blocks costs little more to open than to read.
const SMALL_BYTES: u64 = 4 * BLOCK_BYTES as u64;
/// Fewer are not worth a merge.
const MIN_RUN: usize = 4;
/// One merge opens no more files than this, and so ends soon.
const MAX_RUN: usize = 512;
/// A segment is written again only along with others that add at least one part in this many to it. So each row
/// is rewritten a few times, and not with every merge.
const MIN_GROWTH_SHARE: u64 = 4;
/// A burst of appends is merged at once.
const PAUSE: Duration = Duration::from_millis(500);

/// The positions of adjacent segments that are to become one, given the size of each segment.
fn runs_to_merge(sizes: &[u64]) -> Vec<Range<usize>> {
    let mut runs = Vec::new();
    let mut end = sizes.len();
    while end > 0 {
        let mut start = end - 1;
        let mut bytes = sizes[start];
        while start > 0 && sizes[end - 1] < SMALL_BYTES && end - start < MAX_RUN {
            let earlier = sizes[start - 1];
            // Below a page, a size makes no difference to the cost of writing.
            if earlier >= SMALL_BYTES || earlier > (bytes * MIN_GROWTH_SHARE).max(4096) {
                break;
            }
            bytes += earlier;
            start -= 1;
        }
        if end - start >= MIN_RUN {
            runs.push(start..end);
            end = start;
        } else {
            end -= 1;
        }
    }
    runs
}

impl Datasets {
    pub fn note_append(&self) {
        self.appended.notify_one();
    }

    /// Runs until it is dropped.
    pub async fn keep_compact(&self) {
        loop {
            tokio::time::sleep(PAUSE).await;
            for (workspace, id, part) in self.catalog.fragmented(SMALL_BYTES, MIN_RUN).await.unwrap_or_default() {
                if let Err(error) = self.compact(&workspace, &id, part).await {
                    tracing::warn!(%error, dataset = id, "segments could not be merged");
                }
            }
            self.appended.notified().await;
        }
    }

    async fn compact(&self, workspace: &str, id: &str, part: Part) -> Result<()> {
        let Some(pinned) = self.find_table(workspace, id, part).await? else {
            return Ok(());
        };
        let (dataset, table) = &*pinned;
        let sizes: Vec<_> = table.segments.iter().map(|segment| segment.bytes).collect();
        for run in runs_to_merge(&sizes) {
            let small = table.with_segments(table.segments[run].to_vec());
            let old: Vec<_> = small.files().collect();
            let _grant = self.pool.grant(Engine::need_to_read(&small)).await;
            let engine = self.engine.clone();
            let (merged, _pin) = off_thread(move || engine.copy(&small, &Stop::default())).await?;
            if self.catalog.merge_segments(dataset.id, part, &old, &merged).await? {
                tracing::debug!(dataset = id, segments = old.len(), "segments merged");
                // The merged ones may be small enough to be merged in turn.
                self.note_append();
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_segments_stay_and_part_the_runs() {
        let sizes = [9, 9, 9, 9, SMALL_BYTES, 9, 9, 9, SMALL_BYTES, 90_000, 9, 9, 9, 9, 9];
        assert_eq!(runs_to_merge(&sizes), [10..15, 0..4]);
    }

    #[test]
    fn a_long_series_of_appends_keeps_few_segments_and_rewrites_little() {
        for size in [10, 300, 20_000, 400_000] {
            let mut sizes = Vec::new();
            let mut rewritten = 0;
            for _ in 0..5_000 {
                sizes.push(size);
                while let Some(run) = runs_to_merge(&sizes).into_iter().next() {
                    let merged: u64 = sizes[run.clone()].iter().sum();
                    rewritten += merged;
                    sizes.splice(run, [merged]);
                }
            }
            assert!(
                sizes.iter().filter(|size| **size < SMALL_BYTES).count() <= 12,
                "{size}: {sizes:?}"
            );
            assert!(rewritten / 5_000 < 20 * size + 4096, "{size}: {rewritten}");
        }
    }
}
