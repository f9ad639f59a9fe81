//! `--job-timeout`, which holds for queued jobs and for those that are answered at once.

use std::convert::Infallible;
use std::time::Duration;

use crate::model::Code;
use crate::runtime::stop::Stop;

#[derive(Clone, Copy)]
pub struct Timeout(pub Duration);

impl Timeout {
    /// Requests a stop once a job has run for longer than it may. It never returns.
    pub async fn enforce(self, stop: &Stop) -> Infallible {
        tokio::time::sleep(self.0).await;
        let limit = humantime::format_duration(self.0);
        stop.request(Code::TimedOut.because(format!(
            "The job ran longer than {limit}. Check its keys with \"report\": true, or raise --job-timeout."
        )));
        std::future::pending().await
    }
}
