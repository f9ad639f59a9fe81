//! joind: joins as an HTTP service. `docs/architecture.md` is the map of these modules.

pub mod catalog;
pub mod engine;
pub mod formats;
pub mod model;
mod parallel;
pub mod storage;
