//! One connection with one transaction. When it is dropped, PostgreSQL stops its statement and rolls back.

use std::error::Error as _;
use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use tokio::sync::oneshot;
use tokio::time::timeout;
use tokio_postgres::error::{DbError, SqlState};
use tokio_postgres::types::{FromSqlOwned, Type};
use tokio_postgres::{Client, Row};

use super::settings::Settings;
use crate::connections::place::{clipped, denied, failed};
use crate::model::{Code, Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// A connection with no statement under way has closed by then.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(100);
/// Each statement must see what was committed while the one before it waited for a lock. Values are spelled in one
/// way, whatever the database's defaults are. Keepalive frees the locks of a joind whose machine has gone. All of it
/// is local, since a pooler hands the connection on to others.
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL DateStyle = ISO; SET LOCAL TimeZone = UTC; SET LOCAL IntervalStyle = postgres;
    SET LOCAL extra_float_digits = 3; SET LOCAL bytea_output = hex; SET LOCAL array_nulls = on;
    SET LOCAL xmloption = content; SET LOCAL client_min_messages = error;
    SET LOCAL tcp_keepalives_idle = 30; SET LOCAL tcp_keepalives_interval = 10; SET LOCAL tcp_keepalives_count = 6";
/// Ends the statement of a joind that was killed. PostgreSQL refuses this before version 14, and on Windows.
const WATCH_CLIENT: &str = "SAVEPOINT watch; SET LOCAL client_connection_check_interval = '1s'; RELEASE watch";

/// The classes of SQLSTATE that may pass: the link, a rollback such as a deadlock's, resources, an operator, the system.
const PASSING_CLASSES: [&str; 5] = ["08", "40", "53", "57", "58"];
/// Those of a fault in the rows: a value, a constraint, a view's check option.
const ROW_CLASSES: [&str; 3] = ["22", "23", "44"];

fn is_in(said: &DbError, classes: &[&str]) -> bool {
    classes.iter().any(|class| said.code().code().starts_with(class))
}

fn message(said: &DbError) -> String {
    // The last line of the context has the row and the column of a `COPY`.
    let place = said.where_().and_then(|context| context.lines().last());
    let mut text = format!("PostgreSQL says: {}", said.message());
    for (label, part) in [("DETAIL", said.detail()), ("CONTEXT", place), ("HINT", said.hint())] {
        if let Some(part) = part {
            text = format!("{}. {label}: {part}", text.trim_end_matches('.'));
        }
    }
    text
}

pub fn refused(error: tokio_postgres::Error) -> Error {
    let Some(said) = error.as_db_error() else {
        return match error.source() {
            Some(cause) => failed(format_args!("PostgreSQL: {error}: {cause}")),
            None => failed(format_args!("PostgreSQL: {error}")),
        };
    };
    let is_busy = [SqlState::LOCK_NOT_AVAILABLE, SqlState::OBJECT_IN_USE].contains(said.code());
    if is_busy || is_in(said, &PASSING_CLASSES) {
        failed(message(said))
    } else {
        denied(message(said))
    }
}

/// As [`refused`], for a statement that writes. A fault in its rows is then the job's.
pub fn write_refused(error: tokio_postgres::Error) -> Error {
    match error.as_db_error() {
        Some(said) if is_in(said, &ROW_CLASSES) => Code::BadValue.because(format!(
            "{}. Correct the result's rows, or change the table.",
            clipped(message(said))
        )),
        _ => refused(error),
    }
}

pub struct Session {
    pub client: Client,
    _in_use: oneshot::Sender<()>,
}

impl Session {
    pub async fn begin(settings: &Settings) -> Result<Self> {
        let tls = settings.tls.clone();
        let (client, mut connection) = timeout(CONNECT_TIMEOUT, settings.config.connect(tls.clone()))
            .await
            .map_err(|_| failed("PostgreSQL does not answer"))?
            .map_err(refused)?;
        let token = client.cancel_token();
        let (in_use, dropped) = oneshot::channel::<()>();
        tokio::spawn(async move {
            // Notices are read while rows are written, or a trigger that raises them would block both sides.
            let mut messages = futures::stream::poll_fn(move |cx| connection.poll_message(cx));
            let mut traffic = pin!(async { while let Some(Ok(_)) = messages.next().await {} });
            tokio::select! {
                () = &mut traffic => return,
                _ = dropped => {}
            }
            // Closing the socket does not stop a statement.
            if timeout(CLOSE_TIMEOUT, &mut traffic).await.is_err() {
                _ = timeout(CONNECT_TIMEOUT, token.cancel_query(tls)).await;
            }
        });
        let session = Self {
            client,
            _in_use: in_use,
        };
        session.execute(BEGIN).await?;
        if session.execute(WATCH_CLIENT).await.is_err() {
            session.execute("ROLLBACK TO watch; RELEASE watch").await?;
        }
        Ok(session)
    }

    /// `statements` have no text but quoted names and checked types.
    pub async fn execute(&self, statements: &str) -> Result<()> {
        self.client.batch_execute(statements).await.map_err(write_refused)
    }

    /// `argument` is the text `$1`, which a query need not use.
    pub async fn rows(&self, query: &str, argument: &str) -> Result<Vec<Row>> {
        let rows = self.client.query_typed(query, &[(&argument, Type::TEXT)]).await;
        rows.map_err(refused)
    }

    /// The first value of the first row. Nothing where that is null, or where there is no row.
    pub async fn value<T: FromSqlOwned>(&self, query: &str, argument: &str) -> Result<Option<T>> {
        let rows = self.rows(query, argument).await?;
        rows.first().map_or(Ok(None), |row| field::<Option<T>>(row, 0))
    }

    pub async fn is_true(&self, query: &str, argument: &str) -> Result<bool> {
        Ok(self.value::<bool>(query, argument).await? == Some(true))
    }
}

pub fn field<T: FromSqlOwned>(row: &Row, position: usize) -> Result<T> {
    row.try_get(position).map_err(refused)
}
