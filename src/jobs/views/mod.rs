//! Views: jobs with a name.

mod arguments;
mod calls;
mod prepared;
mod refresher;
mod store;

pub use self::calls::{ViewAnswer, ViewCalls, ViewRequest, parse_call};
pub use self::prepared::PreparedViews;
pub use self::refresher::Refresher;
pub use self::store::Views;
