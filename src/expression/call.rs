//! One call of a function, on the values that its arguments have in a batch.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, StringArray};
use arrow::buffer::{Buffer, NullBuffer, OffsetBuffer};

use super::kernel::{Argument, MemoryGrant, RowResult};
use crate::model::{Code, Result};

pub type Kernel = Arc<dyn Fn(&Call) -> Result<ArrayRef> + Send + Sync>;

pub fn kernel(body: impl Fn(&Call) -> Result<ArrayRef> + Send + Sync + 'static) -> Kernel {
    Arc::new(body)
}

#[derive(Clone, Copy)]
pub struct Call<'a> {
    /// Each has a value for every row, or one value for all rows.
    pub arguments: &'a [ArrayRef],
    pub grant: &'a MemoryGrant<'a>,
    /// A row that fails gives null, as in `TRY_CAST`.
    pub is_lenient: bool,
}

impl<'a> Call<'a> {
    pub fn new(arguments: &'a [ArrayRef], grant: &'a MemoryGrant<'a>) -> Self {
        Self {
            arguments,
            grant,
            is_lenient: false,
        }
    }

    /// Calls another kernel under the same expressions.
    pub fn apply(&self, kernel: &Kernel, arguments: &[ArrayRef]) -> Result<ArrayRef> {
        kernel(&Call { arguments, ..*self })
    }

    pub fn rows(&self) -> usize {
        self.arguments
            .iter()
            .map(|argument| argument.len())
            .find(|length| *length != 1)
            .unwrap_or(1)
    }

    /// An argument with a value for every row.
    pub fn full(&self, position: usize) -> Result<ArrayRef> {
        self.grant.broadcast(&self.arguments[position], self.rows())
    }

    /// Reads an argument in rows where it is not null.
    pub fn reader<A: Argument<'a>>(&self, position: usize) -> impl Fn(usize) -> A + use<'a, A> {
        let array = self.arguments[position].as_ref();
        let stride = usize::from(array.len() > 1);
        let read = A::reader(array);
        move |row| read(row * stride)
    }

    pub fn nullable_reader<A: Argument<'a>>(&self, position: usize) -> impl Fn(usize) -> Option<A> + use<'a, A> {
        let array = self.arguments[position].as_ref();
        let stride = usize::from(array.len() > 1);
        let nulls = array.logical_nulls();
        let read = A::reader(array);
        move |row| {
            nulls
                .as_ref()
                .is_none_or(|nulls| nulls.is_valid(row * stride))
                .then(|| read(row * stride))
        }
    }

    /// The rows in which any argument is null.
    fn nulls(&self) -> Option<NullBuffer> {
        let mut any = None;
        for argument in self.arguments {
            match argument.logical_nulls() {
                Some(nulls) if nulls.null_count() == nulls.len() => return Some(NullBuffer::new_null(self.rows())),
                Some(nulls) if nulls.null_count() > 0 => any = NullBuffer::union(any.as_ref(), Some(&nulls)),
                _ => {}
            }
        }
        any
    }

    fn build<R: RowResult>(
        &self,
        skip: Option<NullBuffer>,
        mut value: impl FnMut(usize) -> Result<R>,
    ) -> Result<ArrayRef> {
        let mut builder = R::builder(self.rows());
        for row in 0..self.rows() {
            if skip.as_ref().is_some_and(|skip| skip.is_null(row)) {
                R::push(&mut builder, None);
                continue;
            }
            match value(row) {
                Ok(value) => R::push(&mut builder, Some(value)),
                Err(error) if self.is_lenient && error.code() == Code::BadValue => R::push(&mut builder, None),
                Err(error) => return Err(error),
            }
            self.grant.afford(R::held_bytes(&builder))?;
        }
        Ok(R::finish(builder))
    }

    /// For a function that gives nulls a meaning of its own.
    pub fn each_row<R: RowResult>(&self, value: impl FnMut(usize) -> Result<R>) -> Result<ArrayRef> {
        self.build(None, value)
    }

    /// The result is null where any argument is, here and in the `map` methods.
    pub fn each_whole_row<R: RowResult>(&self, value: impl FnMut(usize) -> Result<R>) -> Result<ArrayRef> {
        self.build(self.nulls(), value)
    }

    /// Texts that `append` adds to the end of one buffer, so that no row allocates. Null where any argument is.
    pub fn write_texts(&self, append: impl FnMut(usize, &mut String) -> Result<()>) -> Result<ArrayRef> {
        self.write_texts_except(self.nulls(), append)
    }

    /// For functions that fail for no value, since nothing is lenient here.
    pub fn write_texts_except(
        &self,
        nulls: Option<NullBuffer>,
        mut append: impl FnMut(usize, &mut String) -> Result<()>,
    ) -> Result<ArrayRef> {
        let mut texts = String::new();
        let mut offsets = Vec::with_capacity(self.rows() + 1);
        offsets.push(0);
        for row in 0..self.rows() {
            if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                append(row, &mut texts)?;
                self.grant.afford(texts.len())?;
            }
            // A grant is far smaller than 2 GiB.
            offsets.push(texts.len() as i32);
        }
        let (offsets, bytes) = (OffsetBuffer::new(offsets.into()), Buffer::from_vec(texts.into_bytes()));
        Ok(Arc::new(StringArray::try_new(offsets, bytes, nulls)?))
    }

    pub fn map<A: Argument<'a>, R: RowResult>(&self, mut function: impl FnMut(A) -> Result<R>) -> Result<ArrayRef> {
        let first = self.reader(0);
        self.each_whole_row(|row| function(first(row)))
    }

    pub fn map2<A: Argument<'a>, B: Argument<'a>, R: RowResult>(
        &self,
        mut function: impl FnMut(A, B) -> Result<R>,
    ) -> Result<ArrayRef> {
        let first = self.reader(0);
        let second = self.reader(1);
        self.each_whole_row(|row| function(first(row), second(row)))
    }

    pub fn map3<A: Argument<'a>, B: Argument<'a>, C: Argument<'a>, R: RowResult>(
        &self,
        mut function: impl FnMut(A, B, C) -> Result<R>,
    ) -> Result<ArrayRef> {
        let first = self.reader(0);
        let second = self.reader(1);
        let third = self.reader(2);
        self.each_whole_row(|row| function(first(row), second(row), third(row)))
    }
}
