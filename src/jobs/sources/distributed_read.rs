//! Has a cluster's executors read a table's files, a piece each: some files, or some row groups of a Parquet file.
//!
//! Each piece gets its types from its own rows. Where the pieces agree, they are the table that one reader would have
//! made of all rows. Where they may not be, one task reads all files again.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::table_files::TableFiles;
use crate::connections::Entry;
use crate::datasets::Ingested;
use crate::engine::remote::{RemoteTaskKind, RemoteTasks};
use crate::engine::{Engine, MAX_TASKS};
use crate::files::Pinned;
use crate::formats::batch;
use crate::model::dataset::Table;
use crate::model::projection::Projection;
use crate::model::read_options::{InputFormat, ReadOptions};
use crate::model::{Code, Error, Result, Type, Warning, WarningCode};
use crate::runtime::stop::Stop;

/// Files are mostly compressed, so a piece has this many times fewer bytes than a task scans.
const COMPRESSION: u64 = 4;

/// What holds for all pieces.
#[derive(Serialize, Deserialize)]
pub struct ReadOrder {
    /// It has no files.
    pub table: TableFiles,
    pub options: Vec<(String, String)>,
    pub projection: Option<Projection>,
    pub max_bytes: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Piece {
    pub files: Vec<Entry>,
    pub split: Option<Range<u64>>,
}

pub struct DistributedRead {
    pub engine: Arc<Engine>,
    /// The connection's.
    pub url: String,
    pub files: TableFiles,
    pub options: ReadOptions,
    pub task_bytes: u64,
    pub max_bytes: u64,
    pub stop: Stop,
}

fn pieces(files: &[Entry], piece_bytes: u64) -> Vec<Piece> {
    let mut pieces = Vec::new();
    for run in batch::runs(files.iter().map(|file| file.bytes as usize), piece_bytes as usize) {
        let piece = |split| Piece {
            files: files[run.clone()].to_vec(),
            split,
        };
        let first = &files[run.start];
        let count = first.bytes.div_ceil(piece_bytes);
        if count > 1 && first.path.to_lowercase().ends_with(".parquet") {
            let start = |split: u64| {
                if split == count {
                    u64::MAX
                } else {
                    first.bytes / count * split
                }
            };
            pieces.extend((0..count).map(|split| piece(Some(start(split)..start(split + 1)))));
        } else {
            pieces.push(piece(None));
        }
    }
    pieces
}

impl DistributedRead {
    pub fn run(&self) -> Result<Pinned<Ingested>> {
        // Two pieces that follow each other have more than one piece's bytes.
        let piece_bytes = (self.task_bytes / COMPRESSION).max(2 * self.files.bytes() / (MAX_TASKS as u64 - 1) + 1);
        let pieces = pieces(&self.files.files, piece_bytes);
        if pieces.len() > 1 && self.options.expect_rows.is_none() {
            match self.read(&pieces) {
                Ok(Some(table)) => return Ok(table),
                Ok(None) => {}
                // Such a fault may be one of a piece that is read without the others.
                Err(error) if !is_of_the_surroundings(&error) => self.stop.check()?,
                Err(error) => return Err(error),
            }
            tracing::info!("the pieces of a table disagree, and one task reads them all");
        }
        let whole = Piece {
            files: self.files.files.clone(),
            split: None,
        };
        self.read(&[whole])?.ok_or_else(|| Error::internal("no table was read"))
    }

