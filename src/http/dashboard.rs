//! The dashboard's files, built into the binary.

use axum::Router;
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY};
use axum::routing::get;

/// Trusted Types, with no policy, make the browser refuse any text that would be parsed as HTML.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! files {
    ($($name:literal)*) => { [$(($name, include_str!(concat!("dashboard/", $name)))),*] };
}

pub fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let files = files!(
        "index.html" "style.css" "icon.svg" "api.js" "builder.js" "curl.js" "dataset.js" "dom.js" "download.js"
        "job.js" "jobs.js" "kinds.js" "main.js" "reading.js" "report.js" "rows.js" "step.js" "uploads.js"
    );
    files.into_iter().fold(Router::new(), |router, (name, text)| {
        let media = match name.rsplit('.').next() {
            Some("html") => "text/html; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("svg") => "image/svg+xml",
            _ => "text/javascript; charset=utf-8",
        };
        let headers = [
            (CONTENT_TYPE, media),
            (CONTENT_SECURITY_POLICY, POLICY),
            (CACHE_CONTROL, "no-cache"),
            (REFERRER_POLICY, "no-referrer"),
        ];
        let file = get(async move || (headers, text));
        let router = if name == "index.html" {
            router.route("/", file.clone())
        } else {
            router
        };
        router.route(&format!("/dashboard/{name}"), file)
    })
}
