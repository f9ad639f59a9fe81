//! Avro container files, with the user's schema or a derived one.

use std::collections::{HashMap, HashSet};
use std::io::Write;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, new_null_array};
use arrow::datatypes::{DataType, Field, IntervalUnit, Schema, SchemaRef, TimeUnit};
use arrow_avro::compression::CompressionCodec;
use arrow_avro::errors::AvroError;
use arrow_avro::reader::ReaderBuilder;
use arrow_avro::schema::SCHEMA_METADATA_KEY;
use arrow_avro::writer::WriterBuilder;
use arrow_avro::writer::format::AvroFormat;
use serde_json::{Value, json};

use super::groups::Groups;
use super::{Means, Out, Piece, Writer};
use crate::formats::avro_frame::{self, SYNC_BYTES};
use crate::formats::value::conform::conform;
use crate::formats::value::{json as json_text, parse};
use crate::model::error::quoted;
use crate::model::output::{Compression, OutputSpec};
use crate::model::{Code, Column, Error, Result, names};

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
enum Source {
    Column(usize),
    /// The JSON of its default.
    Default(String),
}

pub struct Records {
    header: Vec<u8>,
    codec: Option<CompressionCodec>,
    schema: SchemaRef,
    sources: Vec<Source>,
}

fn invalid(detail: String) -> Error {
    Code::InvalidJob.because(detail)
}

impl Records {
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
            None => {
                record(columns.iter().map(|column| (column.name.as_str(), &column.ty.data, column.ty.uuid)), &mut 0)
            }
        };
        let header = avro_frame::header(json.to_string().as_bytes(), codec_name, &SYNC);
        let unusable = |e: &dyn std::fmt::Display| {
            invalid(format!("avro_schema is no record schema that can be written: {e:.300}."))
        };
        let fields = ReaderBuilder::new().build(&header[..]).map_err(|e| unusable(&e))?.schema().fields().clone();
        let schema = SchemaRef::new(Schema::new_with_metadata(
            fields,
            HashMap::from([(SCHEMA_METADATA_KEY.into(), json.to_string())]),
        ));
        let sources = match spec.avro_schema {
            Some(_) => sources(&schema, &json, columns)?,
            None => (0..columns.len()).map(Source::Column).collect(),
        };
        let records = Self { header, codec, schema, sources };
        records.encode(&RecordBatch::new_empty(records.schema.clone())).map_err(|e| unusable(&e))?;
        Ok(records)
    }

    /// The output's values as the schema's fields.
    pub fn conform(&self, values: &RecordBatch) -> Result<RecordBatch> {
        let rows = values.num_rows();
        let array = |field: &Field, source: &Source| -> Result<ArrayRef> {
            let array = match source {
                Source::Column(n) => conform(values.column(*n), field)?,
                Source::Default(json) if json == "null" => new_null_array(field.data_type(), rows),
                Source::Default(json) if field.data_type().is_nested() => {
                    json_text::parse(&vec![Some(json.as_str()); rows], field.data_type())?
                }
                Source::Default(json) => conform(
                    &parse::parse(
                        vec![json_text::cell(json).ok().flatten().as_deref(); rows].into_iter(),
                        &DataType::Utf8,
                    )?,
                    field,
                )?,
            };
            if array.null_count() > 0 && !field.is_nullable() {
                return Err(Code::BadValue
                    .because("It has a null, and the schema allows none. Add \"null\" to its type, or use coalesce."));
            }
            Ok(array)
        };
        let fields = self.schema.fields().iter().zip(&self.sources);
        let arrays = fields
            .map(|(field, source)| array(field, source).map_err(|e| e.within(quoted(field.name()))))
            .collect::<Result<_>>()?;
        Ok(RecordBatch::try_new_with_options(
            self.schema.clone(),
            arrays,
            &RecordBatchOptions::new().with_row_count(Some(rows)),
        )?)
    }

    fn encode(&self, group: &RecordBatch) -> Result<Vec<u8>, AvroError> {
        let mut writer =
            WriterBuilder::new((*self.schema).clone()).with_compression(self.codec).build::<_, Blocks>(Vec::new())?;
        writer.write(group)?;
        Ok(writer.into_inner())
    }
}

