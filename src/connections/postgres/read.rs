//! Reads a table.

use arrow::datatypes::DataType;
use futures::{SinkExt, StreamExt, TryStreamExt};
use sqlx::PgConnection;

use super::Database;
use super::table::{Described, describe, identifier, refused, table_name};
use crate::connections::place::failed;
use crate::formats::read::{BLOCK_BYTES, PostgresColumn, PostgresKind, Source};
use crate::model::error::quoted;
use crate::model::read_options::ReadOptions;
use crate::model::{Kind, Result};

fn kind(base_type: &str) -> PostgresKind {
    let plain = |base_type: &str| match base_type {
        "int2" | "int4" | "int8" => DataType::Int64,
        "float4" | "float8" => DataType::Float64,
        "bool" => DataType::Boolean,
        _ => DataType::Utf8,
    };
    match base_type {
        "numeric" => PostgresKind::Mostly(Kind::Decimal),
        "date" => PostgresKind::Mostly(Kind::Date),
        "time" => PostgresKind::Mostly(Kind::Time),
        "timestamp" => PostgresKind::Mostly(Kind::Timestamp),
        "timestamptz" => PostgresKind::Mostly(Kind::Timestamptz),
        "bytea" => PostgresKind::Always(DataType::Binary),
        // Semicolons stand between boxes, and commas within them.
        "_box" => PostgresKind::Always(DataType::Utf8),
        _ if let Some(item) = base_type.strip_prefix('_') => PostgresKind::Array(plain(item)),
        _ => PostgresKind::Always(plain(base_type)),
    }
}

fn selected(column: &Described) -> Result<String> {
    let name = identifier(&column.name)?;
    Ok(match column.base_type.as_str() {
        "bytea" => format!("replace(encode({name}, 'base64'), chr(10), '')"),
        _ => name,
    })
}

/// Sends blocks of whole lines. It ends where nothing takes them any more.
async fn copy_out(
    mut connection: PgConnection,
    statement: String,
    mut blocks: futures::channel::mpsc::Sender<Result<Vec<u8>>>,
) -> Result<()> {
    let mut lines = connection.copy_out_raw(&statement).await.map_err(refused)?;
    let mut block = Vec::new();
    while let Some(line) = lines.try_next().await.map_err(refused)? {
        block.extend_from_slice(&line);
        if block.len() >= BLOCK_BYTES && block.ends_with(b"\n") {
            let full = std::mem::replace(&mut block, Vec::with_capacity(BLOCK_BYTES + BLOCK_BYTES / 8));
            blocks.send(Ok(full)).await.map_err(failed)?;
        }
    }
    if !block.is_empty() {
        blocks.send(Ok(block)).await.map_err(failed)?;
    }
    Ok(())
}

impl Database {
    /// Of the columns that `options` say the job cannot use, only the names are fetched.
    pub fn read(&self, table: &str, options: &ReadOptions) -> Result<Source<'static>> {
        let (connection, name, described) = self.waiter.wait(async {
            let mut connection = self.connect().await?;
            // SQL takes a name without quotes in any letter case.
            for name in [table_name(table)?, table_name(&table.to_lowercase())?] {
                let described = describe(&mut connection, &name).await?;
                if !described.is_empty() {
                    return Ok((connection, name, described));
                }
            }
            Err(failed(format_args!(
                "There is no table {}, or it has no columns",
                quoted(table)
            )))
        })?;
        let mut columns = Vec::new();
        let mut select = Vec::new();
        for column in described {
            select.push(if options.may_use(column.name.trim()) {
                selected(&column)?
            } else {
                "NULL".into()
            });
            columns.push(PostgresColumn {
                kind: kind(&column.base_type),
                sql_type: (!column.base_type.is_empty()).then(|| column.sql_type.into()),
                name: column.name,
            });
        }
        let statement = format!("COPY (SELECT {} FROM {name}) TO STDOUT", select.join(", "));
        let (sender, blocks) = futures::channel::mpsc::channel(0);
        let failure = futures::stream::once(copy_out(connection, statement, sender))
            .filter_map(async |ended| ended.err().map(Err));
        let blocks = self.waiter.prefetched(futures::stream::select(blocks, failure).boxed());
        Ok(Source::Postgres(columns, Box::new(blocks)))
    }
}
