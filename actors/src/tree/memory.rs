//! Keeps a node under `max_buffered_bytes` and `max_state_bytes`.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use uuid::Uuid;

use super::agent::Allowance;
use super::node::Node;
use crate::inspect::AgentFigures;
use crate::position::millis;
use crate::relief::{Claim, allowances};

/// What agents must give up, by partition.
pub(super) type Orders = BTreeMap<i32, Vec<(Uuid, Allowance)>>;

pub(super) fn orders(node: &Node) -> Orders {
    let mut orders = Orders::new();
    // Relief comes before the limit at which partitions stop reading, and goes a little further.
    let limit = node.settings.max_buffered_bytes.as_u64() as usize;
    let used = node.board.buffered_bytes.load(Relaxed);
    if used > limit - limit / 16 {
        let excess = used - (limit - limit / 8);
        order(node, excess, |agent| agent.buffered_bytes, Allowance::Buffer, &mut orders);
    }
    let limit = node.settings.max_state_bytes.as_u64() as usize;
    let used = node.board.state_bytes.load(Relaxed);
    if used > limit {
        let excess = used - (limit - limit / 16);
        order(node, excess, |agent| agent.state_bytes, Allowance::State, &mut orders);
    }
    orders
}

fn order(
    node: &Node,
    excess: usize,
    size: fn(&AgentFigures) -> usize,
    allow: fn(usize) -> Allowance,
    orders: &mut Orders,
) {
    let (mut agents, mut claims) = (Vec::new(), Vec::new());
    for board in node.board.all_partitions() {
        let now = board.partition.figures.lock().log_time;
        let now =
            now.and_then(|now| now.duration_since(SystemTime::UNIX_EPOCH).ok()).map_or(0, millis);
        for (&id, agent) in board.agents.read().iter() {
            let figures = agent.figures();
            let (bytes, standing) = (size(&figures), figures.standing);
            agents.push((board.number, id));
            claims.push(Claim { bytes, standing, long_silent: standing.is_long_silent(now) });
        }
    }
    for (at, kept) in allowances(&claims, excess).into_iter().enumerate() {
        if kept < claims[at].bytes {
            let (partition, id) = agents[at];
            orders.entry(partition).or_default().push((id, allow(kept)));
        }
    }
}
