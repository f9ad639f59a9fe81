//! The record of a write to a folder, which lies in that folder from before the first change until after the last.
//!
//! A write adds all of its parts before it removes one. So the journal and a listing tell which rows count: the old
//! ones until the first of their parts is gone, or where none is removed, until the journal is.

use std::collections::HashSet;
use std::io::{self, BufReader};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::place::{Entry, Place, UNFINISHED, failed};
use crate::model::error::quoted;
use crate::model::{Error, Result, names};

/// Readers pass over a name with a leading underscore.
pub const JOURNAL_FOLDER: &str = "_joind";
const GUARD: &[u8] =
    b"joind has not finished writing to this folder, so its parts are neither the old rows nor the new.\n";

/// Its paths are within its folder.
#[derive(Serialize, Deserialize)]
pub struct Journal {
    #[serde(skip)]
    pub folder: String,
    pub job: Uuid,
    /// By then the job's attempt has ended, whatever became of its server.
    pub expires_at: DateTime<Utc>,
    pub added: Vec<String>,
    pub removed: Vec<String>,
    /// Files that are named as parts and cannot be read, so that programs which know no journal refuse the folder.
    pub guards: Vec<String>,
    pub old_markers: Vec<String>,
    pub new_markers: Vec<String>,
}

/// The paths of a listing.
pub type Present<'a> = HashSet<&'a str>;

pub fn present(files: &[Entry]) -> Present<'_> {
    files.iter().map(|file| file.path.as_str()).collect()
}

/// Where `path` is a journal's, the folder that it is about.
pub fn journal_of(path: &str) -> Option<&str> {
    let (journals, name) = path.rsplit_once('/')?;
    names::as_id(name.strip_suffix(".json")?)?;
    journals
        .strip_suffix(JOURNAL_FOLDER)
        .filter(|folder| folder.is_empty() || folder.ends_with('/'))
}

impl Journal {
    /// The journals among `files`, but for those that have gone since they were listed.
    pub fn all(place: &dyn Place, files: &[Entry]) -> Result<Vec<Self>> {
        let mut journals = Vec::new();
        for file in files {
            let Some(folder) = journal_of(&file.path) else { continue };
            match Self::read(place, file, folder) {
                Ok(journal) => journals.push(journal),
                Err(error) if place.find(&file.path)?.is_some() => return Err(error),
                Err(_) => {}
            }
        }
        Ok(journals)
    }

    fn read(place: &dyn Place, file: &Entry, folder: &str) -> Result<Self> {
        let damaged = || {
            failed(format_args!(
                "{}, the record of an unfinished write, is damaged. Remove it, and the parts with its id",
                quoted(&file.path)
            ))
        };
        let read: serde_json::Result<Self> = serde_json::from_reader(BufReader::new(place.stream(file)?));
        let mut journal = read.map_err(|error| Error::inside(&io::Error::from(error)).unwrap_or_else(damaged))?;
        journal.folder = folder.into();
        let lists = [
            &journal.added,
            &journal.removed,
            &journal.guards,
            &journal.old_markers,
            &journal.new_markers,
        ];
        let leads_out = |path: &String| path.split('/').any(|step| step == "..");
        if journal.path() != file.path || lists.into_iter().flatten().any(leads_out) {
            return Err(damaged());
        }
        Ok(journal)
    }

    pub fn path(&self) -> String {
        format!("{}{JOURNAL_FOLDER}/{}.json", self.folder, self.job)
    }

    fn full(&self, paths: &[String]) -> Vec<String> {
        paths.iter().map(|path| format!("{}{path}", self.folder)).collect()
    }

    /// Those of `paths` that are there, and those that are not.
    fn found(&self, paths: &[String], present: &Present) -> (Vec<String>, Vec<String>) {
        self.full(paths)
            .into_iter()
            .partition(|path| present.contains(path.as_str()))
    }

    fn is_committed(&self, present: &Present) -> bool {
        let (_, not_added) = self.found(&self.added, present);
        let (_, gone) = self.found(&self.removed, present);
        not_added.is_empty() && !gone.is_empty()
    }

    /// The files that are no part of the folder's table.
    pub fn hidden(&self, present: &Present) -> Vec<String> {
        let mut hidden = match self.is_committed(present) {
            true => self.full(&self.removed),
            false => [self.full(&self.added), self.full(&self.new_markers)].concat(),
        };
        hidden.extend(self.full(&self.guards));
        hidden.push(self.path());
        hidden
    }

    /// After this, the parts may be added.
    pub fn begin(&self, place: &dyn Place, present: &Present) -> Result<()> {
        let text = serde_json::to_vec_pretty(self).map_err(Error::internal)?;
        put(place, &[self.path()], &text)?;
        self.remove_markers(place, present)?;
        put(place, &self.found(&self.guards, present).1, GUARD)
    }

    fn remove_markers(&self, place: &dyn Place, present: &Present) -> Result<()> {
        let mut markers = [self.old_markers.as_slice(), self.new_markers.as_slice()].concat();
        // The folder's own is the shortest, and goes first.
        markers.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
        markers.dedup();
        remove(place, &self.found(&markers, present).0)
    }

    /// Ends a write whose parts have all been added.
    pub fn commit(&self, place: &dyn Place) -> Result<()> {
        remove(place, &self.full(&self.removed))?;
        self.end(place, &self.new_markers)
    }

    fn end(&self, place: &dyn Place, markers: &[String]) -> Result<()> {
        remove(place, &self.full(&self.guards))?;
        put(place, &self.full(markers), b"")?;
        place.remove(&self.path())
    }

    /// Ends a write that was cut short, so that the folder holds just the rows that count. Returns whether those are
    /// the new ones.
    pub fn recover(&self, place: &dyn Place) -> Result<bool> {
        let files = place.list(&self.folder)?;
        let present = present(&files);
        let (added, not_added) = self.found(&self.added, &present);
        if !present.contains(self.path().as_str()) {
            return Ok(not_added.is_empty() && self.found(&self.removed, &present).0.is_empty());
        }
        if self.is_committed(&present) {
            return self.commit(place).map(|()| true);
        }
        if !added.is_empty() {
            self.remove_markers(place, &present)?;
            // A full disk takes no guard, and needs the parts gone all the more.
            _ = put(place, &self.found(&self.guards, &present).1, GUARD);
            remove(place, &added)?;
        }
        let job = self.job.to_string();
        for file in &files {
            if file.path.ends_with(UNFINISHED) && file.path.contains(&job) {
                place.remove(&file.path)?;
            }
        }
        self.end(place, &self.old_markers).map(|()| false)
    }
}

fn put(place: &dyn Place, paths: &[String], content: &[u8]) -> Result<()> {
    for path in paths {
        let mut rest = content;
        place.put(path, content.len() as u64, &mut rest)?;
    }
    Ok(())
}

fn remove(place: &dyn Place, paths: &[String]) -> Result<()> {
    paths.iter().try_for_each(|path| place.remove(path))
}
