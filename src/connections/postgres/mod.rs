//! Tables in PostgreSQL, read and written with `COPY`. A user's text reaches it only as a quoted name or a value.

mod capacity;
mod cells;
mod modes;
mod read;
mod session;
mod settings;
mod table;
mod tls;
mod write;

use self::session::Session;
use self::settings::Settings;
pub use self::write::Rows;
use super::address::Address;
use super::place::Waiter;
use crate::model::Result;

pub struct Database {
    settings: Settings,
    waiter: Waiter,
}

impl Database {
    pub(super) fn new(address: &Address, waiter: Waiter) -> Result<Self> {
        Ok(Self {
            settings: Settings::of(address.url())?,
            waiter,
        })
    }

    async fn begin(&self) -> Result<Session> {
        Session::begin(&self.settings).await
    }
}
