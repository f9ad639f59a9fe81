//! Keys: how expressions become one integer or one string of bytes a row, and how equal ones are found.

mod bitmap;
mod bloom;
mod composite;
mod direct;
mod encode;
mod exact_tags;
mod filter;
mod group_key;
mod hash_table;
mod index;
mod narrowing;
mod normalize;
mod perfect_hash;
mod range;
mod ranks;
mod set;
mod short_keys;
pub mod shown;
mod sort_key;
mod sorted_runs;
mod window_key;

pub use self::encode::{compared_slot, differing_rows, has_null_part, is_integer, join_key, nanos};
pub use self::filter::{KeyFilter, RuntimeFilter};
pub use self::group_key::{constant_key, group_key};
pub use self::index::{Groups, KeyIndex, Method};
pub use self::normalize::normalized;
pub use self::set::KeySet;
pub use self::sort_key::{first_value, sort_key, sort_key_of};
pub use self::window_key::{split_window_key, window_key};
