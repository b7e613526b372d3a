//! Writes audit logs as an x86-64 kernel does.

use std::fmt::Write;

pub const START_MILLIS: u64 = 1_700_000_000_000;
pub const AT_FDCWD: &str = "ffffff9c";

/// Each event is 10 ms and one serial after the last, unless they are set.
#[derive(Clone)]
pub struct Log {
    pub events: Vec<String>,
    pub millis: u64,
    pub serial: u32,
}

/// A PID and its parent's.
pub type Who = (u32, u32);

pub fn path(item: u32, name: &str, inode: u64, role: &str) -> String {
    let name = if name.starts_with(['/', '.']) || name.contains('/') {
        format!("\"{name}\"")
    } else {
        name.to_owned()
    };
    format!(
        "PATH item={item} name={name} inode={inode} dev=08:01 mode=0100644 ouid=0 ogid=0 rdev=00:00 nametype={role}"
    )
}

impl Log {
    pub fn new() -> Self {
        Self { events: Vec::new(), millis: START_MILLIS, serial: 5000 }
    }

    pub fn text(&self) -> String {
        self.events.concat()
    }

    /// The text so far; the log goes on empty.
    pub fn rotate(&mut self) -> String {
        std::mem::take(&mut self.events).concat()
    }

    pub fn wait(&mut self, millis: i64) -> &mut Self {
        self.millis = self.millis.strict_add_signed(millis);
        self
    }

    pub fn at_serial(&mut self, serial: u32) -> &mut Self {
        self.serial = serial;
        self
    }

    /// Each record is its type, a space and its fields.
    pub fn event(&mut self, records: &[&str]) -> &mut Self {
        let mut text = String::new();
        let stamp = format!("{}.{:03}:{}", self.millis / 1000, self.millis % 1000, self.serial);
        for record in records {
            let (kind, body) = record.split_once(' ').unwrap();
            writeln!(text, "type={kind} msg=audit({stamp}): {body}").unwrap();
        }
        self.events.push(text);
        self.serial = self.serial.wrapping_add(1);
        self.wait(10)
    }

    /// `outcome` is the record from `syscall=` to the arguments.
    pub fn call(&mut self, (pid, ppid): Who, outcome: &str, more: &[&str]) -> &mut Self {
        let call = format!(
            "SYSCALL arch=c000003e syscall={outcome} items={} ppid={ppid} pid={pid} auid=1000 \
             uid=1000 gid=1000 tty=(none) ses=1 comm=\"sh\" exe=\"/bin/sh\" key=(null)",
            more.len()
        );
        self.event(
            &[&[call.as_str()], more, &["CWD cwd=\"/home/w\"", "PROCTITLE proctitle=7368002D69"]]
                .concat(),
        )
    }

    pub fn ok(&mut self, who: Who, number: u32, arguments: [&str; 3], more: &[&str]) -> &mut Self {
        let [a0, a1, a2] = arguments;
        self.call(who, &format!("{number} success=yes exit=3 a0={a0} a1={a1} a2={a2} a3=0"), more)
    }

    pub fn exec(&mut self, who: Who) -> &mut Self {
        self.ok(
            who,
            59,
            ["1", "2", "3"],
            &["EXECVE argc=1 a0=\"sh\"", &path(0, "/bin/sh", 1, "NORMAL")],
        )
    }

    pub fn clone_with(&mut self, who: Who, number: u32, flags: &str, child: u32) -> &mut Self {
        self.call(who, &format!("{number} success=yes exit={child} a0={flags} a1=0 a2=0 a3=0"), &[])
    }

    pub fn fork(&mut self, who: Who, child: u32) -> &mut Self {
        self.clone_with(who, 56, "1200011", child)
    }

    pub fn exit(&mut self, who: Who) -> &mut Self {
        self.call(who, "231 a0=0 a1=e7 a2=3c a3=0", &[])
    }

    pub fn open(&mut self, who: Who, name: &str, inode: u64, flags: &str) -> &mut Self {
        self.ok(who, 257, [AT_FDCWD, "1", flags], &[&path(0, name, inode, "NORMAL")])
    }

    pub fn read(&mut self, who: Who) -> &mut Self {
        self.open(who, "/f", 9, "0")
    }

    pub fn socket_call(&mut self, who: Who, number: u32, saddr: &str) -> &mut Self {
        self.ok(who, number, ["3", "1", "10"], &[&format!("SOCKADDR saddr={saddr}")])
    }
}
