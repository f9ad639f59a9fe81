//! Where a job's rows go, beside its own result: a dataset for `save_as`, and a connection for `send_to`.

mod connection;
mod dataset;

pub use self::connection::ConnectionSink;
pub use self::dataset::{DatasetSink, Saving};
