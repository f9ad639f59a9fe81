//! The columns of a table that is stored as arrays, and the way from a typed file's batches to its blocks.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, NullArray, RecordBatch, StringArray, new_null_array};
use arrow::buffer::Buffer;
use arrow::datatypes::{DataType, Field, Schema};
use parking_lot::Mutex;

use super::errors::{record_too_large, too_many_columns};
use super::periods::Periods;
use super::source::Meter;
use super::{FolderColumn, Sink, TableReader, UnpackedSize, parts, ranges};
use crate::formats::infer::{self, ColumnRule, FileKind, Profile};
use crate::formats::packed::{self, Packing};
use crate::formats::value::conform;
use crate::formats::{arrays, batch};
use crate::model::error::quoted;
use crate::model::read_options::ReadOptions;
use crate::model::{Code, Column, Error, NewColumns, Result, Type, limits, names};
use crate::runtime::memory::Grant;
use crate::runtime::parallel::{self, Emit, Lookahead};

/// What an array takes in memory beside its values.
const ARRAY_BYTES: usize = 200;
/// Blocks that wait for those of an earlier piece take at most one part in this many of a reader's memory.
const LOOKAHEAD_SHARE: u64 = 8;

#[derive(Default)]
pub struct ArraysTable {
    columns: Vec<Column>,
    nulls: Vec<u64>,
    rows: u64,
    /// For each block so far, the columns that it was stored with. Later parts may widen them, or add some.
    stored_with: Vec<Arc<[Option<Field>]>>,
    /// By position: the columns that come from folder names, and are typed as text is.
    folders: HashMap<usize, (ColumnRule, Profile)>,
    pub(super) unpacked: UnpackedSize,
}

/// Where a part has one of the table's columns.
#[derive(Clone)]
enum Origin {
    Own(usize),
    /// It has it with a type that does not meet the table's, which only nulls can do.
    OwnIfNull(usize, Error),
    /// All its rows have this text, or null.
    Constant(Option<String>),
}

fn unpacked_bytes(columns: &[Option<ArrayRef>]) -> usize {
    let bytes = |array: &ArrayRef| arrays::bytes(array, 0..array.len()) + ARRAY_BYTES;
    columns.iter().flatten().map(bytes).sum()
}

impl ArraysTable {
    /// Meets a part's columns, and after them those of its folders, with those of the parts before it.
    fn use_part(&mut self, own: Vec<Column>, folders: &[FolderColumn], new_columns: NewColumns) -> Result<Vec<Origin>> {
        let own_count = own.len();
        let mut found = own;
        found.extend(folders.iter().map(|folder| Column {
            name: folder.name.clone(),
            ty: Type::spelled(DataType::Utf8),
        }));
        let names = |columns: &[Column]| Vec::from_iter(columns.iter().map(|column| column.name.clone()));
        let positions = parts::meet_columns(&names(&self.columns), &names(&found), new_columns)?;
        let mut origins = vec![Origin::Constant(None); self.columns.len()];
        for (source, (column, position)) in found.into_iter().zip(positions).enumerate() {
            let folder = source.checked_sub(own_count).map(|folder| &folders[folder]);
            if position == self.columns.len() {
                self.add_column(column.clone(), folder.is_some())?;
                origins.push(Origin::Constant(None));
            }
            origins[position] = match (folder, self.folders.get_mut(&position)) {
                (Some(folder), Some((rule, profile))) => {
                    if let Some(value) = &folder.value {
                        profile.see(rule, value.as_bytes(), false, 1);
                    }
                    Origin::Constant(folder.value.clone())
                }
                (None, None) => self.widen(position, column.ty, source),
                _ => {
                    let name = quoted(&column.name);
                    return Err(Code::SchemaMismatch.because(format!(
                        "{name} is a folder of some parts and a column of others. Upload the parts one by one, as appends."
                    )));
                }
            };
        }
        Ok(origins)
    }

