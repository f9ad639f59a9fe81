//! What every operator runs on: batches and their layouts, pipelines, memory, spill files and the index cache.

pub mod context;
pub mod estimate;
pub mod fanout;
pub mod index_cache;
pub mod layout;
pub mod pipeline;
pub mod reservation;
pub mod spill;
pub mod subplan;
pub mod table_version;
