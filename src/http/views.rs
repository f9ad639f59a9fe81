//! `/v1/views`.

use std::collections::BTreeMap;

use axum::body::Body;
use axum::extract::Path;
use axum::http::header::{CACHE_CONTROL, ETAG, LOCATION};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use serde_json::Value;

use super::answers::{self, FileBytes, JsonRows, List};
use super::described::{Linking, Listing, Waiting, Writing};
use super::headers::{self, Conditions, Repeatable};
use super::links::{self, Link, VIEW_PARAM};
use super::params::Params;
use super::{App, Service, body, jobs, problem};
use crate::access::Caller;
use crate::jobs::{ViewAnswer, ViewRequest, parse_call};
use crate::model::error::quoted;
use crate::model::job::Job;
use crate::model::message::message;
use crate::model::output::{Format, OutputSpec};
use crate::model::view::{Call, ViewInfo, ViewSpec};
use crate::model::{Code, Result, request};

fn shown(view: ViewInfo) -> Response {
    (headers::etag(&view.etag), Json(view)).into_response()
}

/// Takes each `param.NAME` of a query.
fn call_in(params: &mut Params) -> Result<Call> {
    let mut given = BTreeMap::new();
    for (name, value) in params.pairs.extract_if(.., |(name, _)| name.starts_with(VIEW_PARAM)) {
        if (given.insert(name[VIEW_PARAM.len()..].to_owned(), Value::String(value))).is_some() {
            return Err(
                Code::InvalidRequest.because(format!("{} is given more than once. Give it once.", quoted(name)))
            );
        }
    }
    Ok(Call {
        params: given,
        ..Call::default()
    })
}

/// Takes the rest of a query, where a name that is no output option may be meant for the view.
fn output_in(params: Params) -> Result<OutputSpec> {
    let options = OutputSpec::KNOWN.map(|(name, _)| name);
    if let Some((name, _)) = params.pairs.iter().find(|(name, _)| !options.contains(&name.as_str())) {
        let mut error = request::unknown_parameter(name, options);
        let meant = format!("{VIEW_PARAM}{name}");
        let advice = format!("For a parameter of the view, write {}.", quoted(&meant));
        error.0.detail = message!("{} {}", std::mem::take(&mut error.0.detail), advice);
        return Err(error);
    }
    params.output()
}

async fn run(app: &Service, caller: &Caller, name: &str, request: ViewRequest) -> Result<ViewAnswer> {
    request.output.check()?;
    let answer = app.jobs.view_calls.run(&caller.workspace, name, request).await;
    match caller.view_key {
        Some(_) => answer.map_err(problem::for_view_keys),
        None => answer,
    }
}

fn rows(answer: ViewAnswer) -> Response {
    (answer.file).map_or_else(|| StatusCode::NOT_MODIFIED.into_response(), answers::streamed)
}

/// List views, newest first
#[utoipa::path(get, path = "/v1/views", tag = "views", params(Listing), responses((status = 200, description = "A page", body = List<ViewInfo>)))]
pub async fn list_views(app: App, caller: Extension<Caller>, mut params: Params) -> Result<Json<List<ViewInfo>>> {
    let (cursor, limit) = params.list(100)?;
    params.finish()?;
    let page = app.jobs.views.list(&caller.workspace, cursor, limit).await?;
    Ok(List::of(page.items, page.next))
}

/// Store a job under a name
///
/// It is checked as a job is. Its `params` are defaults, and any other `$name` is required. With `refresh`, a first run
/// starts, and `wait` holds the answer until that has ended.
#[utoipa::path(put, path = "/v1/views/{name}", tag = "views", params(("name" = String, Path), Waiting, Conditions), request_body = ViewSpec,
    responses((status = 201, description = "The view is new", body = ViewInfo), (status = 200, description = "The view was replaced", body = ViewInfo)))]
pub async fn put_view(
    app: App,
    caller: Extension<Caller>,
    Path(name): Path<String>,
    mut params: Params,
    headers: HeaderMap,
    body: Body,
) -> Result<Response> {
    let wait = params.wait()?;
    params.finish()?;
    let (views, precondition) = (&app.jobs.views, headers::precondition(&headers));
    let body = body::text(body).await?;
    let (view, is_new) = views.put(&caller.workspace, &name, &body, &precondition).await?;
    views.refresher.settled(&caller.workspace, &name, wait).await?;
    let status = if is_new { StatusCode::CREATED } else { StatusCode::OK };
    let view = views.describe(&caller.workspace, view).await;
    Ok((status, [(LOCATION, format!("/v1/views/{name}"))], shown(view)).into_response())
}

/// Get a view
///
/// `wait` holds the answer until its refresh for all earlier writes has ended.
#[utoipa::path(get, path = "/v1/views/{name}", tag = "views", params(("name" = String, Path), Waiting), responses((status = 200, description = "The view", body = ViewInfo)))]
pub async fn get_view(
    app: App,
    caller: Extension<Caller>,
    Path(name): Path<String>,
    mut params: Params,
) -> Result<Response> {
    let wait = params.wait()?;
    params.finish()?;
    app.jobs.views.refresher.settled(&caller.workspace, &name, wait).await?;
    let view = app.jobs.views.get(&caller.workspace, &name).await?;
    Ok(shown(app.jobs.views.describe(&caller.workspace, view).await))
}

