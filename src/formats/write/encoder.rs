//! Picks how a format's rows are encoded, and which writer takes them.

use arrow::datatypes::{Field, Schema};

use super::writer::{EncodedRows, FileWriter, Out, WriterResources};
use super::{avro, delimited, ipc, json, parquet, text, xlsx};
use crate::formats::batch::Batch;
use crate::formats::lines::Grid;
use crate::formats::output;
use crate::model::output::{Format, OutputSpec};
use crate::model::{Column, Result};

enum Encoding {
    Delimited(delimited::Style),
    Json(json::Objects),
    Avro(avro::AvroEncoder),
    /// Canonical lines, which the writer takes apart.
    Sheet,
    Arrow,
    Parquet,
}

pub struct Encoder {
    columns: Vec<Column>,
    spec: OutputSpec,
    encoding: Encoding,
}

impl Encoder {
    /// Fails where the format cannot hold such columns.
    pub fn new(columns: Vec<Column>, spec: &OutputSpec) -> Result<Self> {
        let encoding = match spec.format {
            Format::Csv | Format::Tsv | Format::None => Encoding::Delimited(delimited::Style::new(&columns, spec)?),
            Format::Json | Format::Jsonl => Encoding::Json(json::Objects::new(&columns, spec.format == Format::Json)),
            Format::Avro => {
                Encoding::Avro(avro::AvroEncoder::new(&columns, spec).map_err(|error| error.at("/output/avro_schema"))?)
            }
            Format::Xlsx => Encoding::Sheet,
            Format::Arrow => Encoding::Arrow,
            Format::Parquet => Encoding::Parquet,
        };
        Ok(Self {
            columns,
            spec: spec.clone(),
            encoding,
        })
    }

    pub(super) fn spec(&self) -> &OutputSpec {
        &self.spec
    }

    pub fn encode(&self, batch: &Batch) -> Result<EncodedRows> {
        let rows = batch.rows();
        let lines = || output::to_lines(batch);
        let values = || output::to_values(batch, &self.columns);
        let bytes = match &self.encoding {
            Encoding::Delimited(style) if !style.is_canonical() => style.rows(&Grid::new(&lines()?, rows)?),
            Encoding::Delimited(_) | Encoding::Sheet => lines()?,
            Encoding::Json(objects) => objects.rows(&Grid::new(&lines()?, rows)?),
            Encoding::Avro(encoder) => return encoder.conform(&values()?).map(EncodedRows::Values),
            Encoding::Arrow | Encoding::Parquet => return values().map(EncodedRows::Values),
        };
        Ok(EncodedRows::Text { bytes, rows })
    }

    pub(super) fn writer<'a>(&'a self, out: Out<'a>, resources: &WriterResources) -> Result<Box<dyn FileWriter + 'a>> {
        let field = |column: &Column| Field::new(&column.name, column.ty.data.clone(), true);
        let schema = || Schema::new(Vec::from_iter(self.columns.iter().map(field)));
        match &self.encoding {
            Encoding::Delimited(style) => text::writer(out, &self.spec, style.header(), resources),
            Encoding::Json(_) => text::writer(out, &self.spec, b"", resources),
            Encoding::Avro(encoder) => avro::writer(out, encoder, resources),
            Encoding::Sheet => xlsx::writer(out, &self.columns, &self.spec, resources),
            Encoding::Arrow => ipc::writer(out, &schema(), &self.spec),
            Encoding::Parquet => parquet::writer(out, &schema(), &self.spec, resources),
        }
    }
}