    fn add_column(&mut self, column: Column, is_folder: bool) -> Result<()> {
        if self.columns.len() == limits::COLUMNS {
            return Err(too_many_columns());
        }
        if is_folder {
            let rule = ColumnRule::new(&column.name, &[], &ReadOptions::default(), FileKind::Commas);
            self.folders.insert(self.columns.len(), (rule, Profile::default()));
        }
        self.columns.push(column);
        self.nulls.push(self.rows);
        Ok(())
    }

    fn widen(&mut self, position: usize, ty: Type, source: usize) -> Origin {
        let known = &mut self.columns[position];
        // pandas and Spark give a column of only nulls whatever type comes to hand.
        if self.nulls[position] == self.rows && ty.data != DataType::Null {
            known.ty = ty;
        } else if known.ty.data != ty.data {
            let Some(wider) = known.ty.widen(&ty) else {
                let mismatch = Code::SchemaMismatch.because(format!(
                    "{} is {} in this part and {} in the ones before it, and no type holds both. Convert one of them.",
                    quoted(&known.name),
                    ty.data,
                    known.ty.data
                ));
                return Origin::OwnIfNull(source, mismatch);
            };
            known.ty = wider;
        }
        Origin::Own(source)
    }

    /// Nothing for a column that the job cannot use.
    fn fields(&self, options: &ReadOptions) -> Arc<[Option<Field>]> {
        let field = |column: &Column| {
            let field = Field::new(&column.name, column.ty.data.clone(), true);
            options.may_use(&column.name).then_some(field)
        };
        self.columns.iter().map(field).collect()
    }

    /// Stores again the blocks of the parts after which the columns have changed.
    fn widen_blocks(&mut self, sink: &mut dyn Sink, options: &ReadOptions, packing: Packing) -> Result<()> {
        let fields = self.fields(options);
        if self.stored_with.chunk_by(Arc::ptr_eq).all(|part| part[0] == fields) {
            return Ok(());
        }
        let unpacked = Mutex::new(UnpackedSize::default());
        sink.rewrite(&|position, block, rows| {
            let block = Buffer::from(block);
            let mut columns = Vec::new();
            for (column, field) in fields.iter().enumerate() {
                columns.push(match (field, self.stored_with[position].get(column)) {
                    (Some(field), Some(Some(stored))) => {
                        let array = packed::unpack(&block, column, stored.data_type(), rows)?;
                        Some(conform::conform(&array, field).map_err(|error| error.within(quoted(field.name())))?)
                    }
                    (Some(field), _) => Some(new_null_array(field.data_type(), rows)),
                    (None, _) => None,
                });
            }
            unpacked.lock().add(unpacked_bytes(&columns));
            packed::pack(&columns, packing)
        })?;
        self.unpacked = unpacked.into_inner();
        Ok(())
    }

    /// The columns, and the count of nulls in each.
    pub fn finish(
        &mut self,
        sink: &mut dyn Sink,
        options: &ReadOptions,
        packing: Packing,
    ) -> Result<(Vec<Column>, Vec<u64>)> {
        self.widen_blocks(sink, options, packing)?;
        let mut columns = self.columns.clone();
        for (position, (rule, profile)) in &self.folders {
            // Its values are stored already, so it gets a type only where they can stand as they are.
            if let Ok(inferred) = infer::infer_type(rule, profile)
                && !inferred.rewrites()
                && !inferred.is_unproven_float
            {
                columns[*position].ty = inferred.ty;
            }
        }
        Ok((columns, self.nulls.clone()))
    }
}

struct EncodedBlock {
    bytes: Vec<u8>,
    unpacked_bytes: usize,
    rows: usize,
    nulls: Vec<u64>,
}

/// Makes blocks of one file's batches.
struct BlockEncoder<'a> {
    /// Nothing for a column that the job cannot use.
    fields: Arc<[Option<Field>]>,
    origins: Vec<Origin>,
    packing: Packing,
    meter: &'a Meter,
    block_bytes: usize,
}

