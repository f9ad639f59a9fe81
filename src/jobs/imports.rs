//! Reads an input from a connection, into segments that last as long as the job's attempt.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Jobs;
use super::distributed_read::DistributedRead;
use super::pruning::{Partitions, check_parts_agree};
use super::table_files::TableFiles;
use crate::binder;
use crate::connections::{
    Connection, Place, Waiter, {self},
};
use crate::datasets::{Ingested, Ingestion};
use crate::files::Pinned;
use crate::model::connection::Location;
use crate::model::dataset::Snapshot;
use crate::model::inputs::{ConnectionInput, InputSource};
use crate::model::read_options::ReadOptions;
use crate::model::spec::EngineChoice;
use crate::model::{Result, Warning};
use crate::runtime::parallel::off_thread;
use crate::runtime::stop::Stop;
use crate::storage::Durability;

fn read_options(input: &ConnectionInput) -> Result<ReadOptions> {
    Ok(ReadOptions {
        projection: binder::projection(
            &input.query,
            |stored| matches!(&stored.source, InputSource::Connection(own) if own.position == input.position),
        ),
        ..ReadOptions::of_json(input.spec.read.as_ref().unwrap_or(&Default::default()))?
    })
}

/// An input from a connection, checked as far as that can be done without reaching the connection.
pub struct Import {
    input: ConnectionInput,
    connection: Connection,
    options: ReadOptions,
    pointer: String,
}

struct FoundFiles {
    place: Arc<dyn Place>,
    files: TableFiles,
}

impl Import {
    /// Finds the files at its path that the job may need. No folder is passed over for a name `in_files`.
    fn find_files(&self, place: &dyn Place, in_files: &BTreeSet<String>, stop: &Stop) -> Result<TableFiles> {
        let folder = match &self.input.location {
            Location::Folder(folder) => folder.clone(),
            Location::File(path) | Location::Table(path) => match connections::find_file(place, path)? {
                Some(file) => return Ok(TableFiles::one(file)),
                None => format!("{path}/"),
            },
        };
        let mut files = connections::list_parts(place, &folder)?;
        let partitions = Partitions::of(&folder, &files, in_files, &self.options);
        if let (Some(partitions), None) = (&partitions, self.options.expect_rows) {
            partitions.prune(&mut files, &self.input, stop)?;
        }
        Ok(TableFiles {
            folder: Some(folder),
            partition_columns: partitions.map(|partitions| partitions.columns).unwrap_or_default(),
            files,
        })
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

    /// `engine` is what the job asks for.
    pub(super) async fn import(
        &self,
        import: Import,
        engine: EngineChoice,
        stop: &Stop,
    ) -> Result<(Pinned<Snapshot>, Vec<Warning>)> {
        let import = Arc::new(import);
        let read = stop.until_requested(self.read_import(import.clone(), engine, Waiter::new(stop)));
        let read = read.await.map_err(|error| match stop.check() {
            Ok(()) => import.connection.blame(error).at(&import.pointer),
            Err(reason) => reason,
        })?;
        let warnings = read.warnings.clone();
        Ok((read.map(|read| Snapshot::of_table(None, read.table)), warnings))
    }

    async fn read_import(&self, import: Arc<Import>, choice: EngineChoice, waiter: Waiter) -> Result<Pinned<Ingested>> {
        let stop = waiter.stop.clone();
        if let Location::Table(table) = import.input.location.clone() {
            let read = move |ingestion: &Ingestion| {
                let rows = import.connection.database(waiter)?.read(&table, &import.options)?;
                ingestion.source(rows, &import.options, &stop)
            };
            return self.datasets.import(self.import_durability(choice), read).await;
        }
        let found = self
            .find_import_files(import.clone(), BTreeSet::new(), waiter.clone())
            .await?;
        let count = found.files.files.len();
        let read = self
            .read_import_files(import.clone(), found, choice, stop.clone())
            .await?;
        if read.folder_names.in_files.is_empty() {
            return Ok(read);
        }
        let in_files = read.folder_names.in_files.clone();
        let found = self.find_import_files(import.clone(), in_files, waiter).await?;
        if found.files.files.len() == count {
            return Ok(read);
        }
        drop(read);
        self.read_import_files(import, found, choice, stop).await
    }

    fn import_durability(&self, choice: EngineChoice) -> Durability {
        if self.engine.cluster_settings().is_some() && choice != EngineChoice::Embedded {
            Durability::Part
        } else {
            Durability::Transient
        }
    }

    async fn find_import_files(
        &self,
        import: Arc<Import>,
        in_files: BTreeSet<String>,
        waiter: Waiter,
    ) -> Result<FoundFiles> {
        off_thread(move || {
            let stop = waiter.stop.clone();
            let place = import.connection.place(waiter)?;
            let files = import.find_files(&*place, &in_files, &stop)?;
            Ok(FoundFiles { place, files })
        })
        .await
    }

    async fn read_import_files(
        &self,
        import: Arc<Import>,
        found: FoundFiles,
        choice: EngineChoice,
        stop: Stop,
    ) -> Result<Pinned<Ingested>> {
        let FoundFiles { place, files } = found;
        let partition_columns = files.partition_columns.clone();
        let cluster = self
            .engine
            .cluster_settings()
            .filter(|_| choice != EngineChoice::Embedded);
        let read = if let Some(cluster) = cluster
            && (choice == EngineChoice::Cluster || files.bytes() > cluster.above)
            && let Some(url) = import.connection.url_for_executors(self.files.store())
        {
            let reading = DistributedRead {
                engine: self.engine.clone(),
                url,
                files,
                options: import.options.clone(),
                task_bytes: cluster.task_bytes,
                max_bytes: self.datasets.max_upload(),
                stop,
            };
            off_thread(move || reading.run()).await?
        } else {
            let read = move |ingestion: &Ingestion| files.read(&*place, &import.options, ingestion, &stop);
            self.datasets.import(self.import_durability(choice), read).await?
        };
        check_parts_agree(&partition_columns, &read.folder_names)?;
        Ok(read)
    }
}