/// Delete a view
#[utoipa::path(delete, path = "/v1/views/{name}", tag = "views", params(("name" = String, Path), Conditions), responses((status = 204, description = "Deleted")))]
pub async fn delete_view(
    app: App,
    caller: Extension<Caller>,
    Path(name): Path<String>,
    params: Params,
    headers: HeaderMap,
) -> Result<StatusCode> {
    params.finish()?;
    let precondition = headers::precondition(&headers);
    app.jobs.views.delete(&caller.workspace, &name, &precondition).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Run a view, and download its rows in any format
///
/// Each parameter of the view is given as `param.NAME=VALUE`.
#[utoipa::path(get, path = "/v1/views/{name}/content", tag = "views", params(("name" = String, Path), Writing),
    responses((status = 200, description = "The file", content((FileBytes = "application/octet-stream"), (JsonRows = "application/json"), (FileBytes = "*/*"))),
        (status = 304, description = "The client has it already")))]
pub async fn get_view_content(
    app: App,
    caller: Extension<Caller>,
    Path(name): Path<String>,
    mut params: Params,
    headers: HeaderMap,
) -> Result<Response> {
    let request = ViewRequest {
        call: call_in(&mut params)?,
        body_bytes: 0,
        output: output_in(params)?,
        key: caller.view_key.clone(),
        wants_etag: true,
        if_none_match: headers::precondition(&headers).if_none_match,
    };
    let answer = run(&app, &caller, &name, request).await?;
    let etag = answer.etag.as_ref().map(|etag| {
        let weak = if etag.is_weak { "W/" } else { "" };
        [(ETAG, format!("{weak}\"{}\"", etag.digest))]
    });
    Ok((etag, [(CACHE_CONTROL, "private, no-cache")], rows(answer)).into_response())
}

/// Run a view with parameters and other inputs
///
/// The answer is in JSON, unless `format` says otherwise.
#[utoipa::path(post, path = "/v1/views/{name}/call", tag = "views", params(("name" = String, Path), Writing), request_body = Call,
    responses((status = 200, description = "The rows", content((FileBytes = "application/octet-stream"), (JsonRows = "application/json"), (FileBytes = "*/*")))))]
pub async fn call_view(
    app: App,
    caller: Extension<Caller>,
    Path(name): Path<String>,
    params: Params,
    body: Body,
) -> Result<Response> {
    let names_a_format = params.pairs.iter().any(|(name, _)| name == "format");
    let mut output = params.output()?;
    if !names_a_format {
        output.format = Format::Json;
    }
    let body = body::text(body).await?;
    let request = ViewRequest {
        call: parse_call(&body)?,
        body_bytes: body.len(),
        output,
        key: caller.view_key.clone(),
        wants_etag: false,
        if_none_match: None,
    };
    run(&app, &caller, &name, request).await.map(rows)
}

/// Submit a view as a job
///
/// Unlike `/content` and `/call`, this acts on `save_as`, `send_to` and `webhook`.
#[utoipa::path(post, path = "/v1/views/{name}/jobs", tag = "views", params(("name" = String, Path), Waiting, Repeatable), request_body = Call,
    responses((status = 202, description = "The job", body = Job)))]
pub async fn create_view_job(
    app: App,
    caller: Extension<Caller>,
    Path(name): Path<String>,
    mut params: Params,
    headers: HeaderMap,
    body: Body,
) -> Result<Response> {
    let wait = params.wait()?;
    params.finish()?;
    let key = headers::idempotency_key(&headers)?;
    let body = body::text(body).await?;
    let job = (app.jobs.view_calls.submit(caller.workspace.clone(), &name, &body, key)).await?;
    jobs::accepted(&app, &caller, job, wait).await
}

/// Make a signed address that runs a view
///
/// Each parameter of the view is given as `param.NAME=VALUE`, and the link's holder cannot change them.
#[utoipa::path(post, path = "/v1/views/{name}/links", tag = "views", params(("name" = String, Path), Linking, Writing), responses((status = 200, description = "The link", body = Link)))]
pub async fn create_view_link(
    app: App,
    caller: Extension<Caller>,
    Path(name): Path<String>,
    mut params: Params,
) -> Result<Json<Link>> {
    let ttl = params.take("ttl", links::ttl)?;
    let query = params.pairs.clone();
    let call = call_in(&mut params)?;
    params.output()?.check()?;
    let view = app.jobs.views.get(&caller.workspace, &name).await?;
    app.jobs.views.job(&caller.workspace, view, call).await?;
    let path = format!("/v1/views/{name}/content");
    Ok(Link::to(&app.access, &caller, &path, &query, ttl))
}
