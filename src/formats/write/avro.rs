//! Avro container files, with the user's schema or a derived one.

use std::collections::{HashMap, HashSet};
use std::io::Write;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use arrow_avro::compression::CompressionCodec;
use arrow_avro::errors::AvroError;
use arrow_avro::reader::ReaderBuilder;
use arrow_avro::schema::SCHEMA_METADATA_KEY;
use arrow_avro::writer::WriterBuilder;
use arrow_avro::writer::format::AvroFormat;
use serde_json::Value;

use super::avro_schema;
use super::row_groups::RowGroups;
use super::writer::{EncodedRows, FileWriter, Out, WriterResources};
use crate::formats::avro_frame::{self, SYNC_BYTES};
use crate::formats::value::conform::conform;
use crate::formats::value::{json as json_text, parse};
use crate::model::error::quoted;
use crate::model::output::{Compression, OutputSpec};
use crate::model::{Code, Column, Error, Result, names};

const BLOCK_BYTES: usize = 512 << 10;
/// The marker between blocks. It is usually random, and here fixed, so that a job always gives the same bytes.
const SYNC: [u8; SYNC_BYTES] = *b"\x9b\x1e\xd3joind\xc7\x05\xf2\x6a\x88\x3d\xe4\x51";

/// Blocks without a header, which is written apart.
#[derive(Debug, Default)]
struct Blocks;

impl AvroFormat for Blocks {
    const NEEDS_PREFIX: bool = false;

    fn start_stream<W: Write>(&mut self, _: &mut W, _: &Schema, _: Option<CompressionCodec>) -> Result<(), AvroError> {
        Ok(())
    }

    fn sync_marker(&self) -> Option<&[u8; SYNC_BYTES]> {
        Some(&SYNC)
    }
}

/// Where a field of the schema gets its values.
enum FieldOrigin {
    Column(usize),
    /// The JSON of its default.
    Default(String),
}

impl FieldOrigin {
    fn array(&self, field: &Field, values: &RecordBatch) -> Result<ArrayRef> {
        let rows = values.num_rows();
        let array = match self {
            Self::Column(column) => conform(values.column(*column), field)?,
            Self::Default(json) => {
                let text = json_text::cell(json).map_err(Error::internal)?;
                conform(
                    &parse::parse(std::iter::repeat_n(text.as_deref(), rows), &DataType::Utf8)?,
                    field,
                )?
            }
        };
        if array.null_count() > 0 && !field.is_nullable() {
            let detail = "It has a null, and the schema allows none. Add \"null\" to its type, or use coalesce.";
            return Err(Code::BadValue.because(detail));
        }
        Ok(array)
    }
}

pub struct AvroEncoder {
    header: Vec<u8>,
    codec: Option<CompressionCodec>,
    schema: SchemaRef,
    origins: Vec<FieldOrigin>,
}

fn invalid(detail: String) -> Error {
    Code::InvalidJob.because(detail)
}

impl AvroEncoder {
    pub fn new(columns: &[Column], spec: &OutputSpec) -> Result<Self> {
        let (codec, codec_name) = match spec.compression {
            Some(Compression::Deflate) => (Some(CompressionCodec::Deflate), "deflate"),
            Some(Compression::Snappy) => (Some(CompressionCodec::Snappy), "snappy"),
            Some(Compression::Zstd) => (Some(CompressionCodec::ZStandard), "zstandard"),
            Some(Compression::Bzip2) => (Some(CompressionCodec::Bzip2), "bzip2"),
            Some(Compression::Xz) => (Some(CompressionCodec::Xz), "xz"),
            _ => (None, "null"),
        };
        let json = match &spec.avro_schema {
            Some(Value::String(text)) => serde_json::from_str(text).unwrap_or_default(),
            Some(given) => given.clone(),
            None => avro_schema::derive(columns),
        };
        let header = avro_frame::header(json.to_string().as_bytes(), codec_name, &SYNC);
        let unusable = |e: &dyn std::fmt::Display| {
            invalid(format!(
                "avro_schema is no record schema that can be written: {e:.300}."
            ))
        };
        ReaderBuilder::new().build(&header[..]).map_err(|e| unusable(&e))?;
        let encoded_as = avro_schema::encoded_as(&json).to_string();
        // Reading a header back gives the Arrow types that the library writes such a schema from.
        let fields = ReaderBuilder::new()
            .build(&avro_frame::header(encoded_as.as_bytes(), codec_name, &SYNC)[..])
            .map_err(|e| unusable(&e))?
            .schema()
            .fields()
            .clone();
        let schema = SchemaRef::new(Schema::new_with_metadata(
            fields,
            HashMap::from([(SCHEMA_METADATA_KEY.into(), encoded_as)]),
        ));
        let origins = match spec.avro_schema {
            Some(_) => origins(&schema, &json, columns)?,
            None => (0..columns.len()).map(FieldOrigin::Column).collect(),
        };
        let encoder = Self {
            header,
            codec,
            schema,
            origins,
        };
        encoder
            .encode(&RecordBatch::new_empty(encoder.schema.clone()))
            .map_err(|e| unusable(&e))?;
        Ok(encoder)
    }

