//! Parquet files.

use std::io::Write;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowRowGroupWriterFactory, ArrowWriterOptions, compute_leaves};
use parquet::basic::Compression as Codec;
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::statistics::Statistics;
use parquet::file::writer::SerializedFileWriter;

use super::row_groups::RowGroups;
use super::writer::{EncodedRows, FileWriter, Out, WriterResources};
use crate::formats::value::conform::conform;
use crate::model::output::{Compression, OutputSpec};
use crate::model::{Code, Error, Result};

/// A column with more distinct values than fit here is stored plain. Giving up early saves time on unique ones.
const DICTIONARY_BYTES: usize = 128 << 10;
/// What the library keeps of each column of each row group, until it writes the footer.
const FOOTER_ENTRY_BYTES: usize = 1 << 10;
/// A longer text would make the footer large, and is no help in skipping row groups.
const LONGEST_STATISTIC: usize = 256;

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

/// The least and the greatest text, by which readers skip row groups. The library compares every value whole,
/// which takes a seventh of a job's time; this compares only those whose first eight bytes are in the running.
fn text_statistics(texts: &StringArray) -> Statistics {
    // The first eight bytes, as a number that sorts as they do. Those past the text's end are masked out.
    let head = |ends: &[i32]| {
        let rest = &texts.value_data()[ends[0] as usize..];
        let padded = || std::array::from_fn(|byte| rest.get(byte).copied().unwrap_or(0));
        let length = (ends[1] - ends[0]).min(8) as u32;
        u64::from_be_bytes(rest.first_chunk().copied().unwrap_or_else(padded)) & !u64::MAX.unbounded_shr(8 * length)
    };
    let mut least = None::<(u64, &str)>;
    let mut greatest = None::<(u64, &str)>;
    for (row, head) in texts
        .value_offsets()
        .windows(2)
        .map(head)
        .enumerate()
        .filter(|(row, _)| texts.is_valid(*row))
    {
        if least.is_none_or(|least| head <= least.0 && (head, texts.value(row)) < least) {
            least = Some((head, texts.value(row)));
        }
        if greatest.is_none_or(|greatest| head >= greatest.0 && (head, texts.value(row)) > greatest) {
            greatest = Some((head, texts.value(row)));
        }
    }
    let ends = least.zip(greatest).map(|((_, least), (_, greatest))| (least, greatest));
    let short_ends = ends.filter(|(least, greatest)| least.len().max(greatest.len()) <= LONGEST_STATISTIC);
    let (least, greatest) = short_ends
        .map(|(least, greatest)| (least.into(), greatest.into()))
        .unzip();
    Statistics::byte_array(least, greatest, None, Some(texts.null_count() as u64), false)
}

fn properties(spec: &OutputSpec, statistics: EnabledStatistics) -> WriterProperties {
    let codec = match spec.compression {
        Some(Compression::None) => Codec::UNCOMPRESSED,
        Some(Compression::Gzip) => Codec::GZIP(Default::default()),
        Some(Compression::Zstd) => Codec::ZSTD(Default::default()),
        Some(Compression::Lz4) => Codec::LZ4_RAW,
        Some(Compression::Brotli) => Codec::BROTLI(Default::default()),
        _ => Codec::SNAPPY,
    };
    WriterProperties::builder()
        .set_compression(codec)
        .set_statistics_enabled(statistics)
        .set_dictionary_page_size_limit(DICTIONARY_BYTES)
        .set_write_batch_size(4096)
        .build()
}

/// Encodes one column. The library's own factory for a whole schema sets up the buffers of all columns at once,
/// which for 10,000 of them is over a gigabyte.
struct ColumnEncoder {
    field: Field,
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
        Ok(Self {
            field: field.clone(),
            factory: alone.into_serialized_writer()?.1,
        })
    }

    /// A nested column has a chunk for each of its leaves.
    fn encode(&self, array: &ArrayRef, chunks: &mut Vec<ArrowColumnChunk>) -> Result<(), ParquetError> {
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
                    .set_statistics(text_statistics(texts))
                    .build()?;
            }
            chunks.push(chunk);
        }
        Ok(())
    }
}

fn encode(columns: &[ColumnEncoder], group: &RecordBatch) -> Result<Vec<ArrowColumnChunk>> {
    let mut chunks = Vec::new();
    for (column, array) in columns.iter().zip(group.columns()) {
        column
            .encode(&conform(array, &column.field)?, &mut chunks)
            .map_err(refused)?;
    }
    Ok(chunks)
}

struct ParquetFile<'a> {
    columns: Vec<ColumnEncoder>,
    groups: RowGroups,
    output: GroupOutput<'a>,
}

struct GroupOutput<'a> {
    file: SerializedFileWriter<Out<'a>>,
    /// How many more entries the footer has memory for.
    footer_room: usize,
}

impl GroupOutput<'_> {
    fn append(&mut self, chunks: Vec<ArrowColumnChunk>) -> Result<()> {
        self.footer_room = self.footer_room.checked_sub(chunks.len()).ok_or_else(|| {
            Code::OutOfMemory.because(
                "The Parquet file has so many columns and rows that its footer does not fit in memory. \
                 Select fewer columns, ask for Arrow or CSV, or raise --memory-limit.",
            )
        })?;
        let mut group = self.file.next_row_group().map_err(refused)?;
        chunks
            .into_iter()
            .try_for_each(|chunk| chunk.append_to_row_group(&mut group))
            .map_err(refused)?;
        group.close().map(drop).map_err(refused)
    }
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
    let whole = ArrowWriter::try_new(out, schema, Some(properties(spec, EnabledStatistics::Chunk))).map_err(refused)?;
    let (file, _) = whole.into_serialized_writer().map_err(refused)?;
    let output = GroupOutput {
        file,
        footer_room: resources.footer_bytes / FOOTER_ENTRY_BYTES,
    };
    Ok(Box::new(ParquetFile {
        columns,
        groups: RowGroups::new(resources.group_bytes, resources.threads),
        output,
    }))
}

impl FileWriter for ParquetFile<'_> {
    fn write(&mut self, rows: EncodedRows) -> Result<()> {
        self.groups.push(
            &rows.into_values(),
            |group| encode(&self.columns, &group),
            |chunks| self.output.append(chunks),
        )
    }

    fn finish(self: Box<Self>) -> Result<()> {
        let Self {
            columns,
            groups,
            mut output,
        } = *self;
        groups.finish(|group| encode(&columns, &group), |chunks| output.append(chunks))?;
        Ok(output.file.into_inner().map_err(refused)?.flush()?)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
            #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

            #[test]
            fn statistics_hold_the_least_and_the_greatest_text(
                texts in prop::collection::vec(prop::option::of("(aaaaaaa)?[\0aé]{0,4}"), 0..12),
            ) {
                let found = text_statistics(&texts.clone().into());
    let bytes = texts.iter().flatten().map(String::as_bytes);
                prop_assert_eq!((found.min_bytes_opt(), found.max_bytes_opt()), (bytes.clone().min(), bytes.max()));
            }
        }
}
