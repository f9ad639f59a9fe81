//! Parquet files. The usual flat columns are encoded in [`pages`], and all others by the library.

mod hybrid;
mod pages;
mod values;

use std::io::{BufWriter, Write};

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowRowGroupWriterFactory, ArrowWriterOptions, compute_leaves};
use parquet::basic::Compression as Codec;
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::ColumnDescPtr;

use self::pages::FlatChunk;
use self::values::{DICTIONARY_BYTES, text_statistics};
use super::row_groups::{Group, RowGroups};
use super::writer::{EncodedRows, FileWriter, Out, WriterResources};
use crate::formats::value::conform::conform;
use crate::model::output::{Compression, OutputSpec};
use crate::model::{Code, Error, Result};
use crate::runtime::parallel::{self, Emit, Lookahead};

/// What the library keeps of each column of each row group, until it writes the footer.
const FOOTER_ENTRY_BYTES: usize = 1 << 10;
/// The library copies a chunk to the file in pieces of 8 KiB, each of which would be a call to the system.
const WRITE_BYTES: usize = 256 << 10;
/// Fewer values are encoded in about the time that it takes to start a thread.
const CELLS_PER_THREAD: usize = 32 << 10;

fn refused(error: ParquetError) -> Error {
    Error::inside(&error).unwrap_or_else(|| {
        Code::BadValue.because(format!(
            "Parquet cannot hold these values: {error}. Convert the column, or ask for Arrow."
        ))
    })
}

/// Parquet has no unit of seconds, and other readers would take such a column for plain integers.
fn for_parquet(field: &Field) -> Field {
    field.clone().with_data_type(match field.data_type() {
        DataType::Timestamp(TimeUnit::Second, zone) => DataType::Timestamp(TimeUnit::Millisecond, zone.clone()),
        DataType::Time32(TimeUnit::Second) => DataType::Time32(TimeUnit::Millisecond),
        DataType::Date64 => DataType::Date32,
        DataType::Interval(_) => DataType::Utf8,
        DataType::List(item) => DataType::List(for_parquet(item).into()),
        DataType::Map(entries, sorted) => DataType::Map(for_parquet(entries).into(), *sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(|field| for_parquet(field)).collect()),
        other => other.clone(),
    })
}

fn codec(spec: &OutputSpec) -> Codec {
    match spec.compression {
        Some(Compression::None) => Codec::UNCOMPRESSED,
        Some(Compression::Gzip) => Codec::GZIP(Default::default()),
        Some(Compression::Zstd) => Codec::ZSTD(Default::default()),
        Some(Compression::Lz4) => Codec::LZ4_RAW,
        Some(Compression::Brotli) => Codec::BROTLI(Default::default()),
        _ => Codec::SNAPPY,
    }
}

fn properties(spec: &OutputSpec, statistics: EnabledStatistics) -> WriterProperties {
    WriterProperties::builder()
        .set_compression(codec(spec))
        .set_statistics_enabled(statistics)
        .set_dictionary_page_size_limit(DICTIONARY_BYTES)
        .set_write_batch_size(4096)
        .build()
}

/// One leaf of one row group.
enum Chunk {
    Flat(FlatChunk),
    Library(ArrowColumnChunk),
}

/// Encodes one column. The library's own factory for a whole schema sets up the buffers of all columns at once,
/// which for 10,000 of them is over a gigabyte.
struct ColumnEncoder {
    field: Field,
    first_leaf: Option<ColumnDescPtr>,
    codec: Codec,
    factory: ArrowRowGroupWriterFactory,
}

impl ColumnEncoder {
    fn new(field: &Field, spec: &OutputSpec) -> Result<Self, ParquetError> {
        let statistics = if *field.data_type() == DataType::Utf8 {
            EnabledStatistics::None
        } else {
            EnabledStatistics::Chunk
        };
        let options = ArrowWriterOptions::new()
            .with_properties(properties(spec, statistics))
            .with_skip_arrow_metadata(true);
        let alone =
            ArrowWriter::try_new_with_options(std::io::sink(), Schema::new(vec![field.clone()]).into(), options)?;
        let (file, factory) = alone.into_serialized_writer()?;
        Ok(Self {
            field: field.clone(),
            first_leaf: file.schema_descr().columns().first().cloned(),
            codec: codec(spec),
            factory,
        })
    }

    /// A nested column has a chunk for each of its leaves.
    fn encode(&self, array: &ArrayRef) -> Result<Vec<Chunk>, ParquetError> {
        if let Some(leaf) = &self.first_leaf
            && let Some(chunk) = pages::encode(leaf, array, self.codec)?
        {
            return Ok(vec![Chunk::Flat(chunk)]);
        }
        let mut chunks = Vec::new();
        // The group's number matters only to encryption.
        for (leaf, mut writer) in compute_leaves(&self.field, array)?
            .iter()
            .zip(self.factory.create_column_writers(0)?)
        {
            writer.write(leaf)?;
            let mut chunk = writer.close()?;
            if let Some(texts) = array.as_string_opt() {
                let metadata = &mut chunk.close_mut().metadata;
                *metadata = metadata
                    .clone()
                    .into_builder()
                    .set_statistics(text_statistics(texts, array.null_count() as u64))
                    .build()?;
            }
            chunks.push(Chunk::Library(chunk));
        }
        Ok(chunks)
    }
}

