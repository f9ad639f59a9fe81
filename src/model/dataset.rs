//! A dataset: columns, and the immutable segments that hold its rows.

use std::collections::{HashMap, HashSet};

use arrow::datatypes::DataType;
use chrono::{DateTime, SubsecRound, Utc};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::conventions::Conventions;
use super::dead_rows::DeadRows;
use super::doubt::Doubt;
use super::read_options::ReadUsed;
use super::statistics::ColumnStatistics;
use super::{Code, Column, Error, Kind, Type, Warning, WarningCode};

/// The time as it is stored and shown.
pub fn now() -> DateTime<Utc> {
    Utc::now().trunc_subsecs(3)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BlockFormat {
    /// Blocks of canonical CSV lines.
    Lines,
    /// Blocks of Arrow arrays, one a column.
    Arrays,
    /// Blocks of typed columns, each packed on its own.
    Packed,
}

/// One file of rows. Its columns meet the table's by name, and may be narrower or in another order.
/// A column that it lacks is null in its rows. Its file never changes, but more of the rows there may become dead.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Segment {
    pub file: Uuid,
    #[serde(rename = "layout")]
    pub format: BlockFormat,
    /// The live ones. Its file has the `dead` ones too.
    pub rows: u64,
    #[serde(default, skip_serializing_if = "DeadRows::is_empty")]
    pub dead: DeadRows,
    /// Of its blocks together.
    pub bytes: u64,
    /// What packed blocks take together once they are unpacked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unpacked_bytes: Option<u64>,
    /// The bytes of the largest, unpacked. Format 1 did not note it, and has 0.
    #[serde(default)]
    pub largest_block: u32,
    pub columns: Vec<Column>,
    /// Among the live rows.
    pub nulls: Vec<u64>,
    /// For its first columns. A small segment has none, nor has one of formats 1 to 3.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub statistics: Vec<Option<ColumnStatistics>>,
    /// Set where `file` is a Parquet file that one job scans. The sizes are those of the packed blocks that it stands for.
    #[serde(skip)]
    pub in_place: Option<InPlace>,
}

impl Segment {
    /// Those of its file, live or dead.
    pub fn stored_rows(&self) -> u64 {
        self.rows + self.dead.len()
    }

    /// The live rows' share of its bytes.
    fn live_bytes(&self) -> u64 {
        let dead_share = self.dead.len() as f64 / self.stored_rows().max(1) as f64;
        self.bytes - (self.bytes as f64 * dead_share) as u64
    }
}

#[derive(Clone, Debug)]
pub struct InPlace {
    /// What an error in the file's contents calls it.
    pub name: String,
    /// The most memory that a thread takes to read it.
    pub morsel_bytes: usize,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Table {
    /// What a message about its files calls it, such as "The dataset orders".
    #[serde(skip)]
    pub label: String,
    pub columns: Vec<Column>,
    pub segments: Vec<Segment>,
}

/// What is known of a dataset without a look at its segments.
#[derive(Clone, Debug)]
pub struct Dataset {
    pub id: Uuid,
    pub name: Option<String>,
    /// What its file was called, where its name was made of that.
    pub title: Option<String>,
    /// Every write makes a new one.
    pub etag: String,
    pub created_at: DateTime<Utc>,
    pub expires_at: Option<DateTime<Utc>>,
    pub columns: Vec<Column>,
    /// For each column.
    pub nulls: Vec<u64>,
    pub rows: u64,
    pub bytes: u64,
    pub rejected_rows: u64,
    pub read: ReadUsed,
    pub conventions: Conventions,
    pub warnings: Vec<Warning>,
    /// Its columns have their readings and doubts. Formats 1 to 3 stored none.
    pub is_reviewed: bool,
}

fn new_etag() -> String {
    Uuid::new_v4().simple().to_string()
}

impl Dataset {
    pub fn new(name: Option<String>, table: &Table) -> Self {
        Self {
            id: Uuid::new_v4(),
            name,
            title: None,
            etag: new_etag(),
            created_at: now(),
            expires_at: None,
            columns: table.columns.clone(),
            nulls: table.nulls(),
            rows: table.rows(),
            bytes: table.bytes(),
            rejected_rows: 0,
            read: ReadUsed::default(),
            conventions: Conventions::default(),
            warnings: Vec::new(),
            is_reviewed: true,
        }
    }