    /// Nothing where they disagree.
    fn read(&self, pieces: &[Piece]) -> Result<Option<Pinned<Ingested>>> {
        let order = ReadOrder {
            table: TableFiles {
                files: Vec::new(),
                ..self.files.clone()
            },
            options: self.options.given.clone(),
            projection: self.options.projection.clone(),
            max_bytes: self.max_bytes,
        };
        let remote_tasks = RemoteTasks {
            kind: RemoteTaskKind::Read,
            shared: json!(order),
            items: pieces.iter().map(|piece| json!(piece)).collect(),
        };
        let (answers, pin) = self.engine.run_remote_tasks(remote_tasks, &self.url, &self.stop)?;
        let mut all = None::<Ingested>;
        for (piece, answer) in pieces.iter().zip(answers) {
            let read: Ingested = serde_json::from_value(answer).map_err(Error::internal)?;
            let can_be_split = read.read.format == Some(InputFormat::Parquet) && read.read.compression.is_none();
            all = match all {
                _ if piece.split.is_some() && !can_be_split => None,
                None => Some(read),
                Some(before) => joined(before, read),
            };
            if all.is_none() {
                return Ok(None);
            }
        }
        if all
            .as_ref()
            .is_some_and(|all| all.table.unpacked_bytes() > self.max_bytes)
        {
            return Err(Error::upload_too_large(self.max_bytes));
        }
        Ok(all.map(|all| Pinned::new(all, vec![pin])))
    }
}

fn is_of_the_surroundings(error: &Error) -> bool {
    matches!(
        error.code(),
        Code::Unavailable | Code::ConnectionFailed | Code::StorageFull | Code::TooLarge
    )
}

/// What a piece's warnings are about. Nothing where one counts rows, or hangs on which rows were read together.
fn subjects(warnings: &[Warning]) -> Option<Vec<(WarningCode, Option<String>)>> {
    let subject = |warning: &Warning| {
        let holds_for_all = matches!(warning.code, WarningCode::HeaderGuessed | WarningCode::Converted);
        holds_for_all.then(|| (warning.code, warning.column.clone()))
    };
    let of_rows = warnings.iter().filter(|warning| warning.code != WarningCode::NoRows);
    of_rows.map(subject).collect()
}

/// The type that one reader would give the values of both. Nothing where that is not certain.
fn joined_type(before: &Type, later: &Type) -> Option<Type> {
    let are_exact = before.exact_digits().is_some() && later.exact_digits().is_some();
    let is_certain = match (before.spelled, later.spelled) {
        (true, true) => before.empty || later.empty || are_exact || before.kind() == later.kind(),
        (false, false) => before.data == later.data || are_exact && !before.empty && !later.empty,
        _ => false,
    };
    is_certain.then(|| before.widen(later)).flatten()
}

fn joined(mut before: Ingested, later: Ingested) -> Option<Ingested> {
    before.conventions.add(&later.conventions);
    let agree = before.read == later.read
        && before.table.names().eq(later.table.names())
        && !before.conventions.has_mixed()
        && subjects(&before.warnings)? == subjects(&later.warnings)?;
    if !agree {
        return None;
    }
    before.folder_names.add(later.folder_names);
    let Table { columns, segments, .. } = later.table;
    for (column, later) in before.table.columns.iter_mut().zip(columns) {
        column.ty = joined_type(&column.ty, &later.ty)?;
    }
    if segments.iter().any(|segment| segment.rows > 0) {
        before.warnings.retain(|warning| warning.code != WarningCode::NoRows);
        before.table.segments.extend(segments);
    }
    Some(before)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_cover_each_file_once_and_are_no_more_than_a_stage_has_tasks() {
        let mut rng = fastrand::Rng::with_seed(3);
        for count in [1, 5, 3000, 20_000] {
            let file = |number| Entry {
                path: format!("{number}.{}", if rng.bool() { "parquet" } else { "csv" }),
                bytes: rng.u64(1..1 << rng.clone().u32(1..34)),
                version: None,
            };
            let files = Vec::from_iter((0..count).map(file));
            let bytes: u64 = files.iter().map(|file| file.bytes).sum();
            let pieces = pieces(&files, 2 * bytes / (MAX_TASKS as u64 - 1) + 1);
            assert!(pieces.len() <= MAX_TASKS);
            let mut covered = Vec::new();
            let mut next_byte = 0;
            for Piece { files, split } in pieces {
                let split = split.unwrap_or(0..u64::MAX);
                assert_eq!(split.start, next_byte);
                next_byte = if split.end == u64::MAX { 0 } else { split.end };
                covered.extend(files.into_iter().filter(|_| next_byte == 0).map(|file| file.path));
            }
            assert!(covered.iter().eq(files.iter().map(|file| &file.path)));
        }
    }
}
