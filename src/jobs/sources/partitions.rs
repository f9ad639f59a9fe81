//! The values that a folder's parts have in their `name=value` paths, and which parts can pass a filter.

use std::collections::BTreeSet;

use arrow::array::{ArrayRef, AsArray};

use crate::connections::Entry;
use crate::expression::{Argument, Compiled};
use crate::formats::infer::{self, ColumnRule, FileKind, Profile};
use crate::formats::lines::{self, Grid};
use crate::formats::read::{FolderColumn, folder_columns};
use crate::formats::value::parse;
use crate::model::expr::{Expr, ExprKind};
use crate::model::read_options::ReadOptions;
use crate::model::{Column, Error, Result};
use crate::runtime::stop::Stop;

/// The columns of a folder's parts that their paths give, as a table with a row for each part.
pub struct Partitions {
    /// With the types that they have over all parts. One whose values would be spelled anew is left out.
    pub columns: Vec<Column>,
    block: Vec<u8>,
}

impl Partitions {
    /// Nothing unless all parts lie in folders of the same names.
    pub fn of(folder: &str, parts: &[Entry], options: &ReadOptions) -> Option<Self> {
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
        };
        let mut positions = Vec::new();
        for (position, name) in all_names.iter().enumerate() {
            let rule = ColumnRule::new(name, &all_names, options, FileKind::Commas);
            let mut profile = Profile::default();
            let values = || rows.iter().filter_map(|row| row[position].value.as_ref());
            values().for_each(|value| profile.see(&rule, value.as_bytes(), false, 1));
            if let Ok(inferred) = infer::infer_type(&rule, &profile)
                && !inferred.rewrites()
                && !inferred.is_unproven_float
            {
                partitions.columns.push(Column {
                    name: name.clone(),
                    ty: inferred.ty,
                });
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

    /// Whether a filter, which is bound to `columns`, reads one that has any of these names.
    pub fn is_on_any(&self, filter: &Expr, names: &BTreeSet<String>) -> bool {
        filter.nodes().any(|node| match node.kind {
            ExprKind::Column { column, .. } => names.contains(&self.columns[column].name),
            _ => false,
        })
    }

    /// Keeps, of all parts, those in which a row may pass the filters, and at least one, which has the columns.
    pub fn prune<'a>(
        &self,
        parts: &mut Vec<Entry>,
        filters: impl Iterator<Item = &'a Expr>,
        stop: &Stop,
    ) -> Result<()> {
        let grid = Grid::new(&self.block, parts.len())?;
        let mut is_wanted = vec![true; parts.len()];
        for filter in filters {
            // A condition that fails is left to the job.
            let truths = self.evaluate(filter, &grid, stop).ok();
            stop.check()?;
            if let Some(truths) = truths.as_ref().and_then(|truths| truths.as_boolean_opt()) {
                is_wanted
                    .iter_mut()
                    .zip(truths)
                    .for_each(|(is_wanted, truth)| *is_wanted &= truth == Some(true));
            }
        }
        is_wanted[0] |= !is_wanted.contains(&true);
        let mut is_wanted = is_wanted.into_iter();
        parts.retain(|_| is_wanted.next() == Some(true));
        Ok(())
    }

    fn evaluate(&self, expr: &Expr, grid: &Grid, stop: &Stop) -> Result<ArrayRef> {
        match &expr.kind {
            ExprKind::Column { column, .. } => parse::column(grid, *column, &expr.ty.data),
            ExprKind::Expression(expression) => {
                let compiled = Compiled::new(expression, stop)?;
                let arguments = compiled.arguments().map(|argument| match argument {
                    Argument::Expr(column) => self.evaluate(column, grid, stop),
                    Argument::State(_) => Err(Error::internal("a filter has an aggregate")),
                });
                compiled.values(&arguments.collect::<Result<Vec<_>>>()?, grid.rows())
            }
            _ => Err(Error::internal("a filter reads more than columns")),
        }
    }
}
