//! The system calls that are mapped, and their numbers on each architecture.

use std::sync::LazyLock;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// What a call does. Numbers are places among its first four arguments.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Exec,
    Fork,
    Clone,
    /// Makes threads and processes alike, and its flags are not logged.
    Clone3,
    Exit,
    Kill {
        signal: u8,
    },
    Open {
        flags: Flags,
    },
    Truncate,
    Make,
    Link,
    Rename,
    Delete,
    Chmod,
    Chown,
    Socket,
    /// The old door to all socket calls; its first argument says which.
    SocketCall,
    Connect,
    Accept,
    Bind,
    Send,
    Receive,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flags {
    Argument(u8),
    /// In an OPENAT2 record.
    Record,
    Creat,
}

#[derive(Debug)]
pub struct Syscall {
    pub name: &'static str,
    pub action: Action,
    /// The arguments that hold the folders of its first and its last name, for an `*at` call.
    pub folders: Option<[u8; 2]>,
    /// In the order of [`ARCHITECTURES`].
    numbers: [u16; 6],
}

/// The `arch` field, as a number and as a name. RISC-V and LoongArch number calls as arm64 does.
const ARCHITECTURES: [&[&str]; 6] = [
    &["c000003e", "x86_64"],
    &["c00000b7", "aarch64", "c00000f3", "riscv64", "c0000102"],
    &["40000003", "i386"],
    &["40000028", "arm", "armeb"],
    &["c0000015", "80000015", "ppc64le", "ppc64"],
    &["80000016", "s390x"],
];
pub const S390X: usize = 5;

const NONE: u16 = u16::MAX;

const fn call(name: &'static str, action: Action, numbers: [u16; 6]) -> Syscall {
    Syscall { name, action, folders: None, numbers }
}

const fn at(name: &'static str, action: Action, folders: [u8; 2], numbers: [u16; 6]) -> Syscall {
    Syscall { name, action, folders: Some(folders), numbers }
}

const fn open(flags: Flags) -> Action {
    Action::Open { flags }
}

