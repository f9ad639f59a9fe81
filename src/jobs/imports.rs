//! Reads an input from a connection, into segments that last as long as the job's attempt.

use std::sync::Arc;

use serde_json::Value;

use super::Jobs;
use super::pruning::Partitions;
use crate::connections::{self, Connection, Entry, Waiter};
use crate::datasets::{Ingested, Ingestion};
use crate::engine::{Control, Engine};
use crate::files::Held;
use crate::formats::read::Source;
use crate::model::connection::Location;
use crate::model::dataset::Snapshot;
use crate::model::error::quoted;
use crate::model::inputs::ConnectionInput;
use crate::model::mentions::Mentions;
use crate::model::read_options::ReadOptions;
use crate::model::{Code, Kind, Result, Warning, request};
use crate::stop::Stop;
use crate::storage::Durability;

fn read_options(input: &ConnectionInput) -> Result<ReadOptions> {
    let mut options = ReadOptions {
        mentions: Mentions::of_inputs(&input.query, |position| position == input.position),
        ..ReadOptions::default()
    };
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    for (name, value) in input.spec.read.iter().flatten() {
        let values = match value {
            Value::Array(names) if name == "columns" => vec![Vec::from_iter(names.iter().map(text)).join(",")],
            Value::Array(repeated) => repeated.iter().map(text).collect(),
            single => vec![text(single)],
        };
        for value in values {
            if !options.set(name, &value)? {
                return Err(request::unknown_parameter(
                    name,
                    ReadOptions::KNOWN.map(|(name, _)| name),
                ));
            }
        }
    }
    Ok(options)
}

/// An input from a connection, checked as far as that can be done without reaching the connection.
pub struct Import {
    input: ConnectionInput,
    connection: Connection,
    options: ReadOptions,
    pointer: String,
}

impl Import {
    fn read(&self, ingestion: &Ingestion, engine: &Engine, waiter: Waiter) -> Result<Held<Ingested>> {
        let stop = waiter.stop.clone();
        let options = &self.options;
        match &self.input.location {
            Location::Table(table) => {
                ingestion.source(self.connection.database(waiter)?.read(table, options)?, options, &stop)
            }
            Location::File(path) => {
                let place = self.connection.place(waiter)?;
                let missing = || {
                    Code::ConnectionFailed
                        .because(format!("There is no file {}. A folder's path ends in /.", quoted(path)))
                };
                let file = place.find(path)?.ok_or_else(missing)?;
                let mut copy = None;
                let content = connections::open_file(&*place, &file, options, &ingestion.store, &mut copy)?;
                ingestion
                    .source(Source::File(content), options, &stop)
                    .map_err(|error| error.within(quoted(path)))
            }
            Location::Folder(folder) => self.read_folder(folder, ingestion, engine, waiter),
        }
    }

    fn read_folder(
        &self,
        folder: &str,
        ingestion: &Ingestion,
        engine: &Engine,
        waiter: Waiter,
    ) -> Result<Held<Ingested>> {
        let stop = waiter.stop.clone();
        let place = self.connection.place(waiter)?;
        let mut parts = connections::list_parts(&*place, folder)?;
        let mut options = self.options.clone();
        let mut partition_columns = Vec::new();
        if let Some(partitions) = Partitions::of(folder, &parts, &options).filter(|_| options.expect_rows.is_none()) {
            let all_parts = parts.len();
            partitions.prune(
                &mut parts,
                &self.input,
                engine,
                &ingestion.store,
                &Control::with_stop(&stop),
            )?;
            if parts.len() < all_parts {
                partition_columns = partitions.columns;
            }
        }
        // The parts that are left may all have numbers in a column that is text.
        for column in partition_columns.iter().filter(|column| column.ty.kind() == Kind::Text) {
            options.inherited.insert(column.name.clone(), Kind::Text);
        }
        let mut copy = None;
        let open = |part: &Entry| {
            let content = connections::open_file(&*place, part, &options, &ingestion.store, &mut copy)?;
            Ok((part.path[folder.len()..].to_owned(), content))
        };
        let ingested = ingestion.source(Source::Parts(Box::new(parts.iter().map(open))), &options, &stop)?;
        Ok(ingested.map(|mut ingested| {
            for column in ingested.table.columns.iter_mut().filter(|column| column.ty.spelled) {
                if let Some(over_all) = partition_columns.iter().find(|partition| partition.name == column.name) {
                    column.ty = over_all.ty.widen(&column.ty).unwrap_or(over_all.ty.clone());
                }
            }
            ingested
        }))
    }
}

impl Jobs {
    pub(super) async fn check_import(&self, workspace: &str, input: &ConnectionInput, pointer: &str) -> Result<Import> {
        let connection = self
            .connections
            .for_reading(workspace, &input.name, &input.location)
            .await;
        Ok(Import {
            connection: connection.map_err(|error| error.at(format!("{pointer}/connection")))?,
            options: read_options(input).map_err(|error| error.at(format!("{pointer}/read")))?,
            input: input.clone(),
            pointer: pointer.into(),
        })
    }

    pub(super) async fn import(
        &self,
        import: Import,
        durability: Durability,
        stop: &Stop,
    ) -> Result<(Held<Snapshot>, Vec<Warning>)> {
        let engine = Arc::clone(&self.engine);
        let waiter = Waiter::new(stop);
        let read = move |ingestion: &Ingestion| {
            let ingested = import.read(ingestion, &engine, waiter);
            ingested.map_err(|error| import.connection.blame(error).at(&import.pointer))
        };
        let ingested = stop.until_requested(self.datasets.import(durability, read)).await?;
        let warnings = ingested.warnings.clone();
        Ok((
            ingested.map(|ingested| Snapshot::of_table(None, ingested.table)),
            warnings,
        ))
    }
}
