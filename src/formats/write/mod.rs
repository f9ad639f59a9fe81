//! Writes rows as a file of any format, in bounded memory. Batches are encoded on any thread, and the pieces
//! are then written in order. The bytes of a file do not depend on where one batch ended and the next began.

mod avro;
mod canonical;
mod delimited;
mod groups;
pub mod hive;
pub mod json;
mod text;
mod typed;
mod xlsx;

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema, SchemaRef};

use super::batch::Batch;
use super::lines::Grid;
use super::{arrays, output};
use crate::model::output::{Format, OutputSpec};
use crate::model::{Column, Result};

pub type Out<'a> = Box<dyn Write + Send + 'a>;

/// Some encoded rows.
pub struct Piece {
    pub rows: usize,
    body: Body,
}

enum Body {
    Bytes(Vec<u8>),
    Values(RecordBatch),
}

impl Piece {
    /// Its size before any compression.
    pub fn size(&self) -> usize {
        match &self.body {
            Body::Bytes(bytes) => bytes.len(),
            Body::Values(batch) => batch.columns().iter().map(|array| arrays::bytes(array, 0..self.rows)).sum(),
        }
    }

    fn bytes(&self) -> &[u8] {
        match &self.body {
            Body::Bytes(bytes) => bytes,
            Body::Values(_) => unreachable!("a writer takes the pieces of its own encoder"),
        }
    }

    fn values(self) -> RecordBatch {
        match self.body {
            Body::Values(batch) => batch,
            Body::Bytes(_) => unreachable!("a writer takes the pieces of its own encoder"),
        }
    }
}

pub trait Writer: Send {
    fn write(&mut self, piece: Piece) -> Result<()>;
    fn finish(self: Box<Self>) -> Result<()>;
}

/// What a writer may use.
#[derive(Clone)]
pub struct Means {
    pub threads: usize,
    /// The size of a Parquet row group's values.
    pub group_bytes: usize,
    pub temp: PathBuf,
}

enum Style {
    Delimited(delimited::Style),
    Json(json::Objects),
    Avro(Arc<avro::Records>),
    /// Lines that the writer takes apart.
    Sheet,
    Values,
}

pub struct Encoder {
    columns: Vec<Column>,
    spec: OutputSpec,
    style: Style,
}

impl Encoder {
    /// Fails where the format cannot hold such columns.
    pub fn new(columns: Vec<Column>, spec: &OutputSpec) -> Result<Self> {
        let style = match spec.format {
            Format::Csv | Format::Tsv | Format::None => Style::Delimited(delimited::Style::new(&columns, spec)?),
            Format::Json | Format::Jsonl => Style::Json(json::Objects::new(&columns, spec.format == Format::Json)),
            Format::Avro => {
                Style::Avro(avro::Records::new(&columns, spec).map_err(|e| e.at("/output/avro_schema"))?.into())
            }
            Format::Xlsx => Style::Sheet,
            Format::Parquet | Format::Arrow => Style::Values,
        };
        Ok(Self { columns, spec: spec.clone(), style })
    }

    pub fn encode(&self, batch: &Batch) -> Result<Piece> {
        let lines = || output::to_lines(batch);
        let body = match &self.style {
            Style::Delimited(style) if !style.is_canonical() => {
                Body::Bytes(style.rows(&Grid::new(&lines()?, batch.rows)?))
            }
            Style::Delimited(_) | Style::Sheet => Body::Bytes(lines()?),
            Style::Json(objects) => Body::Bytes(objects.rows(&Grid::new(&lines()?, batch.rows)?)),
            Style::Avro(records) => Body::Values(records.conform(&output::to_values(batch, &self.columns)?)?),
            Style::Values => Body::Values(output::to_values(batch, &self.columns)?),
        };
        Ok(Piece { rows: batch.rows, body })
    }

    pub fn writer<'a>(&'a self, out: Out<'a>, means: &Means) -> Result<Box<dyn Writer + 'a>> {
        let field = |column: &Column| Field::new(&column.name, column.ty.data.clone(), true);
        let schema = || SchemaRef::new(Schema::new(self.columns.iter().map(field).collect::<Vec<_>>()));
        match &self.style {
            Style::Delimited(style) => text::writer(out, &self.spec, &style.header),
            Style::Json(_) => text::writer(out, &self.spec, b""),
            Style::Avro(records) => avro::writer(out, records.clone(), means),
            Style::Sheet => xlsx::writer(out, &self.columns, &self.spec, means),
            Style::Values if self.spec.format == Format::Arrow => typed::arrow(out, schema(), &self.spec),
            Style::Values => typed::parquet(out, schema(), &self.spec, means),
        }
    }
}
