//! The root of the tree. It keeps a partition actor for each assignment, watches the node's memory,
//! and stops the node when a child gives up.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;

use super::consumer::{self, ConsumerActor};
use super::failure::Failure;
use super::memory;
use super::node::Node;
use super::partition::{self, PartitionActor, Report};
use super::shell::{Behavior, Mailbox, Outcome, Post};
use crate::inspect::{ActorPath, PartitionBoard};
use crate::log::Membership;

const MEMORY_CHECK_INTERVAL: Duration = Duration::from_millis(100);

pub(super) enum Message {
    Membership(Membership),
    Closed(i32),
    CheckMemory,
    Restart(ActorPath, oneshot::Sender<()>),
    /// With the reason, if it is a failure.
    Stop(Option<String>),
}

pub(super) struct Supervisor {
    node: Arc<Node>,
    consumer: Option<Mailbox<ConsumerActor>>,
    partitions: BTreeMap<i32, Child>,
    membership: Membership,
    /// The last rebalance whose revoked partitions have all closed.
    let_go: u64,
    short_of_memory: bool,
    stopping: bool,
    failed: Option<oneshot::Sender<String>>,
    /// Dropped when every partition has closed for good.
    running: Option<oneshot::Sender<()>>,
}

struct Child {
    mailbox: Mailbox<PartitionActor>,
    wanted: bool,
}

impl Supervisor {
    pub fn new(
        node: Arc<Node>,
        failed: oneshot::Sender<String>,
        running: oneshot::Sender<()>,
    ) -> Self {
        let (consumer, partitions, membership, let_go, short_of_memory, stopping) =
            Default::default();
        let (failed, running) = (Some(failed), Some(running));
        Self {
            node,
            consumer,
            partitions,
            membership,
            let_go,
            short_of_memory,
            stopping,
            failed,
            running,
        }
    }

    fn pass_on_probe(&self) {
        let Membership { ends, input, .. } = &self.membership;
        for (number, &end) in ends {
            if let Some(child) = self.partitions.get(number) {
                child.mailbox.tell(partition::Message::Probed { end, input: *input });
            }
        }
    }

    /// Brings the partition actors in line with the assignment. It is safe to repeat.
    fn reconcile(&mut self, post: &mut Post<Self>) {
        let assigned =
            if self.stopping { Default::default() } else { self.membership.partitions.clone() };
        for (number, child) in &mut self.partitions {
            child.wanted &= assigned.contains(number);
            if !child.wanted {
                child.mailbox.tell(partition::Message::Close);
            }
        }
        for number in assigned {
            if !self.partitions.contains_key(&number) {
                self.open(number, post);
            }
        }
        let rebalance = self.membership.rebalances;
        if self.partitions.values().all(|child| child.wanted)
            && mem::replace(&mut self.let_go, rebalance) != rebalance
        {
            self.node.log.let_go(rebalance);
        }
        if self.stopping && self.partitions.is_empty() {
            self.running = None;
            post.stop();
        }
    }

    fn open(&mut self, number: i32, post: &Post<Self>) {
        let (board, mailbox) = (Arc::new(PartitionBoard::new(number)), post.mailbox());
        let parent = Box::new(move |report| match report {
            Report::Closed => mailbox.tell(Message::Closed(number)),
            Report::Fatal(why) => mailbox.tell(Message::Stop(Some(why))),
        });
        self.node.board.partitions.write().insert(number, board.clone());
        let actor = PartitionActor::new(self.node.clone(), board.clone(), parent);
        let mailbox = Mailbox::spawn(actor, &board.partition.vitals, self.node.worker(number));
        self.partitions.insert(number, Child { mailbox, wanted: true });
    }

    fn check_memory(&mut self) {
        let mut orders = memory::orders(&self.node);
        // Even without orders, a partition that stopped reading for want of memory must hear of it.
        if mem::replace(&mut self.short_of_memory, !orders.is_empty()) || self.short_of_memory {
            for (number, child) in &self.partitions {
                child
                    .mailbox
                    .tell(partition::Message::Shrink(orders.remove(number).unwrap_or_default()));
            }
        }
    }
}

impl Behavior for Supervisor {
    type Message = Message;

    fn start(&mut self, post: &mut Post<Self>) {
        let mailbox = post.mailbox();
        let parent = Box::new(move |news: Result<_, _>| {
            mailbox.tell(news.map_or_else(|why| Message::Stop(Some(why)), Message::Membership));
        });
        let (consumer, vitals) =
            (ConsumerActor::new(self.node.clone(), parent), &self.node.board.consumer.vitals);
        self.consumer = Some(Mailbox::spawn(consumer, vitals, &actix::Arbiter::current()));
        post.after(MEMORY_CHECK_INTERVAL, Message::CheckMemory);
    }

    fn handle(&mut self, message: Message, post: &mut Post<Self>) -> Outcome {
        match message {
            Message::Membership(membership) => {
                if mem::replace(&mut self.membership, membership).probes != self.membership.probes {
                    self.pass_on_probe();
                }
                self.reconcile(post);
            }
            Message::Closed(number) => {
                self.partitions.remove(&number);
                self.node.board.partitions.write().remove(&number);
                tracing::info!(actor = %ActorPath::Partition(number), "closed");
                self.reconcile(post);
            }
            Message::CheckMemory => {
                self.check_memory();
                post.after(MEMORY_CHECK_INTERVAL, Message::CheckMemory);
            }
            Message::Restart(path, begun) => match (path.partition(), &self.consumer) {
                (Some(number), _) if self.partitions.contains_key(&number) => {
                    self.partitions[&number].mailbox.tell(partition::Message::Restart(path, begun));
                }
                (None, Some(consumer)) => consumer.tell(consumer::Message::Restart(begun)),
                _ => {}
            },
            Message::Stop(why) => {
                if let Some((why, failed)) = why.and_then(|why| Some((why, self.failed.take()?))) {
                    _ = failed.send(why);
                }
                self.stopping = true;
                self.reconcile(post);
            }
        }
        Ok(())
    }

    /// It has no parent but whatever runs the process.
    fn fail(&mut self, failure: Failure, _: &mut Post<Self>) {
        self.failed.take().map(|failed| failed.send(format!("the supervisor {failure}")));
    }
}
