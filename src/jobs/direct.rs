//! A job whose result goes straight to its client, and of which nothing is kept.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use futures::stream::BoxStream;
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use uuid::Uuid;

use super::{Jobs, Prepared};
use crate::engine::{Control, Targets};
use crate::model::output::Format;
use crate::model::{Code, Error, Result, Warning};
use crate::parallel::off_thread;

/// So much is made before the answer starts, so that most failures are still answers of their own.
const HELD_BACK: usize = 1 << 20;
const STALL: Duration = Duration::from_secs(60);

pub struct Streamed {
    pub warnings: Vec<Warning>,
    /// Known where the result is small.
    pub length: Option<u64>,
    /// Ends with an error where the job fails on the way. Dropping it stops the job.
    pub bytes: BoxStream<'static, Result<Bytes>>,
}

enum Event {
    Bytes(Bytes),
    Done(Result<Vec<Warning>>),
}

struct Pipe(mpsc::Sender<Event>, Handle);

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let sent = self.1.block_on(self.0.send_timeout(Event::Bytes(Bytes::copy_from_slice(bytes)), STALL));
        sent.map(|()| bytes.len()).map_err(|_| gone().into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn gone() -> Error {
    Code::RequestTimeout.because("The client stopped reading the result.")
}

struct Events(mpsc::Receiver<Event>, Arc<Control>);

impl Events {
    async fn next(&mut self) -> Event {
        self.0.recv().await.unwrap_or_else(|| Event::Done(Err(Error::internal("the job stopped"))))
    }
}

impl Drop for Events {
    fn drop(&mut self) {
        self.1.stop(gone());
    }
}

impl Jobs {
    /// `capped` holds it to the limit on results.
    pub async fn stream(self: &Arc<Self>, prepared: Prepared, capped: bool) -> Result<Streamed> {
        if prepared.plan.output.format == Format::None {
            return Err(Code::InvalidRequest
                .because("The answer is the file itself, so format cannot be none. Submit a job for that."));
        }
        let ((sender, receiver), control) = (mpsc::channel(4), Arc::<Control>::default());
        let (mut events, mut warnings) = (Events(receiver, control.clone()), prepared.plan.warnings.clone());
        let (this, pipe, most_bytes) = (
            self.clone(),
            Pipe(sender.clone(), Handle::current()),
            if capped { self.settings.max_result } else { u64::MAX },
        );
        tokio::spawn(async move {
            let (engine, own) = (this.datasets.engine.clone(), control.clone());
            let run = off_thread(move || {
                let (prepared, file) = (prepared, Box::new(io::BufWriter::with_capacity(32 << 10, pipe)));
                engine.run(
                    &prepared.plan,
                    &own,
                    Targets { file: Some(file), id: Uuid::new_v4(), preview: false, save: false, most_bytes },
                )
            });
            _ = sender.send(Event::Done(this.within_time(&control, run).await.map(|outcome| outcome.warnings))).await;
        });
        let (mut first, mut size) = (VecDeque::new(), 0);
        while size < HELD_BACK {
            match events.next().await {
                Event::Bytes(bytes) => {
                    size += bytes.len();
                    first.push_back(Ok(bytes));
                }
                Event::Done(done) => {
                    warnings = done?;
                    return Ok(Streamed {
                        warnings,
                        length: Some(size as u64),
                        bytes: futures::stream::iter(first).boxed(),
                    });
                }
            }
        }
        let rest = futures::stream::try_unfold(events, async |mut events| match events.next().await {
            Event::Bytes(bytes) => Ok(Some((bytes, events))),
            Event::Done(done) => done.map(|_| None),
        });
        Ok(Streamed { warnings, length: None, bytes: futures::stream::iter(first).chain(rest).boxed() })
    }
}
