//! A log and the files that it was rotated into: `audit.log.2.gz`, `audit.log.1`, `syslog-20240614`.

use std::cmp::Reverse;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::tracked::{Inode, Mark, Tracked, inode};

/// A greater suffix is a date.
const MAX_GENERATION: u32 = 9999;

struct Member {
    path: PathBuf,
    inode: Inode,
    modified: SystemTime,
    is_empty: bool,
}

/// Oldest first. The live file, if it is there, is the last.
pub struct Rotation {
    live: PathBuf,
    members: Vec<Member>,
}

/// How many rotations ago `path` was `live`: 0 for `live` itself, the most for one with a date.
pub fn generation(live: &Path, path: &Path) -> Option<u32> {
    if path == live {
        return Some(0);
    }
    let suffix =
        path.as_os_str().as_encoded_bytes().strip_prefix(live.as_os_str().as_encoded_bytes())?;
    let suffix = str::from_utf8(suffix).ok()?.strip_prefix(['.', '-'])?.trim_end_matches(".gz");
    let is_count = |c: char| c.is_ascii_digit() || matches!(c, '-' | '_');
    let number = suffix.parse::<u32>().map_or(MAX_GENERATION, |number| number.min(MAX_GENERATION));
    (!suffix.is_empty() && suffix.chars().all(is_count)).then_some(number + 1)
}

impl Rotation {
    /// This and the other methods fail with `NotFound` while files are being renamed.
    pub fn list(live: &Path) -> io::Result<Self> {
        let names = |members: &[Member]| {
            Vec::from_iter(members.iter().map(|it| (it.path.clone(), it.inode)))
        };
        let (first, members) = (list(live)?, list(live)?);
        if names(&first) != names(&members) {
            return Err(ErrorKind::NotFound.into());
        }
        Ok(Self { live: live.to_owned(), members })
    }

    /// The marked file or a copy of it, to be read on from `offset`.
    pub fn find(&self, mark: &Mark, offset: u64) -> io::Result<Option<Tracked>> {
        let same = self.members.iter().filter(|member| member.inode == mark.inode);
        // Every file starts with nothing, and a copy is no older than what was copied.
        let may_be_copy = |member: &&Member| mark.length > 0 && member.modified >= mark.modified;
        for member in same.chain(self.members.iter().filter(may_be_copy)) {
            if let Some(found) = open(member)?.resume(mark, offset)? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// The first file after the marked one that has anything in it. `is_gone` says that the marked
    /// inode now holds something else.
    pub fn next(&self, mark: &Mark, is_gone: bool) -> io::Result<Option<Tracked>> {
        let place = |inode| self.members.iter().position(|member| member.inode == inode);
        let mut at = place(mark.inode).filter(|_| !is_gone);
        if at.is_none() {
            at = self.find(mark, 0)?.and_then(|copy| place(copy.mark().inode));
        }
        let is_newer =
            |member: &Member| member.path == self.live || member.modified > mark.modified;
        let mut later = self.members[at.map_or(0, |at| at + 1)..].iter();
        later
            .find(|member| !member.is_empty && (at.is_some() || is_newer(member)))
            .map(open)
            .transpose()
    }
}

fn open(member: &Member) -> io::Result<Tracked> {
    let file = Tracked::open(&member.path)?;
    if file.mark().inode == member.inode { Ok(file) } else { Err(ErrorKind::NotFound.into()) }
}

fn list(live: &Path) -> io::Result<Vec<Member>> {
    let mut members = Vec::new();
    for entry in fs::read_dir(live.parent().unwrap_or(live))? {
        let path = entry?.path();
        // While it is being packed, a file is there twice.
        let is_half_packed =
            || path.extension().is_some_and(|it| it == "gz") && path.with_extension("").exists();
        if generation(live, &path).is_none() || is_half_packed() {
            continue;
        }
        let about = match fs::metadata(&path) {
            // A link to nothing, or a rename that the second listing will show.
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            other => other?,
        };
        let (inode, modified, is_empty) = (inode(&about), about.modified()?, about.len() == 0);
        members.push(Member { path, inode, modified, is_empty });
    }
    members.sort_by_key(|it| (Reverse(generation(live, &it.path)), it.modified, it.path.clone()));
    Ok(members)
}
