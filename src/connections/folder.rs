//! A folder on the server. Every path is resolved beneath it, so no link leads out.

use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::os::unix::fs::fchown;
use std::path::Path;

use bytes::Bytes;
use cap_std::fs::{Dir, File, Metadata, MetadataExt, OpenOptions, OpenOptionsExt, Permissions, PermissionsExt};
use rustix::fs::OFlags;

use super::address::Address;
use super::journal::JOURNAL_FOLDER;
use super::place::{Entry, Place, UNFINISHED, denied, failed};
use crate::formats::read::{BLOCK_BYTES, Content};
use crate::model::error::quoted;
use crate::model::{Error, Result};

/// A link may lead to a folder that holds it.
const MAX_DEPTH: usize = 32;

pub struct Folder(Dir);

fn at(path: &str) -> impl Fn(io::Error) -> Error {
    move |cause| {
        let text = format!("{}: {cause}", quoted(path));
        Error::inside(&cause).unwrap_or_else(|| match cause.kind() {
            ErrorKind::PermissionDenied
            | ErrorKind::NotADirectory
            | ErrorKind::IsADirectory
            | ErrorKind::AlreadyExists
            | ErrorKind::InvalidFilename
            | ErrorKind::ReadOnlyFilesystem => denied(text),
            _ => failed(text),
        })
    }
}

