//! What the footer says of the values in a flat column.

use std::ops::RangeInclusive;

use arrow::datatypes::DataType;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;

use crate::formats::value::ticks::Tick;
use crate::model::statistics::ColumnStatistics;

/// Nothing where the footer does not tell.
pub fn null_count(chunk: &ColumnChunkMetaData) -> Option<u64> {
    match chunk.column_descr().max_def_level() {
        0 => Some(0),
        _ => chunk.statistics()?.null_count_opt(),
    }
}

pub fn has_only_nulls(chunk: &ColumnChunkMetaData) -> bool {
    null_count(chunk).unwrap_or(0) == chunk.num_values().unsigned_abs()
}

/// Without statistics, neither this nor [`has_only_nulls`] may hold.
pub fn has_a_value(chunk: &ColumnChunkMetaData) -> bool {
    let is_known = null_count(chunk).is_some() || chunk.statistics().and_then(Statistics::min_bytes_opt).is_some();
    is_known && !has_only_nulls(chunk)
}

/// Of the integers that its values are stored as. Only the signed ones has every writer put in the right order.
pub fn extremes(chunk: &ColumnChunkMetaData, data: &DataType) -> Option<RangeInclusive<i64>> {
    let extremes = match chunk.statistics()? {
        Statistics::Int32(own) => i64::from(*own.min_opt()?)..=i64::from(*own.max_opt()?),
        Statistics::Int64(own) => *own.min_opt()?..=*own.max_opt()?,
        _ => return None,
    };
    (!data.is_unsigned_integer() && !extremes.is_empty()).then_some(extremes)
}

/// For the order of joins. Few writers count distinct values, so only a narrow range tells how many there are.
pub fn estimate(chunks: &[&ColumnChunkMetaData], data: &DataType, rows: u64) -> Option<ColumnStatistics> {
    let (mut least, mut greatest) = (i64::MAX, i64::MIN);
    for chunk in chunks.iter().filter(|chunk| !has_only_nulls(chunk)) {
        let own = extremes(chunk, data)?;
        (least, greatest) = (least.min(*own.start()), greatest.max(*own.end()));
    }
    let magnitude = |count: i64| match (Tick::of(data), data) {
        (Some(tick), _) => tick.total_nanos(count) as f64,
        (None, DataType::Decimal128(_, scale)) => count as f64 / 10_f64.powi(i32::from(*scale)),
        (None, _) => count as f64,
    };
    let span = greatest.abs_diff(least).saturating_add(1);
    (least <= greatest).then(|| ColumnStatistics {
        distinct: span.min(rows.isqrt()),
        is_lower_bound: span > rows.isqrt(),
        range: Some([magnitude(least), magnitude(greatest)]),
    })
}

/// An estimate of what its values take as an array. Codes do not show how long the texts are that they stand for.
pub fn value_bytes(chunk: &ColumnChunkMetaData, data: &DataType) -> u64 {
    const OFFSET_BYTES: u64 = 4;
    let count = chunk.num_values().unsigned_abs();
    if let Some(width) = data.primitive_width() {
        return count.saturating_mul(width as u64);
    }
    let of_extremes = |own: &Statistics| Some((own.min_bytes_opt()?.len() + own.max_bytes_opt()?.len()) / 2);
    let usual_length = match chunk.column_descr().type_length() {
        length @ 1.. => length as usize,
        _ => chunk.statistics().and_then(of_extremes).unwrap_or(0),
    };
    let stated = chunk.unencoded_byte_array_data_bytes().map(i64::unsigned_abs);
    stated
        .unwrap_or(count.saturating_mul(usual_length as u64))
        .saturating_add(count.saturating_mul(OFFSET_BYTES))
        .max(chunk.uncompressed_size().unsigned_abs())
}
