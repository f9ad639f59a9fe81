//! Batches put aside for later: in memory while there is room, and then in a file that has no name.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{LazyLock, OnceLock};

use parking_lot::Mutex;

use super::context::Context;
use super::pipeline::{BATCH_BYTES, Consumer, Flow, Pipeline, Schedule};
use super::reservation::Reservation;
use crate::formats::batch::{self, Batch};
use crate::model::{Code, Error, Result};
use crate::runtime::memory;
use crate::storage::{Scratch, checksum};

/// While the page cache holds a spill, compressing it only costs time. The cache is taken to have one part in so many
/// of the machine's memory for one job's spills, and this much at the least.
const CACHED_SHARE: u64 = 4;
const LEAST_CACHED_BYTES: u64 = 64 << 20;
/// A larger batch is mostly one row, of which there is no room for another copy.
const MAX_COMPRESSED_BYTES: usize = 8 * BATCH_BYTES;
/// After a batch that did not shrink by a quarter, so many are written as they are.
const UNCOMPRESSED_BATCHES: usize = 31;

fn outgrows_page_cache(spilled_bytes: u64) -> bool {
    static MACHINE_BYTES: LazyLock<u64> = LazyLock::new(|| memory::machine_bytes().unwrap_or(u64::MAX));
    spilled_bytes > LEAST_CACHED_BYTES && spilled_bytes > *MACHINE_BYTES / CACHED_SHARE
}

pub struct Spill<'a> {
    cx: Context<'a>,
    room: Mutex<Reservation<'a>>,
    /// Once there is one, every later batch goes there.
    file: OnceLock<Result<Scratch>>,
    /// How many batches are still to be written before compression is tried again.
    uncompressed: AtomicUsize,
}

/// A batch that was put aside. Only the [`Spill`] that took it can give it back.
pub struct Spilled {
    rows: u32,
    bytes: u32,
    place: SpillPlace,
    /// The job's progress expects it to be read once.
    was_read: AtomicBool,
}

impl Clone for Spilled {
    fn clone(&self) -> Self {
        Self {
            rows: self.rows,
            bytes: self.bytes,
            place: self.place.clone(),
            was_read: self.was_read.load(Relaxed).into(),
        }
    }
}

#[derive(Clone)]
enum SpillPlace {
    Memory(Box<Batch>),
    Disk {
        offset: u64,
        /// It is less than the batch's size exactly where that is compressed.
        length: u32,
        checksum: u64,
    },
}

impl Spilled {
    pub fn rows(&self) -> usize {
        self.rows as usize
    }

    pub fn bytes(&self) -> usize {
        self.bytes as usize
    }
}

impl<'a> Spill<'a> {
    /// Up to `room` bytes stay in memory, and more where `cx` has memory to spare.
    pub fn new(cx: Context<'a>, room: usize) -> Self {
        Self {
            cx,
            room: Mutex::new(Reservation::new(room, cx.spare)),
            file: OnceLock::new(),
            uncompressed: AtomicUsize::new(0),
        }
    }

    pub fn on_disk(cx: Context<'a>) -> Self {
        Self::new(Context { spare: None, ..cx }, 0)
    }

    fn file(&self) -> Result<&Scratch> {
        self.file
            .get_or_init(|| self.cx.store.scratch())
            .as_ref()
            .map_err(Clone::clone)
    }

    pub fn put(&self, mut batch: Batch) -> Result<Spilled> {
        self.cx.check_stop()?;
        let rows = batch.rows();
        if self.file.get().is_none() {
            batch = batch.compact()?;
            if let Some(spilled) = self.put_in_memory(&batch, batch.memory()) {
                return Ok(spilled);
            }
        }
        self.put_on_disk(&batch.into_bytes()?, rows)
    }

    /// As [`Self::put`], of what [`Batch::gather`] would give. For the disk, its text is copied once less.
    pub fn put_gathered(&self, batches: &[Batch], rows: &[(usize, usize)]) -> Result<Spilled> {
        if self.file.get().is_none() {
            return self.put(Batch::gather(batches, rows)?);
        }
        self.cx.check_stop()?;
        self.put_on_disk(&Batch::gather_bytes(batches, rows)?, rows.len())
    }

    /// As [`Self::put`], of what [`Batch::into_bytes`] gave. In memory, it is not copied.
    #[cfg(feature = "cluster")]
    pub fn put_bytes(&self, bytes: bytes::Bytes) -> Result<Spilled> {
        self.cx.check_stop()?;
        let batch = Batch::from_bytes(bytes.clone().into())?;
        let spans = batch
            .vectors()
            .iter()
            .filter(|vector| matches!(vector, batch::Vector::Spans(_)));
        // Each row of spans has its buffer, start and length beside the text.
        let spans_bytes = spans.count() * batch.rows() * size_of::<[u32; 3]>();
        if self.file.get().is_none()
            && let Some(spilled) = self.put_in_memory(&batch, bytes.len() + spans_bytes)
        {
            return Ok(spilled);
        }
        self.put_on_disk(&bytes, batch.rows())
    }

    fn put_in_memory(&self, batch: &Batch, bytes: usize) -> Option<Spilled> {
        self.room.lock().try_grow(bytes).then(|| {
            self.cx.control.expect(bytes as u64);
            Spilled {
                rows: batch.rows() as u32,
                bytes: bytes as u32,
                place: SpillPlace::Memory(Box::new(batch.clone())),
                was_read: false.into(),
            }
        })
    }

