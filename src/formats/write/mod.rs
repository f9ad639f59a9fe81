//! Writes rows as a file of any format, in bounded memory. Batches are encoded on any thread, and then written in
//! order. The bytes of a file do not depend on where one batch ended and the next began.

mod avro;
mod avro_schema;
mod canonical;
mod delimited;
mod encoder;
mod files;
mod gzip;
pub mod hive;
mod ipc;
pub mod json;
mod parquet;
mod row_groups;
mod text;
mod writer;
mod xlsx;

pub use self::encoder::Encoder;
pub use self::files::{MARKER, PartName, ResultFiles, check_partitions};
pub use self::writer::{EncodedRows, Out, WriterResources};
