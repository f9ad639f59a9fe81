//! Writes a result as a file, or as a folder of parts.
//!
//! A folder is written under a [journal](Journal). Its `_SUCCESS` is removed first and written last, so it never stands
//! over a part of a result. The parts are named after the job, so an attempt that follows a crash adds those that are
//! missing, and none twice.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::journal::{self, Journal, Present};
use super::listing::{Listing, file_name, folder_of, refuse_writing_to_tables};
use super::place::{ChunkReader, Entry, Place, UNFINISHED, failed};
use super::target::{Target, is_typed};
use crate::formats::read::{BLOCK_BYTES, PartSchema};
use crate::formats::write::MARKER;
use crate::model::connection::{Location, SendMode};
use crate::model::error::quoted;
use crate::model::job::{ColumnInfo, StoredResult};
use crate::model::output::OutputSpec;
use crate::model::{Code, Error, Result};
use crate::runtime::stop::Stop;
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

/// What a [`FileSink`] asks of its job.
pub trait Sender {
    /// Whether a job is this server's, and cannot be writing to the connection now.
    fn is_idle(&self, job: Uuid) -> Result<bool>;

    /// Comes before the step from which the new rows count.
    fn before_commit(&self) -> Result<()>;

    /// The place, for what must be tried although the job has been stopped.
    fn unstoppable_place(&self) -> Result<Arc<dyn Place>>;
}

/// One attempt to write a result to a file or a folder.
pub struct FileSink<'a> {
    pub place: &'a dyn Place,
    pub location: &'a Location,
    pub mode: SendMode,
    pub job: Uuid,
    /// An earlier attempt may have written to the target.
    pub is_resumed: bool,
    /// When this attempt is stopped at the latest.
    pub expires_at: DateTime<Utc>,
    pub output: &'a OutputSpec,
    pub columns: &'a [ColumnInfo],
    /// The parts, and the markers of their partitions, with their paths within the folder.
    pub files: Vec<FileToSend>,
    pub store: &'a Store,
    pub stop: &'a Stop,
    pub sender: &'a dyn Sender,
    pub put_elsewhere: Option<PutElsewhere<'a>>,
}

fn is_marker(path: &str) -> bool {
    file_name(path) == MARKER
}

/// Those of the folders that these files are in. The outermost folder's comes last.
fn markers<'a>(paths: impl Iterator<Item = &'a String>) -> Vec<String> {
    let mut markers: IndexSet<String> = paths.map(|path| format!("{}{MARKER}", folder_of(path))).collect();
    markers.shift_remove(MARKER);
    markers.insert(MARKER.into());
    markers.into_iter().collect()
}

fn taken(path: &str) -> Error {
    Code::NameTaken.because(format!(
        "{} exists already. Choose another path, or the mode replace.",
        quoted(path)
    ))
}

