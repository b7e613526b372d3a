//! The agents of a partition: their actors, the events gathered for them, and who may come and go.

use std::mem;
use std::sync::Arc;

use hashbrown::HashMap;
use uuid::Uuid;

use crate::agent::{Agent, Rules};
use crate::event::Admitted;
use crate::inspect::{ActorPath, Posted, State};
use crate::position::{LogTime, Offset};
use crate::relief::Standing;
use crate::restored::RestoredAgent;
use crate::tree::agent::AgentActor;
use crate::tree::changelog::ChangelogActor;
use crate::tree::shell::Mailbox;
use crate::tree::term::Term;

/// The most agents that are being forgotten at one time.
const MAX_LEAVING: usize = 256;

pub(super) struct Member {
    /// `None` while it is rebuilt from the changelog.
    pub actor: Option<Mailbox<AgentActor>>,
    /// False from a restart until its events have been read again up to the partition's position.
    pub in_step: bool,
    pub gathered: Vec<Admitted>,
    /// How many came last time, which is the best guess for the next.
    last_batch: usize,
    /// One past its last event.
    seen_to: Offset,
    standing: Standing,
    /// It has been told to forget, and has sent nothing since.
    leaving: bool,
}

pub(super) struct Roster {
    term: Arc<Term>,
    changelog: Mailbox<ChangelogActor>,
    rules: Rules,
    generation: u32,
    members: HashMap<Uuid, Member>,
    /// Those that were told to forget, and have not answered.
    leaving: usize,
}

impl Member {
    #[inline]
    pub fn note(&mut self, event: &Admitted) {
        self.seen_to = self.seen_to.max(event.key.offset + 1);
        self.standing.last_seen = self.standing.last_seen.max(event.log_time);
        self.leaving = false;
    }

    /// True if it is the first of its batch.
    #[inline]
    pub fn gather(&mut self, event: Admitted) -> bool {
        let first = self.gathered.is_empty();
        if first {
            self.gathered.reserve_exact(self.last_batch + self.last_batch / 4 + 1);
        }
        self.gathered.push(event);
        first
    }

    pub fn take_batch(&mut self) -> Vec<Admitted> {
        self.last_batch = self.gathered.len();
        mem::take(&mut self.gathered)
    }

    /// Takes its actor away, for a restart.
    pub fn dismiss(&mut self) -> Option<Mailbox<AgentActor>> {
        (self.in_step, self.leaving) = (false, false);
        self.actor.take()
    }
}

impl Roster {
    pub fn new(
        term: Arc<Term>,
        changelog: Mailbox<ChangelogActor>,
        rules: Rules,
        generation: u32,
    ) -> Self {
        Self { term, changelog, rules, generation, members: HashMap::new(), leaving: 0 }
    }

    pub fn generation(&self) -> u32 {
        self.generation
    }

    #[inline]
    pub fn get(&mut self, id: Uuid) -> Option<&mut Member> {
        self.members.get_mut(&id)
    }

    pub fn has_room(&self) -> bool {
        self.members.len() < self.term.node.settings.max_agents_per_partition
    }

    /// One past the last event of any agent.
    pub fn seen_to(&self) -> Offset {
        self.members.values().map(|member| member.seen_to).max().unwrap_or(0)
    }

    /// Starts an actor for the agent. A member that is being rebuilt stays out of step.
    pub fn start(
        &mut self,
        RestoredAgent { id, mut cursor, resolver }: RestoredAgent,
        from: Offset,
        poison: Vec<Offset>,
    ) -> &mut Member {
        cursor.enter_generation(self.generation);
        let member = self.members.entry(id).or_insert_with(|| Member {
            actor: None,
            in_step: true,
            gathered: Vec::new(),
            last_batch: 0,
            seen_to: cursor.taken_to,
            standing: Standing { first_seen: cursor.first_seen, last_seen: cursor.last_seen },
            leaving: false,
        });
        let (term, number) = (&self.term, self.term.partition());
        let post = || Arc::new(Posted::new(ActorPath::Agent(number, id)));
        let posted = term.board.agents.write().entry(id).or_insert_with(post).clone();
        if member.in_step {
            posted.vitals.enter(State::Running);
        }
        let mut agent = Agent::new(id, self.rules, cursor, resolver);
        agent.resume_at(from, poison);
        let actor =
            AgentActor::new(id, agent, term.clone(), self.changelog.clone(), posted.clone());
        member.actor = Some(Mailbox::spawn(actor, &posted.vitals, term.node.worker(number)));
        member
    }

    /// Takes agents off the board that an earlier term had and that were never committed.
    pub fn tidy_board(&self) {
        self.term.board.agents.write().retain(|id, _| self.members.contains_key(id));
    }

    /// Picks agents to forget: those with nothing left that have been silent for longer than the
    /// log keeps events and, if the partition is nearly full, the long silent. None has an event at
    /// or above the committed watermark, so no replay will need its cursor.
    pub fn pick_leavers(
        &mut self,
        now: LogTime,
        committed: Offset,
    ) -> Vec<(Uuid, Mailbox<AgentActor>)> {
        let limit = self.term.node.settings.max_agents_per_partition;
        let mut wanted =
            (self.members.len() + limit.div_ceil(100)).saturating_sub(limit + self.leaving);
        let is_spent = |id: Uuid, member: &Member| {
            self.rules.forgets_after(now - member.standing.last_seen)
                && self.term.board.agent(id).is_some_and(|it| it.figures.lock().identities == 0)
        };
        let mut candidates = Vec::new();
        for (&id, member) in &self.members {
            if member.in_step && !member.leaving && member.seen_to <= committed {
                let spent = is_spent(id, member);
                if spent || (wanted > 0 && member.standing.is_long_silent(now)) {
                    candidates.push((!spent, member.standing.claim_to_stay(), id));
                }
            }
        }
        candidates.sort_unstable();
        let mut leavers = Vec::new();
        for (only_for_room, _, id) in candidates {
            if self.leaving == MAX_LEAVING || (only_for_room && wanted == 0) {
                break;
            }
            let member = self.members.get_mut(&id).expect("just seen");
            (member.leaving, self.leaving, wanted) =
                (true, self.leaving + 1, wanted.saturating_sub(1));
            leavers.extend(member.actor.clone().map(|actor| (id, actor)));
        }
        leavers
    }

    /// A leaver has answered. True if it is gone now, which it is not if it has spoken meanwhile.
    pub fn see_off(&mut self, id: Uuid, forgot: bool) -> bool {
        self.leaving -= 1;
        let gone = self.get(id).is_some_and(|member| mem::take(&mut member.leaving) && forgot);
        if gone {
            self.members.remove(&id);
            self.term.board.agents.write().remove(&id);
        }
        gone
    }
}
