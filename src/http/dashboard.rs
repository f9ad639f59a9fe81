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
        "index.html" "style.css" "icon.svg" "main.js"
        "vendor/hooks.js" "vendor/htm.js" "vendor/preact.js"
        "core/api.js" "core/json.js" "core/spec.js" "core/store.js" "core/view.js" "core/words.js"
        "ui/controls.js" "ui/curl.js" "ui/doubts.js" "ui/download.js" "ui/kinds.js" "ui/messages.js"
        "ui/notices.js" "ui/read-options.js" "ui/rows.js" "ui/scores.js"
        "datasets/cards.js" "datasets/changes.js" "datasets/import.js" "datasets/list.js" "datasets/page.js"
        "datasets/queue.js" "datasets/reading.js" "datasets/rejects.js" "datasets/tus.js"
        "builder/analysis.js" "builder/body.js" "builder/columns.js" "builder/conditions.js" "builder/draft.js"
        "builder/extras.js" "builder/finishing.js" "builder/fuzzy.js" "builder/input.js" "builder/join.js"
        "builder/keys.js" "builder/matching.js" "builder/page.js" "builder/run.js" "builder/sql.js"
        "jobs/list.js" "jobs/page.js" "jobs/parts.js" "jobs/report.js" "jobs/story.js"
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