struct ParquetFile<'a> {
    groups: RowGroups,
    output: GroupOutput<'a>,
}

struct GroupOutput<'a> {
    columns: Vec<ColumnEncoder>,
    threads: usize,
    file: SerializedFileWriter<Out<'a>>,
    /// How many more entries the footer has memory for.
    footer_room: usize,
}

impl GroupOutput<'_> {
    /// The threads take one column at a time, so that they end together, and no group is copied whole.
    fn write(&mut self, groups: &[Group]) -> Result<()> {
        let Self {
            columns,
            threads,
            file,
            footer_room,
        } = self;
        let columns = columns.as_slice();
        let encode = |item: usize, emit: Emit<(usize, Vec<Chunk>)>| {
            let (group, position) = (&groups[item / columns.len()], item % columns.len());
            let column = &columns[position];
            let parts: Vec<&dyn Array> = group.iter().map(|batch| batch.column(position).as_ref()).collect();
            let array = conform(&arrow::compute::concat(&parts)?, &column.field)?;
            emit((position, column.encode(&array).map_err(refused)?))
        };
        let mut group_chunks = Vec::new();
        let append = |(position, chunks): (usize, Vec<Chunk>)| {
            group_chunks.extend(chunks);
            if position + 1 < columns.len() {
                return Ok(());
            }
            append_group(file, footer_room, std::mem::take(&mut group_chunks))
        };
        // The writer's memory has room for all these groups once they are encoded.
        let all = Lookahead {
            bytes: usize::MAX,
            measure: |_| 0,
        };
        let rows: usize = groups.iter().flatten().map(RecordBatch::num_rows).sum();
        let threads = (rows * columns.len() / CELLS_PER_THREAD).min(*threads);
        parallel::in_order_ahead(threads, all, (0..groups.len() * columns.len()).map(Ok), encode, append)
    }
}

fn append_group(file: &mut SerializedFileWriter<Out<'_>>, footer_room: &mut usize, chunks: Vec<Chunk>) -> Result<()> {
    *footer_room = footer_room.checked_sub(chunks.len()).ok_or_else(|| {
        Code::OutOfMemory.because(
            "The Parquet file has so many columns and rows that its footer does not fit in memory. \
             Select fewer columns, ask for Arrow or CSV, or raise --memory-limit.",
        )
    })?;
    let mut group = file.next_row_group().map_err(refused)?;
    for chunk in chunks {
        let appended = match chunk {
            Chunk::Flat(FlatChunk { bytes, close }) => group.append_column(&bytes, close),
            Chunk::Library(chunk) => chunk.append_to_row_group(&mut group),
        };
        appended.map_err(refused)?;
    }
    group.close().map(drop).map_err(refused)
}

pub fn writer<'a>(
    out: Out<'a>,
    schema: &Schema,
    spec: &OutputSpec,
    resources: &WriterResources,
) -> Result<Box<dyn FileWriter + 'a>> {
    let schema = SchemaRef::new(Schema::new(Vec::from_iter(
        schema.fields().iter().map(|field| for_parquet(field)),
    )));
    let columns = schema
        .fields()
        .iter()
        .map(|field| ColumnEncoder::new(field, spec))
        .collect::<Result<_, _>>()
        .map_err(refused)?;
    let out: Out<'a> = Box::new(BufWriter::with_capacity(WRITE_BYTES, out));
    let whole = ArrowWriter::try_new(out, schema, Some(properties(spec, EnabledStatistics::Chunk))).map_err(refused)?;
    let (file, _) = whole.into_serialized_writer().map_err(refused)?;
    let output = GroupOutput {
        columns,
        threads: resources.threads,
        file,
        footer_room: resources.footer_bytes / FOOTER_ENTRY_BYTES,
    };
    Ok(Box::new(ParquetFile {
        groups: RowGroups::new(resources.group_bytes, resources.threads),
        output,
    }))
}

