//! Files: open, create, rename, link and delete.

use provstream_proto::IdentityOp;

use super::{Actor, Mapper};
use crate::logs::audit::call::Call;
use crate::logs::audit::event::Part;
use crate::logs::audit::paths::{File, Item, Name, Paths, Role};
use crate::logs::audit::record::Fields;
use crate::logs::audit::syscalls::Flags;
use crate::logs::tally::Skip;

const O_ACCMODE: u64 = 0o3;
const O_WRONLY: u64 = 0o1;
const O_CLOEXEC: u64 = 0o2000000;
const O_PATH: u64 = 0o10000000;
const O_TMPFILE: u64 = 0o20000000;

const MAX_REDIRECTIONS: usize = 4;
/// A name that `link` added is mostly removed at once, or not for a long time.
const MAX_LINKS: usize = 1024;

fn no_path() -> Skip {
    Skip::unreadable("the event lacks the PATH record of its file")
}

/// The item with that role or, from a kernel that logs no roles, the last.
fn target<'a>(paths: &Paths<'a>, role: Role) -> Result<Item<'a>, Skip> {
    paths.with_role(role).next_back().or(paths.items.last()).copied().ok_or_else(no_path)
}

impl Mapper<'_> {
    pub(super) fn open(&mut self, call: &Call, flags: Flags) -> Result<(), Skip> {
        let paths = Paths::of(self.event, call);
        let item = target(&paths, Role::Create)?;
        let mut file = paths.file(&item, Name::First);
        let flags = match flags {
            Flags::Argument(at) => call.arguments[usize::from(at)],
            Flags::Creat => Some(O_WRONLY),
            Flags::Record => self
                .event
                .first(Part::Openat2)
                .and_then(|body| Fields::get(body, "oflag")?.in_radix(8)),
        };
        let has = |flag| flags.is_some_and(|flags| flags & flag != 0);
        let (kind, access) = match flags.map(|flags| flags & O_ACCMODE) {
            None => ("FileOpen", ""),
            _ if has(O_PATH) => ("FileOpen", "none"),
            Some(0) => ("FileRead", "read"),
            Some(O_WRONLY) => ("FileWrite", "write"),
            Some(_) => ("FileOpen", "read_write"),
        };
        if has(O_TMPFILE) {
            // The name is that of the folder; the file has none.
            file.path = Default::default();
        }
        let created = item.role == Role::Create || has(O_TMPFILE);
        let (kind, op) =
            if created { ("FileCreate", IdentityOp::Create) } else { (kind, IdentityOp::Unify) };
        let mut actor = self.caller(call);
        self.emit(&mut actor, 0, kind, |fields| {
            file.write(fields, op);
            fields.flag("open");
            fields.text("access", access);
        });
        if let Some((id, process)) = file.id.zip(self.host.processes.live(call.pid))
            && access == "write"
            && !has(O_CLOEXEC)
        {
            process.redirections.retain(|other| *other != id);
            if process.redirections.len() == MAX_REDIRECTIONS {
                process.redirections.remove(0);
            }
            process.redirections.push(id);
        }
        Ok(())
    }

    pub(super) fn change(&mut self, call: &Call, kind: &str, operation: &str) -> Result<(), Skip> {
        self.on_one_file(call, Role::Normal, kind, operation)
    }

    pub(super) fn make(&mut self, call: &Call, syscall: &str) -> Result<(), Skip> {
        self.on_one_file(call, Role::Create, "FileCreate", syscall.trim_end_matches("at"))
    }

    fn on_one_file(
        &mut self,
        call: &Call,
        role: Role,
        kind: &str,
        operation: &str,
    ) -> Result<(), Skip> {
        let paths = Paths::of(self.event, call);
        let file = paths.file(&target(&paths, role)?, Name::Last);
        let op = if role == Role::Create { IdentityOp::Create } else { IdentityOp::Unify };
        let mut actor = self.caller(call);
        self.emit(&mut actor, 0, kind, |fields| {
            file.write(fields, op);
            fields.text("operation", operation);
        });
        Ok(())
    }

    /// A new name for the same file.
    pub(super) fn link(&mut self, call: &Call) -> Result<(), Skip> {
        let paths = Paths::of(self.event, call);
        let [old, .., new] = &paths.items[..] else { return Err(no_path()) };
        let (old, mut new) = (paths.file(old, Name::First), paths.file(new, Name::Last));
        new.id = new.id.or(old.id);
        let mut actor = self.caller(call);
        self.emit(&mut actor, 0, "FileCreate", |fields| {
            new.write(fields, IdentityOp::Unify);
            fields.text("operation", "link");
            fields.text("old_path", &old.path);
        });
        if self.host.links.len() == MAX_LINKS {
            self.host.links.remove(0);
        }
        self.host.links.extend(new.id);
        Ok(())
    }

    pub(super) fn delete(&mut self, call: &Call) -> Result<(), Skip> {
        let paths = Paths::of(self.event, call);
        let file = paths.file(&target(&paths, Role::Delete)?, Name::First);
        let mut actor = self.caller(call);
        self.remove_name(&mut actor, 0, &file);
        Ok(())
    }

    fn remove_name(&mut self, actor: &mut Actor, nth: u32, file: &File) {
        let link = self.host.links.iter().rposition(|id| Some(*id) == file.id);
        let has_other_name = link.map(|at| self.host.links.remove(at)).is_some();
        let op = if has_other_name { IdentityOp::Unify } else { IdentityOp::Destroy };
        self.emit(actor, nth, "FileDelete", |fields| file.write(fields, op));
    }

    /// The items are the old name, the file that is replaced if any, and the new name. An exchange
    /// has two old names and two new ones.
    pub(super) fn rename(&mut self, call: &Call) -> Result<(), Skip> {
        let paths = Paths::of(self.event, call);
        let olds = Vec::from_iter(paths.with_role(Role::Delete).take(2));
        let news = Vec::from_iter(paths.with_role(Role::Create).take(2));
        let (old, new) = match (&olds[..], &news[..], &paths.items[..]) {
            ([old, ..], [new, ..], _) => {
                (*old, *news.iter().find(|it| it.id == old.id).unwrap_or(new))
            }
            // No roles are logged, so the two folders come first.
            ([], [], [_, _, old, .., new]) => (old, new),
            ([_, _], [], _) => return Err(Skip::left_out("renames that change nothing")),
            _ => return Err(no_path()),
        };
        let mut actor = self.caller(call);
        let mut moves = vec![(paths.file(old, Name::First), paths.file(new, Name::Last))];
        if let Some(other) = olds.get(1).filter(|other| other.id != old.id) {
            let other = paths.file(other, Name::Last);
            match news.iter().find(|it| it.id == other.id) {
                Some(back) => moves.push((other, paths.file(back, Name::First))),
                None => self.remove_name(&mut actor, 2, &other),
            }
        }
        for (nth, (old, new)) in (0..).zip(moves) {
            let file = File { id: old.id.or(new.id), path: new.path };
            self.emit(&mut actor, nth, "FileRename", |fields| {
                file.write(fields, IdentityOp::Unify);
                fields.text("old_path", &old.path);
            });
        }
        Ok(())
    }
}
