//! The columns that a `FROM` gives names to.

use std::sync::Arc;

use sqlparser::ast::{Ident, TableAlias};

use super::statement::invalid;
use crate::binder::input::BoundInput;
use crate::binder::scope::ROW_NUMBER;
use crate::model::error::{counted, quoted};
use crate::model::expr::{Expr, Named};
use crate::model::plan::Relation;
use crate::model::sql::{WHOLE_ROW, is_name_of};
use crate::model::{Code, Error, Result, limits, names};

#[derive(Clone, Default)]
pub struct Scope {
    pub tables: Vec<Table>,
    /// What `*` gives, and what a name without a table is sought among. A column without a name has an empty one.
    pub columns: Vec<Named>,
}

#[derive(Clone)]
pub struct Table {
    /// Empty for a subquery without an alias.
    pub name: String,
    pub input: BoundInput,
    /// After an `unnest`, its input has other rows than its own.
    pub has_row_numbers: bool,
    /// It has the values of a function, so its own name stands for its one column too.
    pub is_scalar: bool,
}

/// A `FROM`, or a part of one.
#[derive(Clone)]
pub struct Source {
    pub rows: Arc<Relation>,
    pub scope: Scope,
}

impl Source {
    pub fn single_row() -> Self {
        Self {
            rows: Arc::new(Relation::SingleRow),
            scope: Scope::default(),
        }
    }

    /// One table, under its alias where it has one.
    pub fn of_table(name: &str, alias: Option<&TableAlias>, mut input: BoundInput) -> Result<Self> {
        if let Some(alias) = alias {
            rename(&mut input.columns, alias)?;
        }
        let (rows, columns) = (input.rows.clone(), input.columns.clone());
        let name = alias.map_or(name, |alias| alias.name.value.as_str()).into();
        let tables = vec![Table {
            name,
            input,
            has_row_numbers: true,
            is_scalar: false,
        }];
        Ok(Self {
            rows,
            scope: Scope { tables, columns },
        })
    }
}

/// Gives the first columns the names that follow an alias.
pub fn rename(columns: &mut [Named], alias: &TableAlias) -> Result<()> {
    let refusal = |detail: String| Err(invalid(detail, alias.name.span.start));
    if alias.columns.len() > columns.len() {
        let own = counted(columns.len() as u64, ["column", "columns"]);
        return refusal(format!(
            "{} has {own}, and {} names are given.",
            alias.name,
            alias.columns.len()
        ));
    }
    if alias.at.is_some() || alias.columns.iter().any(|column| column.data_type.is_some()) {
        return refusal("An alias takes only the names of columns. Give them their types with CAST.".into());
    }
    for (column, given) in columns.iter_mut().zip(&alias.columns) {
        column.name.clone_from(&given.name.value);
    }
    Ok(())
}

/// The positions of the columns that a name may mean. Where it is spelled as one is, and PostgreSQL would not fold it
/// to another, that is meant.
pub fn positions(name: &Ident, columns: &[Named]) -> Vec<usize> {
    let is_meant = |position: &usize| match columns[*position].name.as_str() {
        "" => ["column", "column_"]
            .iter()
            .any(|word| is_name_of(name, &format!("{word}{}", position + 1))),
        own => is_name_of(name, own),
    };
    let alike = Vec::from_iter((0..columns.len()).filter(is_meant));
    let exact = Vec::from_iter(
        alike
            .iter()
            .copied()
            .filter(|position| columns[*position].name == name.value),
    );
    match !exact.is_empty() && name.value == name.value.to_lowercase() {
        true => exact,
        false => alike,
    }
}

/// Fails where a name means several columns that are not the same.
pub fn find(name: &Ident, columns: &[Named], way_out: impl FnOnce() -> String) -> Result<Option<Named>> {
    let found = Vec::from_iter(positions(name, columns).into_iter().map(|position| &columns[position]));
    if found.iter().any(|other| other.expr != found[0].expr) {
        let detail = format!(
            "{} could be any of {} columns. {}",
            quoted(&name.value),
            found.len(),
            way_out()
        );
        return Err(Code::AmbiguousColumn.because(detail).in_sql(name.span.start));
    }
    Ok(found.first().map(|named| Named::clone(named)))
}

pub fn spell_exactly() -> String {
    "Spell it exactly, in double quotes, or give each a name of its own.".into()
}

