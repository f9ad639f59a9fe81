//! The join operator. One side, the *build* side, is held in memory with an index, and the other *probes* it.
//!
//! Every strategy ends in [`probe::Probe`], which is why they all give the same rows. `broadcast` builds a whole side.
//! The others split both sides by key first, and build each partition of the right side. A join with
//! `otherwise`, `rule`, `order_by` or `fuzzy` is planned as several such joins, with the operators of `multi_rule`.

mod assemble;
mod broadcast;
mod caching;
mod delta;
mod mapping;
mod match_counts;
mod matcher;
mod multi_rule;
mod observed;
mod operator;
mod partitioned;
mod probe;
mod runtime_filters;
mod select;
mod signature;
mod strategy;
mod table;

pub use self::caching::{IndexCaching, is_lookup, row_numbers_for_deltas};
pub use self::mapping::JoinPlan;
pub use self::match_counts::slot as match_count_slot;
pub use self::multi_rule::{
    FuzzyPass, FuzzyPlan, Matches, Materialize, Materialized, MultiRuleJoin, Piece, RowChoice, RulePass,
};
pub use self::observed::Observed;
pub use self::operator::JoinOperator;
pub use self::runtime_filters::{FilterSource, LEAST_ROWS_PER_KEY};
