//! Which agent id a host gets: always the same one, and never another host's.

use uuid::{Uuid, uuid};

use crate::exit::Misuse;

const NAMESPACE: Uuid = uuid!("6f1b8d0e-3c57-4b0a-9a44-70726f767374");
/// Each host costs memory, and a log can name any number.
pub const MAX_HOSTS: usize = 100_000;

/// Audit and Sysmon count boots and name processes differently, so a host with both is two agents.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Family {
    Audit,
    Sysmon,
}

pub struct Agents {
    /// From `--agent-id`.
    given: Option<Uuid>,
    /// What stands for the host's name where the log has none.
    machine: Option<String>,
    several: bool,
    /// The host that took the given id.
    taken_by: Option<(Family, String)>,
}

impl Agents {
    pub fn new(given: Option<Uuid>, machine: Option<String>) -> Self {
        Self { given, machine, several: false, taken_by: None }
    }

    /// The log is known to hold several hosts, so those with a name keep their own ids.
    pub(super) fn expect_several(&mut self) {
        self.several = true;
    }

    /// A checkpoint shows that this host already has this id.
    pub(super) fn restore(&mut self, family: Family, host: &str, agent: Uuid) {
        if self.given == Some(agent) {
            self.taken_by = Some((family, host.to_owned()));
        } else {
            self.expect_several();
        }
    }

    /// `host` is a result of [`host_name`].
    pub(super) fn identify(&mut self, family: Family, host: &str) -> Result<Uuid, Misuse> {
        let derived =
            |name: &str| Uuid::new_v5(&NAMESPACE, format!("{family:?} {name}").as_bytes());
        let taken_by_unnamed = self.taken_by.as_ref().is_some_and(|(_, host)| host.is_empty());
        match self.given {
            Some(given) if host.is_empty() || !(self.several || taken_by_unnamed) => {
                let taker = self.taken_by.get_or_insert_with(|| (family, host.to_owned()));
                if *taker == (family, host.to_owned()) {
                    return Ok(given);
                }
                Err(Misuse(format!(
                    "--agent-id stands for one host and one kind of log, but there is {:?} of {:?} \
                     and {family:?} of {host:?}; leave the option out, or read them apart",
                    taker.0, taker.1
                )))
            }
            _ if !host.is_empty() => Ok(derived(&format!("host {host}"))),
            _ => match &self.machine {
                Some(machine) => Ok(derived(&format!("machine {machine}"))),
                None => Err(Misuse(
                    "the log names no host, and is not known to be this machine's; pass --agent-id \
                     with a UUID for that host (`uuidgen` makes one), the same one every time"
                        .to_owned(),
                )),
            },
        }
    }
}

/// In lower case, and empty for a name that any host may have.
pub(super) fn host_name(name: &[u8]) -> String {
    let name = super::text::spelled_out(name, super::text::ESCAPE).to_lowercase();
    match name.split('.').next() {
        Some("localhost" | "(none)" | "?" | "-") => String::new(),
        _ if name == "127.0.0.1" || name == "::1" => String::new(),
        _ => name,
    }
}
