//! Takes a plan's rows to where they are wanted: a file, the first rows for paging, and a table to save.

mod columns;
mod table;

use arrow::array::AsArray;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub use self::columns::output_slots;
pub use self::table::{TableRows, TableWriter};
use super::exec::context::Context;
use super::exec::layout::{Layout, Slot};
use super::exec::pipeline::{self, Interrupt, Producer, Push};
use super::operators::row_too_large;
use crate::formats::batch::Batch;
use crate::formats::write::{EncodedRows, Encoder, Out, PartName, ResultFiles, WriterResources};
use crate::model::dataset::Table;
use crate::model::error::counted;
use crate::model::expr::Named;
use crate::model::job::{ResultFile, StoredResult};
use crate::model::message::{api_only, message};
use crate::model::plan::Plan;
use crate::model::{Code, Column, Result, limits};
use crate::runtime::parallel::{self, Emit};
use crate::runtime::stop::Stop;
use crate::storage::result::ResultWriter;
use crate::storage::{FilePin, Staged};

/// Where a run's rows go.
pub struct Targets<'a> {
    pub file: Option<Out<'a>>,
    pub part: PartName,
    /// A folder gets the result, so each task of a cluster may store a file of its own, and leave `file` empty.
    #[cfg_attr(not(feature = "cluster"), expect(dead_code))]
    pub allows_parts: bool,
    /// Keep the first rows, for paging. They last only once the output is [published](SinkOutput::publish).
    pub preview: bool,
    /// Keep all rows, as a table.
    pub save: bool,
    pub max_bytes: u64,
}

impl<'a> Targets<'a> {
    /// One file, and nothing that is kept.
    pub fn file(out: impl std::io::Write + Send + 'a, max_bytes: u64) -> Self {
        Self {
            part: PartName::of_job(Uuid::new_v4()),
            ..Self::unnamed_file(out, max_bytes)
        }
    }

