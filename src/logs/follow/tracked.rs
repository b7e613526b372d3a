//! An open log that notices when what it has read is no longer what the file holds.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::logs::input::unpacked;

const HEAD_BYTES: u64 = 4096;
const TAIL_BYTES: u64 = 256;

/// Device and inode.
pub type Inode = (u64, u64);

pub fn inode(about: &Metadata) -> Inode {
    (about.dev(), about.ino())
}

/// Finds a file again under any name. Inodes are reused and files can start alike, so the hash
/// covers both ends of what was read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mark {
    pub inode: Inode,
    pub length: u64,
    hash: Uuid,
    pub modified: SystemTime,
}

pub struct Tracked {
    file: File,
    inode: Inode,
    modified: SystemTime,
    /// The next byte to read, and the two ends of all before it.
    offset: u64,
    ends: [Vec<u8>; 2],
    /// It was truncated or rewritten, and gives no more.
    pub is_replaced: bool,
}

impl Tracked {
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut file = File::open(path)?;
        let about = file.metadata()?;
        if path.extension().is_some_and(|extension| extension == "gz") {
            let mut plain = tempfile::tempfile()?;
            io::copy(&mut unpacked(file), &mut plain)?;
            plain.set_modified(about.modified()?)?;
            file = plain;
        }
        let (inode, modified) = (inode(&about), about.modified()?);
        Ok(Self { file, inode, modified, offset: 0, ends: Default::default(), is_replaced: false })
    }

    pub fn mark(&self) -> Mark {
        let Self { inode, offset: length, modified, .. } = *self;
        Mark { inode, length, hash: hash(&self.ends), modified }
    }

    /// Goes on from `offset` if this is the marked file, or a copy of it.
    pub fn resume(mut self, mark: &Mark, offset: u64) -> io::Result<Option<Self>> {
        if self.ends_at(mark.length)?.is_none_or(|ends| hash(&ends) != mark.hash) {
            return Ok(None);
        }
        let Some(ends) = self.ends_at(offset)? else { return Ok(None) };
        (self.offset, self.ends) = (offset, ends);
        Ok(Some(self))
    }

    /// `None` if the file is shorter.
    fn ends_at(&self, length: u64) -> io::Result<Option<[Vec<u8>; 2]>> {
        let [mut head, mut tail] =
            [HEAD_BYTES, TAIL_BYTES].map(|n| vec![0; n.min(length) as usize]);
        let tail_start = length - tail.len() as u64;
        let read = self.file.read_exact_at(&mut head, 0);
        match read.and_then(|()| self.file.read_exact_at(&mut tail, tail_start)) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(None),
            other => other.map(|()| Some([head, tail])),
        }
    }
}

impl Read for Tracked {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let modified = self.file.metadata()?.modified()?;
        let length = self.file.read_at(buffer, self.offset)?;
        // Checked afterwards, so that bytes of a new file are never taken for more of the old.
        self.is_replaced |= self.ends_at(self.offset)?.as_ref() != Some(&self.ends);
        if self.is_replaced {
            return Ok(0);
        }
        let ([head, tail], new) = (&mut self.ends, &buffer[..length]);
        head.extend(new.iter().take(HEAD_BYTES as usize - head.len()));
        tail.extend_from_slice(new);
        tail.drain(..tail.len().saturating_sub(TAIL_BYTES as usize));
        (self.offset, self.modified) = (self.offset + length as u64, modified);
        Ok(length)
    }
}

fn hash(ends: &[Vec<u8>; 2]) -> Uuid {
    Uuid::new_v5(&Uuid::nil(), &ends.concat())
}
