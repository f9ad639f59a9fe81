//! Tests of the real binary, through HTTP on loopback.

mod access;
mod app;
mod cases;
#[cfg(feature = "cluster")]
mod cluster;
mod crash;
mod docs;
mod formats;
mod jobs;
mod limits;
mod naive;
mod postgres;
mod random_joins;
mod reader;
mod stored;
mod webhooks;