    /// The start of its next version.
    pub fn rewritten(self) -> Self {
        Self {
            etag: new_etag(),
            ..self
        }
    }

    /// Its next version, in which `table` follows its rows. That has its columns, which may have become wider, and
    /// after them any new ones.
    pub fn followed_by(self, table: &Table) -> Self {
        let nulls_before = self.nulls.iter().copied().chain(std::iter::repeat(self.rows));
        Self {
            columns: table.columns.clone(),
            nulls: nulls_before
                .zip(table.nulls())
                .map(|(before, more)| before + more)
                .collect(),
            rows: self.rows + table.rows(),
            bytes: self.bytes + table.segments.iter().map(Segment::live_bytes).sum::<u64>(),
            ..self.rewritten()
        }
    }

    /// Takes the warnings of rows that were added. Its own stay while they hold, one of each code for each column.
    pub fn update_warnings(&mut self, added: Vec<Warning>) {
        let still_true = std::mem::take(&mut self.warnings).into_iter().filter(|old| {
            let is_renewed = |new: &Warning| (new.code, &new.column) == (old.code, &old.column);
            !matches!(old.code, WarningCode::NoRows | WarningCode::RowsMultiplied) && !added.iter().any(is_renewed)
        });
        let mut warnings = Vec::from_iter(still_true);
        warnings.splice(..0, added);
        let column = |warning: &Warning| {
            self.columns
                .iter()
                .find(|own| Some(&own.name) == warning.column.as_ref())
        };
        let is_in_doubt = |column: &Column| column.ty.doubts.iter().any(Doubt::is_shown);
        warnings.retain(|warning| match warning.code {
            WarningCode::AmbiguousValues => column(warning).is_some_and(is_in_doubt),
            WarningCode::MixedType => {
                column(warning).is_some_and(|own| own.ty.kind() == Kind::Text && !own.ty.declared)
            }
            _ => true,
        });
        for Column { name, ty } in &self.columns {
            let is_told =
                |known: &Warning| known.code == WarningCode::AmbiguousValues && known.column.as_ref() == Some(name);
            if !warnings.iter().any(is_told) {
                warnings.extend(
                    ty.doubts
                        .iter()
                        .filter(|doubt| doubt.is_shown())
                        .map(|doubt| doubt.warning(name)),
                );
            }
        }
        self.warnings = warnings;
    }

    /// Its next version, in which `table` takes the place of its rows.
    pub fn refilled(self, table: &Table) -> Self {
        Self {
            nulls: vec![0; self.columns.len()],
            rows: 0,
            bytes: 0,
            ..self
        }
        .followed_by(table)
    }
}

/// A dataset's rows as they were at one moment, which is what a job reads.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Snapshot {
    pub id: Uuid,
    pub name: Option<String>,
    /// A file of a one-call join has none, nor has the input of a job that format 1 stored.
    #[serde(default)]
    pub etag: Option<String>,
    pub table: Table,
    /// Among a job's inputs: it belongs to the same union as the one before it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_stacked: bool,
    /// It holds the `rows` that came with a job. Its last columns are [hidden](HIDDEN).
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_inline: bool,
    /// Its dataset is not [reviewed](Dataset::is_reviewed) yet.
    #[serde(skip)]
    pub needs_review: bool,
}

/// Alone, the name of a column of nulls. Before a column's name, that of a column with the JSON of its values.
pub const HIDDEN: &str = "\0";

impl Snapshot {
    pub fn of(dataset: Dataset, table: Table) -> Self {
        Self {
            id: dataset.id,
            name: dataset.name,
            etag: Some(dataset.etag),
            table,
            is_stacked: false,
            is_inline: false,
            needs_review: !dataset.is_reviewed,
        }
    }

    /// Of a table that is no dataset's.
    pub fn of_table(name: Option<String>, table: Table) -> Self {
        Self {
            id: Uuid::new_v4(),
            name,
            etag: None,
            table,
            is_stacked: false,
            is_inline: false,
            needs_review: false,
        }
    }

    /// Gives the tables their labels again, which are not stored.
    pub fn labelled(mut snapshots: Vec<Self>) -> Vec<Self> {
        for Self { id, name, table, .. } in &mut snapshots {
            table.label = format!("The dataset {}", name.clone().unwrap_or_else(|| id.to_string()));
        }
        snapshots
    }
}

