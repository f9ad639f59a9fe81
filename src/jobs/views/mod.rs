//! Views: jobs with a name.

mod refresher;
mod store;

pub use self::refresher::Refresher;
pub use self::store::Views;
