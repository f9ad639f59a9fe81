//! Tells work on other threads that it is to end, and why.

use std::sync::{Arc, OnceLock};

use crate::model::{Code, Error, Result};

/// Its clones tell the same.
#[derive(Clone, Default)]
pub struct Stop(Arc<OnceLock<Error>>);

impl Stop {
    /// The first reason stays.
    pub fn request(&self, reason: Error) {
        self.0.get_or_init(|| reason);
    }

    #[inline]
    pub fn check(&self) -> Result<()> {
        self.0.get().cloned().map_or(Ok(()), Err)
    }

    /// For a request's own future, which is dropped when its client hangs up.
    pub fn on_drop(&self) -> StopOnDrop {
        StopOnDrop(self.clone())
    }
}

pub struct StopOnDrop(Stop);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.request(Code::RequestTimeout.because("The client has gone."));
    }
}