/// Each column is packed on its own, so a wide table gets larger blocks: one `base` more for every 50 columns.
pub(super) fn block_bytes(base: usize, columns: usize) -> usize {
    const COLUMNS_PER_STEP: usize = 50;
    const MIN_FACTOR: usize = 2;
    const MAX_FACTOR: usize = 16;
    base * (MIN_FACTOR + columns / COLUMNS_PER_STEP).min(MAX_FACTOR)
}

impl BlockEncoder<'_> {
    fn encode_batch(&self, batch: &RecordBatch, emit: Emit<EncodedBlock>) -> Result<()> {
        for rows in self.cut(batch)? {
            emit(self.encode_rows(batch, rows)?)?;
        }
        Ok(())
    }

    /// The rows of each block. It charges their size, and refuses one that is too large.
    fn cut(&self, batch: &RecordBatch) -> Result<Vec<Range<usize>>> {
        let rows = batch.num_rows();
        let mut fixed_bytes = 0;
        let mut varying_bytes = Vec::new();
        for (origin, field) in self.origins.iter().zip(self.fields.iter()) {
            if let (Origin::Own(source), Some(_)) = (origin, field) {
                let array = batch.column(*source);
                if let Some(width) = array.data_type().primitive_width() {
                    fixed_bytes += width;
                } else {
                    varying_bytes.resize(rows, 0);
                    arrays::add_row_bytes(array, &mut varying_bytes);
                }
            }
        }
        let varying_total: u64 = varying_bytes.iter().map(|bytes| u64::from(*bytes)).sum();
        self.meter.charge(varying_total + (fixed_bytes * rows) as u64)?;
        let largest = fixed_bytes + varying_bytes.iter().copied().max().unwrap_or(0) as usize;
        if largest > limits::RECORD_BYTES + arrays::OFFSET_BYTES * self.fields.len() {
            return Err(record_too_large());
        }
        if varying_bytes.is_empty() {
            let step = self.block_bytes.checked_div(fixed_bytes).unwrap_or(rows).max(1);
            return Ok(Vec::from_iter(
                (0..rows).step_by(step).map(|start| start..rows.min(start + step)),
            ));
        }
        let row_bytes = varying_bytes.into_iter().map(|bytes| fixed_bytes + bytes as usize);
        Ok(batch::runs(row_bytes, self.block_bytes))
    }

    fn encode_rows(&self, batch: &RecordBatch, rows: Range<usize>) -> Result<EncodedBlock> {
        let mut columns = Vec::new();
        for (origin, field) in self.origins.iter().zip(self.fields.iter()) {
            let Some(field) = field else {
                columns.push(None);
                continue;
            };
            let array: ArrayRef = match origin {
                Origin::Own(source) => batch.column(*source).clone(),
                Origin::OwnIfNull(source, mismatch)
                    if batch.column(*source).logical_null_count() < batch.num_rows() =>
                {
                    return Err(mismatch.clone());
                }
                Origin::Constant(Some(text)) => {
                    columns.push(Some(Arc::new(StringArray::new_repeated(text, rows.len())) as ArrayRef));
                    continue;
                }
                Origin::OwnIfNull(..) | Origin::Constant(None) => Arc::new(NullArray::new(batch.num_rows())),
            };
            let mut slice = array.slice(rows.start, rows.len());
            // Views are packed as text is.
            if *slice.data_type() == DataType::Utf8View && *field.data_type() == DataType::Utf8 {
                columns.push(Some(slice));
                continue;
            }
            // A slice of a list still has all its items, and each would be converted.
            if slice.data_type().is_nested() && slice.len() < array.len() {
                slice = arrays::copy(&slice)?;
            }
            let in_column = |error: Error| error.within(quoted(field.name()));
            let conformed = conform::conform(&slice, field).map_err(in_column)?;
            ranges::check(&conformed).map_err(in_column)?;
            columns.push(Some(conformed));
        }
        let nulls = |array: &Option<ArrayRef>| array.as_ref().map_or(0, |array| array.logical_null_count() as u64);
        Ok(EncodedBlock {
            bytes: packed::pack(&columns, self.packing)?,
            unpacked_bytes: unpacked_bytes(&columns),
            rows: rows.len(),
            nulls: columns.iter().map(nulls).collect(),
        })
    }
}

