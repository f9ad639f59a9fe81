//! What joind talks about: tables, jobs and errors, and the binding of a job's names to a checked plan.
//! Nothing here does I/O.

mod bind;
pub mod column;
pub mod connection;
pub mod conventions;
pub mod dataset;
pub mod doubt;
pub mod error;
pub mod inputs;
pub mod job;
pub mod join;
pub mod limits;
pub mod meeting;
pub mod mentions;
mod mixing;
pub mod names;
pub mod output;
pub mod params;
pub mod plan;
pub mod precondition;
pub mod read_options;
pub mod reading;
pub mod report;
pub mod request;
pub mod side;
pub mod spec;
pub mod term;
pub mod warning;

pub use bind::{bind, bind_unmatched};
pub use column::{Column, Kind, NewColumns, Type};
pub use error::{Code, Error, Result};
pub use warning::{Warning, WarningCode};
