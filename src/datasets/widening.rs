//! Finds the types that hold both a dataset's rows and those that are added to it.
//!
//! For numbers the types alone tell that. For times they do not: 64 bits of nanoseconds end in 2262, and
//! microseconds drop digits. There the rows are read.

use arrow::datatypes::DataType;

use super::Datasets;
use crate::catalog::Part;
use crate::engine::Engine;
use crate::model::dataset::{Dataset, Table};
use crate::model::error::quoted;
use crate::model::{Code, Column, Kind, NewColumns, Result, Type, Warning, WarningCode, column};
use crate::runtime::parallel::off_thread;
use crate::runtime::stop::Stop;

fn may_hold_times(ty: &Type) -> bool {
    matches!(ty.kind(), Kind::Timestamp | Kind::Timestamptz | Kind::Time) || ty.kind().is_nested()
}

impl Datasets {
    /// `added` under the dataset's columns, whose types are made wide enough for both.
    pub async fn fit_to(
        &self,
        workspace: &str,
        dataset: &Dataset,
        added: &Table,
        new_columns: NewColumns,
    ) -> Result<(Table, Vec<Warning>)> {
        let mut fitted = Table::without_rows(dataset.columns.clone());
        let mut warnings = fitted.add(added.clone(), new_columns)?;
        for (position, before) in dataset.columns.iter().enumerate() {
            let widest = fitted.columns[position].ty.clone();
            if !may_hold_times(&widest) {
                continue;
            }
            let in_microseconds = Type {
                data: column::without_nanoseconds(&widest.data),
                ..widest.clone()
            };
            let mut fits = false;
            for ty in [widest.clone(), in_microseconds] {
                fitted.columns[position].ty = ty;
                fits = self.holds_both(workspace, dataset, &fitted, position).await?;
                if fits {
                    break;
                }
            }
            if !fits {
                warnings.push(fall_back_on_text(before)?);
                fitted.columns[position].ty = Type::spelled(DataType::Utf8);
            } else if widest.spelled && fitted.columns[position].ty != widest {
                warnings.push(Warning::cut_to_microseconds(&before.name));
            }
        }
        Ok((fitted, warnings))
    }

    /// Whether the type that `added` has at `position` holds its own values and the dataset's.
    async fn holds_both(&self, workspace: &str, dataset: &Dataset, added: &Table, position: usize) -> Result<bool> {
        let Column { name, ty } = &added.columns[position];
        let mut segments = added.segments.clone();
        let mut _stored = None;
        if ty.data != dataset.columns[position].ty.data {
            // If the dataset has changed since, the write is worked out again anyway.
            let stored = self.table(workspace, &dataset.id.to_string(), Part::Rows).await?;
            segments.extend_from_slice(&stored.segments);
            _stored = Some(stored);
        }
        segments.retain(|segment| {
            segment
                .columns
                .iter()
                .any(|own| own.name == *name && own.ty.data != ty.data && !own.ty.empty)
        });
        if segments.is_empty() {
            return Ok(true);
        }
        let table = added.with_segments(segments);
        let _grant = self.pool.grant(Engine::need_to_read(&table)).await;
        let engine = self.engine.clone();
        off_thread(move || engine.can_read(&table, position, &Stop::default())).await
    }
}

/// A column whose type was inferred from text can be that text again.
fn fall_back_on_text(column: &Column) -> Result<Warning> {
    let name = quoted(&column.name);
    let cause = "has times with nanoseconds and times outside the years 1678 to 2261, and no type holds both";
    if column.ty.spelled && !column.ty.declared {
        return Ok(WarningCode::TypeWidened
            .because(format!("{name} {cause}, so it is now text."))
            .in_column(&column.name));
    }
    Err(Code::SchemaMismatch.because(format!(
        "{name} {cause}. Round the times to microseconds, or replace the dataset."
    )))
}
