//! Receives an upload and reads it, within the memory that uploads share.

use std::io;

use sha2::{Digest, Sha256};

use super::Datasets;
use super::ingest::{Ingested, Ingestion, UploadBytes};
use crate::files::Pinned;
use crate::formats::read::THREAD_BYTES;
use crate::model::Result;
use crate::model::read_options::ReadOptions;
use crate::runtime::memory::Need;
use crate::runtime::parallel::{self, off_thread};
use crate::runtime::stop::Stop;
use crate::storage::Durability;
use crate::transfer::Chunks;
use crate::transfer::inbox::{Inbox, Received};

/// A small file takes memory in proportion: its text, that index, and its rewritten form.
const BYTES_PER_BYTE: u64 = 16;
/// The least that any upload is counted as.
const MIN_BYTES: usize = 64 << 10;
/// One upload takes at most one part in this many of the pool, so that several run at once.
const POOL_SHARE: usize = 4;

/// A file on its way in.
pub struct Upload {
    pub chunks: Chunks,
    pub options: ReadOptions,
}

impl Datasets {
    fn upload_bytes(&self) -> usize {
        (2 * THREAD_BYTES * parallel::cores()).min(self.pool.size() / POOL_SHARE)
    }

    /// Whether two fit well within the share of the pool that may wait for clients. Past that, one goes by the disk.
    pub fn has_room_for_two_uploads(&self) -> bool {
        2 * self.upload_bytes() <= self.pool.size() / POOL_SHARE
    }

    /// Runs `work` on the file's bytes. They go into `hasher` too, which is returned with the result.
    async fn with_source<T: Send + 'static>(
        &self,
        chunks: Chunks,
        hasher: Option<Sha256>,
        work: impl FnOnce(&mut UploadBytes) -> Result<T> + Send + 'static,
    ) -> Result<(T, Option<String>)> {
        let most = self.upload_bytes();
        let need = |length: Option<u64>| {
            let in_proportion = length.map_or(u64::MAX, |length| length.saturating_mul(BYTES_PER_BYTE));
            Need::exactly((in_proportion.min(most as u64) as usize).max(MIN_BYTES))
        };
        let inbox = Inbox {
            pool: &self.pool,
            store: self.files.store(),
            max_bytes: self.max_upload,
        };
        let Received { source, grant } = inbox.receive(chunks, need).await?;
        let stop = Stop::default();
        let _stop_on_drop = stop.on_drop();
        off_thread(move || {
            let mut source = UploadBytes {
                bytes: source,
                hasher,
                stop,
            };
            let output = work(&mut source)?;
            drop(grant);
            Ok((
                output,
                source.hasher.map(|hasher| crate::access::digest(&hasher.finalize())),
            ))
        })
        .await
    }

    /// Reads an upload into files that are not yet any dataset's.
    pub(super) async fn ingest(
        &self,
        Upload { chunks, options }: Upload,
        durability: Durability,
        hasher: Option<Sha256>,
    ) -> Result<(Pinned<Ingested>, Option<String>)> {
        let ingestion = self.ingestion(durability);
        self.with_source(chunks, hasher, move |source| ingestion.upload(source, &options))
            .await
    }

    fn ingestion(&self, durability: Durability) -> Ingestion {
        let threads = (self.upload_bytes() / THREAD_BYTES).clamp(1, parallel::cores());
        Ingestion::new(
            self.files.store(),
            self.engine.pool(),
            self.max_upload,
            threads,
            durability,
        )
    }

    /// Runs `read` on a thread of its own, with the memory that an upload gets.
    pub async fn import<T: Send + 'static>(
        &self,
        durability: Durability,
        read: impl FnOnce(&Ingestion) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let grant = self.pool.grant(Need::exactly(self.upload_bytes())).await;
        let ingestion = self.ingestion(durability);
        off_thread(move || {
            let _grant = grant;
            read(&ingestion)
        })
        .await
    }

    /// Reads an upload into files that last only while they are pinned.
    pub async fn ingest_transient(&self, upload: Upload) -> Result<Pinned<Ingested>> {
        Ok(self.ingest(upload, Durability::Transient, None).await?.0)
    }

    /// The digest that [`Self::ingest`] would give. Nothing is stored.
    pub(super) async fn digest(&self, upload: Upload, hasher: Sha256) -> Result<String> {
        let max_bytes = self.max_upload;
        let read_all =
            move |source: &mut UploadBytes| Ok(io::copy(&mut io::Read::take(source, max_bytes), &mut io::sink())?);
        Ok(self
            .with_source(upload.chunks, Some(hasher), read_all)
            .await?
            .1
            .unwrap_or_default())
    }
}
