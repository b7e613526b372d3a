//! Maps one audit event to provenance events.

mod files;
mod lifecycle;
mod logins;
mod sockets;

use std::borrow::Cow;

use provstream_proto::IdentityOp;

use super::call::{self, Call};
use super::event::{Event, Part};
use super::host::Host;
use super::processes::{Evidence, Verdict};
use super::record;
use super::syscalls::Action;
use crate::logs::encode::{self, Batch, Fields, Header, PROCESS};
use crate::logs::tally::Skip;

/// Which of an audit event's provenance events this is. It goes into the event id.
#[derive(Clone, Copy)]
enum Role {
    /// The start of a process that is first seen by what it does.
    Start,
    Nth(u32),
}

pub struct Mapper<'a> {
    pub host: &'a mut Host,
    pub batch: &'a mut Batch,
    pub event: &'a Event,
}

/// The process that wrote the event.
struct Actor<'a> {
    pid: u32,
    image: Cow<'a, [u8]>,
    /// The record that names its user.
    record: &'a [u8],
    op: IdentityOp,
    /// Whether its next event has to say all that is known of it.
    is_undescribed: bool,
    /// Where its events go if it has already ended.
    order: Option<u64>,
}

impl<'a> Mapper<'a> {
    pub fn map(mut self) -> Result<(), Skip> {
        let event = self.event;
        let Some(call) = &event.call else {
            return match event.first(Part::Type).zip(event.first(Part::Message)) {
                Some((b"ANOM_ABEND", body)) => self.crash(body),
                Some((kind, body)) => self.login(kind, body),
                None => Err(Skip::left_out("without a SYSCALL record")),
            };
        };
        let Some(syscall) = call.syscall else { return Err(Skip::left_out("other system calls")) };
        if !call.succeeded {
            return Err(Skip::left_out(format!("failed {}", syscall.name)));
        }
        match syscall.action {
            Action::Exec => self.exec(call),
            Action::Fork | Action::Clone | Action::Clone3 => self.fork(call),
            Action::Exit => self.exit(call),
            Action::Kill { signal } => self.kill(call, call.arguments[usize::from(signal)]),
            Action::Open { flags } => self.open(call, flags),
            Action::Truncate => self.change(call, "FileWrite", "truncate"),
            Action::Chmod => self.change(call, "Information", "chmod"),
            Action::Chown => self.change(call, "Information", "chown"),
            Action::Make => self.make(call, syscall.name),
            Action::Link => self.link(call),
            Action::Rename => self.rename(call),
            Action::Delete => self.delete(call),
            Action::Socket | Action::SocketCall => self.socket(call),
            Action::Connect | Action::Accept | Action::Bind | Action::Send | Action::Receive => {
                self.traffic(call, syscall.action)
            }
        }
    }

    /// Finds the caller's process, and starts it if this is the first that is seen of it.
    fn caller(&mut self, call: &Call) -> Actor<'a> {
        let record = self.event.first(Part::Caller).unwrap_or_default();
        let begins = call.action() == Some(Action::Exec);
        let actor = self.actor(call.pid, Some(call.ppid), call::exe(record), record, begins);
        let keeps_redirections =
            call.child().is_some() || matches!(call.action(), Some(Action::Open { .. }));
        if let Some(process) = self.host.processes.live(call.pid).filter(|_| !keeps_redirections) {
            process.redirections.clear();
        }
        actor
    }

    fn actor(
        &mut self,
        pid: u32,
        ppid: Option<u32>,
        exe: record::Value<'a>,
        record: &'a [u8],
        begins: bool,
    ) -> Actor<'a> {
        let image = without_deleted_mark(exe.text());
        let millis = self.event.stamp.millis;
        let mut checksum = flate2::Crc::new();
        checksum.update(&image);
        let seen = Evidence { pid, ppid, program: checksum.sum(), millis, begins };
        let verdict = self.host.processes.observe(&seen, self.next_order());
        let (op, order) = placement(verdict);
        let is_first = matches!(verdict, Verdict::First | Verdict::New);
        let mut actor = Actor { pid, image, record, op, is_undescribed: is_first, order };
        if let Some(ppid) = ppid.filter(|&ppid| is_first && ppid != 0 && ppid != pid) {
            self.start(&mut actor, ppid);
        }
        actor
    }

    /// An event of `actor`, with whatever else `fill` adds.
    fn emit(&mut self, actor: &mut Actor, nth: u32, kind: &str, fill: impl FnOnce(&mut Fields)) {
        let (header, event) = (self.header(Role::Nth(nth), actor.order), self.event);
        self.batch.event(&header, kind, |fields| {
            fields.source(PROCESS, actor.op, |process| actor.describe(process, event));
            fill(fields);
        });
        actor.op = IdentityOp::Unify;
    }

    fn next_order(&self) -> u64 {
        encode::next_order(self.host.order, self.event.stamp.millis)
    }

    fn header(&mut self, role: Role, order: Option<u64>) -> Header {
        let (agent, stamp) = (self.host.agent, self.event.stamp);
        let role = match role {
            Role::Start => u32::MAX,
            Role::Nth(nth) => nth,
        };
        let distinction =
            u128::from(stamp.millis) << 64 | u128::from(stamp.serial) << 32 | u128::from(role);
        if order.is_none() {
            self.host.order = self.next_order();
        }
        Header {
            agent,
            id: encode::event_id(agent, stamp.millis, &distinction.to_be_bytes()),
            boot: self.host.boots.current().unwrap_or_default(),
            order: order.unwrap_or(self.host.order),
            millis: stamp.millis,
        }
    }
}

impl Actor<'_> {
    fn describe(&mut self, process: &mut Fields, event: &Event) {
        process.required_number("pid", self.pid, 0);
        process.text("image", &self.image);
        if std::mem::take(&mut self.is_undescribed) {
            process.command_line(event.command_line());
            process.text("user", call::user(self.record));
        }
    }
}

/// The op for a process, and the order of its events if they cannot go last.
fn placement(verdict: Verdict) -> (IdentityOp, Option<u64>) {
    match verdict {
        Verdict::Known | Verdict::First => (IdentityOp::Unify, None),
        Verdict::New => (IdentityOp::Create, None),
        Verdict::Ended(order) => (IdentityOp::Unify, Some(order)),
    }
}

/// The kernel adds this to the name of a program whose file is gone.
fn without_deleted_mark(image: Cow<'_, [u8]>) -> Cow<'_, [u8]> {
    match image.strip_suffix(b" (deleted)") {
        Some(name) => name.to_vec().into(),
        None => image,
    }
}
