//! Tells work on other threads that it is to end, and why.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crate::model::{Code, Error, Result};

/// How often work that waits looks whether it is to end.
pub const CHECK_INTERVAL: Duration = Duration::from_millis(100);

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
        // Out of line, so that the test alone is small enough to be inlined in a loop over rows.
        #[cold]
        #[inline(never)]
        fn stopped(reason: &Error) -> Error {
            reason.clone()
        }
        self.0.get().map_or(Ok(()), |reason| Err(stopped(reason)))
    }

    /// Gives `work` up once a stop is requested.
    pub async fn until_requested<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut work = std::pin::pin!(work);
        loop {
            self.check()?;
            if let Ok(done) = tokio::time::timeout(CHECK_INTERVAL, &mut work).await {
                return done;
            }
        }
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
