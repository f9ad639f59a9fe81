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

/// The elements of one row, or a null where it has none.
fn or_null<T>(elements: impl Iterator<Item = T>, null: T) -> impl Iterator<Item = T> {
    let mut elements = elements.peekable();
    elements.peek().is_none().then_some(null).into_iter().chain(elements)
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
        let items = |row: usize| match lists.is_valid(row) {
            true => or_null(lists.offsets()[row] as u32..lists.offsets()[row + 1] as u32, NO_ROW),
            false => or_null(0..0, NO_ROW),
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
        let with_row = |(row, elements): (u32, _)| std::iter::repeat(row).zip(elements);
        let mut pairs = (0..).zip(elements_by_row).flat_map(with_row).peekable();
        while pairs.peek().is_some() {
            let (rows, elements): (Vec<u32>, Vec<T>) = pairs.by_ref().take(ELEMENTS_AT_ONCE).unzip();
            let elements = to_array(elements)?;
            for taken in carried.take_in_runs(&rows, &sizes, BATCH_BYTES) {
                cx.check_stop()?;
                let (taken, run) = taken?;
                let mut vectors = taken.vectors().to_vec();
                if let Some(place) = element_place {
                    vectors.insert(place, Vector::Array(elements.slice(run.start, run.len())));
                }
                push(Batch::new(vectors, run.len()))?;
            }
        }
        Ok(())
    }
}
