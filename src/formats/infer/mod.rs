//! The type of a column of text, from every one of its cells.
//!
//! A column has several possible *readings*: plain, with a decimal comma, day first, and so on. A [`Profile`]
//! notes which of them every cell fits, and [`judge`] picks the one that is left, if just one is.

mod nested;
mod profile;
mod rule;
mod shape;
mod verdict;

pub use nested::Nest;
pub use profile::Profile;
pub use rule::{Origin, Rule, check_names};
pub use shape::Family;
pub use verdict::{Verdict, judge};
