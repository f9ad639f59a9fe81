//! Stores an upload as a segment, and its skipped rows as another.

use std::fs::File;
use std::io::{self, Read};
use std::sync::Arc;

use sha2::{Digest, Sha256};
use tokio::runtime::Handle;

use crate::files::Pinned;
use crate::formats::lines;
use crate::formats::packed::Packing;
use crate::formats::read::{self, Contents, FolderNames, Limits, Reject, Revisit, Sink, Source};
use crate::model::conventions::Conventions;
use crate::model::dataset::{BlockFormat, Segment, Table};
use crate::model::read_options::{ReadOptions, ReadUsed};
use crate::model::{NewColumns, Result, Warning};
use crate::runtime::memory::{Grant, Need, Pool};
use crate::runtime::parallel::{self, Emit};
use crate::runtime::stop::Stop;
use crate::storage::segment::{self, Block, SegmentWriter};
use crate::storage::{Durability, Scratch, Store, statistics};

/// An upload may reserve this much under any limit. It is the least by which the process may pass its limit, and
/// enough for the largest record, or for a page of DuckDB's Parquet.
const MIN_RESERVABLE_BYTES: usize = 128 << 20;
/// How much of a skipped row is kept, so that its record stays within the limit.
const REJECT_BYTES: usize = 1 << 20;

/// An upload that has been read, and that no row of the catalog names yet.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Ingested {
    pub table: Table,
    pub rejects: Table,
    pub read: ReadUsed,
    pub conventions: Conventions,
    pub folder_names: FolderNames,
    pub new_columns: NewColumns,
    pub warnings: Vec<Warning>,
}

/// An upload's bytes. It ends once its client has gone, and can take their digest.
pub struct UploadBytes {
    pub bytes: Box<dyn Read + Send>,
    pub hasher: Option<Sha256>,
    pub stop: Stop,
}

impl Read for UploadBytes {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.stop.check()?;
        let count = self.bytes.read(buffer)?;
        if let Some(hasher) = &mut self.hasher {
            hasher.update(&buffer[..count]);
        }
        Ok(count)
    }
}

/// Reads until `buffer` is full or the source ends. A file takes whole aligned blocks in half the time of a client's
/// chunks.
fn fill(source: &mut dyn Read, buffer: &mut [u8]) -> io::Result<usize> {
    let mut filled = 0;
    while filled < buffer.len()
        && let count @ 1.. = source.read(&mut buffer[filled..])?
    {
        filled += count;
    }
    Ok(filled)
}

struct SegmentSink<'a> {
    store: &'a Arc<Store>,
    durability: Durability,
    threads: usize,
    stop: &'a Stop,
    rows: SegmentWriter,
    is_packed: bool,
    rejects: Option<SegmentWriter>,
    /// Skipped rows that are not yet a block.
    pending_rejects: Vec<u8>,
    pending_reject_count: usize,
    /// The copies of a zip and of the part of it that is being read. They count against the quota.
    copies: Vec<Scratch>,
    large_pool: &'a Pool,
    reserved: Option<Grant>,
}

impl SegmentSink<'_> {
    fn revisit<T: Send>(&self, work: Revisit<T>, sink: impl FnMut(T) -> Result<()> + Send) -> Result<()> {
        let reader = self.rows.reader();
        let work = |(position, block): (usize, &Block), emit: Emit<T>| {
            self.stop.check()?;
            emit(work(position, &reader.read(*block)?, block.rows as usize)?)
        };
        parallel::in_order(self.threads, reader.blocks().iter().enumerate().map(Ok), work, sink)
    }

    fn flush_rejects(&mut self) -> Result<()> {
        if self.pending_reject_count > 0 {
            let writer = self
                .rejects
                .take()
                .map_or_else(|| SegmentWriter::new(self.store, self.durability), Ok)?;
            self.rejects
                .insert(writer)
                .push(&self.pending_rejects, self.pending_reject_count)?;
            self.pending_rejects.clear();
            self.pending_reject_count = 0;
        }
        Ok(())
    }
}