impl Table {
    pub fn column(&self, name: &Ident) -> Result<Option<Named>> {
        let row_number = || Named {
            name: ROW_NUMBER.into(),
            expr: Expr::row_number(self.input.number),
        };
        // The row's number is null just where an outer join has no row of this table.
        if name.value == WHOLE_ROW && name.quote_style.is_none() {
            let detail = "Beside unnest, a table's rows are not counted by t.*. Write count(*), or count a column.";
            return match self.has_row_numbers {
                true => Ok(Some(row_number())),
                false => Err(invalid(detail, name.span.start)),
            };
        }
        let found = find(name, &self.input.columns, spell_exactly)?;
        Ok(found.or_else(|| (name.value == ROW_NUMBER && self.has_row_numbers).then(row_number)))
    }

    /// For a job's `rows`: a field that all of them lack is null.
    pub fn lacking_field(&self, name: &Ident) -> Option<Named> {
        Some(Named {
            name: name.value.clone(),
            expr: self.input.lacking.as_ref()?.field(&name.value),
        })
    }
}

impl Scope {
    pub fn table(&self, name: &Ident) -> Option<&Table> {
        let exact = self.tables.iter().find(|table| table.name == name.value);
        exact.or_else(|| self.tables.iter().find(|table| is_name_of(name, &table.name)))
    }

    /// For a name without a table.
    pub fn column(&self, name: &Ident) -> Result<Option<Named>> {
        let way_out = || {
            let has_it = |table: &&Table| !positions(name, &table.input.columns).is_empty();
            let having = self.tables.iter().filter(has_it);
            match &Vec::from_iter(having.map(|table| format!("{}.{name}", table.name)))[..] {
                [] | [_] => spell_exactly(),
                several => format!("Write {}.", several.join(" or ")),
            }
        };
        match (find(name, &self.columns, way_out)?, &self.tables[..]) {
            (None, [only]) => only.column(name),
            (found, _) => Ok(found),
        }
    }

    /// The value that a function in `FROM` gives, by the name of its table.
    pub fn scalar(&self, name: &Ident) -> Option<Named> {
        let table = self.table(name).filter(|table| table.is_scalar)?;
        Some(Named {
            name: table.name.clone(),
            expr: table.input.columns[0].expr.clone(),
        })
    }

    /// A job's `rows` that are empty have any column.
    pub fn lacking_field(&self, name: &Ident) -> Option<Named> {
        let is_empty = |table: &&Table| table.input.lacking.as_ref().is_some_and(|lacking| !lacking.has_rows);
        self.tables.iter().find(is_empty)?.lacking_field(name)
    }

    /// What messages and the report call it.
    pub fn name(&self) -> String {
        let names = self.tables.iter().map(|table| match table.name.as_str() {
            "" => "a subquery",
            name => name,
        });
        Vec::from_iter(names).join(" + ")
    }

    /// Its own tables and columns, and then those of another.
    pub fn beside(&self, right: &Self) -> Result<Self> {
        let is_taken = |added: &&Table| !added.name.is_empty() && self.tables.iter().any(|own| own.name == added.name);
        if let Some(Table { name, .. }) = right.tables.iter().find(is_taken) {
            let detail = format!("Two tables are called {}. Give one an alias, with AS.", quoted(name));
            return Err(Code::InvalidExpression.because(detail));
        }
        Ok(Self {
            tables: [&self.tables[..], &right.tables[..]].concat(),
            columns: [&self.columns[..], &right.columns[..]].concat(),
        })
    }
}

pub fn unknown_column<'a>(name: &Ident, place: &str, known: impl IntoIterator<Item = &'a Named>) -> Error {
    let known = known.into_iter().map(|named| named.name.as_str());
    let mut detail = match place {
        _ if name.value.eq_ignore_ascii_case("grouping__id") => {
            "For Hive's grouping__id, write grouping(…) of the keys of GROUP BY.".to_owned()
        }
        "" => format!("There is no column {}, since there is no FROM.", quoted(&name.value)),
        _ => {
            let hint = names::suggest(&name.value, known.filter(|name| !name.is_empty()));
            format!("There is no column {} in {place}. {hint}", quoted(&name.value))
        }
    };
    if name.quote_style == Some('"') {
        detail += " If it is text, put it in single quotes.";
    }
    Code::UnknownColumn.because(detail).in_sql(name.span.start)
}

pub fn check_width(columns: usize) -> Result<()> {
    if columns > limits::COLUMNS {
        return Err(Code::TooLarge.because("A query would have more than 10,000 columns. Select fewer."));
    }
    Ok(())
}