impl FileWriter for ParquetFile<'_> {
    fn write(&mut self, rows: EncodedRows) -> Result<()> {
        self.groups
            .cut(&rows.into_values(), |groups| self.output.write(&groups))
    }

    fn finish(self: Box<Self>) -> Result<()> {
        let Self { groups, mut output } = *self;
        output.write(&groups.into_rest())?;
        Ok(output.file.into_inner().map_err(refused)?.flush()?)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{
        BooleanArray, Date32Array, Decimal128Array, Float64Array, Int64Array, StringArray, TimestampMicrosecondArray,
    };
    use bytes::Bytes;
    use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

    use super::*;

    /// Columns of all kinds, from `distinct` numbers that come in runs of `run` rows.
    fn table(rows: usize, distinct: i64, run: usize, null_share: f64) -> RecordBatch {
        let mut rng = fastrand::Rng::with_seed(1);
        let picks = std::iter::repeat_with(|| (rng.f64() >= null_share).then(|| rng.i64(0..distinct) - 3));
        let numbers = Vec::from_iter(picks.flat_map(|pick| std::iter::repeat_n(pick, run)).take(rows));
        let integers = Int64Array::from(numbers.clone());
        let texts = |most_repeats: i64| {
            let text = |n: i64| format!("{n}\0é").repeat(n.rem_euclid(most_repeats + 1) as usize);
            Arc::new(StringArray::from_iter(numbers.iter().map(|n| n.map(text)))) as ArrayRef
        };
        let decimals = |precision: u8| {
            let decimals: Decimal128Array = integers.unary(i128::from);
            Arc::new(decimals.with_precision_and_scale(precision, 2).unwrap()) as ArrayRef
        };
        let far_apart: Int64Array = integers.unary(|n| n.wrapping_mul(i64::MAX / 3));
        let days: Date32Array = integers.unary(|n| n as i32);
        let times: TimestampMicrosecondArray = integers.unary(|n| n * 1_000_000);
        let floats: Float64Array = integers.unary(|n| if n == 1 { f64::NAN } else { (n + 3) as f64 / 8.0 });
        let truths = BooleanArray::from_iter(numbers.iter().map(|n| n.map(|n| n > 0)));
        let columns: [ArrayRef; 12] = [
            Arc::new(integers.clone()),
            Arc::new(far_apart),
            Arc::new(days),
            Arc::new(times),
            Arc::new(floats),
            Arc::new(truths),
            decimals(9),
            decimals(18),
            decimals(30),
            texts(1),
            texts(2),
            texts(12),
        ];
        let named = (0..).map(|position: usize| format!("c{position}")).zip(columns);
        crate::formats::arrays::record_batch(named, rows).unwrap()
    }

    fn written(table: &RecordBatch, compression: Compression, batch_rows: usize) -> Bytes {
        let spec = OutputSpec {
            compression: Some(compression),
            ..OutputSpec::default()
        };
        let resources = WriterResources {
            group_bytes: usize::MAX,
            ..WriterResources::new(0, 0, &std::env::temp_dir())
        };
        let mut bytes = Vec::new();
        let mut file = writer(Box::new(&mut bytes), table.schema_ref(), &spec, &resources).unwrap();
        for start in (0..table.num_rows()).step_by(batch_rows) {
            let batch = table.slice(start, batch_rows.min(table.num_rows() - start));
            file.write(EncodedRows::Values(batch)).unwrap();
        }
        file.finish().unwrap();
        bytes.into()
    }

    /// The rows of a file of one group, and the least value, greatest value and count of nulls that it states.
    fn read(file: Bytes) -> (RecordBatch, Vec<String>) {
        let reader = ParquetRecordBatchReaderBuilder::try_new(file).unwrap();
        let chunks = reader.metadata().row_group(0).columns().iter();
        let stated = chunks.map(|chunk| {
            let own = chunk.statistics().unwrap();
            format!("{:?}", (own.min_bytes_opt(), own.max_bytes_opt(), own.null_count_opt()))
        });
        let stated = Vec::from_iter(stated);
        let mut batches = reader.with_batch_size(1 << 20).build().unwrap();
        (batches.next().unwrap().unwrap(), stated)
    }

    #[test]
    fn values_and_statistics_are_those_that_the_library_writes() {
        for (rows, distinct, run, null_share, compression) in [
            (1, 1, 1, 0.0, Compression::None),
            (9, 2, 1, 1.0, Compression::Snappy),
            (1003, 1, 1, 0.0, Compression::Zstd),
            (1003, 7, 21, 0.3, Compression::Lz4),
            (1003, 7, 1, 0.3, Compression::Gzip),
            (41_001, 3000, 1, 0.01, Compression::Snappy),
            (41_001, 9_000_000, 1, 0.01, Compression::None),
        ] {
            let table = table(rows, distinct, run, null_share);
            let own = written(&table, compression, rows);
            assert!(own == written(&table, compression, 777), "the batches show");

            let whole_texts = WriterProperties::builder().set_statistics_truncate_length(None);
            let mut library = ArrowWriter::try_new(Vec::new(), table.schema(), Some(whole_texts.build())).unwrap();
            library.write(&table).unwrap();
            let (values, statistics) = read(own);
            assert!(values.columns() == table.columns(), "{rows} rows of {distinct} values");
            assert_eq!(statistics, read(library.into_inner().unwrap().into()).1);
        }
    }
}
