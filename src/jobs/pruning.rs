//! Passes over the parts of a folder whose `name=value` folders a `where` rules out.
//!
//! Where the files have a column of a folder's name, the folder says nothing of that column's values. Only reading
//! shows this, so such a table is pruned once more, without those names.

use std::collections::BTreeSet;

use serde_json::json;

use crate::connections::Entry;
use crate::engine::{self, Control, Engine, Targets};
use crate::formats::infer::{self, ColumnRule, FileKind, Profile};
use crate::formats::lines;
use crate::formats::read::{FolderColumn, FolderNames, folder_columns};
use crate::model::dataset::{Snapshot, Table};
use crate::model::error::quoted;
use crate::model::inputs::ConnectionInput;
use crate::model::read_options::ReadOptions;
use crate::model::spec::JobSpec;
use crate::model::{Code, Column, Error, Result, request};
use crate::storage::{Store, segment};

/// What the filter of a few thousand folders gets.
const MEMORY_BYTES: usize = 1 << 20;

/// The parts that are read stand for those that are not, so all must agree on where a column's values are.
pub fn check_parts_agree(partition_columns: &[Column], names: &FolderNames) -> Result<()> {
    let is_both = |column: &&Column| names.in_files.contains(&column.name) && names.not_in_files.contains(&column.name);
    let Some(column) = partition_columns.iter().find(is_both) else {
        return Ok(());
    };
    Err(Code::SchemaMismatch.because(format!(
        "{} is only a folder of some parts, and also a column of others. Import the folders one by one, as appends.",
        quoted(&column.name)
    )))
}

/// The columns of a folder's parts that their paths give, as a table with a row for each part.
pub struct Partitions {
    /// With the types that they have over all parts. One whose values would be spelled anew is left out.
    pub columns: Vec<Column>,
    block: Vec<u8>,
    nulls: Vec<u64>,
}

impl Partitions {
    /// Nothing unless all parts lie in folders of the same names. Those `in_files` are left out.
    pub fn of(folder: &str, parts: &[Entry], in_files: &BTreeSet<String>, options: &ReadOptions) -> Option<Self> {
        let rows: Vec<_> = parts
            .iter()
            .map(|part| folder_columns(&part.path[folder.len()..]))
            .collect::<Option<_>>()?;
        let names = |row: &[FolderColumn]| Vec::from_iter(row.iter().map(|column| column.name.clone()));
        let all_names = names(rows.first()?);
        if rows.iter().any(|row| names(row) != all_names) {
            return None;
        }
        let mut partitions = Self {
            columns: Vec::new(),
            block: Vec::new(),
            nulls: Vec::new(),
        };
        let mut positions = Vec::new();
        for (position, name) in all_names.iter().enumerate() {
            let rule = ColumnRule::new(name, &all_names, options, FileKind::Commas);
            let mut profile = Profile::default();
            let values = || rows.iter().filter_map(|row| row[position].value.as_ref());
            values().for_each(|value| profile.see(&rule, value.as_bytes(), false, 1));
            if let Ok(inferred) = infer::infer_type(&rule, &profile)
                && !in_files.contains(name)
                && !inferred.rewrites()
                && !inferred.is_unproven_float
            {
                partitions.columns.push(Column {
                    name: name.clone(),
                    ty: inferred.ty,
                });
                partitions.nulls.push((rows.len() - values().count()) as u64);
                positions.push(position);
            }
        }
        for row in &rows {
            for position in &positions {
                if let Some(value) = &row[*position].value {
                    lines::push_cell(&mut partitions.block, value.as_bytes());
                }
                partitions.block.push(b',');
            }
            lines::end_row(&mut partitions.block);
        }
        (!positions.is_empty()).then_some(partitions)
    }

    /// Keeps the parts in which a row may pass the input's filters, and at least one, which has the columns.
    pub fn prune(
        &self,
        parts: &mut Vec<Entry>,
        input: &ConnectionInput,
        engine: &Engine,
        store: &Store,
        control: &Control,
    ) -> Result<()> {
        // Rows that are not read would not be counted.
        let job = json!(input.query).to_string();
        if job
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .any(|word| word == "_row")
        {
            return Ok(());
        }
        let (segment, _hold) = segment::in_memory(
            store,
            self.block.clone(),
            parts.len(),
            self.columns.clone(),
            self.nulls.clone(),
        );
        let table = [Snapshot::of_table(None, Table::of(segment))];
        let of_job = input.query.filter.as_ref().filter(|_| input.query.joins.is_empty());
        let mut is_wanted = vec![true; parts.len()];
        for condition in input
            .spec
            .filter
            .iter()
            .chain(of_job)
            .flat_map(|sql| engine::conjuncts(sql))
        {
            let ruled_out: JobSpec = request::typed(json!({
                "from": {"dataset": "parts", "as": input.spec.alias},
                "where": format!("({condition}) IS NOT TRUE"),
                "params": input.query.params,
                "select": ["_row"],
                "output": {"header": false},
            }))?;
            let mut numbers = Vec::new();
            // A condition that reads other columns cannot be bound, and is left to the job, as one that fails is.
            let ran = engine::bind(&ruled_out, &table)
                .and_then(|plan| engine.run(&plan, MEMORY_BYTES, control, Targets::file(&mut numbers, u64::MAX)));
            control.stop().check()?;
            if ran.is_ok() {
                for number in String::from_utf8_lossy(&numbers).lines() {
                    is_wanted[number.parse::<usize>().map_err(Error::internal)? - 1] = false;
                }
            }
        }
        is_wanted[0] |= !is_wanted.contains(&true);
        let mut is_wanted = is_wanted.into_iter();
        parts.retain(|_| is_wanted.next() == Some(true));
        Ok(())
    }
}