    /// Nothing where that would not pay.
    fn compressed(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        if bytes.len() > MAX_COMPRESSED_BYTES || !outgrows_page_cache(self.cx.control.spilled_bytes()) {
            return None;
        }
        let skipped = self
            .uncompressed
            .fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1));
        if skipped.is_ok() {
            return None;
        }
        let compressed = lz4_flex::block::compress(bytes);
        if compressed.len() >= bytes.len() / 4 * 3 {
            self.uncompressed.store(UNCOMPRESSED_BATCHES, Relaxed);
            return None;
        }
        Some(compressed)
    }

    fn put_on_disk(&self, bytes: &[u8], rows: usize) -> Result<Spilled> {
        let compressed = self.compressed(bytes);
        let stored = compressed.as_deref().unwrap_or(bytes);
        let offset = self.file()?.append(stored)?;
        self.cx.control.count_spilled(stored.len() as u64);
        self.cx.control.expect(bytes.len() as u64);
        Ok(Spilled {
            rows: rows as u32,
            bytes: bytes.len() as u32,
            place: SpillPlace::Disk {
                offset,
                length: stored.len() as u32,
                checksum: checksum(offset, stored),
            },
            was_read: false.into(),
        })
    }

    pub fn get(&self, spilled: &Spilled) -> Result<Batch> {
        self.cx.check_stop()?;
        if spilled.was_read.swap(true, Relaxed) {
            self.cx.control.expect(spilled.bytes.into());
        }
        self.cx.control.advance(spilled.bytes.into());
        match spilled.place {
            SpillPlace::Memory(ref batch) => Ok(Batch::clone(batch)),
            SpillPlace::Disk {
                offset,
                length,
                checksum: written,
            } => {
                let mut bytes = self.file()?.read(offset, length as usize)?;
                if checksum(offset, &bytes) != written {
                    let detail =
                        "Rows that were spilled to disk came back changed. Check the disk, and submit the job again.";
                    return Err(Code::StorageDamaged.because(detail));
                }
                if length < spilled.bytes {
                    bytes = lz4_flex::block::decompress(&bytes, spilled.bytes()).map_err(Error::internal)?;
                }
                Batch::from_bytes(bytes.into())
            }
        }
    }

    /// The rows of some batches as one. There is at least one.
    pub fn get_together(&self, batches: &[Spilled]) -> Result<Batch> {
        Batch::concat(batches.iter().map(|spilled| self.get(spilled)).collect::<Result<_>>()?)
    }

    /// Hands on the rows of some batches, with small ones put together.
    pub fn produce(&self, batches: &[Spilled], consumer: Consumer) -> Flow {
        let slices = slices(batches, BATCH_BYTES, 0).into_iter().map(Ok);
        consumer(Pipeline::new(slices, Schedule::Ordered, &|slice, push| {
            push(self.get_together(slice)?)
        }))
    }
}

/// Cuts a list into slices of at most `limit` bytes, or of one batch. Each row counts for `row_overhead` more.
pub fn slices(batches: &[Spilled], limit: usize, row_overhead: usize) -> Vec<&[Spilled]> {
    let sizes = batches
        .iter()
        .map(|spilled| spilled.bytes() + spilled.rows() * row_overhead);
    batch::runs(sizes, limit).into_iter().map(|run| &batches[run]).collect()
}

pub fn total_bytes(batches: &[Spilled]) -> usize {
    batches.iter().map(Spilled::bytes).sum()
}

pub fn total_rows(batches: &[Spilled]) -> usize {
    batches.iter().map(Spilled::rows).sum()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::Int64Array;

    use super::*;

    fn with_spill(test: impl FnOnce(&Spill)) {
        let folder = tempfile::tempdir().unwrap();
        let cx = Context {
            store: &crate::storage::Store::open(folder.path(), None, None).unwrap(),
            control: &Default::default(),
            threads: 1,
            memory: 0,
            spare: None,
            index_cache: None,
        };
        test(&Spill::on_disk(cx));
    }

    fn numbers(numbers: impl Iterator<Item = i64>) -> Batch {
        let numbers = Int64Array::from_iter_values(numbers);
        Batch::new(Vec::new(), numbers.len()).with(Arc::new(numbers))
    }

    #[test]
    fn reading_one_batch_again_leaves_the_others_to_do() {
        with_spill(|spill| {
            let batches = Vec::from_iter((0..4).map(|_| spill.put(numbers(0..100)).unwrap()));
            for _ in 0..4 {
                spill.get(&batches[0]).unwrap();
            }
            assert!(spill.cx.control.progress() < 0.6);
        });
    }

    #[test]
    fn only_a_large_spill_is_compressed_and_only_where_that_shrinks_it() {
        with_spill(|spill| {
            let is_compressed = |batch: Batch| {
                let before = spill.cx.control.spilled_bytes();
                let spilled = spill.put(batch.clone()).unwrap();
                assert_eq!(spill.get(&spilled).unwrap().array(0), batch.array(0));
                spill.cx.control.spilled_bytes() - before < spilled.bytes() as u64
            };
            assert!(!is_compressed(numbers(0..10_000)));
            spill.cx.control.count_spilled(1 << 62);
            assert!(is_compressed(numbers(0..10_000)));
            let mut rng = fastrand::Rng::with_seed(1);
            assert!(!is_compressed(numbers((0..10_000).map(|_| rng.i64(..)))));
        });
    }
}
