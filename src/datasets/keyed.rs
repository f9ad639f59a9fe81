//! Writes by key. The rows that have a file's keys become dead, and an upsert then appends the file.

use serde::Serialize;

use super::Datasets;
use super::ingest::Ingested;
use crate::catalog::SegmentChange;
use crate::engine::{Control, Engine, KeyedFile};
use crate::model::dataset::{Dataset, Snapshot, Table};
use crate::model::error::{counted, quoted};
use crate::model::side::Sides;
use crate::model::{Code, Result, Warning, names};
use crate::runtime::memory::Need;
use crate::runtime::parallel::off_thread;
use crate::runtime::stop::Stop;

/// One write takes at most one part in this many of the pool, so that uploads and pages go on beside it.
const POOL_SHARE: usize = 2;

#[derive(Clone, Copy, PartialEq, Serialize)]
pub enum KeyedMode {
    Upsert,
    Delete,
}

#[derive(Serialize)]
pub struct ByKey {
    pub mode: KeyedMode,
    /// Each is a column's name, or several with commas between them.
    pub by: Vec<String>,
}

impl ByKey {
    /// The key's columns, as the dataset spells them.
    pub(super) fn columns(&self, dataset: &Dataset) -> Result<Vec<String>> {
        let known = dataset.columns.iter().map(|column| column.name.as_str());
        let mut columns = Vec::new();
        for given in &self.by {
            let parts = match known.clone().any(|name| name == given.as_str()) {
                true => vec![given.as_str()],
                false => given.split(',').map(str::trim).collect(),
            };
            for part in parts {
                let name = &dataset.columns[names::require(part, known.clone(), "the dataset")?].name;
                if !columns.contains(name) {
                    columns.push(name.clone());
                }
            }
        }
        Ok(columns)
    }

    /// Refuses a file in which a row has no key.
    pub(super) fn find_in(&self, file: &Table, dataset: &Dataset) -> Result<KeyedFile> {
        let right = self.columns(dataset)?;
        let nulls = file.nulls();
        let mut left = Vec::new();
        for name in &right {
            let column = names::require(name, file.names(), "the file")?;
            if nulls[column] > 0 {
                return Err(Code::ExpectationFailed.because(format!(
                    "The key {} is null in {} of the file. Give each row its key, or leave those rows out.",
                    quoted(name),
                    counted(nulls[column], ["row", "rows"])
                )));
            }
            left.push(file.columns[column].name.clone());
        }
        Ok(KeyedFile {
            table: file.clone(),
            by: Sides { left, right },
        })
    }
}

impl Datasets {
    /// The dataset's next version, and what becomes of its segments. `warnings` gets those of types that were widened.
    pub(super) async fn work_out_by_key(
        &self,
        workspace: &str,
        reference: &str,
        key: &ByKey,
        ingested: &Ingested,
        warnings: &mut Vec<Warning>,
    ) -> Result<(Dataset, SegmentChange)> {
        let Some(stored) = self.review(workspace, reference).await? else {
            return Err(self.missing(workspace, reference, Code::NotFound).await);
        };
        let (before, table) = &*stored;
        let file = key.find_in(&ingested.table, before)?;
        let (added, widened) = match key.mode {
            KeyedMode::Upsert => {
                self.fit_to(workspace, before, &ingested.table, ingested.new_columns)
                    .await?
            }
            KeyedMode::Delete => (Table::without_rows(before.columns.clone()), Vec::new()),
        };
        warnings.extend(widened);
        let snapshot = Snapshot::of(before.clone(), table.clone());
        let kept = self.without_keys(snapshot, file, key.mode).await?;
        if key.mode == KeyedMode::Upsert
            && let Some(name) = table.column_losing_values(&kept, &added)
        {
            return Err(Code::SchemaMismatch.because(format!(
                "The file lacks the column {}, so the rows that it replaces would lose their values there. Send whole \
                 rows. To drop those values, add the column with empty cells.",
                quoted(name)
            )));
        }
        let changed = kept.segments.iter().zip(&table.segments);
        let changed = changed.filter(|(now, earlier)| now.rows < earlier.rows);
        let thinned = Vec::from_iter(changed.map(|(now, _)| now.clone()));
        let dataset = if thinned.is_empty() {
            before.clone().followed_by(&added)
        } else {
            let all = added.with_segments([kept.segments, added.segments.clone()].concat());
            before.clone().refilled(&all)
        };
        let segments = SegmentChange {
            thinned,
            rows: added.segments,
            ..SegmentChange::default()
        };
        Ok((dataset, segments))
    }

    async fn without_keys(&self, dataset: Snapshot, file: KeyedFile, mode: KeyedMode) -> Result<Table> {
        let reading = [&dataset.table, &file.table].map(|table| Engine::need_to_read(table).wanted);
        let most = (self.pool.largest_grant() / POOL_SHARE).max(reading[0] + reading[1]);
        let need = Need::exactly(Engine::memory_for_keys(&file, &dataset.table).min(most));
        let grant = self.pool.grant(need).await;
        let engine = self.engine.clone();
        let stop = Stop::default();
        let _stop_on_drop = stop.on_drop();
        off_thread(move || {
            let control = Control::with_stop(&stop);
            match engine.repeated_key(&file, grant.bytes(), &control)? {
                Some(repeated) if mode == KeyedMode::Upsert => Err(Code::ExpectationFailed.because(format!(
                    "The file has several rows with {} for {}. Leave one row for each key, or add a column to by.",
                    quoted(repeated),
                    names::list(file.by.left.iter().map(String::as_str))
                ))),
                repeated => engine.without_keys(&dataset, &file, repeated.is_some(), grant.bytes(), &control),
            }
        })
        .await
    }
}
