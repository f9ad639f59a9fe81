//! A lookup's answer that is made whole, in one turn on one thread.

use std::io::{self, Write};
use std::time::Duration;

use futures::StreamExt;

use super::streaming::{JOINED, Streamed};
use crate::engine::Control;
use crate::jobs::timeout::Timeout;
use crate::model::output::OutputSpec;
use crate::model::{Error, Result, Warning};
use crate::runtime::parallel::guarded;
use crate::runtime::stop::Stop;

/// An answer up to this size is made whole. A client that stalls then holds no more.
const SMALL_ANSWER_BYTES: usize = 128 << 10;
pub const SMALL_BODY_BYTES: usize = SMALL_ANSWER_BYTES / 4;
/// A lookup goes on for so long after its client has gone. Else clients that wait less than an index takes to build
/// would never get one.
const TIME_TO_END_A_BUILD: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct SmallAnswer {
    bytes: Vec<u8>,
    pub has_overflowed: bool,
}

impl Write for SmallAnswer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.has_overflowed |= self.bytes.len() + bytes.len() > SMALL_ANSWER_BYTES;
        if self.has_overflowed {
            return Err(Error::internal("the answer is not small").into());
        }
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl SmallAnswer {
    pub fn streamed(self, output: OutputSpec, warnings: Vec<Warning>) -> Streamed {
        Streamed {
            stem: JOINED.into(),
            output,
            warnings,
            length: Some(self.bytes.len() as u64),
            chunks: futures::stream::iter([Ok(self.bytes.into())]).boxed(),
        }
    }
}

/// Runs `work` on a thread of its own, and stops it through its control.
pub async fn run_lookup<T: Send + 'static>(
    timeout: Timeout,
    work: impl FnOnce(Control) -> Result<T> + Send + 'static,
) -> Result<T> {
    let stop = Stop::default();
    let control = Control::with_stop(&stop);
    let answered = tokio::task::spawn_blocking(move || guarded(|| work(control)));
    let mut abandoned = StopLater(Some(stop.clone()));
    let answer = tokio::select! {
        biased;
        answer = answered => answer.map_err(Error::internal)?,
        never = timeout.enforce(&stop) => match never {},
    };
    abandoned.0 = None;
    answer
}

/// Stops work a while after the request's future is dropped.
struct StopLater(Option<Stop>);

impl Drop for StopLater {
    fn drop(&mut self) {
        if let (Some(stop), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(async move {
                let _stop_on_drop = stop.on_drop();
                tokio::time::sleep(TIME_TO_END_A_BUILD).await;
            });
        }
    }
}
