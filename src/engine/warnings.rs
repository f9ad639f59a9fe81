//! The warnings that only a run can show.

use super::plan::Observations;
use crate::model::message::{api_only, api_or_command, message};
use crate::model::plan::{InputKind, JoinedRelations, Plan, Relation};
use crate::model::report::Report;
use crate::model::side::Side;
use crate::model::{Warning, WarningCode};

/// `rows` are those of the result.
pub fn of_run(plan: &Plan, observations: &Observations, report: Option<&Report>, rows: u64) -> Vec<Warning> {
    let mut warnings = no_matches(plan, observations, report);
    warnings.extend(rows_multiplied(plan, rows));
    warnings
}

fn no_matches(plan: &Plan, observations: &Observations, report: Option<&Report>) -> Vec<Warning> {
    let mut warnings = Vec::new();
    let mut reports = report.into_iter().flat_map(|report| &report.joins);
    for JoinedRelations { join, .. } in plan.root.joins() {
        let is_fruitless = match join.is_listed().then(|| reports.next()).flatten() {
            Some(counted) => counted.left.rows > 0 && counted.right.rows > 0 && counted.left.matched_rows == 0,
            None => observations.of(join).saw_rows_but_no_match(),
        };
        if is_fruitless && join.should_match() {
            let advice = match join.is_of_sql() {
                true => api_or_command(
                    "\"report\": true shows the unmatched keys",
                    "ANTI JOIN shows the unmatched rows",
                ),
                false => api_or_command(
                    "\"report\": true shows the unmatched keys, and what normalize would gain",
                    "--type anti shows the unmatched rows, and --normalize may help",
                ),
            };
            warnings.push(WarningCode::NoMatches.because(message!(
                "No row of {} matched. Check the keys and the condition: {}.",
                &join.names[Side::Right],
                advice
            )));
        }
    }
    warnings
}

fn rows_multiplied(plan: &Plan, rows: u64) -> Option<Warning> {
    let written = plan.inputs.iter().filter(|input| input.kind != InputKind::Parameters);
    let stored_rows: u64 = written.map(|input| input.table.rows()).sum();
    let is_single_row = |relation: &&Relation| matches!(relation, Relation::SingleRow);
    let input_rows = stored_rows + plan.root.all().into_iter().filter(is_single_row).count() as u64;
    (rows > input_rows.max(1) && !plan.root.multiplies_on_purpose()).then(|| {
        let advice = match plan.root.joins().iter().any(|joined| joined.join.is_of_sql()) {
            true => message!(
                "Join on more columns, or make one side's keys unique with GROUP BY or DISTINCT ON.{}",
                api_only(" \"report\": true names them.")
            ),
            false => message!(
                "{} \"multiple\" or \"expect\" guards against them.",
                api_or_command("\"report\": true names them, and", "In --spec,")
            ),
        };
        WarningCode::RowsMultiplied.because(message!(
            "The result has {} rows, and its inputs {} together, so keys repeat on both sides. {}",
            rows.to_string(),
            input_rows.to_string(),
            advice
        ))
    })
}
