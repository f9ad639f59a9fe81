//! Writes a result as a file, or as a folder of parts.
//!
//! A folder's `_SUCCESS` is removed first and written last, so it never stands over a part of a result. The parts are
//! named after the job, so an attempt that follows a crash writes the same files again, and none twice.

use std::collections::{HashMap, HashSet};
use std::io;
use std::ops::Range;

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::place::{ChunkReader, Entry, Place};
use crate::formats::read::{BLOCK_BYTES, folder_columns, refuse_table_formats};
use crate::formats::write::MARKER;
use crate::model::connection::{Location, SendMode};
use crate::model::error::quoted;
use crate::model::job::StoredResult;
use crate::model::{Code, Error, Result};
use crate::stop::Stop;
use crate::storage::Store;
use crate::storage::result::ResultReader;

/// A file of the result.
#[derive(Clone, Serialize, Deserialize)]
pub struct FileToSend {
    pub path: String,
    pub stored: StoredResult,
    /// Where it is in the stored result.
    pub range: Range<u64>,
}

impl FileToSend {
    fn bytes(&self) -> u64 {
        self.range.end - self.range.start
    }

    fn at(&self, path: String) -> Self {
        Self { path, ..self.clone() }
    }

    /// Its path is taken as one within the connection.
    pub fn put(&self, place: &dyn Place, store: &Store, stop: &Stop) -> Result<()> {
        let reader = ResultReader::open(store, self.stored)?;
        let chunk = |start: u64| {
            stop.check()?;
            reader.read(start..self.range.end.min(start + BLOCK_BYTES as u64))
        };
        let chunks = self.range.clone().step_by(BLOCK_BYTES).map(chunk);
        place.put(&self.path, self.bytes(), &mut ChunkReader::new(chunks))
    }
}

/// Has other processes [put](FileToSend::put) some files.
pub type PutElsewhere<'a> = &'a dyn Fn(&[FileToSend]) -> Result<()>;

pub struct Delivery<'a> {
    pub place: &'a dyn Place,
    pub location: &'a Location,
    pub mode: SendMode,
    pub is_partitioned: bool,
    /// The parts, and the markers of their partitions, with their paths within the folder.
    pub files: Vec<FileToSend>,
    pub store: &'a Store,
    pub stop: &'a Stop,
    pub put_elsewhere: Option<PutElsewhere<'a>>,
}

fn is_marker(path: &str) -> bool {
    path.rsplit('/').next() == Some(MARKER)
}

fn folder_of(path: &str) -> &str {
    &path[..path.rfind('/').map_or(0, |slash| slash + 1)]
}

fn taken(path: &str) -> Error {
    Code::NameTaken.because(format!(
        "{} exists already. Choose another path, or the mode replace.",
        quoted(path)
    ))
}

impl Delivery<'_> {
    /// Refuses a target that may not be written. It is asked once, before the first attempt writes anything.
    pub fn check(&self) -> Result<()> {
        match self.location {
            Location::File(path) if self.mode == SendMode::Create && self.place.find(path)?.is_some() => {
                Err(taken(path))
            }
            Location::Folder(folder) => {
                let existing = self.place.list(folder)?;
                refuse_table_formats(existing.iter().map(|file| file.path.as_str()))?;
                if self.mode == SendMode::Create && !existing.is_empty() {
                    return Err(taken(folder));
                }
                self.check_layout(folder, &existing)
            }
            _ => Ok(()),
        }
    }

    /// Parts that stay must lie in the same kind of folders as the new ones, or no reader could tell their columns.
    fn check_layout(&self, folder: &str, existing: &[Entry]) -> Result<()> {
        let layout = |path: &str| {
            Some(Vec::from_iter(
                folder_columns(path)?.into_iter().map(|column| column.name),
            ))
        };
        let Some(own) = self.files.iter().find_map(|file| layout(&file.path)) else {
            return Ok(());
        };
        let keeps_parts = self.mode == SendMode::Append || self.is_partitioned;
        let is_other = |file: &&Entry| {
            keeps_parts && file.bytes > 0 && layout(&file.path[folder.len()..]).is_some_and(|other| other != own)
        };
        match existing.iter().find(is_other) {
            None => Ok(()),
            Some(file) => Err(Code::SchemaMismatch.because(format!(
                "{} is partitioned in another way than the result. Give the same partition_by, or another path.",
                quoted(&file.path)
            ))),
        }
    }

    fn put(&self, file: &FileToSend) -> Result<()> {
        file.put(self.place, self.store, self.stop)
    }

    pub fn send(&self) -> Result<()> {
        match self.location {
            Location::File(path) => self.files.iter().try_for_each(|file| self.put(&file.at(path.clone()))),
            Location::Folder(folder) => self.send_folder(folder),
            Location::Table(_) => Err(Error::internal("a table is no file")),
        }
    }

    /// Has others put the parts, and then puts any that are not to be seen from here.
    fn put_with_others(&self, folder: &str, parts: &[FileToSend], put_elsewhere: PutElsewhere) -> Result<()> {
        put_elsewhere(parts)?;
        let listed = self.place.list(folder)?.into_iter();
        let sizes: HashMap<_, _> = listed.map(|file| (file.path, file.bytes)).collect();
        let mut missing = parts.iter().filter(|part| sizes.get(&part.path) != Some(&part.bytes()));
        missing.try_for_each(|part| self.put(part))
    }

    fn send_folder(&self, folder: &str) -> Result<()> {
        let full = |path: &str| format!("{folder}{path}");
        let parts = self.files.iter().filter(|file| !is_marker(&file.path));
        let parts = Vec::from_iter(parts.map(|part| part.at(full(&part.path))));
        let own: HashSet<_> = parts.iter().map(|part| part.path.clone()).collect();
        let mut markers =
            IndexSet::<_>::from_iter(parts.iter().map(|part| format!("{}{MARKER}", folder_of(&part.path))));
        markers.shift_remove(&full(MARKER));
        markers.insert(full(MARKER));
        let touched: HashSet<_> = own.iter().map(|path| folder_of(path)).collect();
        let existing = self.place.list(folder)?;
        let is_replaced = |path: &str| {
            self.mode == SendMode::Replace
                && !own.contains(path)
                && (!self.is_partitioned || touched.contains(folder_of(path)))
        };
        let is_affected = |path: &&str| {
            is_marker(path) && (is_replaced(path) || touched.contains(folder_of(path)) || *path == full(MARKER))
        };
        let old_markers = Vec::from_iter(existing.iter().map(|file| file.path.as_str()).filter(is_affected));

        old_markers.iter().try_for_each(|marker| self.place.remove(marker))?;
        if let Some(put_elsewhere) = self.put_elsewhere {
            // After a failure a part may still be on its way, so the folder stays without its markers.
            self.put_with_others(folder, &parts, put_elsewhere)?;
        } else if let Err(error) = parts.iter().try_for_each(|part| self.put(part)) {
            // With none of the old parts gone yet, the folder can be left as it was.
            let was_whole = !existing.iter().any(|file| own.contains(&file.path));
            if was_whole && own.iter().try_for_each(|path| self.place.remove(path)).is_ok() {
                _ = old_markers.iter().try_for_each(|marker| self.mark(marker));
            }
            return Err(error);
        }
        for old in existing.iter().filter(|file| is_replaced(&file.path)) {
            self.place.remove(&old.path)?;
        }
        markers.iter().try_for_each(|marker| self.mark(marker))
    }

    fn mark(&self, marker: &str) -> Result<()> {
        self.place.put(marker, 0, &mut io::empty())
    }
}
