//! A file that is being written. It is removed unless it is published.

use std::fs::File;
use std::io::{self, IoSlice, Write};
use std::sync::Arc;
use std::sync::mpsc::{self, SyncSender};
use std::thread::JoinHandle;

use bytes::Bytes;
use tempfile::TempPath;
use uuid::Uuid;

use super::blob::Blob;
use super::pins::Transient;
use super::quota::Charge;
use super::{FilePin, Store};
use crate::model::{Error, Result};
use crate::runtime::stop::Stop;

/// A staged file has this after its id, so that one that a crash left is never taken for a finished one.
pub const STAGED_EXTENSION: &str = "staged";
/// The disk is put to work after each this many bytes, so that little is left to wait for at the end.
const SYNC_BYTES: u64 = 8 << 20;
/// The file is written in multiples of this. The page cache then takes the bytes in large folios, in far less time.
const WRITE_BYTES: usize = 256 << 10;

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
    file: Arc<File>,
    /// The last bytes of `length`, which are not in the file yet. They are fewer than [`WRITE_BYTES`].
    tail: Vec<u8>,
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
            tail: Vec::new(),
            store: store.clone(),
            durability,
            path,
            charge,
            syncer: None,
        })
    }

    /// The bytes so far.
    pub(super) fn blob(&self) -> Blob {
        let written = self.length - self.tail.len() as u64;
        Blob::of_unfinished(self.id, self.file.clone(), written, Bytes::copy_from_slice(&self.tail))
    }

    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let whole_bytes = (self.tail.len() + bytes.len()) / WRITE_BYTES * WRITE_BYTES;
        let (now, later) = bytes.split_at(whole_bytes.saturating_sub(self.tail.len()));
        if !now.is_empty() {
            write_all_vectored(&self.file, &mut [IoSlice::new(&self.tail), IoSlice::new(now)])?;
            self.tail.clear();
        }
        self.tail.extend_from_slice(later);
        self.length += bytes.len() as u64;
        Ok(())
    }

    /// Makes the file readable by its id, and if it is durable, safe.
    pub fn publish(self, stop: &Stop) -> Result<FilePin> {
        (&*self.file).write_all(&self.tail)?;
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

/// `Write::write_all_vectored` is not stable yet.
fn write_all_vectored(mut file: &File, mut slices: &mut [IoSlice]) -> io::Result<()> {
    while !slices.is_empty() {
        match file.write_vectored(slices) {
            Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
            Ok(count) => IoSlice::advance_slices(&mut slices, count),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

impl Write for Staged {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let before = self.charge.add(bytes.len() as u64)?;
        self.append(bytes)?;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_write_can_be_read_at_once_and_after_publishing() {
        let store = Store::transient(&std::env::temp_dir());
        let mut staged = Staged::new(&store, Durability::Transient).unwrap();
        let mut all = Vec::new();
        for length in [
            0,
            5,
            WRITE_BYTES - 5,
            WRITE_BYTES,
            7,
            40 * WRITE_BYTES,
            WRITE_BYTES - 1,
            3,
        ] {
            let start = all.len();
            all.extend((start..start + length).map(|position| (position % 251) as u8));
            staged.write_all(&all[start..]).unwrap();
            assert!(staged.blob().read(start as u64, length).unwrap() == all[start..]);
            assert!(staged.blob().read(0, start).unwrap() == all[..start]);
        }
        let (id, stop) = (staged.id, Stop::default());
        let _pin = staged.publish(&stop).unwrap();
        let blob = store.blob(id, &stop).unwrap();
        assert!(blob.read(0, blob.len().unwrap() as usize).unwrap() == all);
    }
}
