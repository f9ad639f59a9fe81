//! Tables in PostgreSQL, read and written with `COPY`. A user's text reaches it only as a quoted name or a value.

mod cells;
mod read;
mod table;
mod write;

use std::time::Duration;

use sqlx::postgres::PgConnectOptions;
use sqlx::{ConnectOptions, Executor, PgConnection};

use self::table::refused;
pub use self::write::Rows;
use super::address::Address;
use super::place::{Waiter, failed};
use crate::model::Result;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// The spellings that values are read and written in, whatever the database's own defaults are.
const SETTINGS: &str = "SET DateStyle = ISO; SET TimeZone = UTC; SET IntervalStyle = postgres; \
                        SET extra_float_digits = 3; SET client_min_messages = error";

pub struct Database {
    options: PgConnectOptions,
    waiter: Waiter,
}

impl Database {
    pub(super) fn new(address: &Address, waiter: Waiter) -> Result<Self> {
        let options = PgConnectOptions::from_url(address.url()).map_err(refused)?;
        Ok(Self {
            options: options.application_name("joind").disable_statement_logging(),
            waiter,
        })
    }

    async fn connect(&self) -> Result<PgConnection> {
        let connecting = tokio::time::timeout(CONNECT_TIMEOUT, self.options.connect());
        let mut connection = connecting
            .await
            .map_err(|_| failed("PostgreSQL does not answer"))?
            .map_err(refused)?;
        connection.execute(SETTINGS).await.map_err(refused)?;
        Ok(connection)
    }
}
