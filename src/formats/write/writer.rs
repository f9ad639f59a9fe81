//! What the writers of all formats have in common.

use std::io::Write;
use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;

use crate::formats::arrays;
use crate::model::Result;
use crate::model::output::Format;
use crate::runtime::parallel;

pub type Out<'a> = Box<dyn Write + Send + 'a>;

pub enum EncodedRows {
    Text { bytes: Vec<u8>, rows: usize },
    Values(RecordBatch),
}

impl EncodedRows {
    pub fn rows(&self) -> usize {
        match self {
            Self::Text { rows, .. } => *rows,
            Self::Values(batch) => batch.num_rows(),
        }
    }

    /// Its size before any compression.
    pub fn size(&self) -> usize {
        match self {
            Self::Text { bytes, .. } => bytes.len(),
            Self::Values(batch) => batch
                .columns()
                .iter()
                .map(|array| arrays::bytes(array, 0..array.len()))
                .sum(),
        }
    }

    pub(super) fn text(&self) -> &[u8] {
        match self {
            Self::Text { bytes, .. } => bytes,
            Self::Values(_) => unreachable!("a writer takes what its own encoder made"),
        }
    }

    pub(super) fn into_values(self) -> RecordBatch {
        match self {
            Self::Values(batch) => batch,
            Self::Text { .. } => unreachable!("a writer takes what its own encoder made"),
        }
    }
}

pub trait FileWriter: Send {
    fn write(&mut self, rows: EncodedRows) -> Result<()>;
    fn finish(self: Box<Self>) -> Result<()>;
}

/// A row group is held as its batches, as one batch, and encoded.
const GROUP_COPIES: usize = 3;
/// The row groups of all threads take about one part in this many of the memory for jobs.
const GROUPS_SHARE: usize = 9;
/// Smaller row groups compress badly, and larger ones gain little.
const GROUP_BYTES: (usize, usize) = (1 << 20, 32 << 20);
/// Each column of each row group has an entry in the footer, so a wide table needs larger groups.
const GROUP_BYTES_PER_COLUMN: usize = 1 << 10;
/// A footer is held until the file ends. It may take a third of the memory for jobs, or this much.
const LEAST_FOOTER_BYTES: usize = 32 << 20;

/// What a writer may use.
#[derive(Clone)]
pub struct WriterResources {
    pub threads: usize,
    /// The size of the values of a Parquet row group.
    pub group_bytes: usize,
    pub footer_bytes: usize,
    pub temp_folder: PathBuf,
}

impl WriterResources {
    /// `memory` is the server's for jobs, and not this job's, so that the bytes do not depend on what else runs.
    pub fn new(memory: usize, columns: usize, temp_folder: &Path) -> Self {
        let threads = parallel::cores();
        let share = memory / (GROUPS_SHARE * GROUP_COPIES * threads);
        Self {
            threads,
            group_bytes: share
                .max(columns * GROUP_BYTES_PER_COLUMN)
                .clamp(GROUP_BYTES.0, GROUP_BYTES.1),
            footer_bytes: (memory / 3).max(LEAST_FOOTER_BYTES),
            temp_folder: temp_folder.into(),
        }
    }

    /// What writing takes for each thread, beyond the batches that it has in hand anyway.
    pub fn thread_bytes(&self, format: Format) -> usize {
        if format == Format::Parquet {
            GROUP_COPIES * self.group_bytes
        } else {
            0
        }
    }
}
