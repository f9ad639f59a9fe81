//! The types in which a Parquet file is decoded, where the library's own would change values or waste memory.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, IntervalUnit, Schema, TimeUnit};
use arrow::ipc::root_as_message_with_opts;
use base64::prelude::{BASE64_STANDARD, Engine};
use parquet::arrow::ARROW_SCHEMA_META_KEY;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::{ConvertedType, Type as PhysicalType};
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::Int96Type;
use parquet::errors::ParquetError;
use parquet::file::metadata::{FileMetaData, ParquetMetaData, ParquetMetaDataReader};
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::{SchemaDescriptor, Type as ParquetType, TypePtr};

use super::pages::SharedFile;
use super::splits::groups_in_split;
use crate::formats::read::arrow_schema;
use crate::formats::read::errors::damaged;
use crate::formats::value::conform::INTERVAL_BYTES;
use crate::formats::value::plain::DAY_NANOS;
use crate::model::read_options::ReadOptions;
use crate::model::{Result, column};

pub struct FileTypes {
    /// With the types that are decoded.
    pub metadata: ArrowReaderMetadata,
    /// With the types that are stored.
    pub schema: Schema,
    /// Those whose times lose their digits past the microsecond.
    pub cut_columns: Vec<String>,
}

pub fn key_value<'a>(metadata: &'a ParquetMetaData, key: &str) -> Option<&'a String> {
    let pairs = metadata.file_metadata().key_value_metadata()?;
    pairs.iter().find(|pair| pair.key == key)?.value.as_ref()
}

fn check_arrow_schema(metadata: &ParquetMetaData) -> Result<()> {
    /// A marker and a length.
    const PREFIX_BYTES: usize = 8;
    let encoded = key_value(metadata, ARROW_SCHEMA_META_KEY);
    let bytes = encoded
        .and_then(|text| BASE64_STANDARD.decode(text).ok())
        .unwrap_or_default();
    match root_as_message_with_opts(&column::ipc_limits(), bytes.get(PREFIX_BYTES..).unwrap_or_default()) {
        Ok(message) => arrow_schema::check(message.header_as_schema()),
        Err(_) => Ok(()),
    }
}

/// The same type with each leaf changed. They are visited in the order of the file's columns.
fn map_leaves(field: &FieldRef, change: &mut dyn FnMut(&DataType) -> DataType) -> FieldRef {
    let data = match field.data_type() {
        DataType::List(item) => DataType::List(map_leaves(item, change)),
        DataType::LargeList(item) => DataType::LargeList(map_leaves(item, change)),
        DataType::ListView(item) => DataType::ListView(map_leaves(item, change)),
        DataType::LargeListView(item) => DataType::LargeListView(map_leaves(item, change)),
        DataType::FixedSizeList(item, size) => DataType::FixedSizeList(map_leaves(item, change), *size),
        DataType::Map(entries, sorted) => DataType::Map(map_leaves(entries, change), *sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(|field| map_leaves(field, change)).collect()),
        leaf => change(leaf),
    };
    Arc::new(field.as_ref().clone().with_data_type(data))
}

/// `change` gets each leaf's position and type.
fn map_schema(schema: &Schema, change: impl Fn(usize, &DataType) -> Option<DataType>) -> Schema {
    let mut positions = 0..;
    let mut change = |data: &DataType| {
        positions
            .next()
            .and_then(|leaf| change(leaf, data))
            .unwrap_or_else(|| data.clone())
    };
    Schema::new(Vec::from_iter(
        schema.fields().iter().map(|field| map_leaves(field, &mut change)),
    ))
}

/// The library drops an interval's months, so intervals are decoded as their bytes.
fn with_intervals_as_bytes(stored: &TypePtr) -> Result<TypePtr, ParquetError> {
    Ok(match stored.as_ref() {
        ParquetType::GroupType { basic_info, fields } => Arc::new(ParquetType::GroupType {
            basic_info: basic_info.clone(),
            fields: fields.iter().map(with_intervals_as_bytes).collect::<Result<_, _>>()?,
        }),
        ParquetType::PrimitiveType { basic_info, .. } if basic_info.converted_type() == ConvertedType::INTERVAL => {
            let bytes = ParquetType::primitive_type_builder(basic_info.name(), PhysicalType::FIXED_LEN_BYTE_ARRAY);
            Arc::new(
                bytes
                    .with_repetition(basic_info.repetition())
                    .with_length(INTERVAL_BYTES)
                    .build()?,
            )
        }
        ParquetType::PrimitiveType { .. } => stored.clone(),
    })
}

