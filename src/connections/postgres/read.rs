//! Reads a table.

use std::pin::pin;

use arrow::datatypes::DataType;
use futures::{SinkExt, StreamExt, TryStreamExt};

use super::Database;
use super::session::{Session, refused};
use super::table::{Described, TableName, identifier};
use crate::connections::place::{denied, failed};
use crate::formats::read::{BLOCK_BYTES, PostgresColumn, PostgresKind, Source};
use crate::model::column::CASELESS_TEXT;
use crate::model::error::quoted;
use crate::model::read_options::ReadOptions;
use crate::model::{Kind, Result};

fn kind(column: &Described) -> PostgresKind {
    let base_type = column.base_type.as_str();
    let plain = match base_type {
        "int2" | "int4" | "int8" => DataType::Int64,
        "float4" | "float8" => DataType::Float64,
        "bool" => DataType::Boolean,
        _ => DataType::Utf8,
    };
    match base_type {
        // Semicolons stand between boxes, and an extension's type may have a delimiter of its own too.
        "box" | "" => PostgresKind::Always(plain),
        _ if column.is_array => PostgresKind::Array(plain),
        "numeric" | "money" => PostgresKind::Mostly(Kind::Decimal),
        "date" => PostgresKind::Mostly(Kind::Date),
        "time" => PostgresKind::Mostly(Kind::Time),
        "timestamp" => PostgresKind::Mostly(Kind::Timestamp),
        "timestamptz" => PostgresKind::Mostly(Kind::Timestamptz),
        "interval" => PostgresKind::Mostly(Kind::Interval),
        "bytea" => PostgresKind::Always(DataType::Binary),
        _ => PostgresKind::Always(plain),
    }
}

fn selected(column: &Described) -> Result<String> {
    let name = identifier(&column.name)?;
    if let Some(numeric) = column.money_as_numeric() {
        return Ok(format!("{name}::{numeric}"));
    }
    Ok(match (column.base_type.as_str(), column.is_array) {
        ("bytea", false) => format!("replace(encode({name}, 'base64'), chr(10), '')"),
        // The cast drops the padding, which is no part of the value.
        ("bpchar", false) => format!("{name}::text"),
        ("bpchar", true) => format!("{name}::text[]"),
        _ => name,
    })
}

/// Sends blocks of whole lines. It ends where nothing takes them any more.
async fn copy_out(
    session: Session,
    statement: String,
    mut blocks: futures::channel::mpsc::Sender<Result<Vec<u8>>>,
) -> Result<()> {
    let lines = session.client.copy_out(statement.as_str()).await.map_err(refused)?;
    let mut lines = pin!(lines);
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
        let name = TableName::parse(table)?;
        let (session, name, described) = self.waiter.wait(async {
            let session = self.begin().await?;
            let missing = || {
                denied(format_args!(
                    "There is no table {}, or it has no columns",
                    quoted(table)
                ))
            };
            let relation = name.find(&session).await?.ok_or_else(missing)?;
            let described = relation.columns(&session).await?;
            if described.is_empty() {
                return Err(missing());
            }
            Ok((session, relation.name, described))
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
                kind: kind(&column),
                sql_type: match column.base_type.as_str() {
                    "" => None,
                    CASELESS_TEXT => Some(CASELESS_TEXT.into()),
                    _ => Some(column.sql_type.into()),
                },
                name: column.name,
            });
        }
        let statement = format!("COPY (SELECT {} FROM {name}) TO STDOUT", select.join(", "));
        let (sender, blocks) = futures::channel::mpsc::channel(0);
        let failure =
            futures::stream::once(copy_out(session, statement, sender)).filter_map(async |ended| ended.err().map(Err));
        let blocks = self.waiter.prefetched(futures::stream::select(blocks, failure).boxed());
        Ok(Source::Postgres(columns, Box::new(blocks)))
    }
}
