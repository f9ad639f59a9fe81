//! What a job needs of a table that is not read yet: which columns, and which rows.

use std::sync::Arc;

use arrow::datatypes::DataType;

use super::query::Binder;
use super::scope::{ROW_NUMBER, References, Scope};
use crate::expression;
use crate::model::dataset::{Snapshot, Table};
use crate::model::expr::{Expr, ExprKind, Named};
use crate::model::inputs::{ConnectionInput, InputSource, StoredInput};
use crate::model::operator::Operator;
use crate::model::params::Params;
use crate::model::projection::Projection;
use crate::model::spec::JobSpec;
use crate::model::sql::{self, dialect::Postgres};
use crate::model::{Column, Type};

/// The one column of a table whose columns are not known. It is used where all of them would be.
const EVERY_COLUMN: &str = "\0*";

/// Binds the job to tables that have any column that is asked for. Gives the names that it refers to, and for each
/// stored input whether it also uses columns without naming them. Nothing where it cannot be bound so.
fn references(spec: &JobSpec, inputs: &[StoredInput]) -> Option<(Projection, Vec<bool>)> {
    if let Some(sql) = &spec.sql {
        let statement = sql.statement().ok()?;
        let mut words = statement.words.clone();
        for (input, _) in spec.inputs("") {
            // It may pass on all columns, for the SQL to name.
            if input.query.is_some() {
                return None;
            }
            if let Some(filter) = &input.filter {
                words.extend(sql::words(&Postgres::new(0).tokens(filter).ok()?));
            }
        }
        let are_whole = vec![statement.uses_unnamed_columns; inputs.len()];
        return Some((Projection::of(words.iter()), are_whole));
    }
    let every_column = Column {
        name: EVERY_COLUMN.into(),
        ty: Type::native(DataType::Null),
    };
    let open_table = |input: &StoredInput| {
        // A dataset's name is its input's alias.
        let name = match &input.source {
            InputSource::Datasets { references, .. } => references.first().cloned(),
            _ => None,
        };
        Snapshot::of_table(name, Table::without_rows(vec![every_column.clone()]))
    };
    let tables = Vec::from_iter(inputs.iter().map(open_table));
    let names = References::default();
    let query = Binder::open(&tables, Arc::clone(&names)).job(spec).ok()?;
    let joins = query.rows.joins();
    let changes = joins.iter().filter_map(|joined| joined.join.changes.as_ref());
    let used = Vec::from_iter(query.select.iter().map(|named| &named.expr).chain(changes));
    // Columns of one name become one, whichever of them a later name stands for.
    let merges_namesakes = spec.joins.iter().any(|join| join.overlap != Default::default());
    let is_whole = |input: usize| {
        let every_column = ExprKind::Column { input, column: 0 };
        merges_namesakes
            || used
                .iter()
                .flat_map(|expr| expr.nodes())
                .any(|node| node.kind == every_column)
    };
    let names = names.lock();
    // It was taken for a column's name, but may stand for an input whose alias only the real table gives.
    if names.iter().any(|name| name.ends_with(".*")) {
        return None;
    }
    Some((Projection::of(names.iter()), (0..inputs.len()).map(is_whole).collect()))
}

/// The columns that a job needs of the stored inputs for which `is_meant` holds. Nothing where it may need all.
pub fn projection(spec: &JobSpec, is_meant: impl Fn(&StoredInput) -> bool) -> Option<Projection> {
    let inputs = spec.stored_inputs().ok()?;
    // An inner query may pass on all columns, for the outer one to name.
    if spec
        .inputs("")
        .iter()
        .any(|(input, _)| input.query.is_some() || input.unnest.is_some())
    {
        return None;
    }
    let (projection, are_whole) = references(spec, &inputs)?;
    let mut meant = inputs.iter().zip(are_whole).filter(|(input, _)| is_meant(input));
    meant.all(|(_, is_whole)| !is_whole).then_some(projection)
}

/// Whether the job may use `_row`, which would not count the rows that are not read.
fn may_number_rows(job: &JobSpec) -> bool {
    let named = job.stored_inputs().ok().and_then(|inputs| references(job, &inputs));
    named.is_none_or(|(names, _)| names.has(ROW_NUMBER))
}

/// The conditions on these of an input's columns, as those of the input 0, that each row passes which the job needs.
pub fn filters(input: &ConnectionInput, columns: &[Column]) -> Vec<Expr> {
    let job = &input.query;
    if may_number_rows(job) {
        return Vec::new();
    }
    let Ok(params) = Params::default().with(&job.params, "") else {
        return Vec::new();
    };
    let alias = input.spec.alias.as_deref().unwrap_or("t1");
    let scope = Scope::of_input(0, alias, Named::all_of(0, columns), None, params);
    let of_job = job.filter.as_ref().filter(|_| job.joins.is_empty());
    let conditions = input.spec.filter.iter().chain(of_job);
    conditions
        .flat_map(|sql| expression::bind_conjuncts(sql, "", &scope))
        .filter(|condition| !condition.calls(Operator::is_window))
        .collect()
}