static SYSCALLS: [Syscall; 46] = [
    call("execve", Action::Exec, [59, 221, 11, 11, 11, 11]),
    at("execveat", Action::Exec, [0, 0], [322, 281, 358, 387, 362, 354]),
    call("fork", Action::Fork, [57, NONE, 2, 2, 2, 2]),
    call("vfork", Action::Fork, [58, NONE, 190, 190, 189, 190]),
    call("clone", Action::Clone, [56, 220, 120, 120, 120, 120]),
    call("clone3", Action::Clone3, [435, 435, 435, 435, 435, 435]),
    call("exit_group", Action::Exit, [231, 94, 252, 248, 234, 248]),
    call("kill", Action::Kill { signal: 1 }, [62, 129, 37, 37, 37, 37]),
    call("tkill", Action::Kill { signal: 1 }, [200, 130, 238, 238, 208, 237]),
    call("tgkill", Action::Kill { signal: 2 }, [234, 131, 270, 268, 250, 241]),
    call("open", open(Flags::Argument(1)), [2, NONE, 5, 5, 5, 5]),
    at("openat", open(Flags::Argument(2)), [0, 0], [257, 56, 295, 322, 286, 288]),
    at("openat2", open(Flags::Record), [0, 0], [437, 437, 437, 437, 437, 437]),
    call("creat", open(Flags::Creat), [85, NONE, 8, 8, 8, 8]),
    call("truncate", Action::Truncate, [76, 45, 92, 92, 92, 92]),
    call("mkdir", Action::Make, [83, NONE, 39, 39, 39, 39]),
    at("mkdirat", Action::Make, [0, 0], [258, 34, 296, 323, 287, 289]),
    call("mknod", Action::Make, [133, NONE, 14, 14, 14, 14]),
    at("mknodat", Action::Make, [0, 0], [259, 33, 297, 324, 288, 290]),
    call("symlink", Action::Make, [88, NONE, 83, 83, 83, 83]),
    at("symlinkat", Action::Make, [1, 1], [266, 36, 304, 331, 295, 297]),
    call("link", Action::Link, [86, NONE, 9, 9, 9, 9]),
    at("linkat", Action::Link, [0, 2], [265, 37, 303, 330, 294, 296]),
    call("rename", Action::Rename, [82, NONE, 38, 38, 38, 38]),
    at("renameat", Action::Rename, [0, 2], [264, 38, 302, 329, 293, 295]),
    at("renameat2", Action::Rename, [0, 2], [316, 276, 353, 382, 357, 347]),
    call("unlink", Action::Delete, [87, NONE, 10, 10, 10, 10]),
    at("unlinkat", Action::Delete, [0, 0], [263, 35, 301, 328, 292, 294]),
    call("rmdir", Action::Delete, [84, NONE, 40, 40, 40, 40]),
    call("chmod", Action::Chmod, [90, NONE, 15, 15, 15, 15]),
    call("fchmod", Action::Chmod, [91, 52, 94, 94, 94, 94]),
    at("fchmodat", Action::Chmod, [0, 0], [268, 53, 306, 333, 297, 299]),
    call("chown", Action::Chown, [92, NONE, 182, 182, 181, 212]),
    call("fchown", Action::Chown, [93, 55, 95, 95, 95, 207]),
    call("lchown", Action::Chown, [94, NONE, 16, 16, 16, 198]),
    at("fchownat", Action::Chown, [0, 0], [260, 54, 298, 325, 289, 291]),
    call("socket", Action::Socket, [41, 198, 359, 281, 326, 359]),
    call("socketcall", Action::SocketCall, [NONE, NONE, 102, 102, 102, 102]),
    call("connect", Action::Connect, [42, 203, 362, 283, 328, 362]),
    call("accept", Action::Accept, [43, 202, NONE, 285, 330, NONE]),
    call("accept4", Action::Accept, [288, 242, 364, 366, 344, 364]),
    call("bind", Action::Bind, [49, 200, 361, 282, 327, 361]),
    call("sendto", Action::Send, [44, 206, 369, 290, 335, 369]),
    call("sendmsg", Action::Send, [46, 211, 370, 296, 341, 370]),
    call("recvfrom", Action::Receive, [45, 207, 371, 292, 337, 371]),
    call("recvmsg", Action::Receive, [47, 212, 372, 297, 342, 372]),
];

static BY_NUMBER: LazyLock<[[Option<&Syscall>; 512]; 6]> = LazyLock::new(|| {
    std::array::from_fn(|architecture| {
        std::array::from_fn(|number| {
            SYSCALLS.iter().find(|call| usize::from(call.numbers[architecture]) == number)
        })
    })
});

/// A call is remembered by its name, so that the table can change.
impl Serialize for Syscall {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name)
    }
}

impl<'de> Deserialize<'de> for &'static Syscall {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        by_name(String::deserialize(deserializer)?.as_bytes())
            .ok_or_else(|| serde::de::Error::custom("unknown system call"))
    }
}

pub fn architecture(arch: &[u8]) -> Option<usize> {
    ARCHITECTURES.iter().position(|names| names.iter().any(|name| name.as_bytes() == arch))
}

pub fn by_number(architecture: usize, number: usize) -> Option<&'static Syscall> {
    *BY_NUMBER[architecture].get(number)?
}

pub fn by_name(name: &[u8]) -> Option<&'static Syscall> {
    SYSCALLS.iter().find(|call| call.name.as_bytes() == name)
}

/// The call behind a `socketcall`.
pub fn socket_call(which: u64) -> Option<&'static Syscall> {
    by_name(match which {
        2 => b"bind",
        3 => b"connect",
        5 | 18 => b"accept",
        11 | 16 => b"sendto",
        12 | 17 => b"recvfrom",
        _ => return None,
    })
}
