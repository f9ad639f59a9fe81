//! What an executor does with a connection: it reads a piece of a table, or sends some parts of a result.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::spread_reading::{Piece, ReadOrder};
use super::table_files::TableFiles;
use crate::connections::{Connection, FileToSend, Place, Waiter};
use crate::datasets::Ingestion;
use crate::engine::errands::{Errand, ErrandKind};
use crate::memory::Pool;
use crate::model::read_options::ReadOptions;
use crate::model::{Error, Result};
use crate::storage::Durability;

pub fn run_errand(errand: Errand) -> Result<Value> {
    let connection = Connection::of_url(errand.secret)?;
    let done = connection
        .place(Waiter::new(errand.stop))
        .and_then(|place| match errand.kind {
            ErrandKind::Read => read(&errand, &*place),
            ErrandKind::Send => send(&errand, &*place),
        });
    done.map_err(|error| connection.without_secrets(error))
}

fn read(errand: &Errand, place: &dyn Place) -> Result<Value> {
    let order = ReadOrder::deserialize(errand.shared).map_err(Error::internal)?;
    let Piece { files, split } = Piece::deserialize(errand.item).map_err(Error::internal)?;
    let mut options = ReadOptions {
        projection: order.projection,
        split,
        ..ReadOptions::default()
    };
    for (name, value) in &order.options {
        options.set(name, value)?;
    }
    // Nothing else uses this pool, so nothing waits for it.
    let pool = Pool::new(errand.memory, Duration::from_secs(1));
    let ingestion = Ingestion::new(errand.store, &pool, order.max_bytes, 1, Durability::Part);
    let read = TableFiles { files, ..order.table }.read(place, &options, &ingestion, errand.stop)?;
    Ok(json!(*read))
}

fn send(errand: &Errand, place: &dyn Place) -> Result<Value> {
    for file in Vec::<FileToSend>::deserialize(errand.item).map_err(Error::internal)? {
        file.put(place, errand.store, errand.stop)?;
    }
    Ok(Value::Null)
}
