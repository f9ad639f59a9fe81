//! Computes a plan's expressions for a batch.

pub mod changes;
pub mod compiled;
pub mod infallible;
pub mod precomputed;
