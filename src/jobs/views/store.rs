//! Checks, stores and shows views.

use std::sync::Arc;

use chrono::DateTime;
use tokio::sync::Mutex;

use super::refresher::Refresher;
use crate::binder;
use crate::catalog::{Catalog, Page, RefreshState, ViewRow};
use crate::jobs::queue::Validator;
use crate::jobs::sources::{expand_view, has_imports};
use crate::model::error::quoted;
use crate::model::precondition::Precondition;
use crate::model::view::{Call, Expanded, LackingFields, View, ViewInfo};
use crate::model::{Code, Error, Result, names, request};
use crate::runtime::parallel::off_thread;
use crate::storage::Durability;

pub struct Views {
    pub catalog: Arc<Catalog>,
    pub validator: Arc<Validator>,
    pub refresher: Arc<Refresher>,
    /// Held from the last search for a circle until the view is stored, so that two writes cannot close one together.
    pub writing: Mutex<()>,
}

fn not_found(name: &str) -> Error {
    Code::NotFound.because(format!("There is no view {}. GET /v1/views lists them.", quoted(name)))
}

/// For an error whose pointer leads into the job of a view's body.
fn in_body(mut error: Error) -> Error {
    error.0.pointer = Some(format!("/job{}", error.0.pointer.as_deref().unwrap_or_default()));
    error
}

impl Views {
    pub async fn get(&self, workspace: &str, name: &str) -> Result<Arc<View>> {
        let view = self.catalog.current_view(workspace, name).await?;
        view.ok_or_else(|| not_found(name))
    }

    /// The plain job that a call of the view runs.
    pub async fn job(&self, workspace: &str, view: Arc<View>, call: Call) -> Result<Expanded> {
        let job = expand_view(&self.catalog, workspace, view, call).await?;
        job.check_params().map(|()| job)
    }

    /// Returns the view, and whether its name is new.
    pub async fn put(
        &self,
        workspace: &str,
        name: &str,
        body: &[u8],
        precondition: &Precondition,
    ) -> Result<(Arc<View>, bool)> {
        names::check(name, Code::InvalidRequest)?;
        request::json(body)?;
        let view = Arc::new(View::new(name, request::typed_text(body)?).map_err(in_body)?);
        let expand = || expand_view(&self.catalog, workspace, view.clone(), Call::default());
        let job = expand().await.map_err(in_body)?;
        if let Some(refresh) = view.refresh.clone() {
            let job = job.clone();
            off_thread(move || refresh.check(&job)).await?;
        }
        let checked = self.check(workspace, &job).await;
        let lacking_fields = checked.map_err(|error| in_body(job.blame(error)))?;
        let _writing = self.writing.lock().await;
        expand().await.map_err(in_body)?;
        let view = Arc::new(View {
            lacking_fields,
            ..View::clone(&view)
        });
        let is_new = self.catalog.put_view(workspace, &view, precondition).await?;
        self.refresher.hurry();
        Ok((view, is_new))
    }

    /// Checks it as a job is checked. A required parameter is null here.
    async fn check(&self, workspace: &str, job: &Expanded) -> Result<LackingFields> {
        let validator = &self.validator;
        let mut spec = job.spec.clone();
        let inputs = validator.accept(workspace, &spec, &[], Durability::Transient).await?;
        if has_imports(&spec.stored_inputs()?) {
            validator.check_output(workspace, &spec).await?;
            return Ok(LackingFields::new());
        }
        spec.null_params = job.missing_params();
        if let Some(error) = validator.check(workspace, &spec, &inputs).await.err() {
            // Some functions want a certain value. An error that changes with the value is left to the call.
            let missing = std::mem::take(&mut spec.null_params);
            if missing.is_empty() || matches!(error.code(), Code::UnknownColumn | Code::AmbiguousColumn) {
                return Err(error);
            }
            spec.params.extend(missing.into_iter().map(|name| (name, "1".into())));
            if let Some(again) = validator.check(workspace, &spec, &inputs).await.err()
                && (again.code() == Code::UnknownColumn || again.to_string() == error.to_string())
            {
                return Err(again);
            }
        }
        let snapshots = inputs.snapshots();
        off_thread(move || Ok(binder::lacking_fields(&spec, &snapshots))).await
    }

    pub async fn delete(&self, workspace: &str, name: &str, precondition: &Precondition) -> Result<()> {
        match self.catalog.delete_view(workspace, name, precondition).await? {
            true => {
                self.refresher.hurry();
                Ok(())
            }
            false => Err(not_found(name)),
        }
    }

    pub async fn describe(&self, workspace: &str, view: Arc<View>) -> ViewInfo {
        let job = expand_view(&self.catalog, workspace, view.clone(), Call::default()).await;
        let state = self.catalog.refresh_state(workspace, &view.name).await;
        let known = state.as_ref().ok().and_then(Option::as_ref);
        ViewInfo {
            name: view.name.clone(),
            etag: view.etag.clone(),
            created_at: view.created_at,
            job: Some(view.job.clone()),
            required_params: job.as_ref().map(Expanded::missing_params).unwrap_or_default(),
            refresh: view.refresh.clone(),
            last_job: known.and_then(RefreshState::last_job),
            stale: known.map_or(view.refresh.is_some(), |state| state.is_stale(&view)),
            next_run: known.and_then(RefreshState::next_run),
            error: job.err().or(state.err()).map(|error| *error.0),
        }
    }

    pub async fn list(&self, workspace: &str, cursor: Option<u64>, limit: u32) -> Result<Page<ViewInfo>> {
        let Page { items: rows, next } = self.catalog.views(workspace, cursor, limit).await?;
        let mut items = Vec::new();
        for row in rows {
            items.push(match row.decode() {
                Ok(view) => self.describe(workspace, Arc::new(view)).await,
                Err(error) => unreadable(row, error),
            });
        }
        Ok(Page { items, next })
    }
}

fn unreadable(row: ViewRow, error: Error) -> ViewInfo {
    ViewInfo {
        name: row.name,
        etag: row.etag,
        created_at: DateTime::UNIX_EPOCH,
        job: None,
        required_params: Default::default(),
        refresh: None,
        last_job: None,
        stale: false,
        next_run: None,
        error: Some(*error.0),
    }
}
