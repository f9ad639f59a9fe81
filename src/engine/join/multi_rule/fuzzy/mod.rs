//! The pass of a fuzzy rule. A `search` gives each left row its best right keys, and the rule's join then gives it
//! their rows, as it would those of an exact key.

mod effort;
mod findings;
mod pass;
mod plan;
mod rows;
mod search;

pub use self::findings::together;
pub use self::pass::FuzzyPass;
pub use self::plan::FuzzyPlan;
