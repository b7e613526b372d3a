//! An event as a trace sees it: which way information moved, and when.

use jiff::Timestamp;
use provstream_proto::{EventView, ValueView};
use uuid::Uuid;

/// A place in one host's own order of events, which its wall clock has no say in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment {
    pub boot: i64,
    pub monotonic: i64,
    /// The place in the ordered stream, which settles ties.
    pub offset: i64,
}

impl Moment {
    pub const FIRST: Self = Self { boot: i64::MIN, monotonic: i64::MIN, offset: i64::MIN };
    pub const LAST: Self = Self { boot: i64::MAX, monotonic: i64::MAX, offset: i64::MAX };

    pub fn end_of_boot(self) -> Self {
        Self { boot: self.boot, ..Self::LAST }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum End {
    Source,
    Destination,
}

impl End {
    pub const BOTH: [Self; 2] = [Self::Source, Self::Destination];

    pub fn other(self) -> Self {
        match self {
            Self::Source => Self::Destination,
            Self::Destination => Self::Source,
        }
    }
}

/// What the source did to the destination. An open may do so at any time until the source ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Flow {
    Write,
    Read,
    Exchange,
    OpenWrite,
    OpenRead,
    OpenExchange,
}

impl Flow {
    pub const ALL: [Self; 6] = [
        Self::Write,
        Self::Read,
        Self::Exchange,
        Self::OpenWrite,
        Self::OpenRead,
        Self::OpenExchange,
    ];

    pub(super) fn of(event: &EventView) -> Option<Self> {
        let word = |name| match event.property(name) {
            Some(ValueView::String(word)) => word.as_str(),
            _ => "",
        };
        let open = event.property("open") == Some(ValueView::Bool(true));
        let event_type = event.event_type.as_str();
        let has = |words: &[&str]| words.iter().any(|word| event_type.contains(word));
        Some(match event_type {
            "Information" if word("operation") != "CreateRemoteThread" => return None,
            "FileRead" if open => Self::OpenRead,
            "FileWrite" if open => Self::OpenWrite,
            // A link or a folder is made at once; a file is made to be written.
            "FileCreate" if !open && !word("operation").is_empty() => Self::Write,
            "FileCreate" if word("access") == "read_write" => Self::OpenExchange,
            "FileCreate" => Self::OpenWrite,
            "FileOpen" => match word("access") {
                "none" => return None,
                "read" => Self::OpenRead,
                "write" => Self::OpenWrite,
                _ => Self::OpenExchange,
            },
            _ if has(&["Connect", "Accept"]) => Self::OpenExchange,
            _ if has(&["Listen", "Bind"]) => Self::OpenRead,
            _ if has(&["Dns", "Login"]) => Self::Exchange,
            _ if has(&["Read", "Load", "Query", "Receive"]) => Self::Read,
            _ => Self::Write,
        })
    }

    /// As the schema's enum has it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Write => "write",
            Self::Read => "read",
            Self::Exchange => "exchange",
            Self::OpenWrite => "open_write",
            Self::OpenRead => "open_read",
            Self::OpenExchange => "open_exchange",
        }
    }

    pub fn is_open(self) -> bool {
        matches!(self, Self::OpenWrite | Self::OpenRead | Self::OpenExchange)
    }

    /// Whether information moves to that end.
    pub fn reaches(self, end: End) -> bool {
        match self {
            Self::Write | Self::OpenWrite => end == End::Destination,
            Self::Read | Self::OpenRead => end == End::Source,
            Self::Exchange | Self::OpenExchange => true,
        }
    }
}

/// An event that moved information between two different nodes.
#[derive(Clone, Debug)]
pub struct Edge {
    pub event_id: Uuid,
    pub event_type: String,
    pub time: Timestamp,
    pub moment: Moment,
    pub flow: Flow,
    pub source: Uuid,
    pub destination: Uuid,
}

impl Edge {
    pub fn at(&self, end: End) -> Uuid {
        match end {
            End::Source => self.source,
            End::Destination => self.destination,
        }
    }
}
