//! Spares work some of what the kernel spends on a large file without a name.

use std::fs::File;
use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, LazyLock};

/// To hand over a smaller file would save no time.
const LARGE_BYTES: u64 = 8 << 20;
/// These take room on the disk that the quota no longer counts.
const MAX_WAITING: usize = 4;

/// Closing a file without a name frees its pages, which an answer need not wait for.
pub(super) fn close_in_background(file: Arc<File>) {
    static CLOSER: LazyLock<SyncSender<Arc<File>>> = LazyLock::new(|| {
        let (sender, files) = mpsc::sync_channel(MAX_WAITING);
        _ = std::thread::Builder::new().spawn(move || files.iter().for_each(drop));
        sender
    });
    if file.metadata().is_ok_and(|metadata| metadata.len() >= LARGE_BYTES) {
        // Where that thread is behind, or could not be had, the file is closed here.
        _ = CLOSER.try_send(file);
    }
}
