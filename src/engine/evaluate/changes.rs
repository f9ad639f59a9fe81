//! The column that a join's `changes` makes: the names of the columns whose values differ between its sides.
//!
//! Most rows of two versions of a table are the same to the byte. So columns that are stored as text are first compared
//! as whole lines, and only the lines that differ are taken apart.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, ListArray, StringArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field};

use crate::engine::exec::layout::Slot;
use crate::engine::keys;
use crate::formats::lines::Grid;
use crate::formats::value::parse;
use crate::model::Result;
use crate::model::expr::{Changes, Expr};
use crate::model::join::{Equality, KeyPart};
use crate::model::side::{Side, Sides};

/// Some of the compared columns, each with its position among all. Each side gives one array for them.
enum Comparison {
    Lines(Vec<(usize, KeyPart)>),
    Values(usize, Box<KeyPart>),
}

/// A row, and the position of a column that differs in it.
type Difference = (usize, usize);

pub fn slot(changes: &Arc<Changes>) -> Slot {
    let part = |(_, exprs): &(String, Sides<Expr>)| KeyPart {
        equality: Equality::of(&exprs.left.ty, &exprs.right.ty).unwrap_or(Equality::Text),
        exprs: exprs.clone(),
    };
    let parts = Vec::from_iter(changes.columns.iter().map(part).enumerate());
    let left_input = |(_, part): &(usize, KeyPart)| {
        part.exprs
            .right
            .stored_cell()
            .and(part.exprs.left.stored_cell())
            .map(|(input, _)| input)
    };
    let mut comparisons = Vec::new();
    let mut arguments = Vec::new();
    for run in parts.chunk_by(|part, next| left_input(part).is_some() && left_input(part) == left_input(next)) {
        let (position, first) = &run[0];
        if left_input(&run[0]).is_none() {
            arguments.extend(Side::BOTH.map(|side| keys::compared_slot(first, side)));
            comparisons.push(Comparison::Values(*position, Box::new(first.clone())));
            continue;
        }
        for side in Side::BOTH {
            let (inputs, columns): (Vec<_>, Vec<_>) = run
                .iter()
                .filter_map(|(_, part)| part.exprs[side].stored_cell())
                .unzip();
            arguments.push(Slot::Cells {
                input: inputs[0],
                columns: columns.into(),
            });
        }
        comparisons.push(Comparison::Lines(run.to_vec()));
    }
    let inputs = changes.inputs.left.iter().chain(&changes.inputs.right);
    arguments.extend(inputs.map(|input| Slot::Value(Expr::row_number(*input))));
    let changes = changes.clone();
    let data = DataType::new_list(DataType::Utf8, true);
    Slot::hidden("changes", data, arguments, move |arrays, rows| {
        let (compared, row_numbers) = arrays.split_at(2 * comparisons.len());
        let (left, right) = row_numbers.split_at(changes.inputs.left.len());
        let has_row = |numbers: &[ArrayRef], row| numbers.iter().any(|numbers| numbers.is_valid(row));
        let is_pair = NullBuffer::from_iter((0..rows).map(|row| has_row(left, row) && has_row(right, row)));
        let mut differences = Vec::new();
        for (comparison, [left, right]) in comparisons.iter().zip(compared.as_chunks().0) {
            comparison.find(Sides { left, right }, &is_pair, &mut differences)?;
        }
        differences.sort_unstable();
        lists(&changes, &differences, is_pair)
    })
}

impl Comparison {
    fn find(&self, arrays: Sides<&ArrayRef>, is_pair: &NullBuffer, found: &mut Vec<Difference>) -> Result<()> {
        match self {
            Self::Lines(parts) => {
                find_in_lines(parts, Sides::from_fn(|side| arrays[side].as_binary()), is_pair, found)?
            }
            Self::Values(position, part) => {
                let rows = keys::differing_rows(part, arrays)?.into_iter();
                found.extend(rows.filter(|row| is_pair.is_valid(*row)).map(|row| (row, *position)));
            }
        }
        Ok(())
    }
}

fn find_in_lines(
    parts: &[(usize, KeyPart)],
    lines: Sides<&BinaryArray>,
    is_pair: &NullBuffer,
    found: &mut Vec<Difference>,
) -> Result<()> {
    let differs = |row: &usize| lines.left.value(*row) != lines.right.value(*row);
    let rows = Vec::from_iter(is_pair.valid_indices().filter(differs));
    if rows.is_empty() {
        return Ok(());
    }
    let blocks = Sides::from_fn(|side| {
        let mut block = Vec::new();
        for line in rows.iter().map(|row| lines[side].value(*row)) {
            // An empty line stands for a null in each cell.
            block.resize(block.len() + if line.is_empty() { parts.len() - 1 } else { 0 }, b',');
            block.extend_from_slice(line);
            block.push(b'\n');
        }
        block
    });
    let grids = Sides::try_from_fn(|side| Grid::new(&blocks[side], rows.len()))?;
    for (column, (position, part)) in parts.iter().enumerate() {
        if (0..rows.len()).all(|row| grids.left.cell(row, column) == grids.right.cell(row, column)) {
            continue;
        }
        let Sides { left, right } = &Sides::try_from_fn(|side| {
            let data = keys::compared_slot(part, side).data_type();
            parse::column(&grids[side], column, &data.unwrap_or(DataType::Utf8))
        })?;
        let differing = keys::differing_rows(part, Sides { left, right })?;
        found.extend(differing.into_iter().map(|row| (rows[row], *position)));
    }
    Ok(())
}

/// `differences` are sorted.
fn lists(changes: &Changes, differences: &[Difference], is_pair: NullBuffer) -> Result<ArrayRef> {
    let mut lengths = vec![0; is_pair.len()];
    differences.iter().for_each(|(row, _)| lengths[*row] += 1);
    let names = StringArray::from_iter_values(differences.iter().map(|(_, position)| &changes.columns[*position].0));
    let field = Arc::new(Field::new_list_field(DataType::Utf8, true));
    Ok(Arc::new(ListArray::try_new(
        field,
        OffsetBuffer::from_lengths(lengths),
        Arc::new(names),
        Some(is_pair),
    )?))
}
