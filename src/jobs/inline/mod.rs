//! Jobs that run while their client waits, and of which nothing is kept.

mod lookup;
pub mod one_call;
mod run;
mod small;
mod streaming;

pub use self::lookup::Lookups;
pub use self::run::InlineRunner;
pub use self::small::{SMALL_BODY_BYTES, SmallAnswer, run_lookup};
pub use self::streaming::{Prepared, Streamed, Streamer};
