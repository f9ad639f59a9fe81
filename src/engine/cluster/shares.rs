//! Makes one result of the shares that the tasks have delivered.

use std::collections::HashSet;

use crate::engine::result::{self, SinkOutput};
use crate::formats::write::{MARKER, check_partitions};
use crate::model::dataset::Table;
use crate::model::job::ResultFile;
use crate::model::plan::Plan;
use crate::model::{Result, limits};
use crate::storage::Store;

/// It holds the files that it names. `shares` are in order.
pub fn add_up(mut shares: Vec<SinkOutput>, plan: &Plan, store: &Store, max_bytes: u64) -> Result<SinkOutput> {
    // A result without rows still has a file with its columns.
    if shares.iter().any(|share| share.rows > 0) {
        shares.retain(|share| share.rows > 0);
    } else {
        shares.truncate(1);
    }
    let mut all = SinkOutput::default();
    for share in shares {
        if all.rows < limits::PREVIEW_ROWS {
            append(&mut all.preview, share.preview);
        }
        append(&mut all.saved, share.saved);
        all.rows += share.rows;
        all.bytes += share.bytes;
        all.files.extend(share.files);
    }
    all.preview = all.saved.clone().or(all.preview);
    keep_last_of_each_path(&mut all.files);
    result::check_rows(plan, all.rows)?;
    result::check_bytes(all.bytes.max(all.saved.as_ref().map_or(0, Table::bytes)), max_bytes)?;
    let marker = format!("/{MARKER}");
    check_partitions(all.files.iter().filter(|file| file.path.ends_with(&marker)).count())?;
    let results = all.files.iter().filter_map(|file| Some(file.stored?.file));
    let hold = store
        .pins()
        .pin(results.chain(all.preview.iter().flat_map(Table::files)));
    all.holds.push(hold);
    Ok(all)
}

fn append(table: &mut Option<Table>, more: Option<Table>) {
    let Some(more) = more else { return };
    let table = table.get_or_insert_with(|| Table::without_rows(more.columns.clone()));
    for (column, added) in table.columns.iter_mut().zip(&more.columns) {
        column.ty.empty &= added.ty.empty;
    }
    table.segments.extend(more.segments);
}

/// Each task has marked the folders that it wrote to.
fn keep_last_of_each_path(files: &mut Vec<ResultFile>) {
    let mut seen = HashSet::new();
    files.reverse();
    files.retain(|file| seen.insert(file.path.clone()));
    files.reverse();
}
