//! Takes a partition over: fence, restore, and find where to resume.

use crate::inspect::{ActorPath, PartitionBoard, State};
use crate::log::{Survey, Writer};
use crate::restored::RestoredAgent;
use crate::state::Mark;
use crate::tree::failure::Failure;
use crate::tree::node::Node;
use crate::tree::restore::restore;

pub(in crate::tree) struct Recovered {
    pub writer: Box<dyn Writer>,
    pub survey: Survey,
    pub mark: Mark,
    pub agents: Vec<RestoredAgent>,
}

/// Unless the partition was `just_assigned`, another node may own it by now, and fencing would stop
/// that node.
pub(super) async fn recover(
    node: &Node,
    board: &PartitionBoard,
    just_assigned: bool,
) -> Result<Recovered, Failure> {
    board.enter(State::Restoring);
    let (log, number) = (&*node.log, board.number);
    if !just_assigned {
        log.confirm_owner(number).await?;
    }
    let writer = log.fence(number).await?;
    let survey = log.survey(number).await?;
    let restored = restore(log, board, &survey, None).await?;
    let mark = resume_from(restored.mark, &survey, ActorPath::Partition(number));
    Ok(Recovered { writer, survey, mark, agents: restored.agents })
}

fn resume_from(mark: Option<Mark>, survey: &Survey, actor: ActorPath) -> Mark {
    let fresh =
        Mark { watermark: survey.raw.start, topic_id: survey.input.to_string(), ..Mark::default() };
    let Some(mark) = mark else { return fresh };
    let void = Mark { log_time: mark.log_time, generation: mark.generation + 1, ..fresh };
    if mark.topic_id != void.topic_id {
        tracing::warn!(%actor, "RawEvents was made anew; reading it from its start, with the identities kept");
        return void;
    }
    if mark.watermark > survey.raw.end {
        let (mark, end) = (mark.watermark, survey.raw.end);
        tracing::error!(%actor, mark, end, "RawEvents has lost events that were read; going on from its end");
        return Mark { watermark: end, ..void };
    }
    mark
}
