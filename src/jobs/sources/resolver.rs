//! Finds the source of each of a job's inputs, and scans it.
//!
//! Datasets and `rows` are pinned when a job is accepted. A connection is checked then, and read when the job runs.

use std::sync::Arc;

use super::TableSource;
use super::dataset::DatasetFinder;
use super::file::FileSource;
use super::folder::FolderSource;
use super::import::Import;
use super::inline::InlineSource;
use super::pinned::{PinnedInputs, PinnedSnapshot};
use super::postgres::PostgresSource;
use super::scan::{Scan, ScanRequest, Scanned};
use super::table_files::TableFiles;
use super::union::UnionSource;
use crate::binder;
use crate::catalog::Catalog;
use crate::connections::{Connections, Waiter, find_file};
use crate::datasets::Datasets;
use crate::engine::Engine;
use crate::files::Pinned;
use crate::model::connection::Location;
use crate::model::dataset::{Snapshot, Table};
use crate::model::inputs::{ConnectionInput, InputSource, StoredInput};
use crate::model::read_options::ReadOptions;
use crate::model::spec::{EngineChoice, JobSpec};
use crate::model::{Column, Result, Warning};
use crate::runtime::parallel::off_thread;
use crate::runtime::stop::Stop;
use crate::storage::{Durability, Store};

pub struct Resolver {
    pub catalog: Arc<Catalog>,
    pub store: Arc<Store>,
    pub datasets: Arc<Datasets>,
    pub connections: Arc<Connections>,
    pub engine: Arc<Engine>,
}

/// The scan of each stored input. None of them waits.
pub struct InputScans(Vec<Scan>);

impl InputScans {
    pub async fn run(self) -> Result<PinnedInputs> {
        let mut inputs = Vec::new();
        for scan in self.0 {
            inputs.push(scan.run().await?.tables);
        }
        Ok(PinnedInputs(inputs))
    }

    /// For a thread that may block.
    pub fn run_blocking(self) -> Result<PinnedInputs> {
        let mut inputs = Vec::new();
        for scan in self.0 {
            inputs.push(scan.run_blocking()?.tables);
        }
        Ok(PinnedInputs(inputs))
    }
}

/// As [`JobSpec::stored_inputs`], for a thread that serves HTTP. SQL is parsed elsewhere, and stays parsed.
pub async fn stored_inputs(spec: &JobSpec) -> Result<Vec<StoredInput>> {
    if !spec.has_sql() {
        return spec.stored_inputs();
    }
    let spec = spec.clone();
    off_thread(move || spec.stored_inputs()).await
}

pub fn has_imports(inputs: &[StoredInput]) -> bool {
    inputs
        .iter()
        .any(|input| matches!(input.source, InputSource::Connection(_)))
}

impl Resolver {
    /// `given` are tables that go before stored ones. An empty table holds the place of a connection's.
    pub async fn resolve(
        &self,
        workspace: &str,
        inputs: &[StoredInput],
        given: &[PinnedSnapshot],
        durability: Durability,
    ) -> Result<InputScans> {
        let mut finder = DatasetFinder::new(&self.catalog, &self.datasets, workspace, given);
        let mut scans = Vec::new();
        for input in inputs {
            let pointer = input.pointer.as_str();
            let scan = match &input.source {
                InputSource::Datasets {
                    references,
                    is_union: false,
                    if_match,
                } => scan_whole(finder.dataset(&references[0], if_match.clone(), pointer).await?),
                InputSource::Datasets { references, .. } => scan_whole(UnionSource {
                    members: finder.members(references, pointer).await?,
                    store: self.store.clone(),
                    engine: self.engine.clone(),
                    datasets: Some(self.datasets.clone()),
                }),
                InputSource::Table(name) => scan_whole(finder.table(name).await.map_err(|error| error.at(pointer))?),
                InputSource::Rows(json) => scan_whole(InlineSource {
                    store: self.store.clone(),
                    json: json.clone(),
                    pointer: pointer.into(),
                    durability,
                }),
                InputSource::Connection(input) => {
                    self.import(workspace, input, pointer, EngineChoice::Embedded).await?;
                    let empty = Pinned::new(Snapshot::of_table(None, Table::default()), Vec::new());
                    Scan::ready(Scanned::of(vec![Arc::new(empty)]))
                }
            };
            // The rest may be run on a lookup's thread, which must not wait for memory.
            scans.push(match scan {
                Scan::Async(work) => Scan::ready(work.await?),
                other => other,
            });
        }
        Ok(InputScans(scans))
    }