impl Table {
    pub fn of(segment: Segment) -> Self {
        Self {
            label: "The table".into(),
            columns: segment.columns.clone(),
            segments: vec![segment],
        }
    }

    pub fn without_rows(columns: Vec<Column>) -> Self {
        Self {
            label: "The table".into(),
            columns,
            segments: Vec::new(),
        }
    }

    pub fn with_segments(&self, segments: Vec<Segment>) -> Self {
        Self {
            label: self.label.clone(),
            columns: self.columns.clone(),
            segments,
        }
    }

    /// Those of the table of the rows that `on_bad_row=skip` left out.
    pub fn columns_of_rejects() -> Vec<Column> {
        let columns = [
            ("line", DataType::Int64),
            ("reason", DataType::Utf8),
            ("text", DataType::Utf8),
        ];
        columns
            .map(|(name, data)| Column {
                name: name.into(),
                ty: Type::spelled(data),
            })
            .into()
    }

    /// Names the table in an error that is about its files.
    pub fn blame(&self, error: Error) -> Error {
        if error.code() == Code::StorageDamaged {
            error.within(&self.label)
        } else {
            error
        }
    }

    pub fn unpacked_bytes(&self) -> u64 {
        let bytes = |segment: &Segment| segment.unpacked_bytes.unwrap_or(segment.bytes);
        self.segments.iter().map(bytes).sum()
    }

    pub fn largest_block(&self) -> usize {
        self.segments
            .iter()
            .map(|segment| segment.largest_block as usize)
            .max()
            .unwrap_or(0)
    }

    /// The most that a thread takes to read one of its files in place. Nothing where it has no such file.
    pub fn morsel_bytes(&self) -> Option<usize> {
        let files = self.segments.iter().filter_map(|segment| segment.in_place.as_ref());
        files.map(|file| file.morsel_bytes).max()
    }

    pub fn rows(&self) -> u64 {
        self.segments.iter().map(|segment| segment.rows).sum()
    }

    pub fn bytes(&self) -> u64 {
        self.segments.iter().map(|segment| segment.bytes).sum()
    }

    pub fn files(&self) -> impl Iterator<Item = Uuid> {
        self.segments.iter().map(|segment| segment.file)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.columns.iter().map(|column| column.name.as_str())
    }

    /// The count of nulls in each column.
    pub fn nulls(&self) -> Vec<u64> {
        let mut values: HashMap<&str, u64> = HashMap::new();
        for segment in &self.segments {
            for (column, nulls) in segment.columns.iter().zip(&segment.nulls) {
                *values.entry(&column.name).or_default() += segment.rows.saturating_sub(*nulls);
            }
        }
        let rows = self.rows();
        self.names()
            .map(|name| rows.saturating_sub(values.get(name).copied().unwrap_or(0)))
            .collect()
    }

    /// A column that the new rows lack, and in which rows that they replace have values. `kept` is what is left of
    /// this table, and `added` has the new rows under its names.
    pub fn column_losing_values(&self, kept: &Self, added: &Self) -> Option<&str> {
        let stored = added.segments.iter().flat_map(|segment| &segment.columns);
        let given: HashSet<_> = stored.map(|column| column.name.as_str()).collect();
        let replaced_rows = self.rows() - kept.rows();
        let nulls = self.nulls().into_iter().zip(kept.nulls());
        let mut columns = self.names().zip(nulls);
        let losing = columns.find(|(name, (before, after))| !given.contains(name) && *before < after + replaced_rows);
        losing.map(|(name, _)| name)
    }

    /// Nothing unless the segments that have them for this column hold most of the rows.
    pub fn statistics(&self, column: usize) -> Option<ColumnStatistics> {
        let name = &self.columns.get(column)?.name;
        let of_segment = |segment: &Segment| {
            let mut sampled = segment.columns.iter().zip(&segment.statistics);
            let (_, statistics) = sampled.find(|(own, _)| own.name == *name)?;
            statistics.map(|statistics| (statistics, segment.rows))
        };
        let (all, rows) = (self.segments.iter().filter_map(of_segment))
            .reduce(|(all, rows), (more, more_rows)| (all.merged(more, more_rows), rows + more_rows))?;
        (rows >= self.rows() / 2).then_some(all)
    }
}