impl Sink for SegmentSink<'_> {
    fn push(&mut self, block: &[u8], rows: usize) -> Result<()> {
        self.stop.check()?;
        self.rows.push(block, rows)
    }

    fn push_packed(&mut self, block: &[u8], rows: usize) -> Result<()> {
        self.stop.check()?;
        self.is_packed = true;
        self.rows.push_packed(block, rows)
    }

    fn reject(&mut self, row: Reject) -> Result<()> {
        for cell in [
            &row.line.to_string(),
            &row.reason,
            &row.text[..row.text.floor_char_boundary(REJECT_BYTES)],
        ] {
            lines::push_cell(&mut self.pending_rejects, cell.as_bytes());
            self.pending_rejects.push(b',');
        }
        lines::end_row(&mut self.pending_rejects);
        self.pending_reject_count += 1;
        if self.pending_rejects.len() < read::BLOCK_BYTES {
            self.stop.check()
        } else {
            self.flush_rejects()
        }
    }

    fn review(&mut self, look: Revisit<()>) -> Result<()> {
        self.revisit(look, |()| Ok(()))
    }

    fn each(&mut self, look: &mut dyn FnMut(&[u8], usize) -> Result<bool>) -> Result<()> {
        let reader = self.rows.reader();
        for block in reader.blocks() {
            self.stop.check()?;
            if !look(&reader.read(*block)?, block.rows as usize)? {
                break;
            }
        }
        Ok(())
    }

    fn replace(&mut self, change: Revisit<(Vec<u8>, usize)>) -> Result<()> {
        let mut changed = SegmentWriter::new(self.store, self.durability)?;
        let is_packed = self.is_packed;
        self.revisit(change, |(block, rows)| match rows {
            0 => Ok(()),
            _ if is_packed => changed.push_packed(&block, rows),
            _ => changed.push(&block, rows),
        })?;
        self.rows = changed;
        Ok(())
    }

    fn spool(&mut self, source: &mut dyn Read) -> Result<File> {
        self.copies.truncate(1);
        let copy = self.store.scratch()?;
        let mut buffer = vec![0; read::BLOCK_BYTES];
        while let count @ 1.. = fill(source, &mut buffer)? {
            self.stop.check()?;
            copy.append(&buffer[..count])?;
        }
        let file = copy.reader();
        self.copies.push(copy);
        file
    }

    fn reserve(&mut self, least: u64, wanted: u64) -> Result<u64> {
        // What it had goes back first, so that two uploads never wait for each other.
        self.reserved = None;
        if wanted == 0 {
            return Ok(0);
        }
        let need = Need {
            least: least as usize,
            wanted: wanted as usize,
        };
        let grant = Handle::current().block_on(self.large_pool.grant_in_time(need))?;
        // A pool that is smaller than the need gives all that it has, so this is the one large piece of work.
        Ok(least.max(self.reserved.insert(grant).bytes() as u64))
    }

    fn reserve_spare(&self, wanted: u64) -> Option<Grant> {
        self.large_pool.try_grant_free(Need {
            least: 0,
            wanted: wanted as usize,
        })
    }
}

/// How a table is read into segments.
pub struct Ingestion {
    pub store: Arc<Store>,
    /// A reader that needs more than its threads' usual memory waits for it here.
    pub large_pool: Pool,
    pub limits: Limits,
    pub durability: Durability,
}

impl Ingestion {
    pub fn new(store: &Arc<Store>, large_pool: &Pool, max_bytes: u64, threads: usize, durability: Durability) -> Self {
        Self {
            store: store.clone(),
            large_pool: large_pool.clone(),
            limits: Limits {
                upload: max_bytes,
                memory: large_pool.largest_grant().max(MIN_RESERVABLE_BYTES) as u64,
                threads,
                block_bytes: read::BLOCK_BYTES,
                packing: match durability {
                    Durability::Transient => Packing::Quick,
                    Durability::Durable | Durability::Part => Packing::Small,
                },
            },
            durability,
        }
    }

    pub(super) fn upload(&self, source: &mut UploadBytes, options: &ReadOptions) -> Result<Pinned<Ingested>> {
        self.run(options, &source.stop.clone(), |sink| {
            let contents = read::read(source, options, self.limits, sink)?;
            // Digests cover the whole body, and are checked at its end, where a reader may stop short of that.
            io::copy(&mut source.take(self.limits.upload), &mut io::sink())?;
            Ok(contents)
        })
    }

    pub fn source(&self, source: Source, options: &ReadOptions, stop: &Stop) -> Result<Pinned<Ingested>> {
        self.run(options, stop, |sink| {
            read::read_source(source, options, self.limits, sink)
        })
    }

