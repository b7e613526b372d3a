//! The actix actor around each of ours. Messages, timers and finished futures all pass through one
//! place, which catches panics and keeps the actor's vitals; actix's own supervisor does neither.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use actix::{
    Actor, ActorContext, ActorFutureExt, Addr, ArbiterHandle, AsyncContext, Context, Handler,
    Message, SpawnHandle, fut,
};
use futures_util::FutureExt;
use tokio::sync::oneshot;

use super::failure::Failure;
use crate::inspect::Vitals;

pub(crate) type Outcome = Result<(), Failure>;

pub(crate) trait Behavior: Sized + Send + Unpin + 'static {
    type Message: Send + 'static;

    /// If what it does [first](Post::first) is wait for another actor, then that one is stuck.
    const WAITS_FOR_ANOTHER: bool = false;

    fn start(&mut self, _: &mut Post<Self>) {}

    fn handle(&mut self, message: Self::Message, post: &mut Post<Self>) -> Outcome;

    /// After an error or a panic in a handler or an errand. Whatever was being changed is suspect.
    fn fail(&mut self, failure: Failure, post: &mut Post<Self>);

    /// True once its work belongs to the past. It then stops at its next message.
    fn is_obsolete(&self) -> bool {
        false
    }
}

pub(crate) struct Shell<B> {
    behavior: B,
    vitals: Arc<Vitals>,
    errands: Vec<SpawnHandle>,
}

/// An actor's address. Sending never waits, so senders bound their queues with credit.
pub(crate) struct Mailbox<B: Behavior> {
    address: Addr<Shell<B>>,
    vitals: Arc<Vitals>,
}

/// What a handler can do beside changing its own state.
pub(crate) struct Post<'a, B: Behavior> {
    context: &'a mut Context<Shell<B>>,
    vitals: &'a Arc<Vitals>,
    errands: &'a mut Vec<SpawnHandle>,
}

struct Letter<M>(M, Queued);

/// Counts towards the queue depth until its letter is handled or dropped.
struct Queued(Arc<Vitals>);

impl Drop for Queued {
    fn drop(&mut self) {
        self.0.queued.fetch_sub(1, Relaxed);
    }
}

impl<M> Message for Letter<M> {
    type Result = ();
}

impl<B: Behavior> Mailbox<B> {
    pub fn spawn(behavior: B, vitals: &Arc<Vitals>, worker: &ArbiterHandle) -> Self {
        let shell = Shell { behavior, vitals: vitals.clone(), errands: Vec::new() };
        Self { address: Shell::start_in_arbiter(worker, |_| shell), vitals: vitals.clone() }
    }

    pub fn tell(&self, message: B::Message) {
        self.vitals.queued.fetch_add(1, Relaxed);
        self.address.do_send(Letter(message, Queued(self.vitals.clone())));
    }

    /// The answer is an error if the actor drops the question.
    pub fn ask<T>(
        &self,
        question: impl FnOnce(oneshot::Sender<T>) -> B::Message,
    ) -> oneshot::Receiver<T> {
        let (reply, answer) = oneshot::channel();
        self.tell(question(reply));
        answer
    }
}

impl<B: Behavior> Clone for Mailbox<B> {
    fn clone(&self) -> Self {
        Self { address: self.address.clone(), vitals: self.vitals.clone() }
    }
}

impl<B: Behavior> Shell<B> {
    fn parts<'a>(&'a mut self, context: &'a mut Context<Self>) -> (&'a mut B, Post<'a, B>) {
        (&mut self.behavior, Post { context, vitals: &self.vitals, errands: &mut self.errands })
    }

    fn deliver(&mut self, message: Result<B::Message, Failure>, context: &mut Context<Self>) {
        let (behavior, mut post) = self.parts(context);
        if behavior.is_obsolete() || !post.context.state().alive() {
            return post.stop();
        }
        post.vitals.set_busy(true);
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            #[cfg(test)]
            crate::simulation::trip_on_message(post.vitals.path);
            behavior.handle(message?, &mut post)
        }));
        if let Err(failure) = outcome.map_err(Failure::from_panic).flatten() {
            behavior.fail(failure, &mut post);
        }
        let waiting = post.context.waiting() && post.context.state().alive();
        post.vitals.set_busy(waiting && !B::WAITS_FOR_ANOTHER);
    }
}

impl<B: Behavior> Actor for Shell<B> {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        let (behavior, mut post) = self.parts(context);
        behavior.start(&mut post);
    }

    fn stopped(&mut self, _: &mut Context<Self>) {
        self.vitals.set_busy(false);
    }
}

impl<B: Behavior> Handler<Letter<B::Message>> for Shell<B> {
    type Result = ();

    fn handle(&mut self, Letter(message, queued): Letter<B::Message>, context: &mut Context<Self>) {
        drop(queued);
        self.deliver(Ok(message), context);
    }
}

/// Work whose result comes back to the actor as a message.
pub(crate) trait Errand<M>: Future<Output = Result<M, Failure>> + 'static {}

impl<M, F: Future<Output = Result<M, Failure>> + 'static> Errand<M> for F {}

async fn guarded<M>(errand: impl Errand<M>) -> Result<M, Failure> {
    AssertUnwindSafe(errand).catch_unwind().await.map_err(Failure::from_panic).flatten()
}

impl<B: Behavior> Post<'_, B> {
    /// Runs the errand while the actor goes on with other messages.
    pub fn meanwhile(&mut self, errand: impl Errand<B::Message>) {
        let done = |message, shell: &mut Shell<B>, context: &mut Context<Shell<B>>| {
            // actix may poll a future once more after it was cancelled.
            if let Some(at) = shell.errands.iter().position(|&it| it == context.handle()) {
                shell.errands.swap_remove(at);
                shell.deliver(message, context);
            }
        };
        self.errands.push(self.context.spawn(fut::wrap_future(guarded(errand)).map(done)));
    }

    /// Runs the errand while all other messages wait.
    pub fn first(&mut self, errand: impl Errand<B::Message>) {
        let done = |message, shell: &mut Shell<B>, context: &mut _| shell.deliver(message, context);
        self.context.wait(fut::wrap_future(guarded(errand)).map(done));
    }

    pub fn after(&mut self, delay: Duration, message: B::Message) {
        self.meanwhile(tokio::time::sleep(delay).map(|()| Ok(message)));
    }

    /// Drops all that [`meanwhile`](Self::meanwhile) and [`after`](Self::after) have begun.
    pub fn cancel_errands(&mut self) {
        self.errands.drain(..).for_each(|errand| _ = self.context.cancel_future(errand));
    }

    pub fn mailbox(&self) -> Mailbox<B> {
        Mailbox { address: self.context.address(), vitals: self.vitals.clone() }
    }

    pub fn stop(&mut self) {
        self.context.stop();
    }
}
