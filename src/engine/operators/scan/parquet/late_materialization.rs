//! Reads a morsel of a Parquet file. The columns that filters test are decoded first, and the others only for the blocks
//! in which rows pass, or for those rows alone where they are few. Text is copied out of its page last.

use std::cell::RefCell;
use std::collections::HashMap;
use std::iter::once;
use std::ops::Range;

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::concat;
use arrow::datatypes::{DataType, Int32Type};

use super::{Morsel, OpenFile, blame, flattened};
use crate::engine::exec::context::Context;
use crate::engine::exec::layout::Slot;
use crate::engine::operators::scan::block::Decoded;
use crate::engine::operators::scan::late_reader::{BlockColumns, DictionaryTest};
use crate::formats::arrays;
use crate::formats::batch::{self, Batch, Vector};
use crate::formats::read::ParquetFile;
use crate::formats::selection::Selection;
use crate::model::Result;

/// Passing over the rows between them pays only where at most one row in this many passes.
const LEAST_ROW_RATIO: usize = 64;

/// For each filter, the dictionary that it has tested last, and whether each of its values passes, and then null.
type TestedDictionaries = RefCell<HashMap<usize, (ArrayData, BooleanBuffer)>>;

/// Rows that are decoded together.
struct Block {
    /// Within their row group.
    rows: Range<usize>,
    /// The positions among them of those that pass.
    passing: Vec<u32>,
    /// Of the rows that pass: the tested columns, and then the late ones.
    columns: Vec<ArrayRef>,
}

impl Block {
    /// Adds columns that have all its rows.
    fn add_columns(&mut self, columns: &[ArrayRef]) -> Result<()> {
        let selection = Selection {
            block_rows: self.rows.len(),
            rows: (self.passing.len() < self.rows.len()).then_some(self.passing.as_slice()),
        };
        for column in columns {
            self.columns.push(selection.take(column)?);
        }
        Ok(())
    }
}

/// The most that an array takes once its text is copied. It looks at no code of a dictionary.
fn most_bytes(array: &ArrayRef) -> usize {
    let dictionary = array.as_any_dictionary_opt();
    match dictionary.and_then(|dictionary| dictionary.values().as_string_opt::<i32>()) {
        Some(values) => array.len() * (arrays::OFFSET_BYTES + values.offsets().lengths().max().unwrap_or(0)),
        None => arrays::bytes(array, 0..array.len()),
    }
}

/// Cuts rows into batches where their text is far longer than was estimated.
fn batch_ranges(columns: &[ArrayRef], rows: usize, batch_bytes: usize) -> Vec<Range<usize>> {
    if columns.iter().map(most_bytes).sum::<usize>() <= 2 * batch_bytes {
        return once(0..rows).collect();
    }
    let mut sizes = vec![0; rows];
    for column in columns {
        arrays::add_row_bytes(column, &mut sizes);
    }
    batch::runs(sizes.into_iter().map(|bytes| bytes as usize), batch_bytes)
}

fn sliced(columns: &[ArrayRef], rows: &Range<usize>) -> Vec<ArrayRef> {
    Vec::from_iter(columns.iter().map(|column| column.slice(rows.start, rows.len())))
}

