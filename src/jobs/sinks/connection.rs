//! `send_to`: writes a result to a connection. The result is stored first, so a later attempt sends the same one.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use chrono::Utc;
use serde_json::{Value, json};
use tokio::runtime::Handle;
use uuid::Uuid;

use crate::catalog::{Catalog, StagedResult};
use crate::connections::{Connection, Connections, FileSink, FileToSend, Place, Rows, Sender, Waiter};
use crate::engine::Engine;
use crate::engine::remote::{RemoteTaskKind, RemoteTasks};
use crate::model::connection::{Location, SendMode, SendTo};
use crate::model::job::ResultFile;
use crate::model::output::{Format, OutputSpec};
use crate::model::spec::JobSpec;
use crate::model::{Code, Error, Result, names};
use crate::runtime::parallel::off_thread;
use crate::runtime::stop::Stop;
use crate::storage::Store;

pub struct ConnectionSink {
    pub catalog: Arc<Catalog>,
    pub store: Arc<Store>,
    pub connections: Arc<Connections>,
    pub engine: Arc<Engine>,
    /// The longest that a job runs.
    pub timeout: Duration,
}

/// One attempt to send a result.
struct Sending {
    sink: Arc<ConnectionSink>,
    workspace: String,
    connection: Connection,
    location: Location,
    mode: SendMode,
    output: OutputSpec,
    staged: StagedResult,
    /// This attempt, or an earlier one, has come to the last steps of a write to a folder.
    is_committing: AtomicBool,
    /// An earlier attempt has checked the target, and may have written to it.
    is_resumed: bool,
    waiter: Waiter,
}

/// Text formats go by many endings, so only those of the others count.
fn names_another_format(path: &str, format: Format) -> bool {
    let path = path.to_lowercase();
    [Format::Parquet, Format::Avro, Format::Arrow, Format::Xlsx]
        .into_iter()
        .any(|named| named != format && path.ends_with(&format!(".{}", names::word(named))))
}

impl Sending {
    fn note(&self, staged: &StagedResult) -> Result<()> {
        match Handle::current().block_on(self.sink.catalog.note_sending(staged))? {
            true => Ok(()),
            false => Err(Code::NoResult.because("The job was cancelled.")),
        }
    }

    fn send_table(&self, name: &str) -> Result<()> {
        let database = self.connection.database(self.waiter.clone())?;
        if let Some(earlier) = &self.staged.transaction
            && database.has_committed(earlier)?
        {
            return Ok(());
        }
        let table = self
            .staged
            .table
            .as_ref()
            .ok_or_else(|| Error::internal("the rows were not kept"))?;
        let before_commit = |transaction: &str| {
            self.note(&StagedResult {
                transaction: Some(transaction.into()),
                ..self.staged.clone()
            })
        };
        database.write(
            name,
            Rows {
                table,
                engine: &self.sink.engine,
            },
            self.mode,
            before_commit,
        )
    }

    /// Each stored file's parts are one remote task.
    fn put_by_executors(&self, url: &str, parts: &[FileToSend]) -> Result<()> {
        let by_stored_file = parts.chunk_by(|part, next| part.stored == next.stored);
        let remote_tasks = RemoteTasks {
            kind: RemoteTaskKind::Send,
            shared: Value::Null,
            items: by_stored_file.map(|parts| json!(parts)).collect(),
        };
        if remote_tasks.items.is_empty() {
            return Ok(());
        }
        self.sink
            .engine
            .run_remote_tasks(remote_tasks, url, &self.waiter.stop)
            .map(drop)
    }

