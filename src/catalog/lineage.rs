//! Which views read which datasets and views. A write marks the refreshes that it bears on in its own transaction, so
//! no crash comes between the two.

use std::collections::BTreeSet;

use sqlx::SqliteExecutor;
use sqlx::types::Json;

use super::{Catalog, Transaction};
use crate::model::spec::JobSpec;
use crate::model::{Code, Result, names};

/// No longer pattern fits a name, once each run of `*` is one.
const MAX_PATTERN_BYTES: usize = 2 * names::MAX_NAME_BYTES + 1;

/// What a job and its queries name, as `view_inputs` has it.
#[derive(Default)]
struct Patterns {
    datasets: BTreeSet<String>,
    views: BTreeSet<String>,
}

impl Patterns {
    fn add_job(&mut self, job: &JobSpec) {
        for (input, _) in job.inputs("") {
            let is_of_sql = job.sql.is_some() && input.alias.as_ref().is_none_or(|name| !job.inputs.contains_key(name));
            let references = input.dataset.iter().chain(input.union.iter().flatten());
            self.datasets
                .extend(references.filter_map(|reference| pattern(reference, is_of_sql)));
            self.views.extend(input.view);
            if let Some(query) = &input.query {
                self.add_job(query);
            }
        }
    }
}

/// Nothing where no dataset can fit the reference.
fn pattern(reference: &str, ignores_case: bool) -> Option<String> {
    if let Some(id) = names::as_id(reference) {
        return Some(id.to_string());
    }
    let mut characters = Vec::from_iter(reference.chars());
    characters.dedup_by(|next, last| *next == '*' && *last == '*');
    let spelled = |character: &char| match ignores_case && character.is_alphabetic() {
        true => format!("[{}{}]", character.to_lowercase(), character.to_uppercase()),
        false => character.to_string(),
    };
    let may_fit = characters.len() <= MAX_PATTERN_BYTES && !reference.contains(['[', '?']);
    may_fit.then(|| characters.iter().map(spelled).collect())
}

/// A statement that counts a change for the views that `$first` selects, and for all that read those. `?1` says
/// whether it is an append.
macro_rules! count_change {
    ($first:literal) => {
        concat!(
            "WITH RECURSIVE changed(workspace, view_name) AS (",
            $first,
            " UNION SELECT input.workspace, input.view_name FROM changed JOIN view_inputs input
                 ON input.workspace = changed.workspace AND input.is_view = 1 AND input.pattern = changed.view_name)
             UPDATE refreshes SET changes = changes + 1, is_due = is_due OR follows_writes,
                 last_rewrite = CASE WHEN ?1 THEN last_rewrite ELSE changes + 1 END
             WHERE (workspace, view_name) IN (SELECT workspace, view_name FROM changed)"
        )
    };
}

/// It goes by the name that the dataset's row has now.
pub(super) async fn note_write(tx: &mut Transaction, dataset: &str, is_append: bool) -> Result<()> {
    let update = sqlx::query(count_change!(
        "SELECT input.workspace, input.view_name FROM datasets JOIN view_inputs input
             ON input.workspace = datasets.workspace AND input.is_view = 0
         WHERE datasets.id = ?2 AND (datasets.name GLOB input.pattern OR datasets.id = input.pattern)"
    ));
    update.bind(is_append).bind(dataset).execute(&mut **tx).await?;
    Ok(())
}

/// Follows the PUT of a view, or without a `job`, its removal.
pub(super) async fn note_view(tx: &mut Transaction, workspace: &str, name: &str, job: Option<&JobSpec>) -> Result<()> {
    let delete = sqlx::query("DELETE FROM view_inputs WHERE workspace = ? AND view_name = ?");
    delete.bind(workspace).bind(name).execute(&mut **tx).await?;
    let mut found = Patterns::default();
    if let Some(job) = job {
        found.add_job(job);
    }
    for (is_view, patterns) in [(false, found.datasets), (true, found.views)] {
        sqlx::query("INSERT INTO view_inputs SELECT ?, ?, value, ? FROM json_each(?)")
            .bind(workspace)
            .bind(is_view)
            .bind(name)
            .bind(Json(patterns))
            .execute(&mut **tx)
            .await?;
    }
    let update = sqlx::query(count_change!("SELECT ?2, ?3"));
    update.bind(false).bind(workspace).bind(name).execute(&mut **tx).await?;
    Ok(())
}

/// Fails where the view's rows come back to it, through views that read it and through the datasets that refreshes
/// save.
pub(super) async fn check_no_feedback(executor: impl SqliteExecutor<'_>, workspace: &str, name: &str) -> Result<()> {
    let query = sqlx::query_scalar::<_, String>(
        "WITH RECURSIVE fed(view_name, source) AS (
             SELECT ?2, NULL
             UNION
             SELECT input.view_name, CASE WHEN input.is_view THEN 'view ' || fed.view_name ELSE 'dataset ' || target END
             FROM fed
             LEFT JOIN refreshes ON refreshes.workspace = ?1 AND refreshes.view_name = fed.view_name
             LEFT JOIN datasets ON datasets.workspace = ?1 AND datasets.name = target
             CROSS JOIN view_inputs input
             WHERE input.workspace = ?1 AND CASE WHEN input.is_view THEN input.pattern = fed.view_name
                 ELSE target GLOB input.pattern OR datasets.id = input.pattern END)
         SELECT source FROM fed WHERE view_name = ?2 AND source IS NOT NULL LIMIT 1",
    );
    match query.bind(workspace).bind(name).fetch_optional(executor).await? {
        None => Ok(()),
        Some(source) => Err(Code::InvalidJob.because(format!(
            "A refresh would feed itself: the view {name} reads the {source}, which is made of that view's rows. Save \
             under a name that no input fits, or leave refresh out."
        ))),
    }
}

impl Catalog {
    /// A PUT is checked for this, but a dataset that is read by its id may be renamed later.
    pub async fn check_no_feedback(&self, workspace: &str, view: &str) -> Result<()> {
        check_no_feedback(&self.reader, workspace, view).await
    }
}