    fn run(
        &self,
        options: &ReadOptions,
        stop: &Stop,
        read: impl FnOnce(&mut dyn Sink) -> Result<Contents>,
    ) -> Result<Pinned<Ingested>> {
        let Self {
            store,
            large_pool,
            limits,
            durability,
        } = self;
        let durability = *durability;
        let mut sink = SegmentSink {
            store,
            durability,
            threads: limits.threads,
            stop,
            rows: SegmentWriter::new(store, durability)?,
            is_packed: false,
            rejects: None,
            pending_rejects: Vec::new(),
            pending_reject_count: 0,
            copies: Vec::new(),
            large_pool,
            reserved: None,
        };
        let contents = read(&mut sink)?;
        sink.flush_rejects()?;
        let statistics = match durability {
            Durability::Durable | Durability::Transient => {
                let unpacked_bytes = contents.unpacked.map(|unpacked| unpacked.bytes);
                statistics::sample(&sink.rows.reader(), contents.format, &contents.columns, unpacked_bytes)?
            }
            Durability::Part => Vec::new(),
        };
        let (mut segment, pin) = match contents.in_place {
            Some(parquet) => segment::in_place(store, parquet, sink.copies.pop(), contents.columns, contents.nulls),
            None => {
                let (segment, pin) = (sink.rows).publish(contents.format, contents.columns, contents.nulls, stop)?;
                (Segment { statistics, ..segment }, pin)
            }
        };
        if let Some(unpacked) = contents.unpacked {
            segment.unpacked_bytes = Some(unpacked.bytes);
            segment.largest_block = unpacked.largest_block;
        }
        let mut pins = vec![pin];
        let mut table = Table::of(segment);
        table.columns.retain(|column| !column.name.is_empty());
        let mut rejects = Table::without_rows(Table::columns_of_rejects());
        if let Some(writer) = sink.rejects {
            let (segment, pin) = writer.publish(
                BlockFormat::Lines,
                rejects.columns.clone(),
                vec![0; rejects.columns.len()],
                stop,
            )?;
            rejects.segments.push(segment);
            pins.push(pin);
        }
        sink.copies.into_iter().for_each(Scratch::discard);
        Ok(Pinned::new(
            Ingested {
                table,
                rejects,
                read: contents.used,
                conventions: contents.conventions,
                folder_names: contents.folder_names,
                new_columns: options.new_columns,
                warnings: contents.warnings,
            },
            pins,
        ))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use arrow::array::{ArrayRef, Int64Array, RecordBatch};
    use parquet::arrow::ArrowWriter;

    use super::*;

    #[test]
    fn a_large_parquet_file_gets_long_blocks_unless_memory_is_short() {
        const COLUMNS: usize = 13;
        const BLOCK_ROWS: usize = 8_192;
        let values: ArrayRef = Arc::new(Int64Array::from_value(7, BLOCK_ROWS));
        let columns = (0..COLUMNS).map(|column| (format!("c{column}"), values.clone()));
        let batch = RecordBatch::try_from_iter(columns).unwrap();
        let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
        for _ in 0..64 {
            writer.write(&batch).unwrap();
        }
        let file = writer.into_inner().unwrap();
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path(), None, None).unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap();
        let _entered = runtime.enter();
        for (memory, is_long) in [(1 << 30, true), (256 << 20, false)] {
            let mut upload = UploadBytes {
                bytes: Box::new(io::Cursor::new(file.clone())),
                hasher: None,
                stop: Stop::default(),
            };
            let pool = Pool::new(memory, Duration::MAX);
            let ingestion = Ingestion::new(&store, &pool, 1 << 30, 2, Durability::Durable);
            let ingested = ingestion.upload(&mut upload, &ReadOptions::default()).unwrap();
            assert_eq!(ingested.table.rows(), 64 * BLOCK_ROWS as u64);
            let long_bytes = BLOCK_ROWS * COLUMNS * size_of::<i64>();
            assert_eq!(ingested.table.largest_block() >= long_bytes, is_long);
        }
    }

    #[test]
    fn a_file_that_one_job_reads_has_statistics_to_order_its_joins_by() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path(), None, None).unwrap();
        let pool = Pool::new(1 << 30, Duration::MAX);
        let note = "x".repeat(90);
        let file = (0..200_000).fold("id,kind,note\n".to_owned(), |file, n| {
            file + &format!("{n},k{},{note}\n", n % 4)
        });
        let mut upload = UploadBytes {
            bytes: Box::new(io::Cursor::new(file)),
            hasher: None,
            stop: Stop::default(),
        };
        let ingestion = Ingestion::new(&store, &pool, 1 << 30, 2, Durability::Transient);
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap();
        let _entered = runtime.enter();
        let ingested = ingestion.upload(&mut upload, &ReadOptions::default()).unwrap();
        assert_eq!(ingested.table.statistics(1).map(|kind| kind.distinct), Some(4));
    }
}
