//! Serves a page from the binary, with the look and the code that all pages share.

use actix_web::HttpResponse;
use actix_web::web::{ServiceConfig, get};

const SCRIPT: &str = "text/javascript; charset=utf-8";

const SHARED: &[(&str, &str, &str)] = &[
    ("icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
    ("style.css", "text/css; charset=utf-8", include_str!("assets/style.css")),
    ("api.js", SCRIPT, include_str!("assets/api.js")),
    ("dom.js", SCRIPT, include_str!("assets/dom.js")),
    ("format.js", SCRIPT, include_str!("assets/format.js")),
    ("plot.js", SCRIPT, include_str!("assets/plot.js")),
];

/// `scripts` are those in `src/{module}/assets`. Addresses follow the source tree, so that a
/// relative import means the same to a browser as to an editor.
pub fn routes(
    routes: &mut ServiceConfig,
    page: &'static str,
    module: &str,
    scripts: &[(&str, &'static str)],
) {
    let mut serve = |path: &str, kind: &'static str, text: &'static str| {
        let answer = move || async move { HttpResponse::Ok().content_type(kind).body(text) };
        routes.route(path, get().to(answer));
    };
    serve("/", "text/html; charset=utf-8", page);
    for (name, kind, text) in SHARED {
        serve(&format!("/assets/web/assets/{name}"), kind, text);
    }
    for (name, text) in scripts {
        serve(&format!("/assets/{module}/assets/{name}"), SCRIPT, text);
    }
}
