//! Files to and from rows. Nothing here knows where rows are kept, or how they are joined.
//!
//! Rows have two forms. *Lines* are canonical CSV, in which every cell stands as it was typed. *Arrays* are
//! Arrow columns. Text formats are read into and written from lines, and typed formats use arrays.

pub mod arrays;
mod avro_frame;
pub mod batch;
pub mod infer;
pub mod inline;
pub mod lines;
pub mod output;
pub mod packed;
pub mod read;
pub mod selection;
pub mod short_copy;
pub mod spans;
pub mod value;
pub mod write;
