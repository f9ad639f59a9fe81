//! Parquet and Arrow files.

use std::io::{BufWriter, Write};

use arrow::array::{Array, AsArray, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use arrow::ipc::CompressionType;
use arrow::ipc::writer::{FileWriter, IpcWriteOptions};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, compute_leaves};
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::statistics::Statistics;
use parquet::file::writer::SerializedFileWriter;

use super::canonical::canonical;
use super::groups::Groups;
use super::{Means, Out, Piece, Writer};
use crate::formats::value::conform::conform;
use crate::model::output::{Compression, OutputSpec};
use crate::model::{Code, Error, Result};

fn refused(error: ParquetError) -> Error {
    Error::inside(&error).unwrap_or_else(|| {
        Code::BadValue
            .because(format!("Parquet cannot hold these values: {error}. Convert the column, or ask for Arrow."))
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
fn text_statistics(text: &StringArray) -> Statistics {
    const LONGEST: usize = 256;
    let head = |ends: &[i32]| {
        let (rest, length) = (&text.value_data()[ends[0] as usize..], (ends[1] - ends[0]).min(8) as u32);
        let padded = || std::array::from_fn(|n| rest.get(n).copied().unwrap_or(0));
        u64::from_be_bytes(rest.first_chunk().copied().unwrap_or_else(padded)) & !u64::MAX.unbounded_shr(8 * length)
    };
    let (mut least, mut most) = (None::<(u64, &str)>, None::<(u64, &str)>);
    for (row, head) in text.value_offsets().windows(2).map(head).enumerate().filter(|(row, _)| text.is_valid(*row)) {
        if least.is_none_or(|least| head <= least.0 && (head, text.value(row)) < least) {
            least = Some((head, text.value(row)));
        }
        if most.is_none_or(|most| head >= most.0 && (head, text.value(row)) > most) {
            most = Some((head, text.value(row)));
        }
    }
    let short = least.zip(most).filter(|(least, most)| least.1.len().max(most.1.len()) <= LONGEST);
    let (least, most) = short.map(|(least, most)| (least.1.into(), most.1.into())).unzip();
    Statistics::byte_array(least, most, None, Some(text.null_count() as u64), false)
}

struct Parquet<'a> {
    file: SerializedFileWriter<Out<'a>>,
    groups: Groups<Vec<ArrowColumnChunk>>,
}

pub fn parquet<'a>(out: Out<'a>, schema: SchemaRef, spec: &OutputSpec, means: &Means) -> Result<Box<dyn Writer + 'a>> {
    use parquet::basic::Compression as Codec;
    let codec = match spec.compression {
        Some(Compression::None) => Codec::UNCOMPRESSED,
        Some(Compression::Gzip) => Codec::GZIP(Default::default()),
        Some(Compression::Zstd) => Codec::ZSTD(Default::default()),
        Some(Compression::Lz4) => Codec::LZ4_RAW,
        Some(Compression::Brotli) => Codec::BROTLI(Default::default()),
        _ => Codec::SNAPPY,
    };
    let mut properties = WriterProperties::builder()
        .set_compression(codec)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_dictionary_page_size_limit(128 << 10)
        .set_write_batch_size(4096);
    let schema =
        SchemaRef::new(Schema::new(schema.fields().iter().map(|field| for_parquet(field)).collect::<Vec<_>>()));
    for text in schema.fields().iter().filter(|field| *field.data_type() == DataType::Utf8) {
        properties = properties.set_column_statistics_enabled(text.name().as_str().into(), EnabledStatistics::None);
    }
    let writer = ArrowWriter::try_new(out, schema.clone(), Some(properties.build())).map_err(refused)?;
    let (file, factory) = writer.into_serialized_writer().map_err(refused)?;
    let encode = move |group: RecordBatch| {
        // The group's number matters only to encryption.
        let (writers, mut chunks) = (&mut factory.create_column_writers(0).map_err(refused)?.into_iter(), Vec::new());
        for (field, array) in schema.fields().iter().zip(group.columns()) {
            let array = conform(array, field)?;
            for (leaf, mut writer) in compute_leaves(field, &array).map_err(refused)?.iter().zip(&mut *writers) {
                let mut chunk = writer.write(leaf).and_then(|()| writer.close()).map_err(refused)?;
                if let Some(text) = array.as_string_opt() {
                    let metadata = &mut chunk.close_mut().metadata;
                    *metadata = metadata
                        .clone()
                        .into_builder()
                        .set_statistics(text_statistics(text))
                        .build()
                        .map_err(refused)?;
                }
                chunks.push(chunk);
            }
        }
        Ok(chunks)
    };
    Ok(Box::new(Parquet { file, groups: Groups::new(means.group_bytes, means.threads, encode) }))
}

fn append(file: &mut SerializedFileWriter<Out>, chunks: Vec<ArrowColumnChunk>) -> Result<(), ParquetError> {
    let mut group = file.next_row_group()?;
    chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
    group.close().map(drop)
}

impl Writer for Parquet<'_> {
    fn write(&mut self, piece: Piece) -> Result<()> {
        self.groups.push(piece.values(), &mut |chunks| append(&mut self.file, chunks).map_err(refused))
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.groups.finish(&mut |chunks| append(&mut self.file, chunks).map_err(refused))?;
        Ok(self.file.into_inner().map_err(refused)?.flush()?)
    }
}

struct Arrow<'a> {
    file: FileWriter<BufWriter<Out<'a>>>,
    groups: Groups<RecordBatch>,
}

pub fn arrow<'a>(out: Out<'a>, schema: SchemaRef, spec: &OutputSpec) -> Result<Box<dyn Writer + 'a>> {
    let options = IpcWriteOptions::default().try_with_compression(match spec.compression {
        Some(Compression::Lz4) => Some(CompressionType::LZ4_FRAME),
        Some(Compression::Zstd) => Some(CompressionType::ZSTD),
        _ => None,
    })?;
    let file = FileWriter::try_new_with_options(BufWriter::new(out), &schema, options)?;
    let encode = |group: RecordBatch| {
        Ok(RecordBatch::try_new(group.schema(), group.columns().iter().map(canonical).collect::<Result<_>>()?)?)
    };
    Ok(Box::new(Arrow { file, groups: Groups::new(2 << 20, 1, encode) }))
}

impl Writer for Arrow<'_> {
    fn write(&mut self, piece: Piece) -> Result<()> {
        self.groups.push(piece.values(), &mut |batch| Ok(self.file.write(&batch)?))
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.groups.finish(&mut |batch| Ok(self.file.write(&batch)?))?;
        Ok(self.file.into_inner()?.flush()?)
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
            let (found, bytes) = (text_statistics(&texts.clone().into()), texts.iter().flatten().map(String::as_bytes));
            prop_assert_eq!((found.min_bytes_opt(), found.max_bytes_opt()), (bytes.clone().min(), bytes.max()));
        }
    }
}
