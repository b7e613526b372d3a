//! One `<Event>` element. Of one that is cut short, the fields that are whole are kept.

use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};

use super::record::{Builder, Fault, Record};
use crate::logs::text;

pub fn from_xml(bytes: &[u8]) -> Result<Record, Fault> {
    let xml = text::spelled_out(bytes, text::REPLACEMENT);
    let (mut reader, mut builder) = (Reader::from_str(&xml), Builder::default());
    let config = reader.config_mut();
    // Sysmon for Linux does not escape all that it should.
    (config.check_end_names, config.allow_dangling_amp) = (false, true);
    config.expand_empty_elements = true;
    loop {
        let element = match reader.read_event() {
            Ok(Event::Start(element)) => element,
            Ok(Event::Eof) | Err(_) => return builder.finish(),
            Ok(_) => continue,
        };
        let name = match element.local_name().into_inner() {
            "Provider" => {
                builder.set("Provider.Name", &attribute(&element, "Name"));
                continue;
            }
            "TimeCreated" => {
                builder.set("TimeCreated.SystemTime", &attribute(&element, "SystemTime"));
                continue;
            }
            "Data" => attribute(&element, "Name"),
            name @ ("EventID" | "EventRecordID" | "Channel" | "Computer") => name.into(),
            _ => continue,
        };
        let Ok(content) = reader.read_text(element.name()) else { return builder.finish() };
        match content.strip_prefix("<![CDATA[").and_then(|rest| rest.strip_suffix("]]>")) {
            Some(literal) => builder.set(&name, literal),
            None => builder.set(&name, unescape(&content).as_deref().unwrap_or(&content)),
        }
    }
}

fn attribute<'a>(element: &'a BytesStart, name: &str) -> std::borrow::Cow<'a, str> {
    element.try_get_attribute(name).ok().flatten().map(|found| found.value).unwrap_or_default()
}
