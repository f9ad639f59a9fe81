//! Copies of published files from one storage to another. A file keeps its id, to which its checksums are tied.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use uuid::Uuid;

use super::{Durability, Listed, STAGED_EXTENSION, Staged, Store, published_in};
use crate::model::{Code, Result};
use crate::runtime::stop::Stop;

const READ_BYTES: u64 = 4 << 20;

impl Store {
    /// The copy is synced, and appears whole or not at all.
    pub fn copy_from(self: &Arc<Self>, source: &Store, file: Uuid, stop: &Stop) -> Result<()> {
        let blob = source.blob(file, stop)?;
        let length = blob.len()?;
        // An earlier copy may have been cut short.
        _ = fs::remove_file(self.path(file).with_extension(STAGED_EXTENSION));
        let mut staged = Staged::with_id(self, file, Durability::Durable)?;
        for offset in (0..length).step_by(READ_BYTES as usize) {
            stop.check()?;
            staged.write_all(&blob.read(offset, READ_BYTES.min(length - offset) as usize)?)?;
        }
        staged.publish(stop).map(drop)
    }

    /// Links or copies those of `files` that `source` has, and returns them. It goes on where an earlier call ended.
    pub fn fill_from(self: &Arc<Self>, source: &Store, files: &HashSet<Uuid>) -> Result<Vec<Uuid>> {
        let mut wanted = source.list()?;
        wanted.retain(|listed| files.contains(&listed.file));
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        let present = match &self.bucket {
            Some(bucket) => bucket.list("")?,
            None => published_in(&self.folder, "")?,
        };
        let present: HashMap<Uuid, u64> = present.into_iter().map(|listed| (listed.file, listed.bytes)).collect();
        let link = |file: Uuid| self.bucket.is_none() && fs::hard_link(source.path(file), self.path(file)).is_ok();
        let mut filled = Vec::new();
        for Listed { file, bytes } in wanted {
            if present.get(&file) != Some(&bytes) && !link(file) {
                match self.copy_from(source, file, &Stop::default()) {
                    // The server that owns `source` may have removed it meanwhile.
                    Err(error) if error.code() == Code::StorageDamaged => continue,
                    copied => copied?,
                }
            }
            filled.push(file);
        }
        File::open(&self.folder)?.sync_all()?;
        Ok(filled)
    }

    /// Whether this publishes into the other's directory, as it does where one is a link to the other.
    pub fn publishes_into(&self, other: &Store) -> Result<bool> {
        let (own, others) = (fs::metadata(&self.folder)?, fs::metadata(&other.folder)?);
        Ok(self.bucket.is_none() && (own.dev(), own.ino()) == (others.dev(), others.ino()))
    }
}
