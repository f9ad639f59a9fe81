//! Batches put aside for later: in memory while there is room, and then in a file that has no name.

use std::hash::BuildHasher;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::{Array, AsArray};
use arrow::datatypes::Int64Type;

use super::Context;
use super::flow::{self, BATCH_BYTES, Drive, Pace, Phase, Rows};
use crate::formats::batch::Batch;
use crate::model::{Code, Result};
use crate::storage::{Scratch, checksum};

pub struct Spool<'a> {
    cx: Context<'a>,
    room: AtomicUsize,
    file: OnceLock<Result<Scratch>>,
}

pub struct Piece {
    pub rows: u32,
    pub bytes: u32,
    place: Place,
}

enum Place {
    Memory(Box<Batch>),
    Disk { offset: u64, checksum: u64 },
}

impl<'a> Spool<'a> {
    pub fn new(cx: Context<'a>, room: usize) -> Self {
        Self { cx, room: AtomicUsize::new(room), file: OnceLock::new() }
    }

    fn file(&self) -> Result<&Scratch> {
        self.file.get_or_init(|| self.cx.store.scratch()).as_ref().map_err(Clone::clone)
    }

    pub fn put(&self, mut batch: Batch) -> Result<Piece> {
        self.cx.control.check()?;
        let rows = batch.rows as u32;
        if self.room.load(Relaxed) > 0 {
            batch = batch.compact()?;
            let bytes = batch.memory();
            if self.room.update(Relaxed, Relaxed, |room| room.saturating_sub(bytes)) >= bytes {
                self.cx.control.expect(bytes as u64);
                return Ok(Piece { rows, bytes: bytes as u32, place: Place::Memory(Box::new(batch)) });
            }
        }
        let bytes = batch.encode()?;
        let offset = self.file()?.append(&bytes)?;
        self.cx.control.spilled.fetch_add(bytes.len() as u64, Relaxed);
        self.cx.control.expect(bytes.len() as u64);
        Ok(Piece { rows, bytes: bytes.len() as u32, place: Place::Disk { offset, checksum: checksum(offset, &bytes) } })
    }

    pub fn get(&self, piece: &Piece) -> Result<Batch> {
        self.cx.control.check()?;
        self.cx.control.advance(piece.bytes.into());
        match &piece.place {
            Place::Memory(batch) => Ok((**batch).clone()),
            Place::Disk { offset, checksum: written } => {
                let bytes = self.file()?.read(*offset, piece.bytes as usize)?;
                if checksum(*offset, &bytes) != *written {
                    return Err(Code::StorageDamaged.because(
                        "Rows that were spilled to disk came back changed. Check the disk, and submit the job again.",
                    ));
                }
                Batch::decode(bytes.into())
            }
        }
    }

    /// Some pieces as one batch.
    pub fn get_all(&self, pieces: &[Piece]) -> Result<Batch> {
        Batch::concat(pieces.iter().map(|piece| self.get(piece)).collect::<Result<_>>()?)
    }

    /// Hands on the rows of some pieces, in batches of a good size.
    pub fn feed(&self, pieces: &[Piece], drive: Drive) -> Result<()> {
        let groups = groups(pieces, BATCH_BYTES, 0).into_iter().map(Ok);
        drive(Phase::of(groups, Pace::Ordered, &|group, emit| emit(self.get_all(group)?)))
    }
}

/// Runs of pieces that take at most `limit` bytes, with `per_row` more for each row.
pub fn groups(pieces: &[Piece], limit: usize, per_row: u32) -> Vec<&[Piece]> {
    let sizes = pieces.iter().map(|piece| piece.bytes.saturating_add(piece.rows.saturating_mul(per_row)));
    crate::formats::batch::runs(sizes, limit).into_iter().map(|run| &pieces[run]).collect()
}

pub fn size(pieces: &[Piece], per_row: usize) -> usize {
    pieces.iter().map(|piece| piece.bytes as usize + piece.rows as usize * per_row).sum()
}

/// How to split rows by key.
#[derive(Clone, Copy)]
pub struct Split {
    /// The part of each batch that holds the key.
    pub by: usize,
    pub count: usize,
    /// How often these rows were split before. Each time takes another hash.
    pub depth: u64,
    /// Whether to add a last part that says which row came first.
    pub numbered: bool,
}

/// The partition of each row. Null keys match nothing, so they are spread evenly.
pub fn partitions_of(keys: &dyn Array, count: usize, depth: u64) -> Vec<u32> {
    let hasher = foldhash::quality::FixedState::with_seed(depth);
    let pick = |row: usize, hash: Option<u64>| {
        hash.map_or(row % count, |hash| (((hash >> 32) * count as u64) >> 32) as usize) as u32
    };
    match (keys.as_primitive_opt::<Int64Type>(), keys.as_binary_opt::<i32>()) {
        (Some(keys), _) => {
            keys.iter().enumerate().map(|(row, key)| pick(row, key.map(|key| hasher.hash_one(key)))).collect()
        }
        (_, Some(keys)) => {
            keys.iter().enumerate().map(|(row, key)| pick(row, key.map(|key| hasher.hash_one(key)))).collect()
        }
        _ => vec![0; keys.len()],
    }
}

/// Copies the rows of each of `count` partitions into one batch, in their order, and gives that to `keep`.
pub fn scatter<T>(
    lump: &[Batch],
    count: usize,
    partitions: impl Fn(&Batch) -> Vec<u32>,
    keep: impl Fn(Batch) -> Result<T>,
) -> Result<Vec<(usize, T)>> {
    let expected = lump.iter().map(|batch| batch.rows).sum::<usize>() / count * 9 / 8;
    let mut places: Vec<_> = (0..count).map(|_| Vec::with_capacity(expected)).collect();
    for (n, batch) in lump.iter().enumerate() {
        partitions(batch)
            .into_iter()
            .enumerate()
            .for_each(|(row, partition)| places[partition as usize].push((n, row)));
    }
    let filled = places.iter().enumerate().filter(|(_, rows)| !rows.is_empty());
    filled.map(|(partition, rows)| Ok((partition, keep(Batch::gather(lump, rows)?)?))).collect()
}

/// Splits rows so that equal keys are in one partition, in the order that they had.
pub fn shuffle(cx: Context, rows: Rows, split: Split, spool: &Spool) -> Result<Vec<Vec<Piece>>> {
    let by_key = |batch: &Batch| partitions_of(batch.parts[split.by].array(), split.count, split.depth);
    let scatter = |lump: Vec<Batch>| scatter(&lump, split.count, by_key, |batch| spool.put(batch));
    let mut partitions: Vec<Vec<Piece>> = (0..split.count).map(|_| Vec::new()).collect();
    let lump = (cx.memory / (cx.threads * 6)).clamp(4096, (split.count << 16).clamp(2 << 20, 12 << 20));
    flow::run_in_lumps(cx, rows, (lump, split.numbered), scatter, |pieces| {
        pieces.into_iter().for_each(|(partition, piece)| partitions[partition].push(piece));
        Ok(())
    })?;
    Ok(partitions)
}
