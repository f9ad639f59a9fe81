//! What can be fetched once a job has succeeded: its outputs as they are stored, and exports that are made on request.

mod exports;
mod outputs;
mod repeatable;

pub use self::exports::Exports;
pub use self::outputs::{Download, Results};
