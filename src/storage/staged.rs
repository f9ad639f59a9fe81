//! A file that is being written. It is removed unless it is published.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;
use std::sync::mpsc::{self, SyncSender};
use std::thread::JoinHandle;

use tempfile::TempPath;
use uuid::Uuid;

use super::pins::Transient;
use super::quota::Charge;
use super::{FilePin, Store};
use crate::model::{Error, Result};
use crate::runtime::stop::Stop;

/// A staged file has this after its id, so that one that a crash left is never taken for a finished one.
pub const STAGED_EXTENSION: &str = "staged";
/// The disk is put to work after each this many bytes, so that little is left to wait for at the end.
const SYNC_BYTES: u64 = 8 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Durability {
    /// It is synced, and stays once the catalog names it.
    Durable,
    /// It is never synced, and lasts only while it is pinned.
    Transient,
    /// The processes of a cluster hand it to each other. It is not synced, and the catalog never names it.
    Part,
}

pub struct Staged {
    pub id: Uuid,
    pub length: u64,
    pub file: Arc<File>,
    store: Arc<Store>,
    durability: Durability,
    /// It has a name only if it is to be published in a directory.
    path: Option<TempPath>,
    charge: Charge,
    syncer: Option<Syncer>,
}

/// A thread that syncs a file while more is written to it.
struct Syncer {
    requests: SyncSender<()>,
    thread: JoinHandle<io::Result<()>>,
}

impl Syncer {
    fn start(file: Arc<File>) -> io::Result<Self> {
        let (requests, received) = mpsc::sync_channel(1);
        let thread = std::thread::Builder::new().spawn(move || received.iter().try_for_each(|()| file.sync_data()))?;
        Ok(Self { requests, thread })
    }

    fn finish(self) -> Result<()> {
        drop(self.requests);
        Ok(self.thread.join().map_err(|_| Error::internal("a sync stopped"))??)
    }
}

impl Staged {
    pub fn new(store: &Arc<Store>, durability: Durability) -> Result<Self> {
        Self::with_id(store, store.new_id(durability), durability)
    }

    pub(super) fn with_id(store: &Arc<Store>, id: Uuid, durability: Durability) -> Result<Self> {
        let (file, path) = if durability != Durability::Transient && store.bucket.is_none() {
            let path = store.path(id).with_extension(STAGED_EXTENSION);
            (File::create_new(&path)?, Some(TempPath::try_from_path(path)?))
        } else {
            (tempfile::tempfile_in(&store.temp)?, None)
        };
        let charge = store.quota.charge();
        Ok(Self {
            id,
            length: 0,
            file: Arc::new(file),
            store: store.clone(),
            durability,
            path,
            charge,
            syncer: None,
        })
    }

    /// Makes the file readable by its id, and if it is durable, safe.
    pub fn publish(self, stop: &Stop) -> Result<FilePin> {
        if self.durability == Durability::Transient {
            let transient = Transient::File {
                file: self.file,
                _charge: self.charge,
            };
            return Ok(self.store.pins.pin_transient(self.id, transient));
        }
        let pin = self.store.pins.pin_fresh(self.id);
        if let Some(bucket) = &self.store.bucket {
            bucket.upload(self.id, &self.file, stop)?;
        }
        if let Some(path) = self.path {
            let is_durable = self.durability == Durability::Durable;
            if is_durable {
                self.syncer.map_or(Ok(()), Syncer::finish)?;
                self.file.sync_all()?;
            }
            path.persist(self.store.path(self.id))
                .map_err(|failure| failure.error)?;
            if is_durable {
                File::open(&self.store.folder)?.sync_all()?;
            }
        }
        self.charge.keep();
        Ok(pin)
    }
}

impl Write for Staged {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let before = self.charge.add(bytes.len() as u64)?;
        (&*self.file).write_all(bytes)?;
        self.length += bytes.len() as u64;
        let is_synced = self.path.is_some() && self.durability == Durability::Durable;
        if is_synced && before / SYNC_BYTES < self.length / SYNC_BYTES {
            let syncer = self
                .syncer
                .take()
                .map_or_else(|| Syncer::start(self.file.clone()), Ok)?;
            // If a sync is waiting already, it covers these bytes too.
            _ = self.syncer.insert(syncer).requests.try_send(());
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