    /// The same for a result without partitions, whose file needs no name of its own.
    pub fn unnamed_file(out: impl std::io::Write + Send + 'a, max_bytes: u64) -> Self {
        Self {
            file: Some(Box::new(out)),
            part: PartName::default(),
            allows_parts: false,
            preview: false,
            save: false,
            max_bytes,
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct SinkOutput {
    pub rows: u64,
    pub bytes: u64,
    pub files: Vec<ResultFile>,
    pub preview: Option<Table>,
    pub saved: Option<Table>,
    #[serde(skip)]
    pub holds: Vec<FilePin>,
    /// The files that are still to be published.
    #[serde(skip)]
    pub staged: Vec<Staged>,
}

impl SinkOutput {
    /// Publishes its preview and the result's file, and holds both. They wait for the disk or the bucket side by side.
    pub fn publish(&mut self, result: Option<ResultWriter>, stop: &Stop) -> Result<Option<StoredResult>> {
        let (stored, file) = result.map(ResultWriter::finish).transpose()?.unzip();
        let mut files = std::mem::take(&mut self.staged);
        files.extend(file);
        let publish = |file: Staged, emit: Emit<FilePin>| emit(file.publish(stop)?);
        let hold = |pin| {
            self.holds.push(pin);
            Ok(())
        };
        parallel::in_order(files.len(), files.into_iter().map(Ok), publish, hold)?;
        Ok(stored)
    }

    /// Whether the tasks of a cluster have stored its files.
    pub fn is_in_parts(&self) -> bool {
        self.files.iter().any(|file| file.stored.is_some())
    }
}

pub fn check_rows(plan: &Plan, rows: u64) -> Result<()> {
    let Some(most) = plan.max_rows.filter(|most| rows > *most) else {
        return Ok(());
    };
    let most = counted(most, ["row", "rows"]);
    let detail = message!(
        "The result has more than {}. Check the keys{}, or raise max_rows.",
        most,
        api_only(" with \"report\": true")
    );
    Err(Code::TooManyRows.because(detail).at("/max_rows"))
}

pub fn check_bytes(bytes: u64, most: u64) -> Result<()> {
    if bytes <= most {
        return Ok(());
    }
    let most = bytesize::ByteSize(most);
    Err(Code::TooLarge.because(format!(
        "The result is larger than {most}. Check the keys, select less, or raise --max-result."
    )))
}

/// What is needed of a plan's rows, and how they are encoded.
pub struct Sink {
    layout: Layout,
    columns: Vec<Column>,
    /// The positions of the vectors that make up a stored row, and of those that make up a row of the file.
    table_vectors: Vec<usize>,
    file_vectors: Vec<usize>,
    folder: Option<usize>,
    may_pass_record_limit: bool,
    encoder: Encoder,
}

/// What a thread makes of one batch.
struct EncodedBatch {
    /// For each folder that it has rows of. There is one, without a name, where the result has no partitions.
    for_file: Vec<(String, EncodedRows)>,
    for_saving: Option<TableRows>,
    rows: Batch,
}

impl Sink {
    /// Fails where the format cannot hold the plan's columns.
    pub fn new(plan: &Plan) -> Result<Self> {
        let file_columns = plan.file_columns();
        let table_slots = output_slots(&plan.select);
        let file_slots = output_slots(&file_columns);
        let folder = plan.folder().map(Slot::Value);
        let layout: Layout = table_slots.iter().chain(&file_slots).chain(&folder).cloned().collect();
        Ok(Self {
            columns: plan.columns(),
            table_vectors: layout.positions(&table_slots),
            file_vectors: layout.positions(&file_slots),
            folder: folder.map(|folder| layout.position(&folder)),
            may_pass_record_limit: !columns::are_of_one_record(&plan.select),
            encoder: Encoder::new(file_columns.iter().map(Named::to_column).collect(), &plan.output)?,
            layout,
        })
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// `rows` has its layout.
    pub fn run(
        &self,
        cx: Context,
        plan: &Plan,
        rows: Producer,
        targets: Targets,
        resources: WriterResources,
    ) -> Result<SinkOutput> {
        let Targets {
            file,
            part,
            preview,
            save,
            max_bytes,
            ..
        } = targets;
        let mut files = file
            .map(|out| ResultFiles::new(&self.encoder, out, resources, part))
            .transpose()?;
        let table_writer = |is_wanted: bool| is_wanted.then(|| TableWriter::new(cx, &self.columns)).transpose();
        // A saved table is its own preview.
        let mut preview = table_writer(preview && !save)?;
        let mut saved = table_writer(save)?;
        let has_file = files.is_some();
        let prepare = |batch: Batch, push: Push<EncodedBatch>| {
            pipeline::in_halves(&batch, &|part, _| self.prepare(part, has_file, save), push)
        };
        let mut row_count = 0;
        let mut file_bytes = 0;
        let write = |EncodedBatch {
                         for_file,
                         for_saving,
                         rows,
                     }| {
            let shown_rows = limits::PREVIEW_ROWS.saturating_sub(row_count).min(rows.rows() as u64) as usize;
            row_count += rows.rows() as u64;
            check_rows(plan, row_count)?;
            file_bytes += for_file.iter().map(|(_, encoded)| encoded.size() as u64).sum::<u64>();
            check_bytes(file_bytes, max_bytes)?;
            if let Some(files) = &mut files {
                for_file
                    .into_iter()
                    .try_for_each(|(folder, encoded)| files.write(&folder, encoded))?;
            }
            if let (Some(saved), Some(rows)) = (&mut saved, for_saving) {
                saved.push(rows)?;
                check_bytes(saved.bytes(), max_bytes)?;
            }
            if let (Some(preview), 1..) = (&mut preview, shown_rows) {
                preview.push(TableRows::new(&rows.slice(0, shown_rows), &self.columns)?)?;
            }
            Ok(())
        };
        pipeline::run(cx, rows, prepare, write).map_err(Interrupt::into_error)?;

        let (files, bytes) = files.map(ResultFiles::finish).transpose()?.unwrap_or_default();
        let (saved, saved_pin) = saved.map(|table| table.finish(cx.control.stop())).transpose()?.unzip();
        let (preview, preview_file) = preview.map(TableWriter::into_staged).transpose()?.unzip();
        Ok(SinkOutput {
            rows: row_count,
            bytes,
            files,
            preview: preview.or(saved.clone()),
            saved,
            holds: Vec::from_iter(saved_pin),
            staged: Vec::from_iter(preview_file),
        })
    }

    /// A batch that is larger than a record may be is `too_large`, so that it comes again in halves.
    fn prepare(&self, batch: &Batch, has_file: bool, save: bool) -> Result<EncodedBatch> {
        let rows = batch.select(&self.table_vectors);
        if self.may_pass_record_limit && !rows.fits_in_a_record() {
            return Err(row_too_large());
        }
        let for_file = if has_file { self.encode(batch)? } else { Vec::new() };
        Ok(EncodedBatch {
            for_file,
            for_saving: save.then(|| TableRows::new(&rows, &self.columns)).transpose()?,
            rows,
        })
    }

    fn encode(&self, batch: &Batch) -> Result<Vec<(String, EncodedRows)>> {
        let rows = batch.select(&self.file_vectors);
        let Some(folder) = self.folder else {
            return Ok(vec![(String::new(), self.encoder.encode(&rows)?)]);
        };
        let folders: Vec<_> = batch.array(folder).as_string::<i32>().iter().flatten().collect();
        let mut encoded = Vec::new();
        let mut start = 0;
        for run in folders.chunk_by(PartialEq::eq) {
            encoded.push((run[0].to_owned(), self.encoder.encode(&rows.slice(start, run.len()))?));
            start += run.len();
        }
        Ok(encoded)
    }
}