impl FileSink<'_> {
    /// Refuses a file that may not be written. It is asked once, before the first attempt writes anything.
    pub fn check(&self) -> Result<()> {
        let Location::File(path) = self.location else {
            return Ok(());
        };
        refuse_writing_to_tables(self.place, path, &[])?;
        if self.place.names(&format!("{path}/"))?.is_some() {
            return Err(Code::InvalidJob.because(format!(
                "{} is a folder. End the path in / to send parts there, or name a file in it.",
                quoted(path)
            )));
        }
        if self.mode == SendMode::Create && self.place.find(path)?.is_some() {
            return Err(taken(path));
        }
        Ok(())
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

    fn parts(&self) -> impl Iterator<Item = &FileToSend> {
        self.files.iter().filter(|file| !is_marker(&file.path))
    }

    /// Refuses a folder that the result may not go to, and returns the parts that it replaces there.
    fn check_folder(&self, folder: &str, added: &[String], listing: &Listing) -> Result<Vec<String>> {
        let own: HashSet<&str> = added.iter().map(String::as_str).collect();
        let mut files = listing.visible(folder);
        files.retain(|file| !own.contains(&file.path[folder.len()..]) && !file.path.ends_with(UNFINISHED));
        let takes_name = |file: &Entry| file.bytes > 0 || (is_marker(&file.path) && !self.is_resumed);
        if self.mode == SendMode::Create && files.iter().any(takes_name) {
            return Err(taken(folder));
        }
        let Some(first) = self.parts().next().filter(|_| !files.is_empty()) else {
            return Ok(Vec::new());
        };
        let reader = ResultReader::open(self.store, first.stored)?;
        let read = |range: Range<u64>| reader.read(first.range.start + range.start..first.range.start + range.end);
        let target = Target {
            place: self.place,
            folder,
            replaces: self.mode == SendMode::Replace,
            output: self.output,
            columns: self.columns,
            parts: added,
            schema: PartSchema::read(first.bytes(), &read, self.output)?,
        };
        target.replaced_parts(&files)
    }

    /// Ends the writes that other jobs have left unfinished. Undoing one that still runs would lose its rows.
    fn recover_others(&self, journals: &[Journal]) -> Result<()> {
        for journal in journals {
            if journal.expires_at > Utc::now() && !self.sender.is_idle(journal.job)? {
                return Err(failed(format_args!(
                    "A job elsewhere is writing to {}, until {} at the latest. If it is dead, set expires_at in {} to \
                     a past time",
                    quoted(&journal.folder),
                    journal.expires_at.format("%Y-%m-%d %H:%M UTC"),
                    quoted(journal.path())
                )));
            }
        }
        journals
            .iter()
            .try_for_each(|journal| journal.recover(self.place).map(drop))
    }

    fn journal(&self, folder: &str, added: Vec<String>, removed: Vec<String>, present: &Present) -> Journal {
        let mut old_markers = markers(added.iter().chain(&removed));
        // No file can be put at a key with an empty step, so such a marker could not be restored.
        old_markers.retain(|marker| {
            let path = format!("{folder}{marker}");
            present.contains(path.as_str()) && !path.contains("//")
        });
        // One file appears whole by itself. Readers of text would take a guard for rows.
        let needs_guards = is_typed(self.output.format) && added.len() + removed.len() > 1;
        let (extension, _) = self.output.file_type();
        let guard = |path: &String| format!("{}incomplete-{}.{extension}", folder_of(path), self.job);
        let guards: IndexSet<String> = added.iter().filter(|_| needs_guards).map(guard).collect();
        Journal {
            folder: folder.into(),
            job: self.job,
            expires_at: self.expires_at,
            guards: guards.into_iter().collect(),
            old_markers,
            new_markers: markers(added.iter()),
            added,
            removed,
        }
    }

    /// The journal of this write, and the files that are there as it begins.
    fn prepare(&self, folder: &str) -> Result<(Journal, Vec<Entry>)> {
        let mut listing = Listing::of(self.place, folder)?;
        refuse_writing_to_tables(self.place, folder, &listing.visible(folder))?;
        if let Some(position) = listing.journals.iter().position(|journal| journal.job == self.job) {
            let mut journal = listing.journals.swap_remove(position);
            journal.expires_at = self.expires_at;
            return Ok((journal, listing.files));
        }
        let added = Vec::from_iter(self.parts().map(|part| part.path.clone()));
        let removed = self.check_folder(folder, &added, &listing)?;
        if !listing.journals.is_empty() {
            self.recover_others(&listing.journals)?;
            listing.files = self.place.list(folder)?;
        }
        let journal = self.journal(folder, added, removed, &journal::present(&listing.files));
        Ok((journal, listing.files))
    }

    fn missing_parts(&self, folder: &str, files: &[Entry]) -> Vec<FileToSend> {
        let present: HashSet<_> = files.iter().map(|file| (file.path.as_str(), file.bytes)).collect();
        let parts = self.parts().map(|part| part.at(format!("{folder}{}", part.path)));
        parts
            .filter(|part| !present.contains(&(part.path.as_str(), part.bytes())))
            .collect()
    }

    fn send_folder(&self, folder: &str) -> Result<()> {
        let (journal, mut files) = self.prepare(folder)?;
        let parts = self.missing_parts(folder, &files);
        // An earlier attempt has ended the write, and must not be undone by a failure of this one.
        let is_ended = parts.is_empty() && journal.removed.is_empty() && !journal.added.is_empty();
        if is_ended && files.iter().all(|file| file.path != journal.path()) {
            return Ok(());
        }
        let begun = journal.begin(self.place, &journal::present(&files));
        if let (Ok(()), Some(put_elsewhere)) = (&begun, self.put_elsewhere) {
            // After a failure a part may still be on its way, so the journal stays for the next write to recover.
            put_elsewhere(&parts)?;
            files = self.place.list(folder)?;
        }
        let written = begun.and_then(|()| {
            for part in self.missing_parts(folder, &files) {
                self.put(&part)?;
            }
            self.sender.before_commit()?;
            journal.commit(self.place)
        });
        let Err(error) = written else { return Ok(()) };
        let place = self.sender.unstoppable_place();
        match place.and_then(|place| journal.recover(&*place)) {
            Ok(true) if !journal.added.is_empty() => Ok(()),
            _ => Err(error),
        }
    }
}
