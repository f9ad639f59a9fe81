//! Tables and files elsewhere, under the names that the operator has given them. No message has a secret of theirs.

mod address;
mod bucket;
mod fetch;
mod folder;
mod journal;
mod listing;
mod place;
mod postgres;
mod send;
mod served;
mod target;
mod web;

use std::collections::HashMap;
use std::sync::Arc;

use serde::Serialize;
use tokio::sync::{Mutex, OwnedMutexGuard};
use utoipa::ToSchema;

pub use self::address::Address;
use self::address::ConnectionKind;
pub use self::fetch::open_file;
pub use self::listing::{find_file, list_parts};
pub use self::place::{Entry, Place, Waiter};
pub use self::postgres::{Database, Rows};
pub use self::send::{FileSink, FileToSend, Sender};
pub use self::web::{USER_AGENT, retry_after};
use crate::catalog::{Catalog, ConnectionRow};
use crate::model::connection::Location;
use crate::model::error::quoted;
use crate::model::{Code, Error, Result, names};
use crate::storage::Store;

/// A place that jobs may name.
#[derive(Serialize, ToSchema)]
#[schema(as = Connection)]
pub struct ConnectionInfo {
    name: String,
    kind: ConnectionKind,
    /// Whether `send_to` may name it.
    write: bool,
}

#[derive(Clone)]
pub struct Connection {
    name: String,
    address: Address,
    may_write: bool,
}

impl Connection {
    fn of(row: ConnectionRow) -> Result<Self> {
        Ok(Self {
            address: Address::parse(&row.url)?,
            name: row.name,
            may_write: row.may_write,
        })
    }

    /// As an executor has it.
    #[cfg(feature = "cluster")]
    pub fn of_url(url: &str) -> Result<Self> {
        Ok(Self {
            name: String::new(),
            address: Address::parse(url)?,
            may_write: true,
        })
    }

    /// Its URL with its secrets, if a cluster's executors can reach it: a bucket, or a folder where they share the
    /// service's file system.
    pub fn url_for_executors(&self, store: &Store) -> Option<String> {
        let is_shared = match self.address.kind() {
            ConnectionKind::S3 => true,
            ConnectionKind::File => !store.is_remote(),
            ConnectionKind::Http | ConnectionKind::Postgres => false,
        };
        is_shared.then(|| self.address.url().to_string())
    }

    pub fn without_secrets(&self, mut error: Error) -> Error {
        if error.code() == Code::ConnectionFailed {
            error.0.detail = self.address.without_secrets(&error.to_string()).into();
        }
        error
    }

    /// Names the connection in an error, and takes its secrets out of that.
    pub fn blame(&self, error: Error) -> Error {
        self.without_secrets(error).within(self.label())
    }

    /// What its errors call it.
    pub fn label(&self) -> String {
        format!("The connection {}", self.name)
    }

    fn check(&self, location: &Location) -> Result<()> {
        let detail = match (self.address.kind(), location) {
            (ConnectionKind::Postgres, Location::Table(_)) => return Ok(()),
            (ConnectionKind::Postgres, _) => "It is a database. Give table, and not path.",
            (_, Location::Table(_)) => "It holds files. Give path, and not table.",
            (ConnectionKind::Http, Location::Folder(_)) => "A web server lists no folders. Give the path of one file.",
            _ => return Ok(()),
        };
        Err(self.blame(Code::InvalidJob.because(detail)))
    }

    pub fn database(&self, waiter: Waiter) -> Result<Database> {
        Database::new(&self.address, waiter)
    }

    pub fn place(&self, waiter: Waiter) -> Result<Arc<dyn Place>> {
        Ok(match self.address.kind() {
            ConnectionKind::File => Arc::new(folder::Folder::open(&self.address)?),
            ConnectionKind::S3 => Arc::new(bucket::Bucket::open(&self.address, waiter)?),
            ConnectionKind::Http => Arc::new(web::Web::new(&self.address, waiter)?),
            ConnectionKind::Postgres => return Err(Error::internal("a database has no files")),
        })
    }
}

pub struct Connections {
    catalog: Arc<Catalog>,
    /// By the URL, without its secrets.
    writers: parking_lot::Mutex<HashMap<String, Arc<Mutex<()>>>>,
}

impl Connections {
    pub fn new(catalog: Arc<Catalog>) -> Arc<Self> {
        Arc::new(Self {
            catalog,
            writers: Default::default(),
        })
    }

    pub async fn turn_to_write(&self, connection: &Connection) -> OwnedMutexGuard<()> {
        let turn = self
            .writers
            .lock()
            .entry(connection.address.shown())
            .or_default()
            .clone();
        turn.lock_owned().await
    }

    pub async fn list(&self, workspace: &str) -> Result<Vec<ConnectionInfo>> {
        let info = |row| {
            let Connection {
                name,
                address,
                may_write,
            } = Connection::of(row)?;
            Ok(ConnectionInfo {
                name,
                kind: address.kind(),
                write: may_write,
            })
        };
        self.catalog
            .connections(Some(workspace))
            .await?
            .into_iter()
            .map(info)
            .collect()
    }

    /// The connection with this name, if it can have such a location.
    pub async fn for_reading(&self, workspace: &str, name: &str, location: &Location) -> Result<Connection> {
        let mut rows = self.catalog.connections(Some(workspace)).await?;
        let Some(position) = rows.iter().position(|row| row.name == name) else {
            let hint = match rows.is_empty() {
                true => "The operator adds one with joind connections add.".into(),
                false => names::suggest(name, rows.iter().map(|row| row.name.as_str())),
            };
            return Err(Code::UnknownConnection.because(format!("There is no connection {}. {hint}", quoted(name))));
        };
        let connection = Connection::of(rows.swap_remove(position))?;
        connection.check(location).map(|()| connection)
    }

    pub async fn for_writing(&self, workspace: &str, name: &str, location: &Location) -> Result<Connection> {
        let connection = self.for_reading(workspace, name, location).await?;
        if !connection.may_write {
            return Err(
                connection.blame(Code::Forbidden.because("It is read-only. The operator can add one with --write."))
            );
        }
        Ok(connection)
    }
}
