//! Views: jobs with a name.

mod store;

pub use self::store::Views;
