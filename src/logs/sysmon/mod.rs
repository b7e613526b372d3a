//! Sysmon logs, from Windows and from Linux.
//!
//! Each format (`evtx`, `xml`, `json`) gives the same `record`. Those of whole files are sorted by
//! time (`spool`); then each is given to a process (`processes`) and mapped (`map`).

mod evtx;
mod host;
mod json;
mod map;
mod processes;
mod record;
mod spool;
mod xml;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub(super) use self::evtx::{Chunks, EVTX_MAGIC};
use self::host::Host;
pub(super) use self::json::from_json;
use self::record::{Fault, Record};
use self::spool::{Sorted, Spool};
pub(super) use self::xml::from_xml;
use super::agents::{Family, MAX_HOSTS};
use super::memory::{Map, Memory};
use super::reader::Run;
use super::tally::{Place, Skip};

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Reader {
    hosts: Map<String, Host>,
    /// Without one, records are mapped as they come.
    #[serde(skip)]
    spool: Option<Spool>,
}

impl Reader {
    pub fn start_sorting(&mut self) {
        self.spool = Some(Spool::default());
    }

    /// The records that were held, to be given to [`map`](Self::map).
    pub fn sorted(&mut self, run: &mut Run) -> anyhow::Result<Option<Sorted>> {
        let spool = self.spool.take().unwrap_or_default();
        if spool.has_several_hosts {
            run.agents.expect_several();
        }
        spool.sorted()
    }

    pub fn record(
        &mut self,
        run: &mut Run,
        place: Place,
        record: Result<Record, Fault>,
    ) -> anyhow::Result<()> {
        let record = match record {
            Ok(record) => map::check_kind(&record).map(|()| record),
            Err(Fault::Event(skip)) => Err(skip),
            Err(Fault::Unknown(reason)) => {
                run.tally.unreadable(place, &reason);
                return Ok(());
            }
        };
        run.tally.recognised(place);
        match (record, &mut self.spool) {
            (Ok(record), Some(spool)) => spool.push(place, &record)?,
            (Ok(record), None) => self.map(run, place, &record)?,
            (Err(skip), _) => run.tally.log_event(place, Err(skip)),
        }
        Ok(())
    }

    pub fn map(&mut self, run: &mut Run, place: Place, record: &Record) -> anyhow::Result<()> {
        if !self.hosts.contains_key(&record.host) && self.hosts.len() < MAX_HOSTS {
            let host = Host::new(run.agent(Family::Sysmon, &record.host)?, &run.memory)?;
            self.hosts.insert(record.host.clone(), host);
        }
        if record.has_wrong_time {
            run.tally.pass_over("wrong UtcTime values (TimeCreated is used)");
        }
        let outcome = match self.hosts.get_mut(&record.host) {
            Some(host) => {
                host.enter(record);
                map::map(host, &mut run.batch, record)
            }
            None => Err(Skip::unreadable(format!("the log has more than {MAX_HOSTS} hosts"))),
        };
        run.tally.log_event(place, outcome);
        Ok(())
    }

    pub fn hosts(&self) -> impl Iterator<Item = (Family, &String, Uuid)> {
        self.hosts.iter().map(|(name, host)| (Family::Sysmon, name, host.agent))
    }

    pub fn remember(&self, memory: &Memory) -> anyhow::Result<()> {
        self.hosts.values().try_for_each(|host| host.remember(memory))
    }
}
