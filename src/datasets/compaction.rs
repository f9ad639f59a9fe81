//! Merges the small segments that appends leave, and rewrites those with many dead rows, so that a dataset reads as
//! quickly as one that came whole.
//!
//! The merged segment is published first, and one transaction then puts it in the others' place. A crash between
//! the two leaves the dataset as it was. The rows, their order and the etag stay the same. Writes go on
//! meanwhile, and the rows that they replace or delete are dead in the merged segment too.

use std::ops::Range;
use std::time::Duration;

use super::Datasets;
use crate::catalog::Part;
use crate::engine::Engine;
use crate::files::Pinned;
use crate::formats::read::BLOCK_BYTES;
use crate::model::Result;
use crate::model::dataset::{Dataset, Segment, Table};
use crate::model::dead_rows::DeadRowsBuilder;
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
/// A segment is rewritten once one of this many of its rows is dead.
const DEAD_SHARE: u64 = 5;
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

fn is_worth_rewriting(segment: &Segment) -> bool {
    // Each write by key reads and stores the list of dead rows, and each rewrite the file. With the list held to the
    // root of the file's size, the two cost a write about the same.
    let has_long_list = segment.dead.words() as u64 > segment.bytes.isqrt() / 2;
    !segment.dead.is_empty() && (segment.dead.len() * DEAD_SHARE >= segment.stored_rows() || has_long_list)
}

/// `merged` has the rows that were live in `earlier`. Those that have died since, as `now` shows, die in it too.
fn caught_up(merged: Segment, earlier: &[Segment], now: Vec<Segment>) -> Segment {
    let mut dead = DeadRowsBuilder::default();
    let mut first_row = 0;
    for (earlier, now) in earlier.iter().zip(&now) {
        let died = now.dead.iter().filter(|stored| !earlier.dead.contains(*stored));
        dead.add(died.map(|stored| first_row + earlier.dead.live_position(stored)));
        first_row += earlier.rows;
    }
    let now = Table::without_rows(merged.columns.clone()).with_segments(now);
    Segment {
        rows: now.rows(),
        dead: dead.finish(),
        nulls: now.nulls(),
        ..merged
    }
}

impl Datasets {
    pub fn note_append(&self) {
        self.appended.notify_one();
    }

    pub(super) fn note_dead_rows(&self, workspace: &str, dataset: &Dataset) {
        self.thinned.lock().insert((workspace.into(), dataset.id.to_string()));
        self.note_append();
    }

    /// Runs until it is dropped.
    pub async fn keep_compact(&self) {
        let left_over = self.catalog.with_dead_rows().await.unwrap_or_default();
        self.thinned.lock().extend(left_over);
        loop {
            tokio::time::sleep(PAUSE).await;
            let mut due = self.catalog.fragmented(SMALL_BYTES, MIN_RUN).await.unwrap_or_default();
            let mut thinned = std::mem::take(&mut *self.thinned.lock());
            for (workspace, id, _) in due.iter().filter(|(.., part)| *part == Part::Rows) {
                thinned.remove(&(workspace.clone(), id.clone()));
            }
            due.extend(thinned.into_iter().map(|(workspace, id)| (workspace, id, Part::Rows)));
            for (workspace, id, part) in due {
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
        let table = &pinned.1;
        let sizes: Vec<_> = table.segments.iter().map(|segment| segment.bytes).collect();
        let mut runs = runs_to_merge(&sizes);
        for (position, segment) in table.segments.iter().enumerate() {
            if is_worth_rewriting(segment) && !runs.iter().any(|run| run.contains(&position)) {
                runs.push(position..position + 1);
            }
        }
        for run in runs {
            let old = table.with_segments(table.segments[run].to_vec());
            let merged = self.copy(old.clone()).await?;
            let segments = old.segments.len();
            if self.swap(workspace, id, part, old, merged.as_deref().cloned()).await? {
                tracing::debug!(dataset = id, segments, "segments merged");
                // The merged ones may be small enough to be merged in turn.
                self.note_append();
            }
        }
        Ok(())
    }

    /// Nothing where it has no live row.
    async fn copy(&self, table: Table) -> Result<Option<Pinned<Segment>>> {
        if table.rows() == 0 {
            return Ok(None);
        }
        let _grant = self.pool.grant(Engine::need_to_read(&table)).await;
        let engine = self.engine.clone();
        let stop = Stop::default();
        let _stop_on_drop = stop.on_drop();
        let (segment, pins) = off_thread(move || engine.copy(&table, &stop)).await?;
        Ok(Some(Pinned::new(segment, pins)))
    }

    /// Puts `merged` in the place of the segments of `old`. Returns false where the dataset no longer has those.
    async fn swap(&self, workspace: &str, id: &str, part: Part, old: Table, merged: Option<Segment>) -> Result<bool> {
        let _turn = self.wait_for_turn(workspace, id).await?;
        let Some((dataset, table)) = self.catalog.table(workspace, id, part).await? else {
            return Ok(false);
        };
        let files = Vec::from_iter(old.files());
        let from_first = table
            .segments
            .into_iter()
            .skip_while(|segment| segment.file != files[0]);
        let now = Vec::from_iter(from_first.take(files.len()));
        if !now.iter().map(|segment| segment.file).eq(old.files()) {
            return Ok(false);
        }
        let has_thinned = now.iter().zip(&old.segments).any(|(now, old)| now.rows < old.rows);
        let merged = match merged {
            Some(merged) if has_thinned => Some(off_thread(move || Ok(caught_up(merged, &old.segments, now))).await?),
            unchanged => unchanged,
        };
        let is_stored = self
            .catalog
            .merge_segments(&dataset, part, &files, merged.as_ref())
            .await?;
        if has_thinned {
            self.note_dead_rows(workspace, &dataset);
        }
        Ok(is_stored)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Its one column is null in the rows `null_rows`.
    fn segment(stored_rows: u64, dead: &[u64], null_rows: &[u64]) -> Segment {
        let nulls = null_rows.iter().filter(|row| !dead.contains(row)).count();
        let body = serde_json::json!({"file": uuid::Uuid::nil(), "layout": "lines", "bytes": 16 * stored_rows,
            "rows": stored_rows - dead.len() as u64, "columns": &Table::columns_of_rejects()[..1], "nulls": [nulls]});
        Segment {
            dead: dead.iter().copied().collect(),
            ..serde_json::from_value(body).unwrap()
        }
    }

    #[test]
    fn rows_that_die_during_a_merge_are_dead_in_the_merged_segment() {
        let earlier = [segment(5, &[1], &[1, 3]), segment(3, &[0], &[1])];
        let now = vec![segment(5, &[1, 3], &[1, 3]), segment(3, &[0, 2], &[1])];
        let merged = caught_up(segment(6, &[], &[2, 4]), &earlier, now);
        assert_eq!(Vec::from_iter(merged.dead.iter()), [2, 5]);
        assert_eq!((merged.rows, merged.nulls), (4, vec![1]));
    }

    #[test]
    fn a_segment_is_rewritten_for_many_dead_rows_or_a_long_list_of_them() {
        let with_dead = |count: u64, step: u64| {
            let dead = Vec::from_iter((0..count).map(|row| row * step));
            is_worth_rewriting(&segment(1_000_000, &dead, &[]))
        };
        assert!(!with_dead(0, 1) && !with_dead(1_000, 300) && !with_dead(100_000, 1));
        assert!(with_dead(3_000, 300) && with_dead(200_000, 1));
    }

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
