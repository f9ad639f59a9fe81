//! Arrow files.

use std::io::{BufWriter, Write};

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow::ipc::CompressionType;
use arrow::ipc::writer::{FileWriter as IpcWriter, IpcWriteOptions};

use super::canonical::canonical;
use super::row_groups::RowGroups;
use super::writer::{EncodedRows, FileWriter, Out};
use crate::model::Result;
use crate::model::output::{Compression, OutputSpec};

/// A reader holds a batch whole, so they are kept small.
const BATCH_BYTES: usize = 2 << 20;

struct ArrowFile<'a> {
    file: IpcWriter<BufWriter<Out<'a>>>,
    batches: RowGroups,
}

pub fn writer<'a>(out: Out<'a>, schema: &Schema, spec: &OutputSpec) -> Result<Box<dyn FileWriter + 'a>> {
    let options = IpcWriteOptions::default().try_with_compression(match spec.compression {
        Some(Compression::Lz4) => Some(CompressionType::LZ4_FRAME),
        Some(Compression::Zstd) => Some(CompressionType::ZSTD),
        _ => None,
    })?;
    let file = IpcWriter::try_new_with_options(BufWriter::new(out), schema, options)?;
    Ok(Box::new(ArrowFile {
        file,
        batches: RowGroups::new(BATCH_BYTES, 1),
    }))
}

fn encode(batch: RecordBatch) -> Result<RecordBatch> {
    Ok(RecordBatch::try_new(
        batch.schema(),
        batch.columns().iter().map(canonical).collect::<Result<_>>()?,
    )?)
}

impl FileWriter for ArrowFile<'_> {
    fn write(&mut self, rows: EncodedRows) -> Result<()> {
        self.batches
            .push(&rows.into_values(), encode, |batch| Ok(self.file.write(&batch)?))
    }

    fn finish(self: Box<Self>) -> Result<()> {
        let Self { mut file, batches } = *self;
        batches.finish(encode, |batch| Ok(file.write(&batch)?))?;
        Ok(file.into_inner()?.flush()?)
    }
}
