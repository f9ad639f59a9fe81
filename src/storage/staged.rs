//! A file that is being written. It is removed unless it is published.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;
use std::sync::mpsc::{self, SyncSender};
use std::thread::JoinHandle;

use tempfile::TempPath;
use uuid::Uuid;

use super::{Charge, Hold, Store};
use crate::model::{Error, Result};

/// The disk is put to work after each this many bytes, so that little is left to wait for at the end.
const SYNC_BYTES: u64 = 8 << 20;

pub struct Staged {
    pub id: Uuid,
    pub length: u64,
    pub(super) file: File,
    store: Arc<Store>,
    path: TempPath,
    charge: Charge,
    durable: bool,
    syncer: Option<(SyncSender<()>, JoinHandle<io::Result<()>>)>,
}

impl Staged {
    pub(super) fn new(store: Arc<Store>, durable: bool) -> Result<Self> {
        let id = Uuid::new_v4();
        let path = if durable && store.bucket.is_none() { &store.files } else { &store.temp }.join(id.to_string());
        let (file, path) = (File::create_new(&path)?, TempPath::try_from_path(path)?);
        Ok(Self { id, length: 0, file, path, charge: store.quota.charge(), store, durable, syncer: None })
    }

    fn sync_meanwhile(&mut self) -> io::Result<()> {
        if self.syncer.is_none() {
            let ((ask, asked), file) = (mpsc::sync_channel(1), self.file.try_clone()?);
            self.syncer = Some((
                ask,
                std::thread::Builder::new().spawn(move || asked.iter().try_for_each(|()| file.sync_data()))?,
            ));
        }
        // If a sync is waiting already, it covers these bytes too.
        self.syncer.iter().for_each(|(ask, _)| _ = ask.try_send(()));
        Ok(())
    }

    /// Makes the file safe and readable. It stays while it is held, or once a row of the catalog names it.
    pub fn publish(mut self) -> Result<Hold> {
        let hold = self.store.holds.hold([self.id]);
        self.store.holds.suspect([self.id]);
        match &self.store.bucket {
            Some(bucket) if self.durable => bucket.upload(self.id, &self.file)?,
            _ => {
                if let Some((ask, syncer)) = self.syncer.take() {
                    drop(ask);
                    syncer.join().map_err(|_| Error::internal("a sync stopped"))??;
                }
                if self.durable {
                    self.file.sync_all()?;
                    File::open(&self.store.files)?.sync_all()?;
                }
                self.path.keep().map_err(|e| e.error)?;
            }
        }
        self.charge.keep();
        Ok(hold)
    }
}

impl Write for Staged {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let before = self.charge.add(bytes.len() as u64)?;
        self.file.write_all(bytes)?;
        self.length += bytes.len() as u64;
        if self.durable && self.store.bucket.is_none() && before / SYNC_BYTES < self.length / SYNC_BYTES {
            self.sync_meanwhile()?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