    /// The output's values as the schema's fields.
    pub fn conform(&self, values: &RecordBatch) -> Result<RecordBatch> {
        let array = |(field, origin): (&FieldRef, &FieldOrigin)| {
            origin
                .array(field, values)
                .map_err(|error| error.within(quoted(field.name())))
        };
        let arrays = self
            .schema
            .fields()
            .iter()
            .zip(&self.origins)
            .map(array)
            .collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(values.num_rows()));
        Ok(RecordBatch::try_new_with_options(
            self.schema.clone(),
            arrays,
            &options,
        )?)
    }

    fn encode(&self, group: &RecordBatch) -> Result<Vec<u8>, AvroError> {
        let mut writer = WriterBuilder::new((*self.schema).clone())
            .with_compression(self.codec)
            .build::<_, Blocks>(Vec::new())?;
        writer.write(group)?;
        Ok(writer.into_inner())
    }
}

/// Matches a user's schema to the output columns, each of which must have a field.
fn origins(schema: &Schema, json: &Value, columns: &[Column]) -> Result<Vec<FieldOrigin>> {
    let known = || columns.iter().map(|column| column.name.as_str());
    let mut origins = Vec::new();
    let mut used = HashSet::new();
    for (position, field) in schema.fields().iter().enumerate() {
        let name = quoted(field.name());
        if matches!(field.data_type(), DataType::Union(..)) {
            return Err(invalid(format!(
                "The field {name} is a union. Give it one type, with or without null."
            )));
        }
        if let Some(column) = names::find(field.name(), known())? {
            used.insert(column);
            origins.push(FieldOrigin::Column(column));
        } else if let Some(default) = json["fields"][position].get("default") {
            origins.push(FieldOrigin::Default(default.to_string()));
        } else {
            let hint = names::suggest(field.name(), known());
            return Err(invalid(format!(
                "The field {name} has no output column and no default. {hint}"
            )));
        }
    }
    match known().enumerate().find(|(column, _)| !used.contains(column)) {
        Some((_, name)) => Err(invalid(format!(
            "The column {} has no field. Add one, or leave it out with select.",
            quoted(name)
        ))),
        None => Ok(origins),
    }
}

struct AvroFile<'a> {
    out: Out<'a>,
    encoder: &'a AvroEncoder,
    blocks: RowGroups,
}

pub fn writer<'a>(
    mut out: Out<'a>,
    encoder: &'a AvroEncoder,
    resources: &WriterResources,
) -> Result<Box<dyn FileWriter + 'a>> {
    out.write_all(&encoder.header)?;
    Ok(Box::new(AvroFile {
        out,
        encoder,
        blocks: RowGroups::new(BLOCK_BYTES, resources.threads),
    }))
}

fn refused(error: AvroError) -> Error {
    Code::BadValue.because(format!(
        "Avro cannot hold a value: {error}. Change the schema or the value."
    ))
}

impl FileWriter for AvroFile<'_> {
    fn write(&mut self, rows: EncodedRows) -> Result<()> {
        let encode = |block| self.encoder.encode(&block).map_err(refused);
        self.blocks
            .push(&rows.into_values(), encode, |block| Ok(self.out.write_all(&block)?))
    }

    fn finish(self: Box<Self>) -> Result<()> {
        let Self {
            mut out,
            encoder,
            blocks,
        } = *self;
        blocks.finish(
            |block| encoder.encode(&block).map_err(refused),
            |block| Ok(out.write_all(&block)?),
        )?;
        Ok(out.flush()?)
    }
}
