//! Jobs that are stored, and run when their turn comes. The [`Submitter`] puts them in the [`Queue`], the
//! [`Dispatcher`] claims them, and the [`Runner`] takes each to its end.

mod dispatch;
mod incremental;
mod recovery;
mod run;
mod state;
mod submit;
mod validate;
mod webhooks;

pub use self::dispatch::Dispatcher;
pub use self::run::Runner;
pub use self::state::Queue;
pub use self::submit::Submitter;
pub use self::validate::Validator;
pub use self::webhooks::Webhooks;
