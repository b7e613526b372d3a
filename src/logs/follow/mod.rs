//! Follows a growing log through rotation and truncation.
//!
//! A checkpoint holds the place in the file and the reader's whole state there, events that are
//! still open included. So reading on from it gives the events that an unbroken run would have.

mod rotation;
mod tracked;

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use self::rotation::{Rotation, generation};
use self::tracked::{Mark, Tracked, inode};
use super::Options;
use super::agents::Agents;
use super::frames::{Frames, Position};
use super::input::{Input, cannot_open};
use super::memory::Memory;
use super::reader::{Reader, State};
use crate::exit::Misuse;

/// Events that are held back age by one in this time.
const TICK: Duration = Duration::from_millis(250);

/// A live file, and where to start if there is no checkpoint: the oldest of its named rotations.
pub struct Target {
    live: PathBuf,
    first: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct Checkpoint<S> {
    mark: Mark,
    position: Position,
    reader: S,
}

enum Source {
    Open(Tracked),
    /// From a checkpoint, and not yet found.
    Marked(Mark),
}

pub struct Follower {
    live: PathBuf,
    source: Source,
    frames: Frames,
    reader: Reader,
    checkpoint_name: String,
    has_moved: bool,
    last_tick: Instant,
    /// Held, so that no second shipper uses the checkpoint.
    _lock: Option<File>,
}

impl Target {
    pub fn all(paths: &[PathBuf]) -> anyhow::Result<Vec<Self>> {
        if paths.iter().any(|path| path == Path::new("-")) {
            bail!(Misuse("--follow needs a file; leave it out to read standard input".to_owned()));
        }
        let mut paths = paths.iter().map(|path| real_place(path)).collect::<Result<Vec<_>, _>>()?;
        paths.sort();
        paths.dedup();
        let is_rotated = |path: &Path| paths.iter().any(|live| generation(live, path) > Some(0));
        let targets = paths.iter().filter(|path| !is_rotated(path)).map(|live| {
            // Of files with a date, the first by name is the oldest.
            let first = paths.iter().rev().max_by_key(|path| generation(live, path));
            Self { live: live.clone(), first: first.unwrap_or(live).clone() }
        });
        Ok(targets.collect())
    }
}

/// The same for every way to name a file, even while rotation has taken it away.
fn real_place(path: &Path) -> anyhow::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let (folder, name) = path.parent().zip(path.file_name()).context("--follow needs a file")?;
    let folder = folder.canonicalize().map_err(|error| cannot_open(&path, &error))?;
    Ok(folder.join(name))
}

impl Follower {
    pub fn start(
        target: Target,
        options: &Options,
        mut agents: Agents,
        memory: Memory,
    ) -> anyhow::Result<Self> {
        let Target { live, first } = target;
        let name = live.display().to_string();
        let id = Uuid::new_v5(
            &options.agent_id.unwrap_or_default(),
            live.as_os_str().as_encoded_bytes(),
        );
        let lock =
            memory.path(&format!("follow-{id}.lock")).map(|path| lock(&path, &name)).transpose()?;
        let checkpoint_name = format!("follow-{id}.json");
        let (source, position, state) = match memory.load::<Checkpoint<State>>(&checkpoint_name)? {
            Some(saved) => (Source::Marked(saved.mark), saved.position, saved.reader),
            None => {
                for mut input in Input::open_all(std::slice::from_ref(&live))? {
                    let preview = input.preview(options.format).context(name.clone())?;
                    if !preview.is_plain_text {
                        let fix = "can follow only plain UTF-8 text; ship this file without it";
                        bail!(Misuse(format!("{name}: --follow {fix}")));
                    }
                    if preview.hosts.len() > 1 {
                        agents.expect_several();
                    }
                }
                let file = Tracked::open(&first).map_err(|error| cannot_open(&first, &error))?;
                (Source::Open(file), Position::default(), State::default())
            }
        };
        let mut reader = Reader::new(options.format, agents, memory, state);
        reader.run.tally.add_file(&name, ":");
        let (frames, last_tick) = (Frames::resume(position), Instant::now());
        Ok(Self {
            live,
            source,
            frames,
            reader,
            checkpoint_name,
            has_moved: false,
            last_tick,
            _lock: lock,
        })
    }

