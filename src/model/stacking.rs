//! Adds the rows of one table to another, in an append or a union. Their columns meet by name.

use std::collections::{HashMap, HashSet};

use super::dataset::Table;
use super::error::quoted;
use super::{Code, Column, Kind, NewColumns, Result, Type, Warning, WarningCode, limits, names};

/// The positions of one table's columns, by their [loose names](names::loosely). It is kept from one part of a union
/// to the next, so that a narrow part costs little however wide the table is.
#[derive(Default)]
pub struct ColumnIndex {
    positions: HashMap<String, Vec<usize>>,
    width: usize,
}

impl ColumnIndex {
    /// Takes in the columns that the table has gained.
    fn update(&mut self, table: &Table) {
        for (position, column) in table.columns.iter().enumerate().skip(self.width) {
            self.positions
                .entry(names::loosely(&column.name))
                .or_default()
                .push(position);
        }
        self.width = table.columns.len();
    }

    fn namesakes(&self, name: &str) -> Vec<usize> {
        self.positions.get(&names::loosely(name)).cloned().unwrap_or_default()
    }
}

impl Table {
    pub fn add(&mut self, more: Self, new_columns: NewColumns) -> Result<Vec<Warning>> {
        let warnings = match new_columns {
            NewColumns::Fail => self.append(more)?,
            NewColumns::Allow => self.stack(more, &mut ColumnIndex::default())?,
        };
        if self.columns.len() > limits::COLUMNS {
            let detail = "With the new columns the dataset would have more than 10,000. Add fewer, or save the rows \
                          as another dataset.";
            return Err(Code::TooLarge.because(detail));
        }
        Ok(warnings)
    }

    /// Adds the rows of a table with the same columns, in any order, widening types where nothing is lost.
    pub fn append(&mut self, more: Self) -> Result<Vec<Warning>> {
        let positions = self.positions_in(&more)?;
        self.add_rows(more, positions.into_iter().map(Some))
    }

    /// As [`Self::append`], where either may have columns that the other lacks.
    pub fn stack(&mut self, more: Self, index: &mut ColumnIndex) -> Result<Vec<Warning>> {
        index.update(self);
        let mut positions = vec![None; self.columns.len()];
        // Exact names meet first.
        let mut unmet = Vec::new();
        for (position, column) in more.columns.iter().enumerate() {
            let namesakes = index.namesakes(&column.name);
            match namesakes
                .iter()
                .copied()
                .find(|own| self.columns[*own].name == column.name)
            {
                Some(own) => positions[own] = Some(position),
                None => unmet.push((position, namesakes)),
            }
        }
        for (position, namesakes) in unmet {
            match namesakes.into_iter().find(|own| positions[*own].is_none()) {
                Some(own) => positions[own] = Some(position),
                None => {
                    self.columns.push(more.columns[position].clone());
                    positions.push(Some(position));
                }
            }
        }
        self.add_rows(more, positions.into_iter())
    }

    /// `positions` says for each of its columns where `more` has that.
    fn add_rows(&mut self, more: Self, positions: impl Iterator<Item = Option<usize>>) -> Result<Vec<Warning>> {
        let mut warnings = Vec::new();
        let mut new_names = HashMap::new();
        for (column, position) in self.columns.iter_mut().zip(positions) {
            let Some(position) = position else {
                // Nulls widen nothing, but the column's own convention may settle its doubt.
                if column.ty.rivalry().is_some() {
                    let nulls = Type {
                        empty: true,
                        ..column.ty.clone()
                    };
                    column.ty = appended_type(column, &nulls)?;
                }
                continue;
            };
            let added = &more.columns[position];
            let wider = appended_type(column, &added.ty)?;
            if wider.kind() != column.ty.kind() && !column.ty.empty && column.ty.rivalry().is_none() {
                let from = names::word(column.ty.kind());
                let to = names::word(wider.kind());
                let message = format!(
                    "{} was {from} and is now {to}, to hold the new rows.",
                    quoted(&column.name)
                );
                warnings.push(WarningCode::TypeWidened.because(message).in_column(&column.name));
            }
            column.ty = wider;
            if added.name != column.name {
                new_names.insert(added.name.as_str(), column.name.clone());
            }
        }
        for mut segment in more.segments.into_iter().filter(|segment| segment.rows > 0) {
            for column in &mut segment.columns {
                if let Some(name) = new_names.get(column.name.as_str()) {
                    column.name.clone_from(name);
                }
            }
            self.segments.push(segment);
        }
        Ok(warnings)
    }

    /// Each name is found as [`names::find`] would find it.
    fn positions_in(&self, other: &Self) -> Result<Vec<usize>> {
        let exact: HashMap<&str, usize> = other.names().zip(0..).collect();
        // Nothing where several differ only in letter case.
        let mut caseless = HashMap::<String, Option<usize>>::new();
        for (position, name) in other.names().enumerate() {
            caseless
                .entry(name.to_lowercase())
                .and_modify(|only| *only = None)
                .or_insert(Some(position));
        }
        let found: Vec<usize> = self
            .names()
            .filter_map(|name| {
                exact
                    .get(name)
                    .copied()
                    .or_else(|| *caseless.get(&name.to_lowercase())?)
            })
            .collect();
        let distinct = found.iter().collect::<HashSet<_>>().len();
        if distinct == self.columns.len() && distinct == other.columns.len() {
            return Ok(found);
        }
        Err(Code::SchemaMismatch.because(format!(
            "The dataset has the columns {}, but the new rows have {}. Give them the same names, in any order, \
             or set new_columns to allow.",
            names::list(self.names()),
            names::list(other.names())
        )))
    }
}

fn appended_type(column: &Column, added: &Type) -> Result<Type> {
    let inferred = |ty: &Type| ty.spelled && !ty.declared;
    // Each part settles a doubt of the other.
    let column = &Column {
        name: column.name.clone(),
        ty: (column.ty.settled_by(added.convention.as_ref())).unwrap_or_else(|| column.ty.clone()),
    };
    let settled = added.settled_by(column.ty.convention.as_ref());
    let added = settled.as_ref().unwrap_or(added);
    let becomes_text = if column.ty.kind() == Kind::Text {
        inferred(added)
    } else {
        inferred(&column.ty)
    };
    column
        .ty
        .widen(added)
        .or_else(|| becomes_text.then(|| column.ty.mixed_with(added)))
        .ok_or_else(|| {
            Code::SchemaMismatch.because(format!(
                "{} is {} in the dataset and {} in the new rows, and no type holds both without loss. \
             Convert the new rows first, or replace the dataset.",
                quoted(&column.name),
                names::word(column.ty.kind()),
                names::word(added.kind())
            ))
        })
}
