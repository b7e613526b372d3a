//! The files that an event's PATH records name.

use std::borrow::Cow;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use provstream_proto::{IdentityOp, IdentityScope};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::call::Call;
use super::event::{Event, Part};
use super::record::{Fields, Value};
use crate::logs::encode::{self, FILE, Kind};

const AT_FDCWD: u32 = 0xffff_ff9c;
/// File systems in memory number their inodes afresh at each boot.
const VOLATILE_FOLDERS: [&[u8]; 5] = [b"/proc/", b"/sys/", b"/dev/", b"/run/", b"/var/run/"];

/// The end of `nametype` and of `objtype`, as it once was.
static ROLE: LazyLock<Finder> = LazyLock::new(|| Finder::new("type="));

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileId {
    /// Major and minor.
    device: (u32, u32),
    inode: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Normal,
    Create,
    Delete,
}

#[derive(Clone, Copy, Debug)]
pub struct Item<'a> {
    pub number: u32,
    pub role: Role,
    pub id: Option<FileId>,
    pub name: Value<'a>,
    is_symlink: bool,
}

/// Which of a call's names an item has. Each has a folder argument of its own.
#[derive(Clone, Copy)]
pub enum Name {
    First,
    Last,
}

pub struct File<'a> {
    pub id: Option<FileId>,
    /// Relative if its folder is not logged, and empty if the call had only a descriptor.
    pub path: Cow<'a, [u8]>,
}

pub struct Paths<'a> {
    event: &'a Event,
    call: &'a Call,
    /// In the kernel's order, without the folders.
    pub items: SmallVec<[Item<'a>; 4]>,
}

impl<'a> Paths<'a> {
    pub fn of(event: &'a Event, call: &'a Call) -> Self {
        let mut items: SmallVec<[Item; 4]> = event.all(Part::Path).filter_map(item).collect();
        items.sort_by_key(|item| item.number);
        items.dedup_by_key(|item| item.number);
        // The symbolic links that were followed may be listed under the same name as their target.
        items.dedup_by(|next, kept| {
            let is_one = [next.role, kept.role] == [Role::Normal; 2]
                && (next.is_symlink || kept.is_symlink)
                && next.name.raw == kept.name.raw;
            if is_one && kept.is_symlink {
                *kept = *next;
            }
            is_one
        });
        Self { event, call, items }
    }

    pub fn with_role(&self, role: Role) -> impl DoubleEndedIterator<Item = &Item<'a>> {
        self.items.iter().filter(move |item| item.role == role)
    }

    pub fn file(&self, item: &Item<'a>, which: Name) -> File<'a> {
        let name = item.name.text();
        let folder = self.call.syscall.and_then(|call| call.folders).map(|at| at[which as usize]);
        let from_cwd = folder.is_none_or(|at| {
            self.call.arguments[usize::from(at)].is_none_or(|fd| fd as u32 == AT_FDCWD)
        });
        let cwd = (from_cwd && !name.is_empty() && !name.starts_with(b"/"))
            .then(|| Fields::get(self.event.first(Part::Cwd)?, "cwd"))
            .flatten();
        let path = match cwd.map(Value::text) {
            Some(cwd) if cwd.starts_with(b"/") => joined(&cwd, &name).into(),
            _ if name.starts_with(b"/") && !is_plain(&name) => joined(b"/", &name).into(),
            _ => name,
        };
        File { id: item.id, path }
    }
}

/// `None` for a folder, and for a record that was cut short.
fn item(body: &[u8]) -> Option<Item<'_>> {
    let mut fields = Fields(body);
    let number = fields.find(|(key, _)| *key == b"item")?.1.decimal()?;
    let (_, name) = fields.next().filter(|(key, _)| *key == b"name")?;
    // Only the name is text that a user chose, so the rest can be searched.
    let role = match ROLE.find(fields.0).map(|at| fields.0.get(at + ROLE.needle().len())) {
        Some(None | Some(b'P')) => return None,
        Some(Some(b'C')) => Role::Create,
        Some(Some(b'D')) => Role::Delete,
        Some(Some(_)) => Role::Normal,
        // Old kernels end the record here.
        None => Fields::get(fields.0, "rdev").map(|_| Role::Normal)?,
    };
    let (mut inode, mut device, mut is_symlink) = (None, None, false);
    for (key, value) in fields.take(3) {
        match key {
            b"inode" => inode = value.decimal(),
            b"dev" => device = device_number(value.raw),
            b"mode" => is_symlink = value.raw.starts_with(b"012"),
            _ => {}
        }
    }
    let id = device.zip(inode).map(|(device, inode)| FileId { device, inode });
    (id.is_some() || !name.text().is_empty()).then_some(Item { number, role, id, name, is_symlink })
}

fn device_number(text: &[u8]) -> Option<(u32, u32)> {
    let (major, minor) = str::from_utf8(text).ok()?.split_once(':')?;
    Some((u32::from_str_radix(major, 16).ok()?, u32::from_str_radix(minor, 16).ok()?))
}

fn is_plain(path: &[u8]) -> bool {
    !path.ends_with(b"/") && !path.windows(2).any(|pair| matches!(pair, b"//" | b"/."))
}

/// Only a leading `..` is resolved: the working folder has no symbolic links, but `name` may.
fn joined(folder: &[u8], name: &[u8]) -> Vec<u8> {
    let mut path = Vec::with_capacity(folder.len() + 1 + name.len());
    path.extend_from_slice(folder.strip_suffix(b"/").unwrap_or(folder));
    let mut leading = true;
    for part in name.split(|&byte| byte == b'/') {
        match part {
            b"" | b"." => {}
            b".." if leading => path.truncate(memchr::memrchr(b'/', &path).unwrap_or(0)),
            _ => {
                leading = false;
                path.push(b'/');
                path.extend_from_slice(part);
            }
        }
    }
    if path.is_empty() {
        path.push(b'/');
    }
    path
}

impl File<'_> {
    pub fn write(&self, event: &mut encode::Fields, op: IdentityOp) {
        let volatile = self.id.is_some_and(|id| id.device.0 == 0)
            && VOLATILE_FOLDERS.iter().any(|folder| self.path.starts_with(folder));
        let kind = if volatile { Kind(FILE.0, IdentityScope::UntilPowerOff) } else { FILE };
        event.destination(kind, op, |file| match self.id {
            Some(FileId { device: (major, minor), inode }) => {
                file.text("path", &self.path);
                file.required_number("inode", inode, 0);
                // As the kernel packs it.
                file.required_number("device", u64::from(major) << 20 | u64::from(minor), 0);
            }
            None if self.path.starts_with(b"/") => file.required_text("path", &self.path, 1),
            None => file.text("path", &self.path),
        });
    }
}
