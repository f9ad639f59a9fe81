//! What an executor does with a connection: it reads a piece of a table, or sends some parts of a result.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::sources::distributed_read::{Piece, ReadOrder};
use super::sources::table_files::TableFiles;
use crate::connections::{Connection, FileToSend, Place, Waiter};
use crate::datasets::Ingestion;
use crate::engine::remote::{RemoteTask, RemoteTaskKind};
use crate::model::read_options::ReadOptions;
use crate::model::{Error, Result};
use crate::runtime::memory::Pool;
use crate::storage::Durability;

pub fn run_remote_task(remote_task: RemoteTask) -> Result<Value> {
    let connection = Connection::of_url(remote_task.secret)?;
    let done = connection
        .place(Waiter::new(remote_task.stop))
        .and_then(|place| match remote_task.kind {
            RemoteTaskKind::Read => read(&remote_task, &*place),
            RemoteTaskKind::Send => send(&remote_task, &*place),
        });
    done.map_err(|error| connection.without_secrets(error))
}

fn read(remote_task: &RemoteTask, place: &dyn Place) -> Result<Value> {
    let order = ReadOrder::deserialize(remote_task.shared).map_err(Error::internal)?;
    let Piece { files, split } = Piece::deserialize(remote_task.item).map_err(Error::internal)?;
    let mut options = ReadOptions {
        projection: order.projection,
        split,
        ..ReadOptions::default()
    };
    for (name, value) in &order.options {
        options.set(name, value)?;
    }
    // Nothing else uses this pool, so nothing waits for it.
    let pool = Pool::new(remote_task.memory, Duration::from_secs(1));
    let ingestion = Ingestion::new(remote_task.store, &pool, order.max_bytes, 1, Durability::Part);
    let read = TableFiles { files, ..order.table }.read(place, &options, &ingestion, remote_task.stop)?;
    Ok(json!(*read))
}

fn send(remote_task: &RemoteTask, place: &dyn Place) -> Result<Value> {
    for file in Vec::<FileToSend>::deserialize(remote_task.item).map_err(Error::internal)? {
        file.put(place, remote_task.store, remote_task.stop)?;
    }
    Ok(Value::Null)
}
