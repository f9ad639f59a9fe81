//! Which files this process is using.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use uuid::Uuid;

use super::blob::Blob;
use super::quota::Charge;
use super::temporary::close_in_background;

#[derive(Default)]
pub struct Pins {
    state: Mutex<PinCounts>,
}

#[derive(Default)]
struct PinCounts {
    pinned: HashMap<Uuid, usize>,
    /// Files that this process published, and of which it is not yet known whether the catalog names them.
    fresh: HashSet<Uuid>,
    /// Files without a name, each of which ends with its last pin.
    transient: HashMap<Uuid, Transient>,
}

pub(super) enum Transient {
    File { file: Arc<File>, _charge: Charge },
    Memory(Bytes),
}

/// Keeps some files for as long as it lives.
pub struct FilePin {
    pins: Arc<Pins>,
    files: Vec<Uuid>,
}

impl Pins {
    pub fn pin(self: &Arc<Self>, files: impl IntoIterator<Item = Uuid>) -> FilePin {
        let files = Vec::from_iter(files);
        let mut state = self.state.lock();
        for file in &files {
            *state.pinned.entry(*file).or_default() += 1;
        }
        FilePin {
            pins: self.clone(),
            files,
        }
    }

    pub fn is_pinned(&self, file: Uuid) -> bool {
        self.state.lock().pinned.contains_key(&file)
    }

    pub(super) fn pin_fresh(self: &Arc<Self>, file: Uuid) -> FilePin {
        let pin = self.pin([file]);
        self.state.lock().fresh.insert(file);
        pin
    }

    pub fn fresh_files(&self) -> Vec<Uuid> {
        self.state.lock().fresh.iter().copied().collect()
    }

    /// These are now named by the catalog, or removed.
    pub fn forget_fresh(&self, files: &[Uuid]) {
        let mut state = self.state.lock();
        for file in files {
            state.fresh.remove(file);
        }
    }

    pub(super) fn pin_transient(self: &Arc<Self>, id: Uuid, transient: Transient) -> FilePin {
        let pin = self.pin([id]);
        self.state.lock().transient.insert(id, transient);
        pin
    }

    pub(super) fn transient_file(&self, id: Uuid) -> Option<Arc<File>> {
        match self.state.lock().transient.get(&id)? {
            Transient::File { file, .. } => Some(file.clone()),
            Transient::Memory(_) => None,
        }
    }

    pub(super) fn transient_blob(&self, id: Uuid) -> Option<Blob> {
        Some(match self.state.lock().transient.get(&id)? {
            Transient::File { file, .. } => Blob::of_file(id, file.clone()),
            Transient::Memory(bytes) => Blob::of_bytes(id, bytes.clone()),
        })
    }
}

impl Drop for FilePin {
    fn drop(&mut self) {
        let mut ended = Vec::new();
        let mut state = self.pins.state.lock();
        for file in &self.files {
            match state.pinned.get_mut(file) {
                Some(count @ 2..) => *count -= 1,
                _ => {
                    state.pinned.remove(file);
                    ended.extend(state.transient.remove(file));
                }
            }
        }
        // Closing a large file takes a while, so the lock goes first.
        drop(state);
        for transient in ended {
            if let Transient::File { file, .. } = transient {
                close_in_background(file);
            }
        }
    }
}
