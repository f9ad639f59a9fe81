//! The columns of a table that is stored as arrays, and the way from a typed file's batches to its blocks.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema};

use super::source::Meter;
use super::{Reader, hive, record_too_large, too_many_columns};
use crate::formats::infer::{self, Origin, Profile, Rule};
use crate::formats::value::conform;
use crate::formats::{arrays, batch};
use crate::model::error::quoted;
use crate::model::read_options::ReadOptions;
use crate::model::{Code, Column, Result, Type, limits, names};
use crate::parallel::{self, Emit};

#[derive(Default)]
pub struct ArraysTable {
    columns: Vec<Column>,
    nulls: Vec<u64>,
    /// The last columns, which come from folder names and are typed as text is.
    folders: Vec<(Rule, Profile)>,
}

impl ArraysTable {
    pub fn finish(mut self) -> (Vec<Column>, Vec<u64>) {
        let first = self.columns.len() - self.folders.len();
        for (column, (rule, profile)) in self.columns[first..].iter_mut().zip(&self.folders) {
            let plain = infer::judge(rule, profile).ok().filter(|verdict| !verdict.rewrites() && !verdict.unproven);
            column.ty = plain.map_or(Type::spelled(DataType::Utf8), |verdict| verdict.ty);
        }
        (self.columns, self.nulls)
    }
}

struct Block {
    bytes: Vec<u8>,
    rows: usize,
    nulls: Vec<u64>,
}

/// Makes blocks of one file's batches.
struct Blocker<'a> {
    fields: Vec<Field>,
    folders: Vec<Option<String>>,
    meter: &'a Meter,
    block_bytes: usize,
}

impl Blocker<'_> {
    fn blocks(&self, batch: &RecordBatch, emit: Emit<Block>) -> Result<()> {
        let mut sizes = vec![0; batch.num_rows()];
        batch.columns().iter().for_each(|array| arrays::add_row_bytes(array, &mut sizes));
        self.meter.charge(sizes.iter().map(|size| u64::from(*size)).sum())?;
        if sizes.iter().any(|size| *size as usize > limits::RECORD_BYTES + 4 * self.fields.len()) {
            return Err(record_too_large());
        }
        for run in batch::runs(sizes.into_iter(), self.block_bytes * (2 + self.fields.len() / 50).min(16)) {
            let column = |(array, field): (&ArrayRef, &Field)| {
                let own = array.slice(run.start, run.len());
                let own = if own.data_type().is_nested() { arrays::compact(own)? } else { own };
                conform::conform(&own, field).map_err(|e| e.within(quoted(field.name())))
            };
            let mut columns = batch.columns().iter().zip(&self.fields).map(column).collect::<Result<Vec<_>>>()?;
            columns.extend(
                self.folders
                    .iter()
                    .map(|value| Arc::new(StringArray::from(vec![value.as_deref(); run.len()])) as ArrayRef),
            );
            let nulls = columns.iter().map(|array| array.logical_null_count() as u64).collect();
            let stored = arrays::record_batch(columns.into_iter().map(|array| (String::new(), array)), run.len())?;
            emit(Block { bytes: arrays::encode(&stored)?, rows: run.len(), nulls })?;
        }
        Ok(())
    }
}

impl Reader<'_> {
    /// Stores a typed file, each of whose `pieces` is decoded on some thread.
    pub(super) fn typed<I>(
        &mut self,
        schema: &Schema,
        pieces: impl Iterator<Item = Result<I>> + Send,
        decode: impl Fn(I, Emit<RecordBatch>) -> Result<()> + Sync,
    ) -> Result<()> {
        let (fields, folders) = self.use_schema(schema)?;
        let blocker = Blocker { fields, folders, meter: self.meter, block_bytes: self.limits.block_bytes };
        let work = |piece, emit: Emit<Block>| decode(piece, &mut |batch| blocker.blocks(&batch, emit));
        parallel::in_order(self.limits.threads, pieces, work, |block| {
            self.arrays.nulls.iter_mut().zip(block.nulls).for_each(|(nulls, more)| *nulls += more);
            self.push(&block.bytes, block.rows)
        })
    }

    /// The types in which the file's columns are stored, and the values of the columns that its folders add.
    fn use_schema(&mut self, schema: &Schema) -> Result<(Vec<Field>, Vec<Option<String>>)> {
        let own = names::unique(&schema.fields().iter().map(|field| field.name()).collect::<Vec<_>>());
        let folders: Vec<_> = self.partition.iter().filter(|(name, _)| !own.contains(name)).collect();
        let column = |(name, field): (&String, &Arc<Field>)| {
            Ok(Column {
                name: name.clone(),
                ty: Type { uuid: conform::is_uuid(field), ..Type::native(conform::stored_type(field, 0)?) },
            })
        };
        let mut columns = own.iter().zip(schema.fields()).map(column).collect::<Result<Vec<_>>>()?;
        columns
            .extend(folders.iter().map(|(name, _)| Column { name: name.clone(), ty: Type::spelled(DataType::Utf8) }));
        if columns.len() > limits::COLUMNS {
            return Err(too_many_columns());
        }
        let table = &mut self.arrays;
        if table.columns.is_empty() {
            let rule = |name| Rule::new(name, &[], &ReadOptions::default(), Origin::Commas);
            table.folders = folders.iter().map(|(name, _)| (rule(name), Profile::default())).collect();
            (table.nulls, table.columns) = (vec![0; columns.len()], columns.clone());
        }
        let [known, found] =
            [&table.columns, &columns].map(|columns| columns.iter().map(|c| c.name.clone()).collect::<Vec<_>>());
        if known != found || folders.len() != table.folders.len() {
            return Err(hive::other_columns(&known, &found));
        }
        let differs = |(known, new): &(&Column, &Column)| known.ty.data != new.ty.data && new.ty.data != DataType::Null;
        if let Some((known, new)) = table.columns.iter().zip(&columns).find(differs) {
            return Err(Code::SchemaMismatch.because(format!(
                "{} is {} in this part and {} in the ones before it. Upload the parts one by one, as appends.",
                quoted(&known.name),
                new.ty.data,
                known.ty.data
            )));
        }
        for ((rule, profile), (_, value)) in table.folders.iter_mut().zip(&folders) {
            value.iter().for_each(|value| profile.see(rule, value.as_bytes(), false, 1));
        }
        let fields =
            table.columns[..own.len()].iter().map(|column| Field::new(&column.name, column.ty.data.clone(), true));
        Ok((fields.collect(), folders.into_iter().map(|(_, value)| value.clone()).collect()))
    }
}
