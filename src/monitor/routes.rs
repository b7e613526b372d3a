//! The monitor's HTTP interface.

use std::convert::Infallible;
use std::sync::Arc;

use actix_web::http::StatusCode;
use actix_web::web::{self, Data, Json, Query, ServiceConfig, get, post, put};
use actix_web::{HttpResponse, Responder, ResponseError};
use futures_util::stream;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;
use serde::{Deserialize, Serialize};

use super::{Monitor, messages};
use crate::browse::{groups, topics};
use crate::exit::Misuse;
use crate::kafka::explain::Refused;
use crate::web::health::{self, Health};
use crate::web::{Refusal, assets};

const SCRIPTS: &[(&str, &str)] = &[
    ("monitor.js", include_str!("assets/monitor.js")),
    ("live.js", include_str!("assets/live.js")),
    ("cluster.js", include_str!("assets/cluster.js")),
    ("messages.js", include_str!("assets/messages.js")),
];

const FORMS: &str = "GET /, GET /api/rates, GET /api/live, PUT /api/topic with {\"topic\": NAME}, \
                     GET /api/topics, GET /api/groups, GET /api/messages?topic=NAME, \
                     GET /metrics, GET /healthz, GET /readyz";

pub fn add(routes: &mut ServiceConfig, monitor: Arc<Monitor>) {
    assets::routes(routes, include_str!("assets/index.html"), "monitor", SCRIPTS);
    health::routes(routes, monitor.clone());
    routes
        .app_data(Data::from(monitor))
        .route("/api/rates", get().to(async |monitor: Data<Monitor>| Json(monitor.report())))
        .route("/api/live", get().to(live))
        .route("/api/topic", put().to(switch))
        .route("/api/topic", post().to(switch))
        .route("/api/topics", get().to(list_topics))
        .route("/api/groups", get().to(list_groups))
        .route("/api/messages", get().to(find_messages))
        .default_service(web::to(async || Refusal::unknown_route(FORMS).error_response()));
}

async fn live(monitor: Data<Monitor>) -> HttpResponse {
    let mut frames = monitor.frame.subscribe();
    frames.mark_changed();
    let frames = stream::unfold(frames, async |mut frames| {
        frames.changed().await.ok()?;
        let frame = frames.borrow_and_update().clone();
        Some((Ok::<_, Infallible>(frame), frames))
    });
    // nginx would hold frames back until its buffer is full.
    let unbuffered = ("x-accel-buffering", "no");
    HttpResponse::Ok().content_type("text/event-stream").insert_header(unbuffered).streaming(frames)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Choice {
    topic: String,
}

async fn switch(monitor: Data<Monitor>, choice: Json<Choice>) -> impl Responder {
    look_up(monitor, move |monitor| monitor.switch(&choice.topic)).await
}

async fn list_topics(monitor: Data<Monitor>) -> impl Responder {
    look_up(monitor, |monitor| topics::list(&*monitor.source)).await
}

async fn list_groups(monitor: Data<Monitor>) -> impl Responder {
    look_up(monitor, |monitor| groups::list(&*monitor.source, None)).await
}

async fn find_messages(monitor: Data<Monitor>, asked: Query<messages::Search>) -> impl Responder {
    look_up(monitor, move |monitor| asked.run(&*monitor.source)).await
}

/// Runs what may wait for a broker away from the thread that feeds the browsers.
async fn look_up<T: Serialize + Send + 'static>(
    monitor: Data<Monitor>,
    work: impl FnOnce(&Monitor) -> anyhow::Result<T> + Send + 'static,
) -> actix_web::Result<Json<T>> {
    let turn = monitor.lookups.clone().acquire_owned().await;
    let answer = web::block(move || {
        let _turn = turn;
        work(&monitor)
    });
    answer.await?.map(Json).map_err(|error| {
        let status = if error.is::<Misuse>() {
            StatusCode::BAD_REQUEST
        } else if error.is::<Refused>() {
            StatusCode::FORBIDDEN
        } else {
            StatusCode::SERVICE_UNAVAILABLE
        };
        Refusal::new(status, error).into()
    })
}

impl Health for Arc<Monitor> {
    fn unready(&self) -> Option<String> {
        // The reason itself names brokers and users, and this is read without a token.
        self.report().reason.map(|_| "the count is not current; /api/rates says why".to_owned())
    }

    fn measure(&self, registry: &mut Registry) {
        let report = self.report();
        let registry = registry.sub_registry_with_prefix("monitor");
        let browsers = self.frame.receiver_count() as i64;
        registry.register("browsers", "Open live streams", ConstGauge::new(browsers));
        let registry = registry.sub_registry_with_label(("topic".into(), report.topic.into()));
        let total = report.total;
        registry.register("events", "Committed records", ConstCounter::new(total.events));
        registry.register("value_bytes", "Bytes of their values", ConstCounter::new(total.bytes));
        registry.register("late_events", "Events marked late", ConstCounter::new(total.late));
        let delay = ConstGauge::new(report.delay_seconds);
        registry.register("delay_seconds", "How old the counts are", delay);
    }
}
