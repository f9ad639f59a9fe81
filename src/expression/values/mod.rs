//! PostgreSQL's values, one at a time: their arithmetic and their text. Nothing here knows of Arrow's arrays.

pub mod calendar;
pub mod float;
pub mod float_sum;
pub mod interval;
pub mod json;
pub mod list;
pub mod numeric;

use crate::model::error::quoted;
use crate::model::{Code, Error};

/// An error in one row's value. `cause` is a clause, to which the expression is added later. So is a way out, unless
/// it ends with a sentence that gives its own.
pub fn failure(cause: impl Into<String>) -> Error {
    Code::BadValue.because(cause)
}

#[cold]
pub fn division_by_zero() -> Error {
    failure("division by zero")
}

#[cold]
pub fn out_of_range(type_name: &str) -> Error {
    failure(format!("the value is out of range for {type_name}"))
}

#[cold]
pub fn unreadable(text: &str, type_name: &str) -> Error {
    failure(format!("{} cannot be read as {type_name}", quoted(text)))
}
