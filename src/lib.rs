//! joind: joins as an HTTP service. `docs/architecture.md` is the map of these modules.
//!
//! The product is the binary and its HTTP API. This library exists for the project's tests and fuzz targets.

mod access;
mod binder;
mod catalog;
pub mod cli;
mod connections;
mod datasets;
mod engine;
mod expression;
mod files;
#[doc(hidden)]
pub mod formats;
mod http;
mod jobs;
#[doc(hidden)]
pub mod model;
mod runtime;
mod storage;
mod transfer;
