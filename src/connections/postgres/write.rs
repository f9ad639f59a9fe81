//! Writes a table, in one transaction and once.
//!
//! The transaction's id is stored before it commits. After a crash or a lost answer, PostgreSQL says whether it did.

use std::time::Duration;

use bytes::Bytes;
use futures::SinkExt;

use super::cells::{CellWriter, copy_text};
use super::session::{Session, write_refused};
use super::table::{Described, Relation, RelationKind, TableName, identifier};
use super::{Database, modes};
use crate::connections::place::failed;
use crate::engine::Engine;
use crate::model::connection::SendMode;
use crate::model::dataset::Table;
use crate::model::error::quoted;
use crate::model::{Code, Column, Error, Result, names};

const STATUS_PAUSE: Duration = Duration::from_millis(200);
const STAGING_TABLE: &str = "pg_temp.joind_rows";

/// A result, and what reads it.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub table: &'a Table,
    pub engine: &'a Engine,
}

/// A writer for each of the result's columns, but for those that the table computes itself.
fn writers<'a>(
    columns: &'a [Column],
    table: &str,
    described: &'a [Described],
    mode: SendMode,
) -> Result<Vec<Option<CellWriter<'a>>>> {
    let mismatch = |fault: String| {
        Code::SchemaMismatch.because(format!(
            "The table {table} {fault}. Give the result its columns with select, change the table, or drop it with \
             the mode recreate."
        ))
    };
    let mut is_given = vec![false; described.len()];
    let mut writers = Vec::new();
    for column in columns {
        let position = names::find(&column.name, described.iter().map(|target| target.name.as_str()))?
            .ok_or_else(|| mismatch(format!("has no column {}", quoted(&column.name))))?;
        let target = &described[position];
        if std::mem::replace(&mut is_given[position], true) {
            return Err(mismatch(format!(
                "has one column {}, and the result two",
                quoted(&target.name)
            )));
        }
        writers.push(
            (!target.is_computed)
                .then(|| CellWriter::new(column, target))
                .transpose()?,
        );
    }
    let lacking = described
        .iter()
        .zip(is_given)
        .find(|(target, is_given)| !(*is_given || target.is_computed || target.is_always_identity));
    if let Some((target, _)) = lacking.filter(|_| mode == SendMode::Replace) {
        return Err(mismatch(format!(
            "has the column {}, which the result lacks",
            quoted(&target.name)
        )));
    }
    if writers.iter().all(Option::is_none) {
        return Err(mismatch("computes all of the result's columns itself".to_owned()));
    }
    Ok(writers)
}

impl Database {
    /// Whether a transaction has committed. One that is still open ends once PostgreSQL sees that its client has gone.
    pub fn has_committed(&self, transaction: &str) -> Result<bool> {
        self.waiter.wait(async {
            let session = self.begin().await?;
            loop {
                let status = session
                    .value::<String>("SELECT pg_xact_status($1::xid8)", transaction)
                    .await?;
                match status.as_deref() {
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

    /// `target` is a table with any list of its columns, as SQL.
    fn copy(&self, session: &Session, target: &str, rows: Rows, writers: &[Option<CellWriter>]) -> Result<()> {
        let statement = format!("COPY {target} FROM STDIN");
        let started = session.client.copy_in::<_, Bytes>(statement.as_str());
        let mut copy = Box::pin(self.waiter.wait(async { started.await.map_err(write_refused) })?);
        let send = |text: Vec<u8>| {
            self.waiter
                .wait(async { copy.send(Bytes::from(text)).await.map_err(write_refused) })
        };
        rows.engine
            .convert_rows(rows.table, &self.waiter.stop, |grid| copy_text(grid, writers), send)?;
        self.waiter
            .wait(async { copy.as_mut().finish().await.map(drop).map_err(write_refused) })
    }

    /// `COPY` passes over rules, and cannot write to a view or under row security, nor make money of a number. Such
    /// rows go through a temporary table.
    fn insert(&self, session: &Session, relation: &Relation, rows: Rows, writers: &[Option<CellWriter>]) -> Result<()> {
        let mut names = Vec::new();
        let mut definitions = Vec::new();
        let mut is_staged =
            relation.has_row_security || relation.has_insert_rules || relation.kind == RelationKind::Other;
        for writer in writers.iter().flatten() {
            let name = identifier(&writer.target.name)?;
            let numeric = writer.target.money_as_numeric();
            is_staged |= numeric.is_some();
            definitions.push(format!(
                "{name} {}",
                numeric.unwrap_or(writer.target.declared_type.as_str())
            ));
            names.push(name);
        }
        let target = format!("{} ({})", relation.name, names.join(", "));
        if !is_staged {
            return self.copy(session, &target, rows, writers);
        }
        let create = format!(
            "CREATE TEMP TABLE {STAGING_TABLE} ({}) ON COMMIT DROP",
            definitions.join(", ")
        );
        self.waiter.wait(session.execute(&create))?;
        self.copy(session, STAGING_TABLE, rows, writers)?;
        let insert = format!("INSERT INTO {target} OVERRIDING SYSTEM VALUE SELECT * FROM {STAGING_TABLE}");
        self.waiter.wait(session.execute(&insert))
    }

    /// `before_commit` is given the transaction's id.
    pub fn write(
        &self,
        table: &str,
        rows: Rows,
        mode: SendMode,
        before_commit: impl FnOnce(&str) -> Result<()>,
    ) -> Result<()> {
        let name = TableName::parse(table)?;
        let columns = &rows.table.columns;
        let session = self.waiter.wait(self.begin())?;
        let relation = self.waiter.wait(modes::open(&session, &name, columns, mode))?;
        let described = self.waiter.wait(relation.columns(&session))?;
        let writers = writers(columns, &relation.name, &described, mode)?;
        if mode == SendMode::Replace {
            self.waiter.wait(modes::delete_rows(&session, &relation))?;
        }
        self.insert(&session, &relation, rows, &writers)?;
        let own_id = session.value::<String>("SELECT pg_current_xact_id()::text", "");
        let transaction = self
            .waiter
            .wait(own_id)?
            .ok_or_else(|| Error::internal("a transaction has no id"))?;

        before_commit(&transaction)?;
        let Err(error) = self.waiter.wait(session.execute("COMMIT")) else {
            return Ok(());
        };
        drop(session);
        match self.has_committed(&transaction) {
            Ok(true) => Ok(()),
            Ok(false) => Err(error),
            Err(unknown) => Err(unknown.within("It is not known whether the table was written")),
        }
    }
}