    /// Fills in the tables of connections, and returns the warnings of reading them. `choice` is the job's `engine`.
    pub async fn scan_imports(
        &self,
        workspace: &str,
        inputs: &[StoredInput],
        pinned: &mut PinnedInputs,
        choice: EngineChoice,
        stop: &Stop,
    ) -> Result<Vec<Warning>> {
        let mut warnings = Vec::new();
        for (tables, StoredInput { source, pointer }) in pinned.0.iter_mut().zip(inputs) {
            let InputSource::Connection(input) = source else {
                continue;
            };
            let import = Arc::new(self.import(workspace, input, pointer, choice).await?);
            let scan = scan_import(import.clone(), ConnectionInput::clone(input), stop.clone());
            let scanned = stop.until_requested(scan).await.map_err(|error| match stop.check() {
                Ok(()) => import.connection.blame(error).at(pointer),
                Err(reason) => reason,
            })?;
            *tables = scanned.tables;
            warnings.extend(scanned.warnings);
        }
        Ok(warnings)
    }

    /// Checks an input as far as that can be done without reaching its connection.
    async fn import(
        &self,
        workspace: &str,
        input: &ConnectionInput,
        pointer: &str,
        choice: EngineChoice,
    ) -> Result<Import> {
        let connection = self
            .connections
            .for_reading(workspace, &input.name, &input.location)
            .await;
        let connection = connection.map_err(|error| error.at(format!("{pointer}/connection")))?;
        let options = ReadOptions::of_json(input.spec.read.as_ref().unwrap_or(&Default::default()))
            .map_err(|error| error.at(format!("{pointer}/read")))?;
        Ok(Import {
            connection,
            options,
            choice,
            store: self.store.clone(),
            datasets: self.datasets.clone(),
            engine: self.engine.clone(),
        })
    }
}

/// For rows that the server has already, where a projection or a filter would save nothing.
fn scan_whole(source: impl TableSource) -> Scan {
    Box::new(source).scan(ScanRequest::default())
}

async fn scan_import(import: Arc<Import>, input: ConnectionInput, stop: Stop) -> Result<Scanned> {
    let scan = off_thread(move || {
        let source = open(import, &input.location, &stop)?;
        let request = request(&input, source.schema(), stop);
        Ok(source.scan(request))
    })
    .await?;
    scan.run().await
}

/// The source at a location. It blocks, since only the connection can tell what a path leads to.
fn open(import: Arc<Import>, location: &Location, stop: &Stop) -> Result<Box<dyn TableSource>> {
    let path = match location {
        Location::File(path) | Location::Folder(path) => path,
        Location::Table(table) => {
            let table = table.clone();
            return Ok(Box::new(PostgresSource { import, table }));
        }
    };
    let place = import.connection.place(Waiter::new(stop))?;
    if matches!(location, Location::Folder(_)) {
        return Ok(Box::new(FolderSource::open(import, place, path.clone())?));
    }
    let Some(file) = find_file(&*place, path)? else {
        return Ok(Box::new(FolderSource::open(import, place, format!("{path}/"))?));
    };
    let files = TableFiles::one(file);
    Ok(Box::new(FileSource { import, place, files }))
}

fn request(input: &ConnectionInput, schema: &[Column], stop: Stop) -> ScanRequest {
    ScanRequest {
        projection: binder::projection(
            &input.query,
            |stored| matches!(&stored.source, InputSource::Connection(own) if own.position == input.position),
        ),
        filters: match schema {
            [] => Vec::new(),
            columns => binder::filters(input, columns),
        },
        may_stay_in_place: true,
        stop,
    }
}
