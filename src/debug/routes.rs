//! The debug endpoint's HTTP interface.

use std::sync::Arc;
use std::time::SystemTime;

use actix_web::http::StatusCode;
use actix_web::web::{self, Data, Json, Path, Query, ServiceConfig, get, post};
use actix_web::{Responder, ResponseError};
use provstream_actors::inspect::{ActorPath, ActorReport, RestartReport, Totals, UnknownPath};
use provstream_actors::{Inspector, RestartError};
use serde::{Deserialize, Serialize};

use super::history::History;
use crate::web::{Refusal, assets, health};

const DEFAULT_PAGE: usize = 100;
pub const MAX_PAGE: usize = 10_000;

const SCRIPTS: &[(&str, &str)] = &[
    ("dashboard.js", include_str!("assets/dashboard.js")),
    ("actor.js", include_str!("assets/actor.js")),
    ("tree.js", include_str!("assets/tree.js")),
];

const FORMS: &str = "GET /, GET /debug/actors, GET /debug/actors/PATH, \
                     POST /debug/actors/PATH/restart, GET /debug/agents?search=TEXT, \
                     GET /debug/restarts, GET /debug/history, GET /metrics, GET /healthz, \
                     GET /readyz";

pub fn add(routes: &mut ServiceConfig, inspector: Inspector, history: Arc<History>) {
    assets::routes(routes, include_str!("assets/index.html"), "debug", SCRIPTS);
    health::routes(routes, inspector.clone());
    routes
        .app_data(Data::new(inspector))
        .app_data(Data::from(history))
        .route("/debug/actors{slash:/?}", get().to(overview))
        .route("/debug/actors/{path:.+}/restart", post().to(restart))
        .route("/debug/actors/{path:.+}", get().to(actor))
        .route("/debug/agents", get().to(find_agents))
        .route("/debug/restarts", get().to(restarts))
        .route("/debug/history", get().to(async |history: Data<History>| Json(history.samples())))
        .default_service(web::to(async || Refusal::unknown_route(FORMS).error_response()));
}

#[derive(Serialize)]
struct Overview {
    rebalances: u64,
    actors: Vec<ActorReport>,
    totals: Totals,
    unready: Option<String>,
    /// By the node's clock, which the other times here should be compared with.
    #[serde(with = "humantime_serde")]
    now: SystemTime,
}

async fn overview(node: Data<Inspector>) -> Json<Overview> {
    let (totals, unready, now) = (node.totals(), node.unready(), SystemTime::now());
    Json(Overview { rebalances: totals.rebalances, actors: node.actors(), totals, unready, now })
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Paging {
    limit: Option<usize>,
    after: Option<String>,
}

#[derive(Serialize)]
struct Family {
    #[serde(flatten)]
    actor: ActorReport,
    children: Vec<ActorReport>,
    /// The `after` of the next page, if there is one.
    next: Option<ActorPath>,
}

async fn actor(
    node: Data<Inspector>,
    path: Path<String>,
    paging: Query<Paging>,
) -> Result<Json<Family>, Refusal> {
    let path = path.parse()?;
    let (actor, limit) = (node.actor(path)?, page_size(paging.limit)?);
    let after = paging.after.as_deref().map(|after| child_of(path, after)).transpose()?;
    let mut children = node.children(path, after, limit + 1);
    let has_more = children.len() > limit;
    children.truncate(limit);
    let next = children.last().filter(|_| has_more).map(|last| last.path);
    Ok(Json(Family { actor, children, next }))
}

/// A child is named by its path or, if it is an agent, by its id alone.
fn child_of(parent: ActorPath, name: &str) -> Result<ActorPath, Refusal> {
    let child = name.parse().or_else(|_| format!("{parent}/agent/{name}").parse()).ok();
    child.filter(|child: &ActorPath| child.partition() == parent.partition()).ok_or_else(|| {
        Refusal::bad_request(format!("`after` must be the path of a child of {parent}"))
    })
}

fn page_size(limit: Option<usize>) -> Result<usize, Refusal> {
    Some(limit.unwrap_or(DEFAULT_PAGE))
        .filter(|&limit| limit <= MAX_PAGE)
        .ok_or_else(|| Refusal::bad_request(format!("`limit` may be {MAX_PAGE} at most")))
}

async fn restart(node: Data<Inspector>, path: Path<String>) -> Result<Json<ActorReport>, Refusal> {
    node.restart(path.parse()?).await.map(Json).map_err(|error| match &error {
        RestartError::Unknown(unknown) => (*unknown).into(),
        RestartError::Failed(actor) => {
            let reason = actor.last_failure.as_ref().map_or("", |failure| &failure.reason);
            Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, format!("{error}: {reason}"))
        }
        RestartError::Slow(_) => Refusal::new(StatusCode::GATEWAY_TIMEOUT, error),
    })
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Search {
    #[serde(default)]
    search: String,
    limit: Option<usize>,
}

async fn find_agents(node: Data<Inspector>, asked: Query<Search>) -> impl Responder {
    page_size(asked.limit).map(|limit| Json(node.find_agents(&asked.search, limit)))
}

async fn restarts(node: Data<Inspector>) -> Json<Vec<RestartReport>> {
    Json(node.recent_restarts())
}

impl From<UnknownPath> for Refusal {
    fn from(unknown: UnknownPath) -> Self {
        Self::new(StatusCode::NOT_FOUND, unknown)
    }
}
