//! `/healthz`, `/readyz` and `/metrics`, for any service.

use actix_web::HttpResponse;
use actix_web::error::ErrorInternalServerError;
use actix_web::web::{Data, ServiceConfig, get};
use prometheus_client::encoding::prometheus_text;
use prometheus_client::registry::Registry;

/// Neither method may wait for the service: they are asked most when it is stuck.
pub trait Health: 'static {
    /// Why the service is not doing its work, if it is not. Anyone may read this: it needs no token.
    fn unready(&self) -> Option<String>;

    /// Registers the metrics for one scrape. The registry puts `provstream_` before each name.
    fn measure(&self, registry: &mut Registry);
}

pub fn routes<S: Health>(routes: &mut ServiceConfig, service: S) {
    routes
        .app_data(Data::new(service))
        .route("/healthz", get().to(async || "alive\n"))
        .route("/readyz", get().to(readiness::<S>))
        .route("/metrics", get().to(metrics::<S>));
}

async fn readiness<S: Health>(service: Data<S>) -> HttpResponse {
    let (mut response, text) = match service.unready() {
        None => (HttpResponse::Ok(), "ready\n".to_owned()),
        Some(reason) => (HttpResponse::ServiceUnavailable(), format!("not ready: {reason}\n")),
    };
    response.content_type("text/plain; charset=utf-8").body(text)
}

async fn metrics<S: Health>(service: Data<S>) -> actix_web::Result<HttpResponse> {
    let mut registry = Registry::with_prefix("provstream");
    service.measure(&mut registry);
    let mut text = String::new();
    prometheus_text::encode(&mut text, &registry).map_err(ErrorInternalServerError)?;
    Ok(HttpResponse::Ok().content_type(prometheus_text::CONTENT_TYPE).body(text))
}
