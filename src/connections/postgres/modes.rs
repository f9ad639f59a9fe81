//! What each mode does to a table before the rows are written. Only `recreate` changes a table that exists.

use arrow::datatypes::DataType;

use super::session::Session;
use super::table::{Relation, RelationKind, TableName, identifier};
use crate::model::connection::SendMode;
use crate::model::{Code, Column, Error, Kind, Result, Type};

const FIND_CHILD: &str = "SELECT inhrelid::regclass::text FROM pg_inherits WHERE inhparent = $1::regclass LIMIT 1";
const FIND_PARENT: &str = "SELECT inhparent::regclass::text FROM pg_inherits WHERE inhrelid = $1::regclass LIMIT 1";

/// A table whose foreign key would delete or change rows that are not replaced. Such keys pass row security.
const FIND_CASCADE: &str = "WITH parts AS (
        SELECT relid::oid FROM pg_partition_tree($1::regclass) UNION SELECT $1::regclass::oid)
    SELECT conrelid::regclass::text FROM pg_constraint
    WHERE contype = 'f' AND confdeltype IN ('c', 'n', 'd') AND confrelid IN (TABLE parts)
        AND (conrelid NOT IN (TABLE parts) OR row_security_active($1::regclass::oid)) LIMIT 1";

fn plain_type(data: &DataType) -> &'static str {
    match (data, Kind::of(data)) {
        (DataType::Float32, _) => "real",
        (_, Kind::Text) => "text",
        (_, Kind::Integer) => "bigint",
        (_, Kind::Decimal) => "numeric",
        (_, Kind::Float) => "double precision",
        (_, Kind::Boolean) => "boolean",
        (_, Kind::Date) => "date",
        (_, Kind::Time) => "time",
        (_, Kind::Timestamp) => "timestamp",
        (_, Kind::Timestamptz) => "timestamptz",
        (_, Kind::Interval) => "interval",
        (_, Kind::Binary) => "bytea",
        (_, Kind::List | Kind::Struct | Kind::Map) => "jsonb",
    }
}

/// The type of a new table's column: the one that it came with, or the one that holds its values.
fn sql_type(ty: &Type) -> String {
    let is_plain = |name: &&str| {
        name.chars()
            .all(|c| c.is_ascii_alphanumeric() || " _(),[]-".contains(c))
    };
    match (ty.postgres.as_deref().filter(is_plain), &ty.data) {
        (Some(original), _) => original.into(),
        _ if ty.uuid => "uuid".into(),
        (_, DataType::List(item)) if !matches!(plain_type(item.data_type()), "jsonb" | "bytea") => {
            format!("{}[]", plain_type(item.data_type()))
        }
        (_, data) => plain_type(data).into(),
    }
}

/// `table` is SQL.
async fn create(session: &Session, table: &str, columns: &[Column]) -> Result<Relation> {
    let has_citext = session.is_true("SELECT to_regtype('citext') IS NOT NULL", "").await?;
    let mut definitions = Vec::new();
    for Column { name, ty } in columns {
        let sql_type = if ty.is_caseless() && !has_citext {
            "text".to_owned()
        } else {
            sql_type(ty)
        };
        definitions.push(format!("{} {sql_type}", identifier(name)?));
    }
    session
        .execute(&format!("CREATE TABLE {table} ({})", definitions.join(", ")))
        .await?;
    let created = Relation::find(session, table).await?;
    created.ok_or_else(|| Error::internal("a new table was not found"))
}

/// The table that gets the rows. For `replace` it is locked against other writers, and not against readers.
pub async fn open(session: &Session, name: &TableName, columns: &[Column], mode: SendMode) -> Result<Relation> {
    // Two jobs that both find no table would both make it.
    let lock = "SELECT pg_advisory_xact_lock(hashtext('joind'), hashtext($1))";
    session.rows(lock, &name.lock_key()).await?;
    let Some(existing) = name.find(session).await? else {
        return create(session, &name.to_create(session).await?, columns).await;
    };
    let table = &existing.name;
    match (mode, existing.kind) {
        (SendMode::Create, _) => Err(Code::NameTaken.because(format!(
            "The table {table} exists already. Choose another, or the mode replace, append or recreate."
        ))),
        (SendMode::Recreate, RelationKind::Other | RelationKind::Foreign) => Err(Code::InvalidJob.because(format!(
            "{table} is no plain table, so it cannot be recreated. Choose another name, or the mode append."
        ))),
        (SendMode::Recreate, RelationKind::Table | RelationKind::Partitioned) => {
            if let Some(parent) = session.value::<String>(FIND_PARENT, table).await? {
                return Err(Code::InvalidJob.because(format!(
                    "{table} is a part of {parent}, and a new table would not be. Choose another name, or the mode \
                     replace."
                )));
            }
            session.execute(&format!("DROP TABLE {table}")).await?;
            create(session, table, columns).await
        }
        (SendMode::Replace, RelationKind::Other) => Err(Code::InvalidJob.because(format!(
            "{table} is no table, so its rows cannot be replaced. Name the table that holds them."
        ))),
        (SendMode::Replace, RelationKind::Table | RelationKind::Partitioned) => {
            session
                .execute(&format!("LOCK TABLE {table} IN SHARE ROW EXCLUSIVE MODE"))
                .await?;
            Ok(existing)
        }
        // PostgreSQL locks no foreign table.
        (SendMode::Replace, RelationKind::Foreign) | (SendMode::Append, _) => Ok(existing),
    }
}

/// Deletes the rows of a table and of its partitions, and of no other. `TRUNCATE` would block readers, show an empty
/// table to older snapshots, and pass over row security and the triggers for rows.
pub async fn delete_rows(session: &Session, relation: &Relation) -> Result<()> {
    let table = &relation.name;
    let refusal = |cause: String| {
        Err(Code::InvalidJob.because(format!(
            "The rows of {table} cannot be replaced: {cause}. Append, or send to another table and merge them in SQL."
        )))
    };
    if relation.kind != RelationKind::Partitioned
        && let Some(child) = session.value::<String>(FIND_CHILD, table).await?
    {
        return refusal(format!("they include those of {child}, which inherits from it"));
    }
    if let Some(other) = session.value::<String>(FIND_CASCADE, table).await? {
        return refusal(format!("a foreign key would delete or change other rows, in {other}"));
    }
    // A key that can wait is checked against the new rows.
    session
        .execute(&format!("SET CONSTRAINTS ALL DEFERRED; DELETE FROM {table}"))
        .await?;
    if session
        .is_true("SELECT has_any_column_privilege($1, 'SELECT')", table)
        .await?
        && session
            .is_true(&format!("SELECT EXISTS (SELECT FROM {table})"), "")
            .await?
    {
        return refusal("a trigger, a rule or a policy keeps some from being deleted".to_owned());
    }
    Ok(())
}
