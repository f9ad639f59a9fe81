//! The log: whole JSON lines on standard error, in order.
//!
//! Requests' lines are many, so they are buffered for a moment. Any other line is written at once, after those.

use std::io::{self, BufWriter, Stderr, Write};
use std::sync::LazyLock;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tracing::Metadata;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::fmt::MakeWriter;

use crate::http::REQUEST_LOG_TARGET;

/// Linux keeps a write of this size to a pipe apart from those of other processes.
const BUFFER_BYTES: usize = 4096;
const FLUSH_DELAY: Duration = Duration::from_millis(10);

static LINES: LazyLock<Mutex<BufWriter<Stderr>>> =
    LazyLock::new(|| Mutex::new(BufWriter::with_capacity(BUFFER_BYTES, io::stderr())));
static HAS_LINES: Condvar = Condvar::new();

pub fn init() -> io::Result<()> {
    std::thread::Builder::new().name("log".into()).spawn(keep_flushing)?;
    let filter = EnvFilter::try_from_env("JOIND_LOG").unwrap_or_else(|_| "warn,joind=info,sqlx=error".into());
    tracing_subscriber::fmt()
        .json()
        .flatten_event(true)
        .with_span_list(false)
        .with_env_filter(filter)
        .with_writer(Log)
        .init();
    std::panic::set_hook(Box::new(|panic| tracing::error!(%panic, "a panic was caught")));
    Ok(())
}

/// Must be called before the process ends or is replaced.
pub fn flush() {
    _ = LINES.lock().flush();
}

fn keep_flushing() {
    loop {
        let mut lines = LINES.lock();
        if lines.buffer().is_empty() {
            HAS_LINES.wait(&mut lines);
        }
        drop(lines);
        std::thread::sleep(FLUSH_DELAY);
        flush();
    }
}

struct Log;

impl MakeWriter<'_> for Log {
    type Writer = LogWriter;

    fn make_writer(&self) -> LogWriter {
        LogWriter { is_buffered: false }
    }

    fn make_writer_for(&self, event: &Metadata<'_>) -> LogWriter {
        LogWriter {
            is_buffered: event.target() == REQUEST_LOG_TARGET,
        }
    }
}

struct LogWriter {
    is_buffered: bool,
}

impl Write for LogWriter {
    /// It is given a whole line, and `BufWriter` never splits what it is given.
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut lines = LINES.lock();
        lines.write_all(line)?;
        if self.is_buffered {
            HAS_LINES.notify_one();
        } else {
            lines.flush()?;
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        LINES.lock().flush()
    }
}
