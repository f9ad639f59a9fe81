//! `/v1/jobs` and `/v1/plans`.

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
use super::params::Params;
use super::{App, body};
use crate::access::Caller;
use crate::model::job::{ColumnInfo, Job, JoinRun, Status};
use crate::model::spec::JobSpec;
use crate::model::{Code, Result, Warning, request};

#[derive(Serialize, ToSchema)]
pub struct Plan {
    columns: Vec<ColumnInfo>,
    joins: Vec<JoinRun>,
    warnings: Vec<Warning>,
}

fn shown(job: Job) -> impl IntoResponse {
    ((!job.status.is_final()).then_some([(RETRY_AFTER, "1")]), Json(job))
}

/// Submit a job
#[utoipa::path(post, path = "/v1/jobs", tag = "jobs", request_body = JobSpec,
    params(Waiting, ("Idempotency-Key" = Option<String>, Header, nullable = false, min_length = 1, max_length = 255, description = "For 7 days, the same key and body give the same job.")),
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
    let key = headers
        .get("idempotency-key")
        .map(|key| key.to_str().ok().filter(|key| (1..=255).contains(&key.len())).map(String::from));
    let key = key
        .map(|key| {
            key.ok_or_else(|| Code::InvalidRequest.because("Give an Idempotency-Key of 1 to 255 ASCII characters."))
        })
        .transpose()?;
    let (body, jobs, workspace) = (body::json(body).await?, app.jobs.clone(), caller.workspace.clone());
    // On a task of its own, so that a client that hangs up cannot leave a queued job unannounced.
    let submit = tracing::Instrument::in_current_span(async move { jobs.submit(&workspace, body, key).await });
    let mut job = tokio::spawn(submit).await.map_err(crate::model::Error::internal)??;
    if !wait.is_zero() {
        job = app.jobs.get(&caller.workspace, &job.id.to_string(), wait).await?;
    }
    Ok((StatusCode::ACCEPTED, [(LOCATION, format!("/v1/jobs/{}", job.id))], shown(job)).into_response())
}

/// Check a job and show what it would do, without running it
#[utoipa::path(post, path = "/v1/plans", tag = "jobs", request_body = JobSpec, responses((status = 200, description = "The plan", body = Plan)))]
pub async fn create_plan(app: App, caller: Extension<Caller>, params: Params, body: Body) -> Result<Json<Plan>> {
    params.finish()?;
    let (plan, joins) = app.jobs.plan(&caller.workspace, body::json(body).await?).await?;
    Ok(Json(Plan { columns: ColumnInfo::list(&plan.columns()), joins, warnings: plan.warnings }))
}

/// List jobs, newest first
#[utoipa::path(get, path = "/v1/jobs", tag = "jobs", params(("status" = Option<Status>, Query, nullable = false), Listing),
    responses((status = 200, description = "A page", body = List<Job>)))]
pub async fn list_jobs(app: App, caller: Extension<Caller>, mut params: Params) -> Result<Json<List<Job>>> {
    let (status, (cursor, limit)) = (params.take("status", request::choice)?, params.list(100)?);
    params.finish()?;
    app.jobs.list(&caller.workspace, status, cursor, limit).await.map(|page| List::of(page.items, page.next))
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
    Ok(shown(app.jobs.get(&caller.workspace, &id, wait).await?).into_response())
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
    app.jobs.cancel(&caller.workspace, &id).await.map(Json)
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
    app.jobs.delete(&caller.workspace, &id).await.map(|()| StatusCode::NO_CONTENT)
}
