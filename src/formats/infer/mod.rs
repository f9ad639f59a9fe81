//! The type of a column of text, from every one of its cells.
//!
//! A column has several possible *readings*: plain, with a decimal comma, day first, and so on. A [`Profile`]
//! notes which of them every cell fits, and [`infer_type`] picks the one that is left. Where several are, the column is
//! in doubt.

mod choose;
mod doubts;
mod inferred;
mod json_type;
mod number_run;
mod profile;
mod rule;
mod sections;
mod shapes;
mod stats;
mod tally;

pub use choose::FileHabits;
pub use inferred::{Inferred, infer_in_file, infer_type};
pub use json_type::JsonType;
pub use profile::Profile;
pub use rule::{ColumnRule, FileKind, check_names};
pub use sections::Spellings;
pub use stats::{CellStats, Family};