    /// Reads a little, and says whether there may be more at once.
    pub fn step(
        &mut self,
        now: Instant,
        sink: impl FnMut(Uuid, &[u8]) -> anyhow::Result<()>,
    ) -> anyhow::Result<bool> {
        let is_busy = self.read()? || self.move_on()?;
        if !is_busy && now >= self.last_tick + TICK {
            self.last_tick = now;
            self.reader.run.tally.check_format()?;
            // An event is not given up on while its next record is half written.
            let mid_record = self.frames.has_unfinished_record();
            self.has_moved |= self.reader.state.audit.age(&mut self.reader.run, !mid_record);
        }
        self.has_moved |= is_busy;
        self.reader.drain(sink)?;
        Ok(is_busy)
    }

    pub fn has_moved(&self) -> bool {
        self.has_moved
    }

    /// Call it only once the broker has acknowledged every event. Returns the checkpoint's size.
    pub fn save_checkpoint(&mut self) -> anyhow::Result<usize> {
        self.has_moved = false;
        let (position, reader) = (self.frames.position(), &self.reader.state);
        let checkpoint = Checkpoint { mark: self.mark(), position, reader };
        self.reader.run.memory.save(&self.checkpoint_name, &checkpoint)
    }

    pub fn reader(&self) -> &Reader {
        &self.reader
    }

    fn mark(&self) -> Mark {
        match &self.source {
            Source::Open(file) => file.mark(),
            Source::Marked(mark) => mark.clone(),
        }
    }

    /// Says whether the current file had anything more.
    fn read(&mut self) -> anyhow::Result<bool> {
        let Source::Open(file) = &mut self.source else { return Ok(false) };
        let more = self
            .frames
            .fill(file)
            .with_context(|| format!("cannot read {}", self.live.display()))?;
        self.take_frames(false)?;
        Ok(more)
    }

    fn take_frames(&mut self, at_end: bool) -> anyhow::Result<()> {
        while let Some(frame) = self.frames.next(at_end) {
            self.reader.frame(0, frame)?;
        }
        Ok(())
    }

    /// Goes to the file that the log continues in, and says whether there is one.
    fn move_on(&mut self) -> anyhow::Result<bool> {
        let (file, is_same) = match self.continuation() {
            Ok(Some(found)) => found,
            Ok(None) => return Ok(false),
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
            Err(error) => Err(error).context(format!("cannot follow {}", self.live.display()))?,
        };
        if is_same {
            self.frames = Frames::resume(self.frames.position());
        } else {
            // The writer has gone on to the next file, but may have written to this one just before.
            while self.read()? {}
            self.take_frames(true)?;
            self.frames = Frames::default();
        }
        self.source = Source::Open(file);
        Ok(true)
    }

    /// With whether it holds what the current file did.
    fn continuation(&self) -> io::Result<Option<(Tracked, bool)>> {
        let mark = self.mark();
        let is_lost = !matches!(&self.source, Source::Open(file) if !file.is_replaced);
        if !is_lost && fs::metadata(&self.live).is_ok_and(|about| inode(&about) == mark.inode) {
            return Ok(None);
        }
        let rotation = Rotation::list(&self.live)?;
        if is_lost && let Some(file) = rotation.find(&mark, self.frames.position().offset)? {
            return Ok(Some((file, true)));
        }
        let next = rotation.next(&mark, is_lost)?;
        if is_lost && next.is_some() {
            tracing::warn!(
                "{}: the file that was read up to byte {} is truncated or gone, with whatever it \
                 held after that; going on with the next",
                self.live.display(),
                mark.length
            );
        }
        Ok(next.map(|file| (file, false)))
    }
}

fn lock(path: &Path, log: &str) -> anyhow::Result<File> {
    let file = File::create(path).with_context(|| format!("cannot write {}", path.display()))?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => bail!("another `ship --follow` has {log}; stop it first"),
        other => Ok(other.map(|()| file)?),
    }
}
