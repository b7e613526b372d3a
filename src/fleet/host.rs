//! One simulated host. It reuses PIDs, inodes, paths and ports, loses exits and reboots, and knows
//! which object is which because it made them.

use std::collections::VecDeque;

use provstream_proto::IdentifierBehavior::{Optional, OptionalNonauthoritative, Required};
use provstream_proto::IdentityOp::{self, Create, Destroy, Unify};
use provstream_proto::IdentityScope::{Persistent, TrackRelatedObject, UntilPowerOff};
use provstream_proto::{PropertyData, ProvenanceEvent, ProvenanceObject};
use rand::prelude::*;
use rand::rngs::Xoshiro256PlusPlus;
use uuid::{Builder, Uuid};

use super::Mix;

const PIDS: std::ops::Range<u32> = 300..812;
const MAX_PROCESSES: usize = 60;
const PATHS: u32 = 2000;
const PORTS: std::ops::Range<u16> = 40_000..40_128;
const EVENTS_PER_BOOT: u32 = 100_000;
const PROGRAMS: [&str; 6] = ["bash", "python3", "curl", "rsync", "make", "postgres"];

/// An event with the truth about it: objects with the same number are the same object.
pub struct Observed {
    pub event: ProvenanceEvent,
    pub truth: [Option<u64>; 2],
}

type Known = (ProvenanceObject, u64);

struct Process {
    truth: u64,
    pid: u32,
    start: u64,
    sockets: Vec<(u16, u64)>,
}

struct File {
    truth: u64,
    path: u32,
    inode: u64,
}

pub(super) struct Host {
    pub id: Uuid,
    mix: Mix,
    rng: Xoshiro256PlusPlus,
    wall_time: u64,
    boot: u32,
    time: u64,
    objects: u64,
    running: Vec<Process>,
    /// Ports of processes that died unseen. The processor still ties them to those.
    orphaned: Vec<(u32, u16)>,
    /// By path.
    files: Vec<File>,
    free_inodes: VecDeque<u64>,
}

impl Host {
    pub fn new(mut rng: Xoshiro256PlusPlus, mix: Mix, wall_time: u64) -> Self {
        let id = Builder::from_random_bytes(rng.random()).into_uuid();
        let (boot, time, objects, running, orphaned, files, free_inodes) = Default::default();
        Self { id, mix, rng, wall_time, boot, time, objects, running, orphaned, files, free_inodes }
    }

    pub fn next(&mut self) -> Observed {
        if self.boot == 0 || (self.mix != Mix::Growth && self.rng.random_ratio(1, EVENTS_PER_BOOT))
        {
            return self.reboot();
        }
        let lifecycle = if self.mix == Mix::Churn { 35 } else { 8 };
        loop {
            let roll = self.rng.random_range(0..100);
            let observed = match roll {
                _ if self.mix == Mix::Growth => Some(self.add_file()),
                _ if roll < lifecycle => self.spawn(),
                _ if roll < 2 * lifecycle => self.exit(),
                80.. => self.send(),
                _ => self.use_file(),
            };
            if let Some(observed) = observed {
                return observed;
            }
        }
    }

    fn observe(&mut self, kind: &str, source: Known, destination: Option<Known>) -> Observed {
        let step = self.rng.random_range(1..2_000_000);
        (self.time, self.wall_time) = (self.time + step, self.wall_time + step);
        let (destination, truth) = destination.unzip();
        let mut event = ProvenanceEvent {
            event_id: Builder::from_random_bytes(self.rng.random()).as_uuid().as_bytes().to_vec(),
            agent_id: self.id.as_bytes().to_vec(),
            boot_id: self.boot,
            agent_monotonic_time: self.time,
            timestamp: self.wall_time,
            event_type: kind.to_owned(),
            source: Some(source.0),
            destination,
            ..ProvenanceEvent::default()
        };
        event
            .properties
            .insert("thread_id".to_owned(), PropertyData::plain(self.rng.random::<u16>()));
        if self.mix == Mix::Large {
            let words = (0..self.rng.random_range(100..400))
                .map(|_| format!("OPTION_{}=on ", self.rng.random::<u16>()));
            event
                .properties
                .insert("environment".to_owned(), PropertyData::plain(words.collect::<String>()));
        }
        Observed { event, truth: [Some(source.1), truth] }
    }

    fn new_truth(&mut self) -> u64 {
        self.objects += 1;
        self.objects
    }

    fn process(&mut self, at: usize, op: IdentityOp) -> Known {
        let Process { truth, pid, start, .. } = self.running[at];
        let process = ProvenanceObject::new("Process", op, UntilPowerOff)
            .identified_by("pid", pid, Required, 0);
        let with_start = op == Create || self.rng.random_ratio(1, 5);
        (
            if with_start {
                process.identified_by("start_time", start, Optional, 0)
            } else {
                process
            },
            truth,
        )
    }

