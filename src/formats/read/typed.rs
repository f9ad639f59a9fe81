//! Parquet and Arrow files.

use std::fs::File;
use std::io::{BufReader, Read};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatchReader};
use arrow::datatypes::{DataType, Field, Schema, TimeUnit, TimestampMillisecondType};
use arrow::ipc::reader::{FileReader, StreamReader};
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::file::reader::{ChunkReader, Length};

use super::{Reader, damaged, damaged_because};
use crate::model::{Code, Result};

/// A file that several threads read at once. Clones of a `File` share one position, so they cannot.
#[derive(Clone)]
struct Shared {
    file: Arc<File>,
    length: u64,
    position: u64,
}

impl Read for Shared {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.file.read_at(buffer, self.position).inspect(|count| self.position += *count as u64)
    }
}

impl Length for Shared {
    fn len(&self) -> u64 {
        self.length
    }
}

impl ChunkReader for Shared {
    type T = BufReader<Self>;

    fn get_read(&self, position: u64) -> parquet::errors::Result<Self::T> {
        Ok(BufReader::new(Self { position, ..self.clone() }))
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        let mut bytes = vec![0; length.min(self.length as usize + 1)];
        self.file.read_exact_at(&mut bytes, start)?;
        Ok(bytes.into())
    }
}

/// The same file, with some top-level columns read as other types.
fn retyped(
    metadata: &ArrowReaderMetadata,
    change: impl Fn(usize, &DataType) -> Option<DataType>,
) -> Result<ArrowReaderMetadata> {
    let field = |(n, field): (usize, &Arc<Field>)| {
        field.as_ref().clone().with_data_type(change(n, field.data_type()).unwrap_or(field.data_type().clone()))
    };
    let schema = Schema::new(metadata.schema().fields().iter().enumerate().map(field).collect::<Vec<_>>());
    ArrowReaderMetadata::try_new(metadata.metadata().clone(), ArrowReaderOptions::new().with_schema(schema.into()))
        .map_err(damaged)
}

/// Whether an INT96 column has a time that nanoseconds cannot count, such as Spark's year 9999.
fn is_far(file: &Shared, metadata: &ArrowReaderMetadata, column: usize) -> Result<bool> {
    let coarse = retyped(metadata, |n, _| (n == column).then_some(DataType::Timestamp(TimeUnit::Millisecond, None)))?;
    let only = ProjectionMask::roots(metadata.parquet_schema(), [column]);
    for batch in ParquetRecordBatchReaderBuilder::new_with_metadata(file.clone(), coarse)
        .with_projection(only)
        .build()
        .map_err(damaged)?
    {
        let millis = batch.map_err(damaged)?.column(0).as_primitive::<TimestampMillisecondType>().clone();
        if millis.iter().flatten().any(|millis| millis.checked_mul(1_000_001).is_none()) {
            return Ok(true);
        }
    }
    Ok(false)
}

impl Reader<'_> {
    pub(super) fn parquet(&mut self, file: File) -> Result<()> {
        let file = Shared { length: file.metadata()?.len(), file: Arc::new(file), position: 0 };
        let metadata = ArrowReaderMetadata::load(&file, ArrowReaderOptions::new()).map_err(damaged)?;
        let mut far = Vec::new();
        for (n, column) in metadata.parquet_schema().root_schema().get_fields().iter().enumerate() {
            let old_time = column.is_primitive() && column.get_physical_type() == parquet::basic::Type::INT96;
            far.push(old_time && is_far(&file, &metadata, n)?);
        }
        // As views, the repeats of a dictionary's value take no memory until the batch is cut to size.
        let metadata = retyped(&metadata, |n, data| match data {
            DataType::Utf8 | DataType::LargeUtf8 => Some(DataType::Utf8View),
            DataType::Binary | DataType::LargeBinary => Some(DataType::BinaryView),
            DataType::Timestamp(_, zone) if far[n] => Some(DataType::Timestamp(TimeUnit::Microsecond, zone.clone())),
            _ => None,
        })?;
        let groups = metadata.metadata().row_groups();
        self.typed(metadata.schema(), groups.iter().enumerate().map(Ok), |(n, group), emit| {
            let row_bytes =
                (group.total_byte_size() / group.num_rows().max(1)).max(group.num_columns() as i64 * 8).max(1);
            let batches = ParquetRecordBatchReaderBuilder::new_with_metadata(file.clone(), metadata.clone())
                .with_row_groups(vec![n])
                .with_batch_size(((2 << 20) / row_bytes).clamp(1, 32_768) as usize);
            let mut rows = 0;
            for batch in batches.build().map_err(damaged)? {
                emit(batch.inspect(|batch| rows += batch.num_rows() as i64).map_err(damaged)?)?;
            }
            if rows == group.num_rows() {
                Ok(())
            } else {
                Err(damaged_because("a row group has fewer rows than it states"))
            }
        })
    }

    pub(super) fn arrow(&mut self, file: File) -> Result<()> {
        let mut start = [0; 6];
        file.read_exact_at(&mut start, 0).map_err(damaged)?;
        check_messages(&file, if &start == b"ARROW1" { 8 } else { 0 }, self.limits.memory)?;
        let batches: Box<dyn RecordBatchReader + Send> = match &start {
            b"ARROW1" => Box::new(FileReader::try_new_buffered(file, None).map_err(damaged)?),
            _ => Box::new(StreamReader::try_new_buffered(file, None).map_err(damaged)?),
        };
        self.typed(&batches.schema(), batches.map(|batch| batch.map_err(damaged)), |batch, emit| emit(batch))
    }
}

/// Walks the messages of an Arrow file up to the mark that ends them. The reader allocates whatever sizes
/// they state, and takes a stream that was cut between two of them for a whole one.
fn check_messages(file: &File, mut at: u64, memory: u64) -> Result<()> {
    let size = file.metadata()?.len();
    let word = |at: u64| {
        let mut bytes = [0; 8];
        file.read_exact_at(&mut bytes, at)
            .map(|()| i64::from_le_bytes(bytes))
            .map_err(|_| damaged_because("it has no end mark"))
    };
    // Writers pad the file's opening to 8 bytes or to 64.
    while at > 0 && at < 64 && word(at)? == 0 {
        at += 8;
    }
    loop {
        let length = (word(at)? >> 32) as u64;
        if length == 0 {
            return Ok(());
        }
        let mut head = vec![0; length.min(size) as usize];
        file.read_exact_at(&mut head, at + 8).map_err(damaged)?;
        let message = arrow::ipc::root_as_message(&head).map_err(damaged_because)?;
        let (body, mut unpacked) = (at + 8 + length, message.bodyLength().unsigned_abs());
        at = body.saturating_add(unpacked);
        let batch =
            message.header_as_record_batch().or(message.header_as_dictionary_batch().and_then(|batch| batch.data()));
        for buffer in
            batch.filter(|batch| batch.compression().is_some()).and_then(|batch| batch.buffers()).into_iter().flatten()
        {
            let stated = if buffer.length() > 0 { word(body.saturating_add_signed(buffer.offset()))? } else { 0 };
            unpacked = unpacked.saturating_add(stated.max(0).unsigned_abs());
        }
        if at <= size && unpacked.max(batch.map_or(0, |batch| batch.length().unsigned_abs())) > memory {
            let detail = "One batch of the file needs more memory than --memory-limit leaves. Write smaller batches, or Parquet.";
            return Err(Code::TooLarge.because(detail));
        }
    }
}
