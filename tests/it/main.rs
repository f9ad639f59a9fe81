//! Tests of the real binary, through HTTP on loopback.

mod access;
mod app;
mod cases;
#[cfg(feature = "cluster")]
mod cluster;
mod crash;
mod damage;
mod docs;
mod fixed_limits;
mod formats;
mod jobs;
mod limits;
mod naive;
mod postgres;
mod random_joins;
mod reader;
mod safe_writes;
mod stored;
mod suggestions;
mod webhooks;
