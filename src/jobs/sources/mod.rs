//! Where a job's rows come from. Each kind of input is a [`TableSource`] in a file of its own, and the [`Resolver`]
//! has an arm for each.

mod dataset;
pub mod distributed_read;
mod file;
mod folder;
mod import;
mod inline;
mod local_file;
mod partitions;
mod pinned;
mod postgres;
mod resolver;
mod scan;
pub mod table_files;
mod union;
mod upload;
mod view;

pub use self::inline::InlineSource;
pub use self::local_file::LocalFileSource;
pub use self::pinned::{PinnedInputs, PinnedSnapshot};
pub use self::resolver::{Resolver, has_imports, stored_inputs};
pub use self::scan::{Scan, ScanRequest, Scanned};
pub use self::union::UnionSource;
pub use self::upload::UploadSource;
pub use self::view::{expand_job, expand_view};
use crate::model::Column;

/// One input of a job, before it is read.
pub trait TableSource {
    /// The columns that are known without reading rows. Most formats have their types inferred, and so know none.
    fn schema(&self) -> &[Column] {
        &[]
    }

    fn statistics(&self) -> Statistics {
        Statistics::default()
    }

    /// Plans the read, and does no I/O itself. A source is scanned once, since some are streams.
    fn scan(self: Box<Self>, request: ScanRequest) -> Scan;
}

/// What is known of a source's size without reading it. It decides where the source is read.
#[derive(Clone, Copy, Default)]
pub struct Statistics {
    /// As it is stored, which may be compressed.
    pub bytes: Option<u64>,
}
