//! What joind talks about: tables, jobs and errors, and the logical plan.
//! Nothing here does I/O.

pub mod column;
pub mod connection;
pub mod conventions;
pub mod dataset;
pub mod dead_rows;
pub mod doubt;
pub mod error;
pub mod expr;
pub mod inputs;
pub mod job;
pub mod join;
pub mod limits;
mod list_type;
pub mod meeting;
pub mod message;
mod mixing;
pub mod names;
pub mod operator;
pub mod output;
pub mod params;
pub mod plan;
pub mod precondition;
pub mod projection;
pub mod read_options;
pub mod reading;
pub mod report;
pub mod request;
mod rewrite;
pub mod side;
pub mod spec;
pub mod sql;
pub mod stacking;
pub mod statistics;
pub mod view;
pub mod warning;
pub mod window;

pub use column::{Column, Kind, NewColumns, Type};
pub use error::{Code, Error, Result};
pub use message::Message;
pub use warning::{Warning, WarningCode};
