//! Processes: start, exec, exit and signals.

use std::mem;

use provstream_proto::IdentityOp;

use super::{Actor, Mapper, Role, placement};
use crate::logs::audit::call::{self, Call};
use crate::logs::audit::event::Part;
use crate::logs::audit::paths::{File, Name, Paths};
use crate::logs::audit::record::Fields;
use crate::logs::audit::syscalls::Action;
use crate::logs::encode::{self, Header, PROCESS};
use crate::logs::tally::Skip;

const SIGKILL: u64 = 9;

impl<'a> Mapper<'a> {
    /// Ties a process to its parent, if no fork has done so before its first record.
    pub(super) fn start(&mut self, child: &mut Actor, ppid: u32) {
        let (event, next_order) = (self.event, self.next_order());
        let processes = &mut self.host.processes;
        let verdict = processes.observe_parent(ppid, child.pid, event.stamp.millis, next_order);
        let ((parent_op, order), child_op) = (placement(verdict), mem::take(&mut child.op));
        let header = self.header(Role::Start, order);
        self.emit_once(&header, "ProcessStart", |fields| {
            fields.source(PROCESS, parent_op, |parent| parent.required_number("pid", ppid, 0));
            fields.destination(PROCESS, child_op, |process| {
                child.describe(process, event);
                process.number("ppid", ppid);
            });
            fields.flag("inferred");
        });
        self.inherit(ppid, child.pid, u32::MAX / 2);
    }

    pub(super) fn fork(&mut self, call: &Call) -> Result<(), Skip> {
        let child = call.child().ok_or(Skip::left_out("new threads"))?;
        let (event, ppid, millis) = (self.event, call.parent_of_child(), self.event.stamp.millis);
        let processes = &mut self.host.processes;
        if processes.is_already_started(child, ppid, millis) {
            processes.confirm_fork(child);
            self.caller(call);
            return Ok(());
        }
        if call.action() == Some(Action::Clone3) || !processes.is_plausible(child, call.pid) {
            processes.doubt_fork(child, ppid);
            return Err(Skip::left_out("forks that may be of a thread, or in a container"));
        }
        let mut parent = self.caller(call);
        let header = self.header(Role::Nth(0), parent.order);
        self.emit_once(&header, "ProcessStart", |fields| {
            fields.source(PROCESS, parent.op, |process| parent.describe(process, event));
            fields.destination(PROCESS, IdentityOp::Create, |process| {
                process.required_number("pid", child, 0);
                process.text("image", &parent.image);
                process.command_line(event.command_line());
                process.text("user", call::user(parent.record));
                process.number("ppid", ppid);
            });
        });
        self.host.processes.forked(child, ppid, millis, self.host.order);
        self.inherit(call.pid, child, 1);
        Ok(())
    }

    /// For the events of a start. A run that lacks the records before these might take another one
    /// for the start than the run that sent them did, so it sends none again.
    fn emit_once(&mut self, header: &Header, kind: &str, fill: impl FnOnce(&mut encode::Fields)) {
        if !self.host.is_resending() {
            self.batch.event(header, kind, fill);
        }
    }

    /// A child has its parent's descriptors. Some shells open the `out` of `cmd > out` before they
    /// fork, so the child never does.
    fn inherit(&mut self, parent: u32, child: u32, first_nth: u32) {
        let Some(parent) = self.host.processes.live(parent) else { return };
        let (sockets, redirections) =
            (parent.datagram_sockets, mem::take(&mut parent.redirections));
        if let Some(child) = self.host.processes.live(child) {
            child.datagram_sockets |= sockets;
        }
        for (nth, id) in (first_nth..).zip(redirections) {
            let header = self.header(Role::Nth(nth), None);
            self.emit_once(&header, "FileWrite", |fields| {
                fields.source(PROCESS, IdentityOp::Unify, |it| it.required_number("pid", child, 0));
                File { id: Some(id), path: Default::default() }.write(fields, IdentityOp::Unify);
                fields.flag("open");
                fields.flag("inherited");
            });
        }
    }

