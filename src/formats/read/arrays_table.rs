//! The columns of a table that is stored as arrays, and the way from a typed file's batches to its blocks.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema};

use super::errors::{record_too_large, too_many_columns};
use super::source::Meter;
use super::{FolderColumn, TableReader, UnpackedSize, zip};
use crate::formats::infer::{self, ColumnRule, FileKind, Profile};
use crate::formats::packed::{self, Packing};
use crate::formats::value::conform;
use crate::formats::{arrays, batch};
use crate::model::error::quoted;
use crate::model::read_options::ReadOptions;
use crate::model::{Code, Column, Result, Type, limits, names};
use crate::parallel::{self, Emit};

/// What an array takes in memory beside its values.
const ARRAY_BYTES: usize = 200;

#[derive(Default)]
pub struct ArraysTable {
    columns: Vec<Column>,
    nulls: Vec<u64>,
    /// The last columns, which come from folder names and are typed as text is.
    folders: Vec<(ColumnRule, Profile)>,
    pub(super) unpacked: UnpackedSize,
}

impl ArraysTable {
    /// Takes the columns of the first part, and checks those of a later one against them.
    fn use_columns(&mut self, columns: Vec<Column>, folders: &[FolderColumn]) -> Result<()> {
        if self.columns.is_empty() {
            let rule = |name| ColumnRule::new(name, &[], &ReadOptions::default(), FileKind::Commas);
            self.folders = folders
                .iter()
                .map(|folder| (rule(&folder.name), Profile::default()))
                .collect();
            self.nulls = vec![0; columns.len()];
            self.columns = columns;
        } else {
            self.check_same(&columns, folders.len())?;
        }
        for ((rule, profile), folder) in self.folders.iter_mut().zip(folders) {
            if let Some(value) = &folder.value {
                profile.see(rule, value.as_bytes(), false, 1);
            }
        }
        Ok(())
    }

    fn check_same(&self, columns: &[Column], folder_count: usize) -> Result<()> {
        let names = |columns: &[Column]| columns.iter().map(|column| column.name.clone()).collect::<Vec<_>>();
        if names(&self.columns) != names(columns) || folder_count != self.folders.len() {
            return Err(zip::other_columns(&names(&self.columns), &names(columns)));
        }
        for (known, new) in self.columns.iter().zip(columns) {
            if known.ty.data != new.ty.data && new.ty.data != DataType::Null {
                return Err(Code::SchemaMismatch.because(format!(
                    "{} is {} in this part and {} in the ones before it. Upload the parts one by one, as appends.",
                    quoted(&known.name),
                    new.ty.data,
                    known.ty.data
                )));
            }
        }
        Ok(())
    }

    /// The columns, and the count of nulls in each.
    pub fn finish(mut self) -> (Vec<Column>, Vec<u64>) {
        let first_folder = self.columns.len() - self.folders.len();
        for (column, (rule, profile)) in self.columns[first_folder..].iter_mut().zip(&self.folders) {
            // Its values are stored already, so it gets a type only where they can stand as they are.
            if let Ok(inferred) = infer::infer_type(rule, profile)
                && !inferred.rewrites()
                && !inferred.is_unproven_float
            {
                column.ty = inferred.ty;
            }
        }
        (self.columns, self.nulls)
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
    fields: Vec<Option<Field>>,
    packing: Packing,
    folders: Vec<FolderColumn>,
    meter: &'a Meter,
    block_bytes: usize,
}

/// Each column is packed on its own, so a wide table gets larger blocks: one `base` more for every 50 columns.
fn block_bytes(base: usize, columns: usize) -> usize {
    const COLUMNS_PER_STEP: usize = 50;
    const MIN_FACTOR: usize = 2;
    const MAX_FACTOR: usize = 16;
    base * (MIN_FACTOR + columns / COLUMNS_PER_STEP).min(MAX_FACTOR)
}

impl BlockEncoder<'_> {
    fn encode_batch(&self, batch: &RecordBatch, emit: Emit<EncodedBlock>) -> Result<()> {
        let mut row_bytes = vec![0; batch.num_rows()];
        for (array, _) in batch
            .columns()
            .iter()
            .zip(&self.fields)
            .filter(|(_, field)| field.is_some())
        {
            arrays::add_row_bytes(array, &mut row_bytes);
        }
        self.meter
            .charge(row_bytes.iter().map(|bytes| u64::from(*bytes)).sum())?;
        let most = limits::RECORD_BYTES + arrays::OFFSET_BYTES * self.fields.len();
        if row_bytes.iter().any(|bytes| *bytes as usize > most) {
            return Err(record_too_large());
        }
        for rows in batch::runs(row_bytes.into_iter().map(|bytes| bytes as usize), self.block_bytes) {
            emit(self.encode_rows(batch, rows)?)?;
        }
        Ok(())
    }

    fn encode_rows(&self, batch: &RecordBatch, rows: Range<usize>) -> Result<EncodedBlock> {
        let mut columns = Vec::new();
        for (array, field) in batch.columns().iter().zip(&self.fields) {
            let Some(field) = field else {
                columns.push(None);
                continue;
            };
            let mut slice = array.slice(rows.start, rows.len());
            // A slice of a list still has all its items, and each would be converted.
            if slice.data_type().is_nested() && slice.len() < array.len() {
                slice = arrays::copy(&slice)?;
            }
            let conformed = conform::conform(&slice, field).map_err(|error| error.within(quoted(field.name())))?;
            columns.push(Some(conformed));
        }
        for folder in &self.folders {
            let values = StringArray::from(vec![folder.value.as_deref(); rows.len()]);
            columns.push(Some(Arc::new(values)));
        }
        let nulls = |array: &Option<ArrayRef>| array.as_ref().map_or(0, |array| array.logical_null_count() as u64);
        let unpacked_bytes = |array: &ArrayRef| arrays::bytes(array, 0..array.len()) + ARRAY_BYTES;
        Ok(EncodedBlock {
            bytes: packed::pack(&columns, self.packing)?,
            unpacked_bytes: columns.iter().flatten().map(unpacked_bytes).sum(),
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
        let encoder = self.use_schema(schema)?;
        let work = |piece, emit: Emit<EncodedBlock>| decode(piece, &mut |batch| encoder.encode_batch(&batch, emit));
        parallel::in_order(threads, pieces, work, |block| {
            for (nulls, more) in self.arrays.nulls.iter_mut().zip(block.nulls) {
                *nulls += more;
            }
            let unpacked = &mut self.arrays.unpacked;
            unpacked.bytes += block.unpacked_bytes as u64;
            unpacked.largest_block = unpacked.largest_block.max(block.unpacked_bytes as u32);
            self.push(&block.bytes, block.rows)
        })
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
        let mut folders = self.folder_columns.clone();
        folders.retain(|folder| !own_names.contains(&folder.name));
        for folder in &folders {
            columns.push(Column {
                name: folder.name.clone(),
                ty: Type::spelled(DataType::Utf8),
            });
        }
        if columns.len() > limits::COLUMNS {
            return Err(too_many_columns());
        }
        self.arrays.use_columns(columns, &folders)?;
        let stored = &self.arrays.columns[..own_names.len()];
        Ok(BlockEncoder {
            fields: stored
                .iter()
                .map(|column| {
                    let field = Field::new(&column.name, column.ty.data.clone(), true);
                    self.options.may_use(&column.name).then_some(field)
                })
                .collect(),
            packing: self.limits.packing,
            folders,
            meter: self.meter,
            block_bytes: block_bytes(self.limits.block_bytes, stored.len()),
        })
    }
}
