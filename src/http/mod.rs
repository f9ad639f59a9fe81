//! The HTTP surface. The only user of axum. A handler parses, calls one use case, and answers.

mod answers;
mod body;
mod connections;
mod dashboard;
mod datasets;
mod described;
mod form;
mod guard;
mod headers;
mod jobs;
mod join;
mod links;
mod me;
mod monitoring;
mod pages;
mod params;
mod problem;
mod read_budget;
mod results;
pub mod server;
mod tus;
mod uploads;
mod views;
mod wire;

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderName, HeaderValue, Method};
use axum::middleware::Next;
use axum::response::Response;
use axum::routing::get;
use axum::{Router, middleware};
use tower_http::catch_panic::CatchPanicLayer;
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, Paths, Ref, RefOr, ResponseBuilder};
use utoipa::{OpenApi, openapi};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use utoipa_swagger_ui::{Config, SwaggerUi};

pub use self::monitoring::{Metrics, REQUEST_LOG_TARGET};
use crate::access::Access;
use crate::connections::Connections;
use crate::datasets::Datasets;
use crate::datasets::resumable::Uploads;
use crate::jobs::Jobs;
use crate::model::Error;
use crate::model::error::Problem;

pub struct Service {
    pub datasets: Arc<Datasets>,
    pub jobs: Jobs,
    pub connections: Arc<Connections>,
    pub uploads: Arc<Uploads>,
    pub access: Arc<Access>,
    pub metrics: Metrics,
    /// Any `Host` is served, even without keys.
    pub any_host: bool,
    pub origins: Vec<HeaderValue>,
    /// How long a client may send nothing in the middle of a request, or take nothing of an answer.
    pub client_timeout: std::time::Duration,
    pub memory_limit: usize,
    /// Cancelled when the server begins to stop.
    pub closing: tokio_util::sync::CancellationToken,
}

type App = State<Arc<Service>>;

#[derive(OpenApi)]
#[openapi(
    info(
        title = "joind",
        description = "Joins as an HTTP service: upload tables, submit a join, poll it and download the result."
    ),
    components(schemas(Problem))
)]
struct Api;

fn routes() -> (Router<Arc<Service>>, openapi::OpenApi) {
    let resumable = OpenApiRouter::default()
        .routes(routes!(tus::create_upload, tus::describe_uploads))
        .routes(routes!(tus::get_upload, tus::continue_upload, tus::delete_upload))
        .route_layer(middleware::from_fn(tus::check_version));
    let (router, mut api) = OpenApiRouter::with_openapi(Api::openapi())
        .routes(routes!(uploads::create_dataset, datasets::list_datasets))
        .routes(routes!(
            uploads::put_dataset,
            datasets::get_dataset,
            datasets::change_dataset,
            datasets::delete_dataset
        ))
        .routes(routes!(uploads::append_rows, datasets::get_dataset_rows))
        .routes(routes!(uploads::delete_rows))
        .routes(routes!(datasets::get_dataset_content))
        .routes(routes!(datasets::list_rejects))
        .routes(routes!(datasets::list_likely_keys))
        .routes(routes!(datasets::create_dataset_link))
        .routes(routes!(jobs::create_job, jobs::list_jobs))
        .routes(routes!(jobs::get_job, jobs::delete_job))
        .routes(routes!(jobs::cancel_job))
        .routes(routes!(jobs::create_plan))
        .routes(routes!(jobs::create_report))
        .routes(routes!(results::get_result))
        .routes(routes!(results::get_result_content))
        .routes(routes!(results::get_unmatched_rows))
        .routes(routes!(results::list_result_files))
        .routes(routes!(results::get_result_rows))
        .routes(routes!(results::get_report))
        .routes(routes!(results::create_result_link))
        .routes(routes!(join::join_files))
        .routes(routes!(views::list_views))
        .routes(routes!(views::put_view, views::get_view, views::delete_view))
        .routes(routes!(views::get_view_content))
        .routes(routes!(views::call_view))
        .routes(routes!(views::create_view_job))
        .routes(routes!(views::create_view_link))
        .routes(routes!(connections::list_connections))
        .routes(routes!(me::get_me))
        .merge(resumable)
        .routes(routes!(monitoring::get_health))
        .routes(routes!(monitoring::get_readiness))
        .routes(routes!(monitoring::get_metrics))
        .split_for_parts();
    // OpenAPI cannot say that a parameter may hold slashes, so this route is described and served apart.
    api.merge(
        OpenApiRouter::<Arc<Service>>::default()
            .routes(routes!(results::get_result_file))
            .into_openapi(),
    );
    let problem = ResponseBuilder::new().description("An error").content(
        "application/problem+json",
        Content::new(Some(Ref::from_schema_name("Problem"))),
    );
    let problem: RefOr<openapi::Response> = problem.build().into();
    for item in api.paths.paths.values_mut() {
        for operation in [
            &mut item.get,
            &mut item.put,
            &mut item.post,
            &mut item.patch,
            &mut item.delete,
            &mut item.head,
            &mut item.options,
        ]
        .into_iter()
        .flatten()
        {
            operation
                .responses
                .responses
                .extend(["4XX", "5XX"].map(|status| (status.into(), problem.clone())));
        }
    }
    api.components
        .iter_mut()
        .for_each(|parts| parts.add_security_scheme("key", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer))));
    api.security = Some(vec![
        SecurityRequirement::default(),
        SecurityRequirement::new("key", Vec::<String>::new()),
    ]);
    (
        router.route("/v1/jobs/{id}/files/{*path}", get(results::get_result_file)),
        api,
    )
}

/// One layer for both checks, since each layer boxes and clones all that is within it.
async fn check_request(described: State<Arc<Paths>>, request: Request, next: Next) -> Result<Response, Error> {
    let request = body::refuse_unread(&described, request).await?;
    headers::check_if_match(request, next).await
}

pub fn router(service: Arc<Service>) -> Router {
    let (router, api) = routes();
    // Readers of YAML 1.1, which many generators are, take a bare `on` for `true`.
    let yaml = api
        .to_yaml()
        .expect("the description is plain data")
        .replace("  on:\n", "  'on':\n")
        .replace("- on\n", "- 'on'\n");
    let exposed = "location retry-after content-disposition content-length content-range accept-ranges etag joind-warnings x-request-id www-authenticate \
                   tus-resumable tus-version upload-offset upload-length upload-expires upload-metadata";
    let cors = CorsLayer::new()
        .allow_origin(AllowOrigin::list(service.origins.clone()))
        .allow_methods([
            Method::GET,
            Method::HEAD,
            Method::POST,
            Method::PUT,
            Method::PATCH,
            Method::DELETE,
        ])
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers(exposed.split(' ').map(HeaderName::from_static).collect::<Vec<_>>());
    let router = router
        .route(
            "/openapi.yaml",
            get(async move || ([("content-type", "application/yaml")], yaml)),
        )
        .merge(SwaggerUi::new("/docs").config(Config::from("/openapi.yaml").validator_url("none")))
        .merge(dashboard::routes())
        .layer(CatchPanicLayer::custom(|_| {
            axum::response::IntoResponse::into_response(Error::internal("a panic"))
        }))
        // A tuple's first layer is the outermost. Each call of `layer` adds a box, which every layer around it clones.
        .layer((
            middleware::from_fn_with_state(service.clone(), guard::admit),
            middleware::from_fn_with_state(Arc::new(api.paths), check_request),
        ));
    let router = if service.origins.is_empty() {
        router
    } else {
        router.layer(cors)
    };
    router
        .layer(middleware::from_fn_with_state(service.clone(), monitoring::observe))
        .with_state(service)
}
