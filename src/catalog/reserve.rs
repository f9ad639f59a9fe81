//! Room on the disk that is kept back. To delete anything the catalog must first grow, which a full disk forbids.

use std::fs::File;
use std::path::{Path, PathBuf};

use rustix::fs::{FallocateFlags, fallocate};

use super::Catalog;
use crate::model::{Code, Result};

const RESERVE_BYTES: u64 = 2 << 20;
/// It is given up in steps, so that other writers cannot take all of it after one small delete.
const STEP_BYTES: u64 = 128 << 10;

pub(super) struct Reserve {
    path: PathBuf,
    /// Held while room is given up, so that it is not taken back at once.
    in_use: tokio::sync::Mutex<()>,
}

impl Reserve {
    pub fn in_directory(data_dir: &Path) -> Self {
        Self {
            path: data_dir.join("catalog.reserve"),
            in_use: Default::default(),
        }
    }

    /// Returns whether there was any left.
    fn give_up_step(&self) -> bool {
        let shrink = |file: File| match file.metadata()?.len() {
            0 => Ok(false),
            length => file.set_len(length.saturating_sub(STEP_BYTES)).map(|()| true),
        };
        File::options()
            .write(true)
            .open(&self.path)
            .and_then(shrink)
            .unwrap_or(false)
    }

    /// Tries `work` again with more room, for as long as it finds the disk full and there is any.
    pub async fn spend_on<T, F: Future<Output = Result<T>>>(&self, work: impl Fn() -> F) -> Result<T> {
        let is_full = |done: &Result<T>| done.as_ref().is_err_and(|error| error.code() == Code::StorageFull);
        let mut done = work().await;
        if is_full(&done) {
            let _in_use = self.in_use.lock().await;
            while is_full(&done) && self.give_up_step() {
                done = work().await;
            }
        }
        done
    }

    fn grow(&self) -> std::io::Result<()> {
        let file = File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .open(&self.path)?;
        for offset in (file.metadata()?.len()..RESERVE_BYTES).step_by(STEP_BYTES as usize) {
            fallocate(&file, FallocateFlags::empty(), offset, STEP_BYTES)?;
        }
        Ok(())
    }
}

impl Catalog {
    /// For changes that make room, or that end a job. They work on a full disk too.
    pub async fn even_if_full<T, F: Future<Output = Result<T>>>(&self, change: impl Fn() -> F) -> Result<T> {
        self.reserve.spend_on(change).await
    }

    /// Takes back as much of the reserve as the disk has room for.
    pub async fn refill_reserve(&self) {
        let _in_use = self.reserve.in_use.lock().await;
        if let Err(error) = self.reserve.grow() {
            tracing::debug!(%error, "the catalog's reserve is not whole");
        }
    }
}
