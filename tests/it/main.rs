//! Tests of the real binary, through HTTP on loopback.

mod access;
mod app;
mod bucket;
mod cases;
#[cfg(feature = "cluster")]
mod cluster;
mod command;
mod crash;
mod damage;
mod docs;
mod downloads;
mod fixed_limits;
mod formats;
mod fuzzy;
mod imports;
mod jobs;
mod json_reader;
mod limits;
mod lookups;
mod memory;
mod naive;
mod naive_fuzzy;
mod naive_groups;
mod naive_tables;
mod postgres;
mod random_fuzzy;
mod random_groups;
mod random_joins;
mod reader;
mod safe_writes;
mod stored;
mod suggestions;
mod turns;
mod unused_columns;
mod webhooks;
