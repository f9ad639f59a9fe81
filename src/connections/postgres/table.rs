//! A table's name, and what the database says of its columns.

use sqlx::PgConnection;

use crate::connections::place::failed;
use crate::model::error::quoted;
use crate::model::{Code, Error, Result};

/// PostgreSQL cuts a longer name without a word.
const MAX_NAME_BYTES: usize = 63;

pub fn refused(error: sqlx::Error) -> Error {
    match error.as_database_error() {
        Some(cause) => failed(format_args!("PostgreSQL says: {}", cause.message())),
        None => failed(error),
    }
}

pub fn identifier(name: &str) -> Result<String> {
    if name.len() > MAX_NAME_BYTES || name.contains('\0') {
        return Err(Code::InvalidJob.because(format!(
            "PostgreSQL cannot have the name {}. Give one of at most 63 bytes.",
            quoted(name)
        )));
    }
    Ok(format!("\"{}\"", name.replace('"', "\"\"")))
}

/// The text of a name in SQL's double quotes, and what follows it.
fn split_quoted(text: &str) -> Option<(String, &str)> {
    let mut name = String::new();
    let mut rest = text;
    loop {
        let (piece, after) = rest.strip_prefix('"')?.split_once('"')?;
        name += piece;
        rest = after;
        if !rest.starts_with('"') {
            return Some((name, rest));
        }
        name.push('"');
    }
}

/// `table` or `schema.table` as SQL. Each part is the name as it stands, or in double quotes, where it may have a dot.
pub fn table_name(text: &str) -> Result<String> {
    let whole = |part: &str| match split_quoted(part) {
        Some((name, "")) => identifier(&name),
        _ => identifier(part),
    };
    match (split_quoted(text), text.split_once('.')) {
        (Some((schema, rest)), _) if let Some(table) = rest.strip_prefix('.') => {
            Ok(format!("{}.{}", identifier(&schema)?, whole(table)?))
        }
        (Some((_, "")), _) | (_, None) => whole(text),
        (_, Some((schema, table))) => Ok(format!("{}.{}", identifier(schema)?, whole(table)?)),
    }
}

/// A domain is described as the type that it is made of.
#[derive(sqlx::FromRow)]
pub struct Described {
    pub name: String,
    /// Such as `int4`, or `_int4` for an array. Empty for a type that is not built in.
    pub base_type: String,
    /// Such as `numeric(10,2)`.
    pub sql_type: String,
}

impl Described {
    /// The last number in the brackets of its type: the digits after the point of a number or of seconds.
    pub fn scale(&self) -> Option<i64> {
        let (_, rest) = self.sql_type.split_once('(')?;
        rest.split_once(')')?.0.rsplit(',').next()?.parse().ok()
    }
}

/// None where there is no such table. `table` is SQL.
pub async fn describe(connection: &mut PgConnection, table: &str) -> Result<Vec<Described>> {
    let query = sqlx::query_as(
        "SELECT attname::text AS name,
             CASE WHEN base.typnamespace = 'pg_catalog'::regnamespace THEN base.typname::text ELSE '' END AS base_type,
             format_type(base.oid, greatest(atttypmod, own.typtypmod)) AS sql_type
         FROM pg_attribute JOIN pg_type own ON own.oid = atttypid
             JOIN pg_type base ON base.oid = coalesce(nullif(own.typbasetype, 0), own.oid)
         WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped ORDER BY attnum",
    );
    query.bind(table).fetch_all(connection).await.map_err(refused)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_always_quoted_whole() {
        for (given, sql) in [
            ("orders", r#""orders""#),
            ("My Schema.a.b", r#""My Schema"."a.b""#),
            (r#""a.b""#, r#""a.b""#),
            (r#""a.""b"."c""#, r#""a.""b"."c""#),
            (r#"x"; --"#, r#""x""; --""#),
            (r#""x" y"#, r#""""x"" y""#),
        ] {
            assert_eq!(table_name(given).unwrap(), sql);
        }
    }
}
