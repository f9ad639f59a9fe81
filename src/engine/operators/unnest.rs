//! Gives a row for each element of a list, or for each piece of a text.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::datatypes::DataType;

use crate::engine::exec::context::Context;
use crate::engine::exec::pipeline::{BATCH_BYTES, Consumer, Flow, Producer, Push};
use crate::formats::batch::{Batch, Vector};
use crate::formats::spans::NO_ROW;
use crate::formats::value::parse::cast;
use crate::model::Result;

/// One cell may have millions of elements, so they are taken so many at a time.
const ELEMENTS_AT_ONCE: usize = 8192;

pub struct Unnest {
    /// The position of the lists or texts.
    pub whole: usize,
    /// Where texts are cut.
    pub separator: Option<String>,
    pub element: DataType,
    /// The positions of the vectors that are handed on. The elements follow those of the input.
    pub kept: Vec<usize>,
}

impl Unnest {
    pub fn run(&self, cx: Context, input: Producer, consumer: Consumer) -> Flow {
        let step = |batch: Batch, push: Push| match &self.separator {
            Some(separator) => self.split(cx, &batch, separator, push),
            None => self.unnest(cx, &batch, push),
        };
        input(&mut |pipeline| consumer(pipeline.then(&step)))
    }

    fn split<'b>(&self, cx: Context, batch: &'b Batch, separator: &'b str, push: Push) -> Flow {
        let piece = |text: &'b str| Some(text.trim()).filter(|piece| !piece.is_empty());
        let pieces = |text: Option<&'b str>| text.unwrap_or_default().split(separator).map(piece);
        let texts = batch.array(self.whole).as_string::<i32>();
        let to_array = |pieces: Vec<Option<&str>>| Ok(Arc::new(StringArray::from(pieces)) as ArrayRef);
        self.repeat(cx, batch, texts.iter().map(pieces), to_array, push)
    }

    fn unnest(&self, cx: Context, batch: &Batch, push: Push) -> Flow {
        let whole = batch.array(self.whole);
        let list_type = DataType::new_list(self.element.clone(), true);
        // A column without values may be of any type.
        let lists = match whole.logical_null_count() == whole.len() {
            true => arrow::array::new_null_array(&list_type, whole.len()),
            false => cast(whole, &list_type)?,
        };
        let lists = lists.as_list::<i32>();
        let offsets = lists.value_offsets();
        // A row without elements gets one null.
        let items = |row: usize| {
            let own = offsets[row] as usize..offsets[row + 1] as usize;
            let has_items = !own.is_empty() && lists.is_valid(row);
            let positions = if has_items {
                own
            } else {
                NO_ROW as usize..NO_ROW as usize + 1
            };
            positions.map(|position| position as u32)
        };
        let to_array = |items: Vec<u32>| Ok(Vector::Array(lists.values().clone()).take(&items)?.array().clone());
        self.repeat(cx, batch, (0..lists.len()).map(items), to_array, push)
    }

    /// Pushes each row with each of its elements.
    fn repeat<T>(
        &self,
        cx: Context,
        batch: &Batch,
        elements_by_row: impl Iterator<Item = impl Iterator<Item = T>>,
        to_array: impl Fn(Vec<T>) -> Result<ArrayRef>,
        push: Push,
    ) -> Flow {
        let width = batch.vectors().len();
        let carried = batch.select(&Vec::from_iter(
            self.kept.iter().copied().filter(|position| *position < width),
        ));
        let element_place = self.kept.iter().position(|position| *position == width);
        let sizes = carried.row_bytes();
        let mut hand_on = |rows: &[u32], elements: Vec<T>| -> Flow {
            let elements = to_array(elements)?;
            for taken in carried.take_in_runs(rows, &sizes, BATCH_BYTES) {
                cx.check_stop()?;
                let (taken, run) = taken?;
                let mut vectors = taken.vectors().to_vec();
                if let Some(place) = element_place {
                    vectors.insert(place, Vector::Array(elements.slice(run.start, run.len())));
                }
                push(Batch::new(vectors, run.len()))?;
            }
            Ok(())
        };
        let (mut rows, mut elements) = (Vec::new(), Vec::new());
        for (row, own) in (0_u32..).zip(elements_by_row) {
            for element in own {
                rows.push(row);
                elements.push(element);
                if rows.len() == ELEMENTS_AT_ONCE {
                    hand_on(
                        &rows,
                        std::mem::replace(&mut elements, Vec::with_capacity(ELEMENTS_AT_ONCE)),
                    )?;
                    rows.clear();
                }
            }
        }
        if rows.is_empty() {
            Ok(())
        } else {
            hand_on(&rows, elements)
        }
    }
}
