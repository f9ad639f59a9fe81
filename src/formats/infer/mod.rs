//! The type of a column of text, from every one of its cells.
//!
//! A column has several possible *readings*: plain, with a decimal comma, day first, and so on. A [`Profile`]
//! notes which of them every cell fits, and [`infer_type`] picks the one that is left, if just one is.

mod choose;
mod inferred;
mod json_type;
mod profile;
mod rule;
mod stats;

pub use inferred::{Inferred, infer_type};
pub use json_type::JsonType;
pub use profile::Profile;
pub use rule::{ColumnRule, FileKind, check_names};
pub use stats::{CellStats, Family};