impl Morsel<'_> {
    /// The rows that pass, in their order.
    pub fn read(&self, cx: Context) -> impl Iterator<Item = Result<Batch>> {
        self.open.advance(cx, self.rows.len());
        let blocks = self.filter(cx).and_then(|blocks| self.with_late_columns(cx, blocks));
        flattened(blocks)
            .flat_map(move |block| flattened(block.map(|block| self.batches(block))))
            .map(move |batch| batch.map_err(|error| blame(&self.open.mapping, error)))
    }

    /// The blocks in which any row passes, with their tested columns.
    fn filter(&self, cx: Context) -> Result<Vec<Block>> {
        let (open, batch_rows) = (&*self.open, self.size.batch_rows);
        let mut decoder = (open.file).decoder(self.group, &open.tested, once(self.rows.clone()), batch_rows)?;
        let dictionaries = TestedDictionaries::default();
        let mut blocks = Vec::new();
        for start in self.rows.clone().step_by(batch_rows) {
            cx.check_stop()?;
            let rows = start..self.rows.end.min(start + batch_rows);
            let columns = decoder.next_batch(rows.len())?;
            let mut passing = Vec::new();
            for part in batch_ranges(&columns, rows.len(), self.size.batch_bytes) {
                let tested = TestedColumns {
                    open,
                    columns: sliced(&columns, &part),
                    first_row: self.group_start + (start + part.start) as u64,
                    rows: part.len(),
                    dictionaries: &dictionaries,
                };
                let first = part.start as u32;
                match open.reader.passing(&tested)? {
                    Some(own) => passing.extend(own.iter().map(|row| first + row)),
                    None => passing.extend(first..part.end as u32),
                }
            }
            if !passing.is_empty() {
                let mut block = Block {
                    rows,
                    passing,
                    columns: Vec::new(),
                };
                block.add_columns(&columns)?;
                blocks.push(block);
            }
        }
        Ok(blocks)
    }

    fn with_late_columns(&self, cx: Context, blocks: Vec<Block>) -> Result<impl Iterator<Item = Result<Block>>> {
        let open = &*self.open;
        let count: usize = blocks.iter().map(|block| block.passing.len()).sum();
        let (mut decoder, of_few) = if count > 0 && count <= self.rows.len() / LEAST_ROW_RATIO {
            let rows = blocks.iter().flat_map(|block| {
                let rows = block.passing.iter().map(move |row| block.rows.start + *row as usize);
                rows.map(|row| row..row + 1)
            });
            let mut decoder = open.file.decoder(self.group, &open.late, rows, count)?;
            let columns = decoder.next_batch(count)?;
            (decoder, Some(columns))
        } else {
            // Only the morsel's last block is short, so each batch is one block.
            let rows = blocks.iter().map(|block| block.rows.clone());
            let columns = if count > 0 { open.late.as_slice() } else { &[] };
            (
                open.file.decoder(self.group, columns, rows, self.size.batch_rows)?,
                None,
            )
        };
        let mut done = 0;
        Ok(blocks.into_iter().map(move |mut block| -> Result<Block> {
            cx.check_stop()?;
            let own = done..done + block.passing.len();
            done = own.end;
            match &of_few {
                Some(columns) => block.columns.extend(sliced(columns, &own)),
                None => block.add_columns(&decoder.next_batch(block.rows.len())?)?,
            }
            Ok(block)
        }))
    }

    fn batches(&self, block: Block) -> impl Iterator<Item = Result<Batch>> {
        let open = &*self.open;
        let first_row = self.group_start + block.rows.start as u64;
        let parts = batch_ranges(&block.columns, block.passing.len(), self.size.batch_bytes);
        parts.into_iter().map(move |part| -> Result<Batch> {
            let columns = sliced(&block.columns, &part);
            let selection = Selection {
                block_rows: block.rows.len(),
                rows: Some(&block.passing[part]),
            };
            let stored = |column: usize, _: Selection| open.stored(column, &columns[open.positions[&column]]);
            let vector = |slot: &&Slot| Decoded::Parquet(&stored).vector(&open.mapping, first_row, slot, selection);
            let vectors = open.reader.output_slots().iter().map(vector);
            Ok(Batch::new(vectors.collect::<Result<_>>()?, selection.count()))
        })
    }
}

impl OpenFile<'_> {
    fn stored(&self, column: usize, decoded: &ArrayRef) -> Result<ArrayRef> {
        ParquetFile::stored(decoded, &self.mapping.segment.columns[column])
    }
}

/// Some rows of the tested columns, as the filters see them.
struct TestedColumns<'a> {
    open: &'a OpenFile<'a>,
    columns: Vec<ArrayRef>,
    first_row: u64,
    rows: usize,
    dictionaries: &'a TestedDictionaries,
}

impl TestedColumns<'_> {
    fn column(&self, column: usize) -> &ArrayRef {
        &self.columns[self.open.positions[&column]]
    }
}

impl BlockColumns for TestedColumns<'_> {
    fn rows(&self) -> usize {
        self.rows
    }

    fn may_fail(&self) -> bool {
        self.open.mapping.may_fail
    }

    fn vector(&self, slot: &Slot, selection: Selection) -> Result<Vector> {
        let stored =
            |column: usize, selection: Selection| self.open.stored(column, &selection.take(self.column(column))?);
        Decoded::Parquet(&stored).vector(&self.open.mapping, self.first_row, slot, selection)
    }

    fn test_dictionary(
        &self,
        slot: &Slot,
        selection: Selection,
        test: DictionaryTest,
    ) -> Result<Option<BooleanBuffer>> {
        let column = self.open.mapping.stored_column(slot);
        let dictionary = column.and_then(|column| self.column(column).as_dictionary_opt::<Int32Type>());
        let data = slot.data_type();
        let Some(dictionary) = dictionary.filter(|own| data.as_ref() == Some(own.values().data_type())) else {
            return Ok(None);
        };
        let values = dictionary.values().to_data();
        let mut tested = self.dictionaries.borrow_mut();
        if tested.get(&test.filter).is_none_or(|(known, _)| !known.ptr_eq(&values)) {
            let null = new_null_array(&DataType::Utf8, 1);
            let passes = (test.passes)(concat(&[dictionary.values().as_ref(), null.as_ref()])?)?;
            tested.insert(test.filter, (values, passes));
        }
        let passes = &tested[&test.filter].1;
        let row_passes = |position: usize| {
            let row = selection.rows.map_or(position, |rows| rows[position] as usize);
            passes.value(dictionary.key(row).unwrap_or(passes.len() - 1))
        };
        Ok(Some(BooleanBuffer::collect_bool(selection.count(), row_passes)))
    }
}
