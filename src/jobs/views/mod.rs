//! Views: jobs with a name.

mod calls;
mod refresher;
mod store;

pub use self::calls::{ViewAnswer, ViewCalls, ViewRequest, parse_call};
pub use self::refresher::Refresher;
pub use self::store::Views;
