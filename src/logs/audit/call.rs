//! A SYSCALL record.

use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde::{Deserialize, Serialize};

use super::record::{Fields, Value};
use super::syscalls::{self, Action, Syscall};

const EINPROGRESS: &[u8] = b"-115";
const CLONE_PARENT: u64 = 0x8000;
const CLONE_THREAD: u64 = 0x10000;

static EXE: LazyLock<Finder> = LazyLock::new(|| Finder::new(" exe="));
static USER: LazyLock<Finder> = LazyLock::new(|| Finder::new(" UID="));

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Call {
    pub syscall: Known,
    pub succeeded: bool,
    /// What it returned, if that is not negative.
    pub exit: u32,
    /// `None` for one that is written in words.
    pub arguments: [Option<u64>; 4],
    pub ppid: u32,
    pub pid: u32,
}

/// `None` for a call that is not mapped.
type Known = Option<&'static Syscall>;

impl Call {
    /// The call, and the rest of the record from `auid` on. `None` if it was cut before that.
    pub fn parse(body: &[u8]) -> Option<(Self, &[u8])> {
        let (mut architecture, mut syscall, mut ppid, mut pid) = (None, None, None, None);
        let (mut succeeded, mut exit, mut arguments) = (true, Value::default(), [None; 4]);
        let mut fields = Fields(body);
        while pid.is_none() || ppid.is_none() {
            let (key, value) = fields.next()?;
            match key {
                b"arch" => architecture = syscalls::architecture(value.raw),
                b"syscall" => syscall = Some(value),
                b"success" => succeeded = value.raw == b"yes",
                b"exit" => exit = value,
                [b'a', at @ b'0'..=b'3'] => arguments[usize::from(at - b'0')] = value.in_radix(16),
                b"ppid" => ppid = Some(value.decimal()?),
                b"pid" => pid = Some(value.decimal()?),
                _ => {}
            }
        }
        let mut syscall = match syscall?.decimal() {
            Some(number) => architecture.and_then(|found| syscalls::by_number(found, number)),
            None => syscalls::by_name(syscall?.raw),
        };
        match syscall.map(|call| call.action) {
            Some(Action::SocketCall) => {
                syscall = arguments[0].and_then(syscalls::socket_call);
                arguments = [None; 4];
            }
            Some(Action::Clone) if architecture == Some(syscalls::S390X) => arguments.swap(0, 1),
            _ => {}
        }
        // A non-blocking connect says so, and usually works.
        succeeded |= exit.raw == EINPROGRESS || exit.raw.starts_with(b"EINPROGRESS");
        let exit = exit.decimal().unwrap_or(0);
        let call = Self { syscall, succeeded, exit, arguments, ppid: ppid?, pid: pid? };
        // A PID at the very end of a line may have lost digits.
        (!fields.0.is_empty()).then_some((call, fields.0))
    }

    pub fn action(&self) -> Option<Action> {
        self.syscall.map(|call| call.action)
    }

    /// The PID that a fork returned, as the caller's namespace numbers it.
    pub fn child(&self) -> Option<u32> {
        let forks = matches!(self.action()?, Action::Fork | Action::Clone | Action::Clone3);
        (forks && self.succeeded && self.exit > 0 && !self.clones(CLONE_THREAD))
            .then_some(self.exit)
    }

    /// The `ppid` that the child's own records will have.
    pub fn parent_of_child(&self) -> u32 {
        if self.clones(CLONE_PARENT) { self.ppid } else { self.pid }
    }

    fn clones(&self, flag: u64) -> bool {
        self.action() == Some(Action::Clone) && self.arguments[0].is_some_and(|a0| a0 & flag != 0)
    }
}

/// The program, from the rest of a SYSCALL record.
pub fn exe(rest: &[u8]) -> Value<'_> {
    after(&EXE, rest).unwrap_or_default()
}

/// The user's name where the log is enriched, or else the number.
pub fn user(rest: &[u8]) -> &[u8] {
    after(&USER, rest).or_else(|| Fields::get(rest, "uid")).unwrap_or_default().raw
}

fn after<'a>(key: &Finder, rest: &'a [u8]) -> Option<Value<'a>> {
    Some(Value::split(&rest[key.find(rest)? + key.needle().len()..])?.0)
}