    fn send_files(&self) -> Result<()> {
        let outputs = &self.staged.outputs;
        let store = &self.sink.store;
        let file = |file: &ResultFile| {
            let stored = file.stored.or(outputs.result);
            Ok(FileToSend {
                path: file.path.clone(),
                stored: stored.ok_or_else(|| Error::internal("no file was written"))?,
                range: file.offset..file.offset + file.bytes,
            })
        };
        let has_executors = outputs.result.is_none() && self.sink.engine.cluster_settings().is_some();
        let url = self.connection.url_for_executors(store).filter(|_| has_executors);
        let by_executors = url.map(|url| move |parts: &[FileToSend]| self.put_by_executors(&url, parts));
        let result = self.staged.job.result.as_ref();
        let file_sink = FileSink {
            place: &*self.connection.place(self.waiter.clone())?,
            location: &self.location,
            mode: self.mode,
            job: self.staged.job.id,
            is_resumed: self.is_resumed,
            expires_at: Utc::now() + self.sink.timeout,
            output: &self.output,
            columns: result.map(|result| result.columns.as_slice()).unwrap_or_default(),
            files: outputs.files.iter().map(file).collect::<Result<_>>()?,
            store,
            stop: &self.waiter.stop,
            sender: self,
            put_elsewhere: by_executors.as_ref().map(|put| put as _),
        };
        if !self.is_resumed {
            file_sink.check()?;
            self.note(&self.staged)?;
        }
        file_sink.send().map_err(|mut error| {
            if self.is_committing.load(Relaxed) {
                error.0.detail += " The write failed in its last steps, so look first whether the folder has the rows.";
            }
            error
        })
    }
}

impl Sender for Sending {
    fn is_idle(&self, job: Uuid) -> Result<bool> {
        let other = Handle::current().block_on(self.sink.catalog.job(&self.workspace, job))?;
        // Jobs that write to one connection take turns.
        let own = &self.staged.job.spec["send_to"]["connection"];
        Ok(other.is_some_and(|other| other.status.is_final() || other.spec["send_to"]["connection"] == *own))
    }

    fn before_commit(&self) -> Result<()> {
        self.note(&StagedResult {
            is_committing: true,
            ..self.staged.clone()
        })?;
        self.is_committing.store(true, Relaxed);
        Ok(())
    }

    fn unstoppable_place(&self) -> Result<Arc<dyn Place>> {
        self.connection.place(Waiter::new(&Stop::default()))
    }
}

impl ConnectionSink {
    /// Checks all that can be checked without reaching the connection.
    pub async fn check(&self, workspace: &str, spec: &JobSpec, send: &SendTo) -> Result<Connection> {
        let location = send.location()?;
        let connection = self
            .connections
            .for_writing(workspace, &send.connection, &location)
            .await;
        let connection = connection.map_err(|error| error.at("/send_to/connection"))?;
        let detail = match &location {
            Location::Table(_) => return Ok(connection),
            _ if send.mode == SendMode::Recreate => "The mode recreate is for tables. For a path, give replace.",
            _ if spec.output.format == Format::None => "A path gets files, so format cannot be none. Give another.",
            Location::Folder(folder) if folder.is_empty() => "The path is the whole connection. Give a folder in it.",
            Location::File(_) if !spec.output.partition_by.is_empty() => "Partitions need a folder. End the path in /.",
            Location::File(_) if send.mode == SendMode::Append => {
                "A file cannot be added to. End the path in /, for a folder of parts."
            }
            Location::File(path) if names_another_format(path, spec.output.format) => {
                "The path's ending names another format than the file would have. Give output that format, or change \
                 the ending."
            }
            _ => return Ok(connection),
        };
        Err(Code::InvalidJob.because(detail).at(SendTo::POINTER))
    }

    pub async fn send(
        self: &Arc<Self>,
        workspace: &str,
        spec: &JobSpec,
        staged: &StagedResult,
        is_resumed: bool,
        stop: &Stop,
    ) -> Result<()> {
        let Some(send) = &spec.send_to else { return Ok(()) };
        let sending = Sending {
            sink: self.clone(),
            workspace: workspace.into(),
            connection: self.check(workspace, spec, send).await?,
            location: send.location()?,
            mode: send.mode,
            output: spec.output.clone(),
            staged: staged.clone(),
            is_committing: AtomicBool::new(staged.is_committing),
            is_resumed,
            waiter: Waiter::new(stop),
        };
        // Files have no transaction, so two jobs that wrote one folder at once would mix their parts.
        let _turn = match sending.location {
            Location::Table(_) => None,
            _ => Some(
                stop.until_requested(async { Ok(self.connections.turn_to_write(&sending.connection).await) })
                    .await?,
            ),
        };
        off_thread(move || {
            let sent = match &sending.location {
                Location::Table(name) => sending.send_table(name),
                _ => sending.send_files(),
            };
            sent.map_err(|error| sending.connection.blame(error).at(SendTo::POINTER))
        })
        .await
    }
}