fn without_intervals(metadata: ParquetMetaData) -> Result<ParquetMetaData, ParquetError> {
    let file = metadata.file_metadata();
    let root = with_intervals_as_bytes(&file.schema_descr().root_schema_ptr())?;
    let file = FileMetaData::new(
        file.version(),
        file.num_rows(),
        file.created_by().map(String::from),
        file.key_value_metadata().cloned(),
        Arc::new(SchemaDescriptor::new(root)),
        file.column_orders().cloned(),
    );
    Ok(ParquetMetaData::new(file, metadata.into_builder().take_row_groups()))
}

/// What the times of an INT96 column need. Spark writes microseconds there, and refuses to read nanoseconds.
#[derive(Clone, Copy, Default)]
struct Int96Times {
    has_nanoseconds: bool,
    /// One is outside the years that 64 bits of nanoseconds can count, such as 9999.
    is_far: bool,
}

impl Int96Times {
    fn of(
        file: &SharedFile,
        metadata: &ParquetMetaData,
        leaf: usize,
        options: &ReadOptions,
    ) -> Result<Self, ParquetError> {
        const JULIAN_DAY_OF_1970: i128 = 2_440_588;
        const RECORDS_AT_ONCE: usize = 4096;
        let mut times = Self::default();
        for (_, group) in groups_in_split(metadata.row_groups(), options) {
            let chunk = group.column(leaf);
            let pages = SerializedPageReader::new(Arc::new(file.clone()), chunk, group.num_rows() as usize, None)?;
            let mut reader = ColumnReaderImpl::<Int96Type>::new(chunk.column_descr_ptr(), Box::new(pages));
            loop {
                let mut values = Vec::new();
                let (_, _, levels) = reader.read_records(
                    RECORDS_AT_ONCE,
                    Some(&mut Vec::new()),
                    Some(&mut Vec::new()),
                    &mut values,
                )?;
                if levels == 0 {
                    break;
                }
                for value in values {
                    // Nanoseconds since midnight in two words, and then the Julian day.
                    let words = value.data();
                    let nanos = i64::from(words[1]) << 32 | i64::from(words[0]);
                    let days = i128::from(words[2].cast_signed()) - JULIAN_DAY_OF_1970;
                    times.has_nanoseconds |= nanos % 1000 != 0;
                    times.is_far |= i64::try_from(days * DAY_NANOS + i128::from(nanos)).is_err();
                }
            }
        }
        Ok(times)
    }
}

impl FileTypes {
    pub fn of(file: &SharedFile, options: &ReadOptions) -> Result<Self> {
        let mut metadata = ParquetMetaDataReader::new().parse_and_finish(file).map_err(damaged)?;
        check_arrow_schema(&metadata)?;
        let leaves = metadata.file_metadata().schema_descr_ptr();
        let is_interval = |leaf: usize| leaves.column(leaf).converted_type() == ConvertedType::INTERVAL;
        if (0..leaves.num_columns()).any(is_interval) {
            metadata = without_intervals(metadata).map_err(damaged)?;
        }

        let mut in_microseconds = vec![false; leaves.num_columns()];
        let mut cut_columns = Vec::new();
        for (leaf, stored) in leaves.columns().iter().enumerate() {
            let name = leaves.get_column_root(leaf).name();
            if stored.physical_type() == PhysicalType::INT96 && options.may_use(name.trim()) {
                let times = Int96Times::of(file, &metadata, leaf, options).map_err(damaged)?;
                in_microseconds[leaf] = times.is_far || !times.has_nanoseconds;
                if times.is_far && times.has_nanoseconds {
                    cut_columns.push(name.to_owned());
                }
            }
        }

        let metadata = Arc::new(metadata);
        let usual = ArrowReaderMetadata::try_new(metadata.clone(), ArrowReaderOptions::new()).map_err(damaged)?;
        let decoded = map_schema(usual.schema(), |leaf, data| match data {
            // As views, the repeats of a dictionary's value take no memory until the batch is cut to size.
            DataType::Utf8 | DataType::LargeUtf8 => Some(DataType::Utf8View),
            DataType::Binary | DataType::LargeBinary => Some(DataType::BinaryView),
            DataType::Timestamp(TimeUnit::Nanosecond, zone) if in_microseconds[leaf] => {
                Some(DataType::Timestamp(TimeUnit::Microsecond, zone.clone()))
            }
            _ => None,
        });
        let schema = map_schema(&decoded, |leaf, _| {
            is_interval(leaf).then_some(DataType::Interval(IntervalUnit::MonthDayNano))
        });
        let options = ArrowReaderOptions::new().with_schema(Arc::new(decoded));
        Ok(Self {
            metadata: ArrowReaderMetadata::try_new(metadata, options).map_err(damaged)?,
            schema,
            cut_columns,
        })
    }
}
