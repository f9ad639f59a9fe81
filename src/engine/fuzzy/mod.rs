//! How alike two texts are, and the exact search for those most like one. `docs/matching.md` states the score.
//!
//! `text` folds a key and cuts it into *grams*. `weights` weighs those by how rare they are, and scores a pair,
//! unless there is a `veto`. A `search` in an `index` offers `best` every text that could still be among the best.

mod best;
mod index;
mod postings;
mod records;
mod search;
mod text;
mod veto;
mod weights;

pub use self::best::{Best, Candidate};
pub use self::index::FuzzyIndex;
pub use self::search::Searcher;
pub use self::text::{Gram, LongKeys, folded, grams, text_slot};
pub use self::weights::{GramCounts, Profile, Weights};
