//! Writes a table, in one transaction and once.
//!
//! The transaction's id is stored before it commits. After a crash or a lost answer, PostgreSQL says whether it did.

use std::time::Duration;

use sqlx::{AssertSqlSafe, Executor, PgConnection};

use super::Database;
use super::cells::{CellWriter, copy_text, sql_type};
use super::table::{Described, describe, identifier, refused, table_name};
use crate::connections::place::failed;
use crate::engine::Engine;
use crate::model::connection::SendMode;
use crate::model::dataset::Table;
use crate::model::error::quoted;
use crate::model::{Code, Column, Result, names};

const STATUS_PAUSE: Duration = Duration::from_millis(200);

/// A result, and what reads it.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub table: &'a Table,
    pub engine: &'a Engine,
}

/// `statement` has no text but quoted names and checked types.
async fn execute(connection: &mut PgConnection, statement: String) -> Result<()> {
    connection
        .execute(sqlx::raw_sql(AssertSqlSafe(statement)))
        .await
        .map(drop)
        .map_err(refused)
}

fn position(column: &Column, described: &[Described]) -> Option<usize> {
    names::find(&column.name, described.iter().map(|target| target.name.as_str())).ok()?
}

/// Opens the transaction, and makes the table ready for the rows. Returns its columns.
async fn begin(
    connection: &mut PgConnection,
    table: &str,
    columns: &[Column],
    mode: SendMode,
) -> Result<Vec<Described>> {
    execute(connection, "BEGIN".into()).await?;
    // Two jobs that both find no table would both make it.
    let lock = sqlx::query("SELECT pg_advisory_xact_lock(hashtext('joind'), hashtext($1))");
    lock.bind(table).execute(&mut *connection).await.map_err(refused)?;
    let existing = describe(connection, table).await?;
    let has_same_columns =
        existing.len() == columns.len() && columns.iter().all(|column| position(column, &existing).is_some());
    match mode {
        _ if existing.is_empty() => {}
        SendMode::Create => {
            return Err(Code::NameTaken.because(format!(
                "The table {table} exists already. Choose another, or the mode replace or append."
            )));
        }
        SendMode::Append => return Ok(existing),
        // It keeps its types, indexes, grants and views.
        SendMode::Replace if has_same_columns => {
            return execute(connection, format!("TRUNCATE {table}"))
                .await
                .map(|()| existing);
        }
        SendMode::Replace => execute(connection, format!("DROP TABLE {table}")).await?,
    }
    let definition = |column: &Column| Ok(format!("{} {}", identifier(&column.name)?, sql_type(&column.ty)));
    let definitions = columns.iter().map(definition).collect::<Result<Vec<_>>>()?;
    execute(connection, format!("CREATE TABLE {table} ({})", definitions.join(", "))).await?;
    describe(connection, table).await
}

impl Database {
    /// Whether a transaction has committed. One that is still open ends once PostgreSQL sees that its client has gone.
    pub fn has_committed(&self, transaction: &str) -> Result<bool> {
        self.waiter.wait(async {
            let mut connection = self.connect().await?;
            loop {
                let query = sqlx::query_scalar::<_, Option<String>>("SELECT pg_xact_status($1::text::xid8)");
                match query
                    .bind(transaction)
                    .fetch_one(&mut connection)
                    .await
                    .map_err(refused)?
                    .as_deref()
                {
                    Some("in progress") => tokio::time::sleep(STATUS_PAUSE).await,
                    Some(status) => return Ok(status == "committed"),
                    None => {
                        return Err(failed(
                            "PostgreSQL no longer knows whether an earlier attempt wrote the table",
                        ));
                    }
                }
            }
        })
    }

    /// `before_commit` is given the transaction's id.
    pub fn write(
        &self,
        table: &str,
        rows: Rows,
        mode: SendMode,
        before_commit: impl FnOnce(&str) -> Result<()>,
    ) -> Result<()> {
        let table = table_name(table)?;
        let columns = &rows.table.columns;
        let mut connection = self.waiter.wait(self.connect())?;
        let described = self.waiter.wait(begin(&mut connection, &table, columns, mode))?;
        let mut writers = Vec::new();
        let mut names = Vec::new();
        for column in columns {
            let Some(target) = position(column, &described).map(|position| &described[position]) else {
                let detail = format!(
                    "The table {table} has no column {}. Add it there, or leave it out with select.",
                    quoted(&column.name)
                );
                return Err(Code::SchemaMismatch.because(detail));
            };
            names.push(identifier(&target.name)?);
            writers.push(CellWriter::new(column, target));
        }

        let statement = format!("COPY {table} ({}) FROM STDIN", names.join(", "));
        let mut copy = self
            .waiter
            .wait(async { connection.copy_in_raw(&statement).await.map_err(refused) })?;
        let send = |text: Vec<u8>| {
            self.waiter
                .wait(async { copy.send(text).await.map(drop).map_err(refused) })
        };
        rows.engine
            .convert_rows(rows.table, &self.waiter.stop, |grid| copy_text(grid, &writers), send)?;
        self.waiter.wait(async { copy.finish().await.map_err(refused) })?;
        let own_id = sqlx::query_scalar::<_, String>("SELECT pg_current_xact_id()::text");
        let transaction = self
            .waiter
            .wait(async { own_id.fetch_one(&mut connection).await.map_err(refused) })?;

        before_commit(&transaction)?;
        let Err(error) = self.waiter.wait(execute(&mut connection, "COMMIT".into())) else {
            return Ok(());
        };
        drop(connection);
        match self.has_committed(&transaction) {
            Ok(true) => Ok(()),
            Ok(false) => Err(error),
            Err(unknown) => Err(unknown.within("It is not known whether the table was written")),
        }
    }
}
