//! The join operator. One side, the *build* side, is held in memory with an index, and the other *probes* it.
//!
//! Every strategy ends in [`probe::Probe`], which is why they all give the same rows. `broadcast` builds a whole side.
//! The others split both sides by key first, and build each partition of the right side. A join with
//! `otherwise`, `order_by` or `fuzzy` runs that operator in several `passes`.

mod assemble;
mod broadcast;
mod keeping;
mod matcher;
mod observed;
mod operator;
mod partitioned;
mod passes;
mod probe;
mod select;
mod signature;
mod strategy;
mod table;
mod wiring;

pub use self::keeping::{Keeping, is_lookup};
pub use self::observed::Observed;
pub use self::operator::JoinOperator;
pub use self::passes::{Numbers, PassesDraft, PassesOperator};
pub use self::wiring::Draft;