    fn any_process(&mut self) -> usize {
        self.rng.random_range(0..self.running.len())
    }

    fn act(&mut self, kind: &str, on: Known) -> Observed {
        let at = self.any_process();
        let actor = self.process(at, Unify);
        self.observe(kind, actor, Some(on))
    }

    fn reboot(&mut self) -> Observed {
        (self.boot, self.time) = (self.boot + 1, 0);
        self.orphaned.clear();
        self.running =
            vec![Process { truth: self.new_truth(), pid: 1, start: 0, sockets: Vec::new() }];
        let init = self.process(0, Unify);
        self.observe("Information", init, None)
    }

    fn spawn(&mut self) -> Option<Observed> {
        let pid = self.rng.random_range(PIDS);
        if self.running.len() >= MAX_PROCESSES || self.running.iter().any(|it| it.pid == pid) {
            return None;
        }
        let parent = self.any_process();
        let (parent, truth) = (self.process(parent, Unify), self.new_truth());
        self.orphaned.retain(|&(owner, _)| owner != pid);
        self.running.push(Process { truth, pid, start: self.time, sockets: Vec::new() });
        let program = PROGRAMS[self.rng.random_range(0..PROGRAMS.len())];
        let child = self
            .process(self.running.len() - 1, Create)
            .0
            .with("image", format!("/usr/bin/{program}"));
        let child =
            child.with("command_line", format!("{program} --job {}", self.rng.random::<u16>()));
        Some(self.observe("ProcessStart", parent, Some((child, truth))))
    }

    fn exit(&mut self) -> Option<Observed> {
        let at = Some(self.any_process()).filter(|&at| at > 0)?;
        let process = self.process(at, Destroy);
        let Process { pid, sockets, .. } = self.running.swap_remove(at);
        if self.rng.random_ratio(1, 10) {
            self.orphaned.extend(sockets.into_iter().map(|(port, _)| (pid, port)));
            return None;
        }
        Some(self.observe("ProcessStop", process, None))
    }

    fn send(&mut self) -> Option<Observed> {
        let at = self.any_process();
        if self.running[at].sockets.is_empty() {
            let port = self.rng.random_range(PORTS);
            let open = self.running.iter().flat_map(|it| &it.sockets).map(|&(port, _)| port);
            if open.chain(self.orphaned.iter().map(|&(_, port)| port)).any(|taken| taken == port) {
                return None;
            }
            let truth = self.new_truth();
            self.running[at].sockets.push((port, truth));
        }
        let (port, truth) = self.running[at].sockets[0];
        let socket = ProvenanceObject::new("Ip", Unify, TrackRelatedObject)
            .identified_by("address", "10.0.0.7", Required, 0)
            .identified_by("port", port, Required, 0);
        let actor = self.process(at, Unify);
        Some(self.observe("TcpSend", actor, Some((socket, truth))))
    }

    fn use_file(&mut self) -> Option<Observed> {
        // Squared, so that a few files are used most of the time.
        let path = (self.rng.random::<f32>().powi(2) * PATHS as f32) as u32;
        let at = match self.files.binary_search_by_key(&path, |file| file.path) {
            Ok(at) => at,
            Err(at) => {
                let truth = self.new_truth();
                let file =
                    File { truth, path, inode: self.free_inodes.pop_front().unwrap_or(truth) };
                let made = file.described(Create, true);
                self.files.insert(at, file);
                return Some(self.act("FileCreate", made));
            }
        };
        let (kind, file) = match self.rng.random_range(0..100) {
            0..4 => {
                let file = self.files.remove(at);
                self.free_inodes.push_back(file.inode);
                ("FileDelete", file.described(Destroy, true))
            }
            4..6 => {
                let path = self.rng.random_range(0..PATHS);
                self.files.binary_search_by_key(&path, |file| file.path).err()?;
                self.files[at].path = path;
                let renamed = self.files[at].described(Unify, true);
                self.files.sort_by_key(|file| file.path);
                ("FileRename", renamed)
            }
            roll => {
                let kind = if roll % 3 == 0 { "FileWrite" } else { "FileRead" };
                (kind, self.files[at].described(Unify, self.rng.random_ratio(7, 10)))
            }
        };
        Some(self.act(kind, file))
    }

    fn add_file(&mut self) -> Observed {
        let truth = self.new_truth();
        self.act(
            "FileCreate",
            File { truth, path: truth as u32, inode: truth }.described(Create, true),
        )
    }
}

impl File {
    fn described(&self, op: IdentityOp, with_inode: bool) -> Known {
        let path = format!("/srv/data/project/part-{:04}.dat", self.path);
        let file =
            ProvenanceObject::new("File", op, Persistent).identified_by("path", path, Required, 1);
        (
            if with_inode {
                file.identified_by("inode", self.inode, OptionalNonauthoritative, 0)
            } else {
                file
            },
            self.truth,
        )
    }
}
