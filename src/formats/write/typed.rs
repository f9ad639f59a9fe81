//! Parquet and Arrow files.

use std::io::{BufWriter, Write};

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use arrow::ipc::CompressionType;
use arrow::ipc::writer::{FileWriter, IpcWriteOptions};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, compute_leaves};
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;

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
    let properties = WriterProperties::builder()
        .set_compression(codec)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_dictionary_page_size_limit(128 << 10)
        .set_write_batch_size(4096);
    let schema =
        SchemaRef::new(Schema::new(schema.fields().iter().map(|field| for_parquet(field)).collect::<Vec<_>>()));
    let writer = ArrowWriter::try_new(out, schema.clone(), Some(properties.build())).map_err(refused)?;
    let (file, factory) = writer.into_serialized_writer().map_err(refused)?;
    let encode = move |group: RecordBatch| {
        // The group's number matters only to encryption.
        let (writers, mut chunks) = (&mut factory.create_column_writers(0).map_err(refused)?.into_iter(), Vec::new());
        for (field, array) in schema.fields().iter().zip(group.columns()) {
            for (leaf, mut writer) in
                compute_leaves(field, &conform(array, field)?).map_err(refused)?.iter().zip(&mut *writers)
            {
                chunks.push(writer.write(leaf).and_then(|()| writer.close()).map_err(refused)?);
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
    Ok(Box::new(Arrow { file, groups: Groups::new(2 << 20, 1, Ok) }))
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