/// Matches a user's schema to the output columns, each of which must have a field.
fn sources(schema: &Schema, json: &Value, columns: &[Column]) -> Result<Vec<Source>> {
    let known = || columns.iter().map(|column| column.name.as_str());
    let mut sources = Vec::new();
    for (n, field) in schema.fields().iter().enumerate() {
        if matches!(field.data_type(), DataType::Union(..)) {
            return Err(invalid(format!(
                "The field {} is a union. Give it one type, with or without null.",
                quoted(field.name())
            )));
        }
        sources.push(match (names::find(field.name(), known())?, json["fields"][n].get("default")) {
            (Some(column), _) => Source::Column(column),
            (None, Some(default)) => Source::Default(default.to_string()),
            (None, None) => {
                let hint = names::suggest(field.name(), known());
                return Err(invalid(format!(
                    "The field {} has no output column and no default. {hint}",
                    quoted(field.name())
                )));
            }
        });
    }
    let used: HashSet<_> =
        sources.iter().filter_map(|source| if let Source::Column(n) = source { Some(*n) } else { None }).collect();
    match known().enumerate().find(|(n, _)| !used.contains(n)) {
        Some((_, name)) => {
            Err(invalid(format!("The column {} has no field. Add one, or leave it out with select.", quoted(name))))
        }
        None => Ok(sources),
    }
}

/// A record's schema. `named` counts the types that have taken a name.
fn record<'a>(fields: impl Iterator<Item = (&'a str, &'a DataType, bool)> + Clone, named: &mut usize) -> Value {
    let legal = |name: &str| {
        let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        if name.starts_with(|c: char| !c.is_ascii_digit()) { name } else { format!("_{name}") }
    };
    let own = if *named == 0 { "row".into() } else { format!("record_{named}") };
    *named += 1;
    let mut taken: HashSet<_> = fields.clone().map(|(name, ..)| name.to_owned()).collect();
    let field = |(name, data, uuid): (&str, &DataType, bool)| {
        let name = Some(legal(name))
            .filter(|legal| legal == name || taken.insert(legal.clone()))
            .unwrap_or_else(|| names::numbered(&legal(name), 2, &mut taken));
        let ty = if uuid { json!(["null", {"type": "string", "logicalType": "uuid"}]) } else { nullable(data, named) };
        json!({"name": name, "type": ty, "default": null})
    };
    json!({"type": "record", "name": own, "fields": fields.map(field).collect::<Vec<_>>()})
}

fn nullable(data: &DataType, named: &mut usize) -> Value {
    use DataType::*;
    let logical = |ty: &str, logical: &str| json!({"type": ty, "logicalType": logical});
    let decimal = |precision: u8, scale: i8| json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale});
    let ty = match data {
        Boolean => json!("boolean"),
        Int8 | Int16 | Int32 | UInt8 | UInt16 => json!("int"),
        Int64 | UInt32 => json!("long"),
        UInt64 => decimal(20, 0),
        Float16 | Float32 => json!("float"),
        Float64 => json!("double"),
        Decimal128(precision, scale @ 0..) | Decimal256(precision, scale @ 0..) => decimal(*precision, *scale),
        Binary | FixedSizeBinary(_) => json!("bytes"),
        Date32 | Date64 => logical("int", "date"),
        Time32(_) => logical("int", "time-millis"),
        Time64(TimeUnit::Microsecond) => logical("long", "time-micros"),
        Timestamp(unit, zone) => {
            let unit = match unit {
                TimeUnit::Second | TimeUnit::Millisecond => "millis",
                TimeUnit::Microsecond => "micros",
                TimeUnit::Nanosecond => "nanos",
            };
            logical("long", &format!("{}timestamp-{unit}", if zone.is_some() { "" } else { "local-" }))
        }
        Interval(IntervalUnit::MonthDayNano) => {
            *named += 1;
            json!({"type": "fixed", "name": format!("duration_{named}"), "size": 12, "logicalType": "duration"})
        }
        List(item) | FixedSizeList(item, _) => json!({"type": "array", "items": nullable(item.data_type(), named)}),
        Struct(fields) => record(fields.iter().map(|field| (field.name().as_str(), field.data_type(), false)), named),
        Map(entries, _) => match entries.data_type() {
            Struct(pair) => json!({"type": "map", "values": nullable(pair[1].data_type(), named)}),
            _ => json!("string"),
        },
        _ => json!("string"),
    };
    json!(["null", ty])
}

struct Avro<'a> {
    out: Out<'a>,
    groups: Groups<Vec<u8>>,
}

pub fn writer<'a>(mut out: Out<'a>, records: Arc<Records>, means: &Means) -> Result<Box<dyn Writer + 'a>> {
    out.write_all(&records.header)?;
    let encode = move |group| {
        records.encode(&group).map_err(|e| {
            Code::BadValue.because(format!("Avro cannot hold a value: {e}. Change the schema or the value."))
        })
    };
    Ok(Box::new(Avro { out, groups: Groups::new(512 << 10, means.threads, encode) }))
}

impl Writer for Avro<'_> {
    fn write(&mut self, piece: Piece) -> Result<()> {
        self.groups.push(piece.values(), &mut |block| Ok(self.out.write_all(&block)?))
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.groups.finish(&mut |block| Ok(self.out.write_all(&block)?))?;
        Ok(self.out.flush()?)
    }
}