    /// A script is listed before its interpreter, and the dynamic loader last.
    pub(super) fn exec(&mut self, call: &Call) -> Result<(), Skip> {
        let mut paths = Paths::of(self.event, call);
        let exe = call::exe(self.event.first(Part::Caller).unwrap_or_default());
        if paths.items.is_empty() && exe.raw.is_empty() {
            return Err(Skip::unreadable("an exec has neither `exe` nor a PATH record"));
        }
        let mut actor = self.caller(call);
        actor.is_undescribed = true;
        paths.items.dedup_by(|a, b| a.id.is_some() && a.id == b.id);
        let mut images = paths.items.iter().map(|item| paths.file(item, Name::First));
        let program = images.next().unwrap_or_else(|| File { id: None, path: actor.image.clone() });
        let interpreters = images.filter(|file| !is_loader(&file.path));
        for (nth, file) in (0..).zip([program].into_iter().chain(interpreters)) {
            self.emit(&mut actor, nth, "ImageLoad", |fields| file.write(fields, IdentityOp::Unify));
        }
        Ok(())
    }

    pub(super) fn exit(&mut self, call: &Call) -> Result<(), Skip> {
        let actor = self.caller(call);
        self.stop(actor, "exit_code", call.arguments[0].map(|code| code & 0xff), true)
    }

    /// The kernel reports a death that dumps core.
    pub(super) fn crash(&mut self, body: &'a [u8]) -> Result<(), Skip> {
        let pid = Fields::get(body, "pid").and_then(|pid| pid.decimal());
        let pid = pid.ok_or(Skip::unreadable("an ANOM_ABEND record has no pid"))?;
        let actor = self.actor(pid, None, call::exe(body), body, false);
        self.stop(actor, "signal", Fields::get(body, "sig").and_then(|sig| sig.decimal()), false)
    }

    fn stop(
        &mut self,
        mut actor: Actor,
        cause: &str,
        number: Option<u64>,
        by_exit: bool,
    ) -> Result<(), Skip> {
        if actor.order.is_some() {
            return Err(Skip::left_out("repeated ends"));
        }
        actor.op = IdentityOp::Destroy;
        self.emit(&mut actor, 0, "ProcessStop", |fields| {
            number.into_iter().for_each(|number| fields.number(cause, number));
        });
        self.host.processes.end(actor.pid, self.event.stamp.millis, self.host.order, by_exit);
        Ok(())
    }

    /// Only SIGKILL is sure to end its target.
    pub(super) fn kill(&mut self, call: &Call, signal: Option<u64>) -> Result<(), Skip> {
        let signal = signal.filter(|&signal| signal != 0).ok_or(Skip::left_out("signal 0"))?;
        // OBJ_PID has the host's number for each target; the argument is in the caller's namespace.
        let logged = self.event.all(Part::ObjPid);
        let mut targets =
            Vec::from_iter(logged.filter_map(|body| Fields::get(body, "opid")?.decimal()));
        if targets.is_empty() {
            let argument = call.arguments[0].map(|pid| pid as u32);
            targets.extend(argument.filter(|&pid| pid > 1));
        }
        targets.retain(|&pid| self.host.processes.live(pid).is_some());
        if targets.is_empty() {
            return Err(Skip::left_out("signals to unknown processes"));
        }
        let mut actor = self.caller(call);
        let fatal = signal == SIGKILL && actor.order.is_none();
        let (kind, op) = match fatal {
            true => ("ProcessStop", IdentityOp::Destroy),
            false => ("Information", IdentityOp::Unify),
        };
        // The caller may be among them, and must act before it ends.
        targets.sort_by_key(|&pid| (pid == call.pid, pid));
        targets.dedup();
        for (nth, pid) in (0..).zip(targets) {
            self.emit(&mut actor, nth, kind, |fields| {
                fields.destination(PROCESS, op, |target| target.required_number("pid", pid, 0));
                fields.text("operation", "signal");
                fields.number("signal", signal);
            });
            if fatal {
                self.host.processes.end(pid, self.event.stamp.millis, self.host.order, false);
            }
        }
        Ok(())
    }
}

fn is_loader(path: &[u8]) -> bool {
    let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    [&b"ld-"[..], b"ld.so", b"ld64.so"].iter().any(|start| name.starts_with(start))
        || name.is_empty()
}
