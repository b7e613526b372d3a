//! A Sysmon event, whichever tool wrote it down and under whichever names.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use uuid::Uuid;

use crate::logs::agents::host_name;
use crate::logs::tally::Skip;

/// `UtcTime` is believed only this long before, and after, the record was written.
const MAX_DELAY_MILLIS: u64 = 3_600_000;
const MAX_LEAD_MILLIS: u64 = 60_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Field {
    Guid,
    Pid,
    Image,
    CommandLine,
    User,
    /// The parent, or the process that is acted on.
    OtherGuid,
    OtherPid,
    OtherImage,
    OtherCommandLine,
    OtherUser,
    /// A file, registry path, pipe, device or DNS name.
    Target,
    Operation,
    NewName,
    Details,
    Hashes,
    Protocol,
    Initiated,
    SourceIp,
    SourcePort,
    SourceHostname,
    DestinationIp,
    DestinationPort,
    // The rest only go into the header of a [`Record`].
    Provider,
    Channel,
    Id,
    Number,
    Host,
    Time,
    Written,
    Message,
}

const FIELDS: usize = Field::Message as usize + 1;

/// Sysmon's own names, and those that exporters give its header.
fn field(name: &str) -> Option<Field> {
    use Field::*;
    Some(match name {
        "ProcessGuid" | "SourceProcessGuid" | "SourceProcessGUID" => Guid,
        "ProcessId" | "SourceProcessId" => Pid,
        "Image" | "SourceImage" => Image,
        "CommandLine" => CommandLine,
        "User" | "SourceUser" => User,
        "ParentProcessGuid" | "TargetProcessGuid" | "TargetProcessGUID" => OtherGuid,
        "ParentProcessId" | "TargetProcessId" => OtherPid,
        "ParentImage" | "TargetImage" => OtherImage,
        "ParentCommandLine" => OtherCommandLine,
        "ParentUser" | "TargetUser" => OtherUser,
        "TargetFilename" | "ImageLoaded" | "TargetObject" | "PipeName" | "Device" | "QueryName" => {
            Target
        }
        "EventType" => Operation,
        "NewName" => NewName,
        "Details" | "QueryResults" | "GrantedAccess" => Details,
        "Hashes" | "Hash" => Hashes,
        "Protocol" => Protocol,
        "Initiated" => Initiated,
        "SourceIp" => SourceIp,
        "SourcePort" => SourcePort,
        "SourceHostname" => SourceHostname,
        "DestinationIp" => DestinationIp,
        "DestinationPort" => DestinationPort,
        "Provider.Name"
        | "ProviderName"
        | "SourceName"
        | "source_name"
        | "winlog.provider_name" => Provider,
        "Channel" | "log_name" | "winlog.channel" => Channel,
        "EventID" | "EventId" | "event_id" | "winlog.event_id" => Id,
        "EventRecordID" | "RecordNumber" | "record_number" | "winlog.record_id" => Number,
        "Computer" | "computer_name" | "winlog.computer_name" => Host,
        "UtcTime" => Time,
        "TimeCreated.SystemTime" => Written,
        "Message" | "message" => Message,
        _ => return None,
    })
}

/// Names that count only where Sysmon's own are gone: mostly those of the Elastic Common Schema.
fn fallback_field(name: &str) -> Option<Field> {
    use Field::*;
    Some(match name {
        "process.entity_id" => Guid,
        "process.pid" => Pid,
        "process.executable" => Image,
        "process.command_line" => CommandLine,
        "user.name" => User,
        "process.parent.entity_id" => OtherGuid,
        "process.parent.pid" => OtherPid,
        "process.parent.executable" => OtherImage,
        "process.parent.command_line" => OtherCommandLine,
        "file.path" | "dll.path" | "registry.path" | "dns.question.name" => Target,
        "network.transport" => Protocol,
        "network.direction" => Initiated,
        "source.ip" => SourceIp,
        "source.port" => SourcePort,
        "source.domain" => SourceHostname,
        "destination.ip" => DestinationIp,
        "destination.port" => DestinationPort,
        "event.provider" => Provider,
        "event.code" | "EventCode" | "Id" => Id,
        "Hostname" | "MachineName" | "host.name" => Host,
        "@timestamp" | "TimeCreated" => Written,
        _ => return None,
    })
}

/// Fields that give away the event's id where it is not stated, the most telling first.
const TELLTALES: [(&str, u32); 19] = [
    ("CommandLine", 1),
    ("PreviousCreationUtcTime", 2),
    ("DestinationIp", 3),
    ("State", 4),
    ("ImageLoaded", 7),
    ("NewThreadId", 8),
    ("Device", 9),
    ("GrantedAccess", 10),
    ("TargetObject", 12),
    ("Hash", 15),
    ("Configuration", 16),
    ("PipeName", 17),
    ("Operation", 19),
    ("QueryName", 22),
    ("ClientInfo", 24),
    ("Archived", 23),
    ("IsExecutable", 26),
    ("TargetFilename", 11),
    ("Type", 25),
];
const PROCESS_TERMINATE: u32 = 5;

#[derive(Clone, PartialEq, prost::Message)]
pub struct Record {
    /// Empty if nothing tells the host.
    #[prost(string, tag = "1")]
    pub host: String,
    #[prost(uint32, tag = "2")]
    pub id: u32,
    /// Its number in the host's log; 0 if that is not known.
    #[prost(uint64, tag = "3")]
    pub number: u64,
    #[prost(uint64, tag = "4")]
    pub millis: u64,
    #[prost(uint64, tag = "5")]
    pub written_millis: u64,
    #[prost(bool, tag = "6")]
    pub is_linux: bool,
    /// Whether `UtcTime` gave way to the time of writing.
    #[prost(bool, tag = "8")]
    pub has_wrong_time: bool,
    #[prost(string, repeated, tag = "7")]
    values: Vec<String>,
}

