use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::audit_log::START_MILLIS;
use super::{property, resolve};

const ZERO: &str = "{00000000-0000-0000-0000-000000000000}";

pub fn guid(nth: u32) -> String {
    format!("{{ABCD1234-0000-5EC2-0000-{nth:012X}}}")
}

struct Entry {
    id: u32,
    number: usize,
    written: String,
    data: Vec<(&'static str, String)>,
}

pub struct Sysmon {
    entries: Vec<Entry>,
    count: usize,
    millis: u64,
    /// How long after its time a record is written.
    pub delay: u64,
    provider: &'static str,
}

impl Sysmon {
    pub fn new() -> Self {
        Self {
            entries: Vec::new(),
            count: 0,
            millis: START_MILLIS,
            delay: 0,
            provider: "Microsoft-Windows-Sysmon",
        }
    }

    pub fn wait(&mut self, millis: u64) -> &mut Self {
        self.millis += millis;
        self
    }

    fn add(&mut self, id: u32, guid: &str, pid: u32, more: &[(&'static str, &str)]) -> &mut Self {
        let time = |millis| Timestamp::from_millisecond(millis as i64).unwrap();
        let utc = time(self.millis - self.delay).strftime("%Y-%m-%d %H:%M:%S%.3f").to_string();
        let pid = pid.to_string();
        let own = [
            ("UtcTime", utc.as_str()),
            ("ProcessGuid", guid),
            ("ProcessId", &pid),
            ("Image", r"C:\A&B.exe"),
        ];
        let data = own.iter().chain(more).map(|(name, value)| (*name, value.to_string())).collect();
        self.count += 1;
        self.entries.push(Entry {
            id,
            number: self.count,
            written: time(self.millis).to_string(),
            data,
        });
        self.wait(10)
    }

    pub fn start(&mut self, guid: &str, pid: u32, parent: &str, ppid: u32) -> &mut Self {
        let ppid = ppid.to_string();
        self.add(
            1,
            guid,
            pid,
            &[
                ("CommandLine", "a \"<b>\" {"),
                ("ParentProcessGuid", parent),
                ("ParentProcessId", &ppid),
            ],
        )
    }

    pub fn stop(&mut self, guid: &str, pid: u32) -> &mut Self {
        self.add(5, guid, pid, &[])
    }

    pub fn connect(&mut self, guid: &str, pid: u32) -> &mut Self {
        let ends = [
            ("SourceIp", "10.0.0.2"),
            ("SourcePort", "50000"),
            ("DestinationIp", "192.0.2.1"),
            ("DestinationPort", "443"),
        ];
        self.add(3, guid, pid, &[&[("Protocol", "tcp"), ("Initiated", "true")][..], &ends].concat())
    }

    pub fn rotate(&mut self) -> String {
        let text = self.lines(Self::xml);
        self.entries.clear();
        text
    }

    fn lines(&self, line: impl Fn(&Self, &Entry) -> String) -> String {
        self.entries.iter().map(|entry| line(self, entry) + "\n").collect()
    }

    fn xml(&self, Entry { id, number, written, data }: &Entry) -> String {
        let element = |(name, value): &(&str, String)| {
            format!("<Data Name='{name}'>{}</Data>", quick_xml::escape::escape(value))
        };
        format!(
            "<Event xmlns='x'><System><Provider Name=\"{}\"/><EventID>{id}</EventID><TimeCreated \
             SystemTime='{written}'/><EventRecordID>{number}</EventRecordID><Execution ProcessID='1'/>\
             <Computer>PC-1</Computer></System><EventData>{}</EventData></Event>",
            self.provider,
            data.iter().map(element).collect::<String>()
        )
    }

    fn story(&self) -> Vec<String> {
        resolve(self.lines(Self::xml))
            .story()
            .into_iter()
            .filter(|line| !line.starts_with("Image"))
            .collect()
    }
}

impl Entry {
    fn fields(&self) -> Map<String, Value> {
        self.data.iter().map(|(name, value)| (name.to_string(), json!(value))).collect()
    }

    fn evtx_dump(&self, data: Value) -> Value {
        let system = json!({
            "Provider": {"#attributes": {"Name": "Microsoft-Windows-Sysmon"}}, "EventID": self.id,
            "TimeCreated": {"#attributes": {"SystemTime": self.written}}, "EventRecordID": self.number,
            "Execution": {"#attributes": {"ProcessID": 1}}, "Computer": "PC-1",
        });
        json!({"Event": {"System": system, "EventData": data}})
    }

    fn winlogbeat(&self, ecs: bool) -> Value {
        let (mut data, mut object) =
            (self.fields(), json!({"@timestamp": self.written, "host": {"name": "collector"}}));
        let moved = [
            ("ProcessGuid", "process.entity_id"),
            ("ProcessId", "process.pid"),
            ("Image", "process.executable"),
            ("CommandLine", "process.command_line"),
            ("ParentProcessGuid", "process.parent.entity_id"),
            ("ParentProcessId", "process.parent.pid"),
            ("TargetFilename", "file.path"),
            ("QueryName", "dns.question.name"),
            ("DestinationIp", "destination.ip"),
            ("DestinationPort", "destination.port"),
            ("Protocol", "network.transport"),
        ];
        for (name, place) in moved.into_iter().filter(|_| ecs) {
            if let Some(value) = data.remove(name) {
                *place.split('.').fold(&mut object, |object, key| &mut object[key]) = value;
            }
        }
        object["winlog"] = json!({
            "provider_name": "Microsoft-Windows-Sysmon", "event_id": self.id.to_string(), "record_id": self.number,
            "computer_name": "pc-1", "process": {"pid": 1}, "event_data": data,
        });
        object
    }

    fn nxlog(&self) -> Value {
        let message: String =
            self.data.iter().map(|(name, value)| format!("\r\n{name}: {value}")).collect();
        let mut object = Value::from(self.fields());
        object.as_object_mut().unwrap().remove("ProcessId");
        let header = json!({
            "Hostname": "PC-1", "EventType": "INFO", "EventID": self.id, "SourceName": "Microsoft-Windows-Sysmon",
            "RecordNumber": self.number, "ProcessID": 1, "Message": format!("Something:{message}"),
        });
        object.as_object_mut().unwrap().extend(header.as_object().unwrap().clone());
        object
    }
}

fn session() -> Sysmon {
    let (mut log, own) = (Sysmon::new(), &guid(1));
    log.start(own, 7, &guid(9), 4).add(11, own, 7, &[("TargetFilename", r"C:\Tmp\X.dll")]);
    log.add(7, &own.to_lowercase(), 7, &[("ImageLoaded", r"c:\tmp\x.DLL")]).connect(own, 7);
    log.add(22, own, 7, &[("QueryName", "Example.ORG")]);
    log.add(13, own, 7, &[("EventType", "SetValue"), ("TargetObject", r"HKLM\Run\x")]);
    log.add(12, own, 7, &[("EventType", "DeleteKey"), ("TargetObject", r"HKLM\Run")]);
    log.add(23, own, 7, &[("TargetFilename", r"C:\Tmp\X.dll"), ("Archived", "true")]);
    log.add(11, own, 7, &[("TargetFilename", r"C:\Tmp\X.dll")]).stop(own, 7);
    log
}

#[test]
fn processes_images_files_network_dns_and_registry_are_mapped() {
    let expected = [
        "ProcessStart 4 7",
        r"ImageLoad 7 C:\A&B.exe#1",
        r"FileCreate 7 C:\Tmp\X.dll#2",
        r"ImageLoad 7 c:\tmp\x.DLL#2",
        "TcpConnect 7 192.0.2.1:443#1",
        "DnsQueryComplete 7 example.org#1",
        r"RegistryValueSet 7 HKLM\Run\x#1",
        r"RegistryKeyDelete 7 HKLM\Run#1",
        r"FileDelete 7 C:\Tmp\X.dll#2",
        r"FileCreate 7 C:\Tmp\X.dll#3",
        "ProcessStop 7",
    ];
    let resolved = resolve(session().lines(Sysmon::xml));
    assert_eq!(resolved.story(), expected);
    assert_eq!(property(&resolved.events[0].destination, "command_line"), "a \"<b>\" {");
}

#[test]
fn every_format_gives_the_same_events() {
    let log = session();
    let (xml, all) = (log.lines(Sysmon::xml), log.entries.iter());
    let as_list = |entry: &Entry| {
        let list = Vec::from_iter(
            entry.data.iter().map(|(name, text)| json!({"Name": name, "text": text})),
        );
        entry.evtx_dump(json!({"Data": list}))
    };
    let forms = [
        xml.lines().rev().collect(),
        format!("<?xml version=\"1.0\"?>\n<Events>\n{}</Events>", xml.replace("><", ">\n  <")),
        xml.repeat(2),
        log.lines(|_, entry| entry.nxlog().to_string().replace("ProcessID", "ProcessId")),
        log.lines(|_, entry| entry.nxlog().to_string().replace(",\"SourceName", ".0,\"SourceName")),
        log.lines(|_, entry| entry.evtx_dump(entry.fields().into()).to_string()),
        log.lines(|_, entry| format!("{:#}", as_list(entry))),
        json!(Vec::from_iter(all.clone().map(|entry| entry.winlogbeat(false)))).to_string(),
        format!("{:#}", json!(Vec::from_iter(all.map(|entry| entry.winlogbeat(true))))),
        log.lines(|_, entry| entry.nxlog().to_string()),
        log.lines(|_, entry| format!("<14>Jun  4 09:23:53 pc-1 nxlog: {}", entry.nxlog())),
    ];
    for form in forms {
        let resolved = resolve(&form);
        assert_eq!(
            (resolved.events, resolved.tally.unreadable),
            (resolve(&xml).events, 0),
            "{form}"
        );
    }
    let bare = log.lines(|_, entry| Value::from(entry.fields()).to_string());
    assert_eq!(resolve(bare).story(), resolve(&xml).story());
}

#[test]
fn a_record_after_the_end_or_after_the_pid_is_reused_belongs_to_its_guid() {
    let mut log = Sysmon::new();
    log.connect(&guid(1), 7).start(&guid(1), 7, &guid(9), 4).stop(&guid(1), 7).stop(&guid(1), 7);
    log.start(&guid(2), 7, &guid(9), 4).wait(600_000).connect(&guid(1), 7).stop(ZERO, 7);
    let connect = "TcpConnect 7 192.0.2.1:443#1";
    let stop = "ProcessStop 7";
    assert_eq!(
        log.story(),
        [connect, "ProcessStart 4 7", stop, stop, "ProcessStart 4 7'", connect, "ProcessStop 7'"]
    );
}

#[test]
fn an_ended_process_is_forgotten_an_hour_later() {
    let mut log = Sysmon::new();
    log.start(&guid(1), 7, &guid(9), 4).stop(&guid(1), 7).wait(3_700_000).stop(&guid(2), 8);
    assert_eq!(log.story()[2..], ["Information 7", "ProcessStop 8"]);
}

#[test]
fn guids_of_zeros_merge_nothing() {
    let mut log = Sysmon::new();
    log.start(ZERO, 7, ZERO, 4).start(ZERO, 8, ZERO, 5).start(ZERO, 7, ZERO, 0).stop(ZERO, 7);
    log.start(&guid(1), 8, ZERO, 4).start(&guid(2), 9, ZERO, 8);
    let starts = ["4 7", "5 8", "7'"].map(|it| format!("ProcessStart {it}"));
    assert_eq!(log.story()[..3], starts);
    assert_eq!(log.story()[3..], ["ProcessStop 7'", "ProcessStart 4 8'", "ProcessStart 8' 9"]);
}

#[test]
fn a_time_that_is_weeks_wrong_gives_way_to_the_time_of_writing() {
    let mut log = Sysmon::new();
    log.start(&guid(1), 7, &guid(9), 4).delay = 70 * 86_400_000;
    let resolved = resolve(log.connect(&guid(1), 7).rotate());
    assert_eq!(resolved.last().timestamp, (START_MILLIS + 10) * 1_000_000);
}

#[test]
fn on_linux_a_shared_guid_and_a_cut_line_are_survived() {
    let mut log = Sysmon { provider: "Linux-Sysmon", ..Sysmon::new() };
    log.start(&guid(1), 7, &guid(9), 4).start(&guid(1), 8, &guid(9), 4).start(
        &guid(3),
        9,
        &guid(9),
        4,
    );
    log.stop(&guid(1), 8).stop(&guid(1), 8);
    let text = log.lines(|log, entry| {
        let xml = log.xml(entry);
        let length = if entry.number == 3 { xml.find("&lt;b").unwrap() } else { xml.len() };
        format!("Jun  4 09:23:53 pc-1 cron: hi\nJun  4 09:23:53 pc-1 sysmon: {}", &xml[..length])
    });
    let resolved = resolve(text);
    let expected = [
        "ProcessStart 4 7",
        "ProcessStart 4 8",
        "ProcessStart 9",
        "ProcessStop 8",
        "ProcessStop 8",
    ];
    assert_eq!(
        (resolved.only("Process"), resolved.tally.unreadable),
        (expected.map(String::from).into(), 0)
    );
}

#[test]
fn a_broken_record_or_another_channel_costs_no_other() {
    let log = session();
    let mut lines = Vec::from_iter(log.entries.iter().map(|entry| entry.nxlog().to_string()));
    let whole = resolve(lines.join("\n")).events;
    let security = lines[0].replace("Microsoft-Windows-Sysmon", "Security-Auditing");
    for bad in
        [lines[0][..40].to_owned(), "{\"a\": {\"b\":".to_owned(), "rubbish".to_owned(), security]
    {
        lines.insert(1, bad);
    }
    let resolved = resolve(lines.join("\n"));
    assert_eq!((resolved.tally.unreadable, resolved.left_out("Security-Auditing")), (3, 1));
    assert_eq!(resolved.events, whole);
}

#[test]
fn paths_that_differ_only_in_bytes_that_are_not_utf8_stay_apart() {
    let mut log = Sysmon::new();
    log.add(11, &guid(1), 7, &[("TargetFilename", "/\x01")]).add(
        11,
        &guid(1),
        7,
        &[("TargetFilename", "/\x02")],
    );
    let bytes =
        Vec::from_iter(log.rotate().bytes().map(|byte| if byte < 3 { 0xe0 + byte } else { byte }));
    assert_eq!(
        resolve(bytes).story(),
        ["FileCreate 7 /\u{fffd}e1#1", "FileCreate 7 /\u{fffd}e2#2"]
    );
}

#[test]
fn the_remote_end_of_incoming_traffic_is_found_in_old_and_new_versions() {
    let (own, peer) = (["10.0.0.2", "3389", "pc-1.example"], ["192.0.2.1", "50000", "-"]);
    let mut log = Sysmon::new();
    for ([ip, port, name], [to_ip, to_port, _]) in [(peer, own), (own, peer)] {
        let source = [
            ("Initiated", "false"),
            ("SourceIp", ip),
            ("SourcePort", port),
            ("SourceHostname", name),
        ];
        log.add(
            3,
            &guid(1),
            7,
            &[&source[..], &[("DestinationIp", to_ip), ("DestinationPort", to_port)]].concat(),
        );
    }
    assert_eq!(log.story(), ["TcpAccept 7 192.0.2.1:50000#1", "TcpAccept 7 192.0.2.1:50000#2"]);
}
