//! A view is a job with a name. It is expanded into a plain job before anything else sees it.

mod call;
mod definition;
mod expansion;
mod key;
mod mentions;
mod refresh;

pub use self::call::Call;
pub use self::definition::{LackingFields, Refresh, View, ViewInfo, ViewSpec};
pub use self::expansion::{Definitions, Expanded, too_many_views};
pub use self::key::{ViewKey, only_rows};
pub use self::refresh::Watermark;
