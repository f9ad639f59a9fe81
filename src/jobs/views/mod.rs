//! Views: jobs with a name.

mod calls;
mod store;

pub use self::calls::{ViewAnswer, ViewCalls, ViewRequest, parse_call};
pub use self::store::Views;
