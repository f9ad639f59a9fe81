//! Decides whether a request may be served, and for which workspace.

use std::net::IpAddr;

use axum::extract::Request;
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, Method};
use axum::middleware::Next;
use axum::response::Response;

use super::{App, Service, answers, body, links, problem};
use crate::access::Caller;
use crate::model::view::ViewKey;
use crate::model::{Code, Result};

fn is_local(host: &str) -> bool {
    host.parse().is_ok_and(|authority: Authority| {
        let name = authority.host().trim_matches(['[', ']']).to_ascii_lowercase();
        name == "localhost" || name.ends_with(".localhost") || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    })
}

/// Keeps a web page from using a server that has no keys, directly or by pointing its own name at it.
fn check_browser(app: &Service, headers: &HeaderMap) -> Result<()> {
    let host = headers.get(HOST).map(|host| host.to_str().unwrap_or_default());
    if !app.any_host && !host.is_none_or(is_local) {
        return Err(Code::Forbidden.because(
            "A server without keys answers only to localhost. Make a key with joind keys create, or pass --no-auth.",
        ));
    }
    let is_own = |origin: &str| origin.split_once("://").map(|(_, authority)| authority) == host;
    if headers
        .get(ORIGIN)
        .is_some_and(|origin| !app.origins.contains(origin) && !origin.to_str().is_ok_and(is_own))
    {
        return Err(Code::Forbidden
            .because("A server without keys refuses pages from other origins. Allow this one with --cors-origin."));
    }
    Ok(())
}

/// The answer is the same whether or not anything is at the path.
fn check_view_key(key: &ViewKey, method: &Method, steps: &[&str]) -> Result<()> {
    match (method.as_str(), steps) {
        ("GET" | "HEAD", ["", "v1", "views", name, "content"]) | ("POST", ["", "v1", "views", name, "call"])
            if key.views.contains(*name) =>
        {
            Ok(())
        }
        _ => Err(Code::Forbidden
            .because("This key reaches only /content and /call of its views. Use one that was made without --view.")),
    }
}

/// Its own errors go to callers who are not known, and so do the answers to a link.
pub async fn admit(app: App, request: Request, next: Next) -> Result<Response> {
    // The body of a refused request must be watched too, so that its client gets to see the answer.
    let request = body::watch(request, app.client_timeout)?;
    serve(&app, request, next).await.map_err(problem::for_strangers)
}

async fn serve(app: &Service, mut request: Request, next: Next) -> Result<Response> {
    let path = request.uri().path();
    let reads = matches!(*request.method(), Method::GET | Method::HEAD | Method::OPTIONS);
    let is_open = !matches!(path, "/healthz" | "/readyz") && app.access.is_open().await?;
    if is_open {
        check_browser(app, request.headers())?;
    }
    if path == "/metrics" || path == "/v1" || path.starts_with("/v1/") {
        let query = request.uri().query().unwrap_or_default();
        let query = Vec::from_iter(url::form_urlencoded::parse(query.as_bytes()).into_owned());
        let token = query.iter().find(|(name, _)| name == links::TOKEN && reads);
        let credentials = request
            .headers()
            .get(AUTHORIZATION)
            .and_then(|value| value.to_str().ok()?.split_once(' '));
        let key = credentials
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map(|(_, key)| key.trim());
        let caller = match token {
            Some((_, token)) => app.access.by_token(token, &links::resource(path, &query)).await?,
            None if is_open => Caller::anonymous(),
            None => app.access.by_key(key).await?,
        };
        let steps = Vec::from_iter(path.split('/'));
        if let Some(key) = &caller.view_key {
            check_view_key(key, request.method(), &steps)?;
        }
        let harmless = matches!(
            steps[..],
            [_, _, "plans" | "reports" | "join"] | [_, _, _, _, "links"] | [_, _, "views", _, "call"]
        );
        if caller.read_only && !reads && !harmless {
            return Err(Code::Forbidden.because("This key is read-only. Use one that was made without --read-only."));
        }
        let (is_link, is_view_key) = (token.is_some(), caller.view_key.is_some());
        request.extensions_mut().insert(caller);
        let mut response = next.run(request).await;
        if is_link || is_view_key {
            // A warning may be about rows that the view leaves out.
            response.headers_mut().remove(answers::WARNINGS);
        }
        return Ok(if is_link {
            problem::withhold_cause(response)
        } else {
            response
        });
    }
    Ok(next.run(request).await)
}