impl<'a> TableReader<'a> {
    /// Stores a typed file, each of whose `pieces` is decoded on one of `threads` threads.
    pub(super) fn store_batches<Piece>(
        &mut self,
        schema: &Schema,
        threads: usize,
        pieces: impl Iterator<Item = Result<Piece>> + Send,
        decode: impl Fn(Piece, Emit<RecordBatch>) -> Result<()> + Sync,
    ) -> Result<()> {
        self.store_long_pieces(schema, threads, 0, 0, pieces, decode)
    }

    /// As [`Self::store_batches`], for pieces of many blocks. A piece is about `piece_bytes` once it is decoded.
    /// A batch is cut into blocks only where it is larger than `uncut_bytes`.
    pub(super) fn store_long_pieces<Piece>(
        &mut self,
        schema: &Schema,
        threads: usize,
        piece_bytes: u64,
        uncut_bytes: usize,
        pieces: impl Iterator<Item = Result<Piece>> + Send,
        decode: impl Fn(Piece, Emit<RecordBatch>) -> Result<()> + Sync,
    ) -> Result<()> {
        // A thread stays busy only while its whole piece can wait for the earlier ones.
        let wanted = piece_bytes.saturating_mul(threads.saturating_sub(1) as u64);
        let spare = self
            .sink
            .reserve_spare(wanted.min(self.limits.memory / LOOKAHEAD_SHARE));
        let lookahead = Lookahead::<EncodedBlock> {
            bytes: spare.as_ref().map_or(0, Grant::bytes),
            measure: |block| block.bytes.capacity(),
        };
        let periods = Periods::of(schema)?;
        let mut encoder = self.use_schema(&periods.schema)?;
        encoder.block_bytes = encoder.block_bytes.max(uncut_bytes);
        let work = |piece, emit: Emit<EncodedBlock>| {
            decode(piece, &mut |batch| {
                encoder.encode_batch(&periods.with_starts(batch)?, emit)
            })
        };
        parallel::in_order_ahead(threads, lookahead, pieces, work, |block| {
            for (nulls, more) in self.arrays.nulls.iter_mut().zip(block.nulls) {
                *nulls += more;
            }
            self.arrays.unpacked.add(block.unpacked_bytes);
            self.arrays.rows += block.rows as u64;
            self.arrays.stored_with.push(encoder.fields.clone());
            self.push(&block.bytes, block.rows)
        })
    }

    /// Takes on the columns of a table's only file, without storing its rows. `nulls` is for each column.
    pub(super) fn describe(&mut self, schema: &Schema, rows: u64, nulls: Vec<u64>, size: UnpackedSize) -> Result<()> {
        self.use_schema(&Periods::of(schema)?.schema)?;
        self.arrays.nulls = nulls;
        self.arrays.unpacked = size;
        self.rows = rows;
        Ok(())
    }

    fn use_schema(&mut self, schema: &Schema) -> Result<BlockEncoder<'a>> {
        let own_names = names::unique(&schema.fields().iter().map(|field| field.name()).collect::<Vec<_>>());
        let mut columns = Vec::new();
        for (name, field) in own_names.iter().zip(schema.fields()) {
            let ty = Type {
                uuid: conform::is_uuid(field),
                ..Type::native(conform::stored_type(field, 0)?)
            };
            columns.push(Column { name: name.clone(), ty });
        }
        // Some writers keep a partition's column in its files too.
        self.note_own_columns(own_names.iter().map(String::as_str));
        let mut folders = self.folder_columns.clone();
        folders.retain(|folder| !own_names.contains(&folder.name));
        let origins = self.arrays.use_part(columns, &folders, self.options.new_columns)?;
        Ok(BlockEncoder {
            fields: self.arrays.fields(self.options),
            block_bytes: block_bytes(self.limits.block_bytes, origins.len()),
            origins,
            packing: self.limits.packing,
            meter: self.meter,
        })
    }
}
