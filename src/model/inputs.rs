//! What a job reads, told from its body alone.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::value::RawValue;

use super::connection::Location;
use super::params::pointer_step;
use super::spec::{FromSpec, InputSpec, JobSpec, Naming};
use super::sql::{self, Sql, TableName};
use super::{Code, Error, Result, limits};

/// Where an input's rows come from.
pub enum Origin<'a> {
    Dataset(&'a str),
    Query(&'a JobSpec),
    Union(&'a [String]),
    Rows(&'a Arc<RawValue>),
    Connection(&'a str),
}

/// An input that is no query.
pub struct StoredInput {
    pub source: InputSource,
    pub pointer: String,
}

pub enum InputSource {
    Datasets {
        /// Names and ids. In a union, `*` in one stands for any text.
        references: Vec<String>,
        is_union: bool,
        if_match: Option<String>,
    },
    /// A dataset or a file that SQL names.
    Table(TableName),
    Rows(Arc<RawValue>),
    Connection(Box<ConnectionInput>),
}

#[derive(Clone)]
pub struct ConnectionInput {
    pub name: String,
    pub location: Location,
    pub spec: InputSpec,
    /// The job or the query that it is an input of, and its position there.
    pub query: JobSpec,
    pub position: usize,
}

fn view_names(view: Option<&String>, query: Option<&JobSpec>) -> Vec<String> {
    let inner = query.into_iter().flat_map(JobSpec::view_names);
    view.cloned().into_iter().chain(inner).collect()
}

impl InputSpec {
    fn of_dataset(reference: &str) -> Self {
        Self {
            dataset: Some(reference.into()),
            ..Self::default()
        }
    }

    /// The view that it is, or those that its query names.
    pub fn view_names(&self) -> Vec<String> {
        view_names(self.view.as_ref(), self.query.as_deref())
    }

    pub fn origin(&self, pointer: &str) -> Result<Origin<'_>> {
        const SOURCES: &str = "dataset, query, view, union, rows and connection";
        let invalid =
            |field: &str, detail: String| Err(Code::InvalidJob.because(detail).at(format!("{pointer}{field}")));
        if self.view.is_some() {
            return invalid("/view", "Only a server has views. Give the view's job as query.".into());
        }
        let origins = [
            self.dataset.as_deref().map(Origin::Dataset),
            self.query.as_deref().map(Origin::Query),
            self.union.as_deref().map(Origin::Union),
            self.rows.as_ref().map(Origin::Rows),
            self.connection.as_deref().map(Origin::Connection),
        ];
        let mut given = origins.into_iter().flatten();
        let Some(origin) = given.next() else {
            return Err(Code::InvalidRequest
                .because(format!("This input names no rows. Give it one of {SOURCES}."))
                .at(pointer));
        };
        let companions = [
            (
                "source_column",
                self.source_column.is_some(),
                "union",
                self.union.is_some(),
            ),
            ("new_columns", self.new_columns.is_some(), "union", self.union.is_some()),
            ("if_match", self.if_match.is_some(), "dataset", self.dataset.is_some()),
            ("params", self.params.is_some(), "view", false),
            ("table", self.table.is_some(), "connection", self.connection.is_some()),
            ("path", self.path.is_some(), "connection", self.connection.is_some()),
            ("read", self.read.is_some(), "path", self.path.is_some()),
        ];
        if let Some((field, _, needed, _)) = companions
            .iter()
            .find(|(_, is_given, _, has_needed)| *is_given && !has_needed)
        {
            return invalid(
                &format!("/{field}"),
                format!("{field} goes with {needed}. Put it beside that, or leave it out."),
            );
        }
        match origin {
            _ if given.next().is_some() => invalid("", format!("An input has one of {SOURCES}. Leave the others out.")),
            Origin::Union([]) => invalid("/union", "union is empty. Name a dataset.".into()),
            origin => Ok(origin),
        }
    }
}

impl JobSpec {
    /// Each table that its SQL reads, under the name that it has there. SQL that cannot be parsed reads none.
    fn sql_inputs(&self, sql: &Sql, pointer: &str) -> Vec<(InputSpec, String)> {
        let mut found = IndexMap::new();
        for table in sql.statement().into_iter().flat_map(|statement| &statement.tables) {
            let is_alike = |(name, _): &(&String, _)| sql::is_name_of(table, name);
            let given = (self.inputs.get_key_value(&table.value)).or_else(|| self.inputs.iter().find(is_alike));
            let (name, input, at) = match given {
                Some((name, input)) => (name, input.clone(), format!("{pointer}/inputs/{}", pointer_step(name))),
                None => (
                    &table.value,
                    InputSpec::of_dataset(&table.value),
                    format!("{pointer}/sql"),
                ),
            };
            let alias = Some(name.clone());
            found.entry(name).or_insert((InputSpec { alias, ..input }, at));
        }
        found.into_values().collect()
    }

    /// `from` and the input of each join, or the tables of `sql`, with the pointers to them. `pointer` is that of the
    /// job itself.
    pub fn inputs(&self, pointer: &str) -> Vec<(InputSpec, String)> {
        let first = match (&self.sql, &self.from) {
            (Some(sql), _) => return self.sql_inputs(sql, pointer),
            (None, None) => return Vec::new(),
            (None, Some(FromSpec::Name(dataset))) => InputSpec::of_dataset(dataset),
            (None, Some(FromSpec::Full(input))) => input.clone(),
        };
        let joined = self.joins.iter().enumerate().map(|(position, join)| {
            let input = InputSpec {
                dataset: join.dataset.clone(),
                query: join.query.clone(),
                view: join.view.clone(),
                params: join.params.clone(),
                union: join.union.clone(),
                new_columns: join.new_columns,
                rows: join.rows.clone(),
                connection: join.connection.clone(),
                table: join.table.clone(),
                path: join.path.clone(),
                read: join.read.clone(),
                source_column: join.source_column.clone(),
                unnest: join.unnest.clone(),
                alias: join.alias.clone(),
                filter: join.filter.clone(),
                if_match: join.if_match.clone(),
            };
            (input, format!("{pointer}/joins/{position}"))
        });
        std::iter::once((first, format!("{pointer}/from")))
            .chain(joined)
            .collect()
    }

    /// Replaces the one of [`Self::inputs`] at `position`. In SQL, that is the one with its alias.
    pub fn set_input(&mut self, position: usize, mut input: InputSpec) {
        if self.sql.is_some() {
            self.inputs.insert(input.alias.take().unwrap_or_default(), input);
        } else if position == 0 {
            self.from = Some(FromSpec::Full(input));
        } else {
            let join = &mut self.joins[position - 1];
            InputSpec {
                dataset: join.dataset,
                query: join.query,
                view: join.view,
                params: join.params,
                union: join.union,
                new_columns: join.new_columns,
                rows: join.rows,
                connection: join.connection,
                table: join.table,
                path: join.path,
                read: join.read,
                source_column: join.source_column,
                unnest: join.unnest,
                alias: join.alias,
                filter: join.filter,
                if_match: join.if_match,
            } = input;
        }
    }

    /// The views that it and its queries name. This parses no SQL.
    pub fn view_names(&self) -> Vec<String> {
        let mut names = match &self.from {
            Some(FromSpec::Full(input)) => input.view_names(),
            _ => Vec::new(),
        };
        names.extend(self.inputs.values().flat_map(InputSpec::view_names));
        names.extend((self.joins.iter()).flat_map(|join| view_names(join.view.as_ref(), join.query.as_deref())));
        names
    }

    /// Its inputs that are no queries, and those of its queries, in the order in which they are written.
    pub fn stored_inputs(&self) -> Result<Vec<StoredInput>> {
        let mut found = Vec::new();
        self.find_stored_inputs("", 0, &mut found)?;
        Ok(found)
    }

    pub fn check_names_rows(&self, pointer: &str) -> Result<()> {
        if self.from.is_some() || self.sql.is_some() {
            return Ok(());
        }
        Err(Code::InvalidRequest
            .because("This job names no rows. Give it from, or sql.")
            .at(pointer))
    }

    /// Refuses a job that is not either SQL, or `from` with its clauses.
    fn check_form(&self, pointer: &str) -> Result<()> {
        let invalid =
            |field: &str, detail: String| Err(Code::InvalidJob.because(detail).at(format!("{pointer}/{field}")));
        self.check_names_rows(pointer)?;
        let Some(sql) = &self.sql else {
            return match self.inputs.is_empty() {
                true => Ok(()),
                false => invalid(
                    "inputs",
                    "inputs goes with sql. Put each input in from or in joins.".into(),
                ),
            };
        };
        let clauses = [
            ("from", self.from.is_some()),
            ("joins", !self.joins.is_empty()),
            ("where", self.filter.is_some()),
            ("group_by", self.group_by.is_some()),
            ("select", self.select.is_some()),
            ("having", self.having.is_some()),
            ("distinct", self.distinct),
            ("order_by", !self.order_by.is_empty()),
            ("distinct_on", !self.distinct_on.is_empty()),
            ("limit", self.limit.is_some()),
            ("offset", self.offset.is_some()),
        ];
        if let Some((field, _)) = clauses.into_iter().find(|(_, is_given)| *is_given) {
            return invalid(
                field,
                format!("sql takes the place of {field}. Say it in the SQL, or leave sql out."),
            );
        }
        if self.naming != Naming::default() {
            return invalid(
                "naming",
                "SQL names its own columns. Write AS, and leave naming out.".into(),
            );
        }
        if let Some((name, _)) = self.inputs.iter().find(|(_, input)| input.alias.is_some()) {
            let field = format!("inputs/{}/as", pointer_step(name));
            return invalid(&field, "This input has its name in inputs. Leave \"as\" out.".into());
        }
        self.check_tables(sql)
            .map_err(|error| error.at(format!("{pointer}/sql")))
    }

    fn check_tables(&self, sql: &Sql) -> Result<()> {
        let tables = &sql.statement()?.tables;
        if let Some(table) = tables.get_index(limits::INPUTS) {
            return Err(too_many_inputs().in_sql(table.span.start));
        }
        for table in tables {
            sql::find_table(table, self.inputs.keys().map(String::as_str))?;
        }
        Ok(())
    }

    /// By their text: the names in its SQL that are none of `inputs`.
    fn table_names(&self) -> HashMap<&str, TableName> {
        let Some(Ok(statement)) = self.sql.as_ref().map(Sql::statement) else {
            return HashMap::new();
        };
        let own_names: Arc<[String]> = self.inputs.keys().chain(&statement.with_names).cloned().collect();
        let mut found = HashMap::new();
        for table in &statement.tables {
            let text = table.value.as_str();
            // Mentions with one text are one input, so the one in quotes says whether letter case counts.
            let counts = table.quote_style == Some('"') || !found.contains_key(text);
            if counts && !self.inputs.contains_key(text) {
                let name = TableName {
                    written: table.clone(),
                    own_names: own_names.clone(),
                };
                found.insert(text, name);
            }
        }
        found
    }

    fn find_stored_inputs(&self, pointer: &str, depth: usize, found: &mut Vec<StoredInput>) -> Result<()> {
        if depth > limits::QUERY_NESTING {
            return Err(queries_too_deep().at(pointer));
        }
        self.check_form(pointer)?;
        let field = if self.sql.is_some() { "sql" } else { "joins" };
        let too_many = || too_many_inputs().at(format!("{pointer}/{field}"));
        let mut table_names = self.table_names();
        for (position, (input, pointer)) in self.inputs(pointer).into_iter().enumerate() {
            let datasets = |references, is_union| InputSource::Datasets {
                references,
                is_union,
                if_match: input.if_match.clone(),
            };
            let source = match input.origin(&pointer)? {
                Origin::Dataset(reference) => match input.alias.as_deref().and_then(|name| table_names.remove(name)) {
                    Some(name) => InputSource::Table(name),
                    None => datasets(vec![reference.to_owned()], false),
                },
                Origin::Union(references) => datasets(references.to_vec(), true),
                Origin::Rows(rows) => InputSource::Rows(rows.clone()),
                Origin::Connection(name) => InputSource::Connection(Box::new(ConnectionInput {
                    name: name.into(),
                    location: Location::of(input.table.as_deref(), input.path.as_deref(), &pointer)?,
                    spec: input.clone(),
                    query: self.clone(),
                    position,
                })),
                Origin::Query(query) => {
                    query.find_stored_inputs(&format!("{pointer}/query"), depth + 1, found)?;
                    continue;
                }
            };
            if found.len() == limits::INPUTS {
                return Err(too_many());
            }
            found.push(StoredInput { source, pointer });
        }
        Ok(())
    }
}

pub(super) fn queries_too_deep() -> Error {
    Code::TooLarge.because("Queries are nested more than 16 deep. Store an inner one first, with save_as.")
}

pub fn too_many_inputs() -> Error {
    let detail = "A job has at most 64 inputs, with those of its queries. Join some first, with save_as.";
    Code::TooLarge.because(detail)
}

impl StoredInput {
    pub fn may_read(&self, name: &str) -> bool {
        match &self.source {
            InputSource::Datasets {
                references, is_union, ..
            } => references
                .iter()
                .any(|reference| reference == name || *is_union && fits_pattern(reference, name)),
            InputSource::Table(table) => sql::is_name_of(&table.written, name),
            InputSource::Rows(_) | InputSource::Connection(_) => false,
        }
    }
}

/// Whether `name` is `pattern` with some text in the place of each `*`.
pub fn fits_pattern(pattern: &str, name: &str) -> bool {
    let mut pieces = pattern.split('*');
    let after_first = name.strip_prefix(pieces.next().unwrap_or_default());
    let Some(last) = pieces.next_back() else {
        return after_first == Some("");
    };
    let between = after_first.and_then(|rest| rest.strip_suffix(last));
    between.is_some_and(|rest| {
        pieces
            .try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1))
            .is_some()
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_star_stands_for_any_text(pattern in "[ab*]{0,6}", name in "[ab]{0,6}") {
            let expression = regex::Regex::new(&format!("^{}$", pattern.replace('*', ".*"))).unwrap();
            prop_assert_eq!(fits_pattern(&pattern, &name), expression.is_match(&name));
        }
    }
}
