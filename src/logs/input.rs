//! A log to read: unpacked, decoded, and told by its content.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use anyhow::{anyhow, bail, ensure};
use flate2::read::MultiGzDecoder;
use hashbrown::HashSet;
use indicatif::ProgressBar;

use super::{Format, audit, proto, sysmon};
use crate::text_file;

const HEAD_BYTES: u64 = 64 * 1024;
const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const OTHER_ARCHIVES: [(&[u8], &str); 4] =
    [(b"\xfd7zXZ", "xz"), (b"\x28\xb5\x2f\xfd", "zstd"), (b"BZh", "bzip2"), (b"PK\x03\x04", "zip")];

pub type Stream = Box<dyn Read + Send>;

pub struct Input {
    pub(super) name: String,
    source: Source,
}

enum Source {
    /// Opened only while it is read, as there may be thousands.
    File(PathBuf, u64),
    Stream(Stream),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Container {
    Text,
    Evtx,
    Proto,
}

/// What the start of a log shows.
pub(super) struct Preview {
    pub container: Container,
    /// When it starts, in milliseconds and then by serial. Sysmon records are sorted later.
    pub start: Option<(u64, u32)>,
    pub hosts: HashSet<String>,
    /// Whether its bytes are its records, with nothing to unpack or decode.
    pub is_plain_text: bool,
}

impl Input {
    /// `-` is standard input. A file that is named twice is read once.
    pub fn open_all(paths: &[PathBuf]) -> anyhow::Result<Vec<Self>> {
        let (mut inputs, mut seen) = (Vec::new(), HashSet::new());
        for path in paths {
            if path == Path::new("-") {
                if seen.insert(None) {
                    inputs.push(Self::from_reader("standard input", io::stdin()));
                }
                continue;
            }
            let name = path.display().to_string();
            let file = File::open(path).map_err(|error| cannot_open(path, &error))?;
            let about = file.metadata()?;
            ensure!(!about.is_dir(), "{name} is a folder; name the files in it, as in {name}/*");
            if !about.is_file() {
                inputs.push(Self::from_reader(&name, file));
            } else if seen.insert(Some((about.dev(), about.ino()))) {
                inputs.push(Self { name, source: Source::File(path.clone(), about.len()) });
            }
        }
        Ok(inputs)
    }

    pub fn from_reader(name: &str, source: impl Read + Send + 'static) -> Self {
        Self { name: name.to_owned(), source: Source::Stream(Box::new(source)) }
    }

    pub(super) fn size(&self) -> Option<u64> {
        match self.source {
            Source::File(_, size) => Some(size),
            Source::Stream(_) => None,
        }
    }

    pub(super) fn preview(&mut self, format: Format) -> anyhow::Result<Preview> {
        let head = match &mut self.source {
            Source::File(path, _) => head_of(File::open(path)?).0,
            Source::Stream(stream) => {
                let (head, whole) = head_of(std::mem::replace(stream, Box::new(io::empty())));
                *stream = whole;
                head
            }
        };
        let is_encoded =
            [GZIP_MAGIC, b"\xff\xfe", b"\xfe\xff"].iter().any(|it| head.starts_with(it));
        let head = head_of(unpacked(Cursor::new(head))).0;
        let container = container(&head, format)?;
        let (start, hosts) = match container {
            Container::Text => audit::preview(&head_of(text_file::decode(Cursor::new(head))).0),
            Container::Proto => (proto::start(&head).map(|millis| (millis, 0)), HashSet::new()),
            Container::Evtx => Default::default(),
        };
        let is_plain_text = container == Container::Text && !is_encoded;
        let start = start.or_else(|| Some((self.modified_millis()?, 0)));
        Ok(Preview { container, start, hosts, is_plain_text })
    }

    /// It stands in for the start of a syslog whose first records are all of other programs.
    fn modified_millis(&self) -> Option<u64> {
        let Source::File(path, _) = &self.source else { return None };
        let modified = path.metadata().and_then(|about| about.modified()).ok()?;
        modified.duration_since(UNIX_EPOCH).ok()?.as_millis().try_into().ok()
    }

    pub(super) fn open(self, container: Container, progress: &ProgressBar) -> io::Result<Stream> {
        let stream = unpacked(progress.wrap_read(match self.source {
            Source::File(path, _) => Box::new(File::open(path)?),
            Source::Stream(stream) => stream,
        }));
        Ok(if container == Container::Text { Box::new(text_file::decode(stream)) } else { stream })
    }
}

pub(super) fn cannot_open(path: &Path, error: &io::Error) -> anyhow::Error {
    let fix = match error.kind() {
        io::ErrorKind::PermissionDenied => "run as a user who may read it",
        _ => "check the path, and that auditd or Sysmon writes there",
    };
    anyhow!("cannot open {}: {error}; {fix}", path.display())
}

fn container(head: &[u8], format: Format) -> anyhow::Result<Container> {
    if format == Format::Proto || (format == Format::Auto && proto::start(head).is_some()) {
        return Ok(Container::Proto);
    }
    if let Some((_, tool)) = OTHER_ARCHIVES.iter().find(|(magic, _)| head.starts_with(magic)) {
        bail!("it is packed with {tool}, and only gzip is read; unpack it, or pipe it to `-`");
    }
    let is_evtx = head.starts_with(sysmon::EVTX_MAGIC) && format != Format::Auditd;
    Ok(if is_evtx { Container::Evtx } else { Container::Text })
}

pub fn unpacked(source: impl Read + Send + 'static) -> Stream {
    let (magic, whole) = peek(source, GZIP_MAGIC.len() as u64);
    if magic == GZIP_MAGIC { Box::new(MultiGzDecoder::new(whole)) } else { whole }
}

fn head_of(source: impl Read + Send + 'static) -> (Vec<u8>, Stream) {
    peek(source, HEAD_BYTES)
}

/// The first bytes, and the stream as it was.
fn peek(mut source: impl Read + Send + 'static, length: u64) -> (Vec<u8>, Stream) {
    let mut head = Vec::new();
    // An error comes again when the stream is read, and is reported then.
    let _ = source.by_ref().take(length).read_to_end(&mut head);
    (head.clone(), Box::new(Cursor::new(head).chain(source)))
}