fn unless_missing<T>(found: io::Result<T>) -> io::Result<Option<T>> {
    match found {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Lets nobody at a file who could not get at the one that it replaces.
fn inherit_access(file: &File, old: &Metadata) {
    let keeps_group = fchown(file, None, Some(old.gid())).is_ok();
    let mask = if keeps_group { 0o777 } else { 0o707 };
    // Some file systems have no modes. Elsewhere a failure leaves the file its owner's alone.
    _ = file.set_permissions(Permissions::from_mode(old.mode() & mask));
    // Only root may give a file away.
    _ = fchown(file, Some(old.uid()), None);
}

impl Folder {
    pub fn open(address: &Address) -> Result<Self> {
        let path = address
            .url()
            .to_file_path()
            .map_err(|()| denied("Its URL is no path"))?;
        let folder = Dir::open_ambient_dir(path, cap_std::ambient_authority());
        folder
            .map(Self)
            .map_err(|cause| denied(format_args!("Its folder cannot be opened: {cause}")))
    }

    fn list_into(&self, folder: &str, depth: usize, found: &mut Vec<Entry>) -> Result<()> {
        if depth > MAX_DEPTH {
            return Err(denied(format_args!(
                "{} is nested more than {MAX_DEPTH} folders deep",
                quoted(folder)
            )));
        }
        for entry in unless_missing(self.0.read_dir(format!("./{folder}")))
            .map_err(at(folder))?
            .into_iter()
            .flatten()
        {
            let path = format!("{folder}{}", entry.map_err(at(folder))?.file_name().to_string_lossy());
            let metadata = match self.0.metadata(&path) {
                // Its writer has just renamed or removed it. A link that leads nowhere is still there.
                Err(cause) if cause.kind() == ErrorKind::NotFound && self.0.symlink_metadata(&path).is_err() => {
                    continue;
                }
                found => found.map_err(at(&path))?,
            };
            if metadata.is_dir() {
                self.list_into(&format!("{path}/"), depth + 1, found)?;
            } else {
                found.push(Entry {
                    path,
                    bytes: metadata.len(),
                    version: None,
                });
            }
        }
        Ok(())
    }

    fn sync_parent(&self, path: &str) -> io::Result<()> {
        self.0.open(Path::new(".").join(path).with_file_name("."))?.sync_all()
    }

    fn write(&self, path: &str, content: &mut dyn Read) -> io::Result<()> {
        let (folder, name) = path.rsplit_once('/').unwrap_or((".", path));
        // Readers pass over a name with a leading dot. A later attempt writes over what a crash has left.
        let unfinished = format!("{folder}/.{name:.200}{UNFINISHED}");
        self.0.create_dir_all(folder)?;
        unless_missing(self.0.remove_file(&unfinished))?;
        let old = self.0.metadata(path).ok().filter(Metadata::is_file);
        let mode = if old.is_some() { 0o600 } else { 0o666 };
        let mut file = self
            .0
            .open_with(&unfinished, OpenOptions::new().write(true).create_new(true).mode(mode))?;
        if let Some(old) = &old {
            inherit_access(&file, old);
        }
        let written = io::copy(&mut io::BufReader::with_capacity(BLOCK_BYTES, content), &mut file);
        if let Err(cause) = written.and_then(|_| file.sync_all()) {
            _ = self.0.remove_file(&unfinished);
            return Err(cause);
        }
        self.0.rename(&unfinished, &self.0, path)?;
        self.sync_parent(path)
    }
}

impl Place for Folder {
    fn find(&self, path: &str) -> Result<Option<Entry>> {
        let found = unless_missing(self.0.metadata(path)).map_err(at(path))?;
        Ok(found.filter(|metadata| !metadata.is_dir()).map(|metadata| Entry {
            path: path.into(),
            bytes: metadata.len(),
            version: None,
        }))
    }

    fn list(&self, folder: &str) -> Result<Vec<Entry>> {
        let mut found = Vec::new();
        self.list_into(folder, 0, &mut found).map(|()| found)
    }

    fn names(&self, folder: &str) -> Result<Option<Vec<String>>> {
        let path = format!("./{folder}");
        if !self.0.is_dir(&path) {
            return Ok(None);
        }
        let mut names = Vec::new();
        match self.0.read_dir(&path) {
            // A folder beside the table's may be someone else's, or just gone.
            Err(cause) if matches!(cause.kind(), ErrorKind::PermissionDenied | ErrorKind::NotFound) => {}
            entries => {
                for entry in entries.map_err(at(folder))? {
                    names.push(entry.map_err(at(folder))?.file_name().to_string_lossy().into_owned());
                }
            }
        }
        Ok(Some(names))
    }

    fn without_links(&self, path: &str) -> String {
        let mut ancestors = Path::new(path).ancestors();
        let existing = ancestors.find_map(|ancestor| self.0.canonicalize(ancestor).ok());
        existing.map_or_else(String::new, |existing| format!("./{}/", existing.display()))
    }

    fn open(&self, Entry { path, .. }: &Entry) -> Result<Content> {
        // Opening a pipe would wait for its writer.
        let without_waiting = OFlags::NONBLOCK.bits().cast_signed();
        let file = self
            .0
            .open_with(path, OpenOptions::new().read(true).custom_flags(without_waiting))
            .map_err(at(path))?;
        if !file.metadata().map_err(at(path))?.is_file() {
            return Err(denied(format_args!("{} is no regular file", quoted(path))));
        }
        Ok(Content::File(file.into_std()))
    }

    fn read_range(&self, _: &Entry, _: Range<u64>) -> Result<Option<Bytes>> {
        Ok(None)
    }

    fn put(&self, path: &str, _: u64, content: &mut dyn Read) -> Result<()> {
        self.write(path, content).map_err(at(path))
    }

    fn remove(&self, path: &str) -> Result<()> {
        if unless_missing(self.0.remove_file(path)).map_err(at(path))?.is_none() {
            return Ok(());
        }
        self.sync_parent(path).map_err(at(path))?;
        // A partition's folder that is left empty would still stand for a value.
        let folders = Path::new(path).ancestors().skip(1);
        for folder in folders.take_while(|folder| {
            folder
                .file_name()
                .is_some_and(|name| name == JOURNAL_FOLDER || name.as_encoded_bytes().contains(&b'='))
        }) {
            _ = self.0.remove_dir(folder);
        }
        Ok(())
    }
}
