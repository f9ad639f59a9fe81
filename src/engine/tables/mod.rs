//! Work on stored tables outside a job: reading a page, guessing keys, finding rows by key, and storing rows anew.

pub mod keyed;
pub mod likely_keys;
pub mod pages;
pub mod respell;
pub mod rewrite;
pub mod union_times;