impl Record {
    /// Empty if it is absent.
    pub fn get(&self, field: Field) -> &str {
        self.values.get(field as usize).map_or("", String::as_str)
    }

    pub fn guid(&self, field: Field) -> Option<Uuid> {
        guid(self.get(field))
    }
}

/// `None` for all zeros too, which Sysmon writes for a process that it does not know.
fn guid(text: &str) -> Option<Uuid> {
    Uuid::try_parse(text).ok().filter(|guid| !guid.is_nil())
}

/// Why text gave no record.
pub enum Fault {
    /// It is no Windows event at all.
    Unknown(String),
    Event(Skip),
}

/// Collects named values in any order.
#[derive(Default)]
pub struct Builder {
    values: [String; FIELDS],
    /// The lowest place in [`TELLTALES`] of a name seen.
    telltale: Option<usize>,
}

impl Builder {
    pub fn set(&mut self, name: &str, value: &str) {
        self.put(name.trim(), value, true);
    }

    fn put(&mut self, name: &str, value: &str, replaces: bool) {
        if self.values[Field::Id as usize].is_empty() {
            let place = TELLTALES.iter().position(|(telltale, _)| *telltale == name);
            self.telltale = self.telltale.into_iter().chain(place).min();
        }
        let (field, replaces) = match field(name) {
            Some(field) => (field, replaces),
            None => match fallback_field(name) {
                Some(field) => (field, false),
                None => return,
            },
        };
        use Field::{CommandLine, Message, NewName, OtherCommandLine, Target};
        let value = match field {
            CommandLine | OtherCommandLine | Target | NewName | Message => value,
            _ => value.trim(),
        };
        // NXLog has an EventType of its own, such as INFO.
        let is_foreign = field == Field::Operation && !value.contains(char::is_lowercase);
        let is_absent = matches!(value, "" | "-" | "<unknown process>");
        let slot = &mut self.values[field as usize];
        if !is_foreign && !is_absent && (replaces || slot.is_empty()) {
            value.clone_into(slot);
        }
    }

    fn get(&self, field: Field) -> &str {
        &self.values[field as usize]
    }

    pub fn finish(mut self) -> Result<Record, Fault> {
        let origin = [Field::Provider, Field::Channel].map(|field| self.get(field));
        let origin =
            origin.into_iter().find(|name| !name.is_empty()).unwrap_or_default().to_owned();
        if !origin.is_empty() && !origin.to_ascii_lowercase().contains("sysmon") {
            return Err(Fault::Event(Skip::left_out(origin)));
        }
        // NXLog drops the fields whose names it uses itself, but its message still has them.
        let message = std::mem::take(&mut self.values[Field::Message as usize]);
        if message.contains("ProcessId: ") {
            // PowerShell has Sysmon's own PID under that name.
            self.values[Field::Pid as usize].clear();
        }
        for (name, value) in message.lines().filter_map(|line| line.split_once(": ")) {
            self.put(name, value, false);
        }
        if origin.is_empty() && self.get(Field::Time).is_empty() && self.get(Field::Guid).is_empty()
        {
            return Err(Fault::Unknown("it has none of the fields of a Sysmon event".to_owned()));
        }
        let (millis, written_millis) = self.times().map_err(Fault::Event)?;
        let id = match self.get(Field::Id) {
            "" => Ok(self.telltale.map_or(PROCESS_TERMINATE, |place| TELLTALES[place].1)),
            stated => stated.parse(),
        };
        let id = id.map_err(|_| Fault::Event(Skip::unreadable("its event id is no number")))?;
        let stated_time = self.get(Field::Time);
        let has_wrong_time = !stated_time.is_empty() && self::millis(stated_time) != Some(millis);
        let host = match (self.get(Field::Host), guid(self.get(Field::Guid))) {
            // A process GUID starts as the machine's does.
            ("", Some(guid)) => format!("machine-{:08x}", guid.as_fields().0),
            (name, _) => host_name(name.as_bytes()),
        };
        Ok(Record {
            host,
            id,
            number: self.get(Field::Number).parse().unwrap_or(0),
            millis,
            written_millis,
            has_wrong_time,
            is_linux: origin.starts_with("Linux") || self.get(Field::Image).starts_with('/'),
            values: self.values.into_iter().take(Field::Provider as usize).collect(),
        })
    }

    /// When it happened, and when it was written.
    fn times(&self) -> Result<(u64, u64), Skip> {
        match (millis(self.get(Field::Time)), millis(self.get(Field::Written))) {
            (Some(time), Some(written))
                if time + MAX_DELAY_MILLIS >= written && time <= written + MAX_LEAD_MILLIS =>
            {
                Ok((time, written))
            }
            (_, Some(time)) | (Some(time), None) => Ok((time, time)),
            (None, None) => Err(Skip::unreadable("it has no valid UtcTime or TimeCreated")),
        }
    }
}

/// A time with no offset is in UTC.
fn millis(text: &str) -> Option<u64> {
    let text = text.trim_end_matches(" UTC");
    let civil = || Offset::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok();
    let time = text.parse::<Timestamp>().ok().or_else(civil)?;
    u64::try_from(time.as_millisecond()).ok().filter(|millis| millis / 1000 <= u32::MAX.into())
}
