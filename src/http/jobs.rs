//! `/v1/jobs`, `/v1/plans` and `/v1/reports`.

use std::time::Duration;

use axum::body::Body;
use axum::extract::Path;
use axum::http::header::{LOCATION, RETRY_AFTER};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use serde::Serialize;
use utoipa::ToSchema;

use super::answers::List;
use super::described::{Listing, Waiting};
use super::headers::{self, Repeatable};
use super::params::Params;
use super::{App, Service, body};
use crate::access::Caller;
use crate::engine::Checked;
use crate::model::job::{ColumnInfo, Job, JoinRun, Status, Step};
use crate::model::report::Report;
use crate::model::spec::JobSpec;
use crate::model::{Result, Warning, request};

#[derive(Serialize, ToSchema)]
#[schema(as = Plan)]
pub struct PlanView {
    columns: Vec<ColumnInfo>,
    joins: Vec<JoinRun>,
    /// The operators, each after those that feed it.
    steps: Vec<Step>,
    warnings: Vec<Warning>,
}

fn shown(job: Job) -> impl IntoResponse {
    ((!job.status.is_final()).then_some([(RETRY_AFTER, "1")]), Json(job))
}

/// Submit a job
#[utoipa::path(post, path = "/v1/jobs", tag = "jobs", request_body = JobSpec,
    params(Waiting, Repeatable),
    responses((status = 202, description = "The job", body = Job)))]
pub async fn create_job(
    app: App,
    caller: Extension<Caller>,
    mut params: Params,
    headers: HeaderMap,
    body: Body,
) -> Result<Response> {
    let wait = params.wait()?;
    params.finish()?;
    let key = headers::idempotency_key(&headers)?;
    let job = app
        .jobs
        .submitter
        .submit(caller.workspace.clone(), &body::text(body).await?, key)
        .await?;
    accepted(&app, &caller, job, wait).await
}

/// The answer to a call that has queued a job.
pub async fn accepted(app: &Service, caller: &Caller, mut job: Job, wait: Duration) -> Result<Response> {
    if !wait.is_zero() {
        job = app.jobs.queue.get(&caller.workspace, &job.id.to_string(), wait).await?;
    }
    Ok((
        StatusCode::ACCEPTED,
        [(LOCATION, format!("/v1/jobs/{}", job.id))],
        shown(job),
    )
        .into_response())
}

/// Check a job and show what it would do, without running it
#[utoipa::path(post, path = "/v1/plans", tag = "jobs", request_body = JobSpec, responses((status = 200, description = "The plan", body = PlanView)))]
pub async fn create_plan(app: App, caller: Extension<Caller>, params: Params, body: Body) -> Result<Json<PlanView>> {
    params.finish()?;
    let (Checked { plan, joins, .. }, steps) = app
        .jobs
        .inline
        .plan(&caller.workspace, &body::text(body).await?)
        .await?;
    Ok(Json(PlanView {
        columns: ColumnInfo::list(&plan.columns()),
        joins,
        steps,
        warnings: plan.warnings,
    }))
}

/// Count the matches of a job's joins, and keep nothing
///
/// Only `from`, `joins`, `sql`, `inputs` and `params` count.
#[utoipa::path(post, path = "/v1/reports", tag = "jobs", request_body = JobSpec, responses((status = 200, description = "One entry a join", body = Report)))]
pub async fn create_report(app: App, caller: Extension<Caller>, params: Params, body: Body) -> Result<Json<Report>> {
    params.finish()?;
    let body = body::text(body).await?;
    app.jobs.inline.report(&caller.workspace, &body).await.map(Json)
}

/// List jobs, newest first
#[utoipa::path(get, path = "/v1/jobs", tag = "jobs", params(("status" = Option<Status>, Query, nullable = false), Listing),
    responses((status = 200, description = "A page", body = List<Job>)))]
pub async fn list_jobs(app: App, caller: Extension<Caller>, mut params: Params) -> Result<Json<List<Job>>> {
    let status = params.take("status", request::choice)?;
    let (cursor, limit) = params.list(100)?;
    params.finish()?;
    app.jobs
        .queue
        .list(&caller.workspace, status, cursor, limit)
        .await
        .map(|page| List::of(page.items, page.next))
}

/// Get a job
#[utoipa::path(get, path = "/v1/jobs/{id}", tag = "jobs", params(("id" = String, Path), Waiting), responses((status = 200, description = "The job", body = Job)))]
pub async fn get_job(
    app: App,
    caller: Extension<Caller>,
    Path(id): Path<String>,
    mut params: Params,
) -> Result<Response> {
    let wait = params.wait()?;
    params.finish()?;
    Ok(shown(app.jobs.queue.get(&caller.workspace, &id, wait).await?).into_response())
}

/// Cancel a job, unless it has ended
#[utoipa::path(post, path = "/v1/jobs/{id}/cancel", tag = "jobs", params(("id" = String, Path)), responses((status = 200, description = "The job", body = Job)))]
pub async fn cancel_job(
    app: App,
    caller: Extension<Caller>,
    Path(id): Path<String>,
    params: Params,
) -> Result<Json<Job>> {
    params.finish()?;
    app.jobs.queue.cancel(caller.workspace.clone(), id).await.map(Json)
}

/// Cancel a job, and remove it and its result
#[utoipa::path(delete, path = "/v1/jobs/{id}", tag = "jobs", params(("id" = String, Path)), responses((status = 204, description = "Deleted")))]
pub async fn delete_job(
    app: App,
    caller: Extension<Caller>,
    Path(id): Path<String>,
    params: Params,
) -> Result<StatusCode> {
    params.finish()?;
    app.jobs
        .queue
        .delete(caller.workspace.clone(), id)
        .await
        .map(|()| StatusCode::NO_CONTENT)
}
