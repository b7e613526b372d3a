//! The keys that the file and the environment set, each with its origin. No message made here
//! quotes a line of the file, since that may hold a password.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use config::ConfigError;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::{Table, Value};

use super::refuse;
use crate::exit::Misuse;
use crate::terminal::inert;
use crate::text_file;

const PREFIX: &str = "PROVSTREAM_";
const MAX_FILE_BYTES: u64 = 1 << 20;

/// A section and a key, or `kafka`, `client` and the name of a librdkafka setting.
type Key = Vec<String>;

pub(super) struct Entry {
    pub value: Value,
    /// The file's path or the variable's name.
    pub origin: String,
}

#[derive(Default)]
pub(super) struct Entries(pub BTreeMap<Key, Entry>);

impl Entries {
    pub fn read(
        path: Option<&Path>,
        environment: impl IntoIterator<Item = (OsString, OsString)>,
    ) -> Result<Self, Misuse> {
        let mut entries = Self::default();
        let mut faults = Vec::new();
        if let Some(path) = path {
            match parse(path) {
                Ok(table) => entries.add_table(path, &[], table),
                Err(fault) => faults.push(format!("{}: {fault}", path.display())),
            }
        }
        for (name, value) in environment {
            let name = name.to_string_lossy();
            if let Err(fault) = entries.add_variable(&name, value) {
                faults.push(format!("{name}: {fault}"));
            }
        }
        refuse(faults).map(|()| entries)
    }

    fn add_table(&mut self, file: &Path, parents: &[String], table: Table) {
        for (name, mut value) in table {
            let key = [parents, &[name]].concat();
            if let Value::Table(table) = value {
                self.add_table(file, &key, table);
                continue;
            }
            let is_path = ["_file", ".location"].iter().any(|end| key.join(".").ends_with(end));
            if let (true, Value::String(path), Some(folder)) = (is_path, &mut value, file.parent())
            {
                *path = folder.join(&path).to_string_lossy().into_owned();
            }
            self.insert(key, value, file.display().to_string());
        }
    }

    fn add_variable(&mut self, name: &str, value: OsString) -> Result<(), &'static str> {
        let Some(key) = name.strip_prefix(PREFIX).map(str::to_lowercase) else { return Ok(()) };
        // Kubernetes sets such variables for any service whose name begins with "provstream".
        let is_service_link = key.split('_').any(|word| word == "port" || word == "service");
        if !key.contains("__") {
            let fault = "two underscores go between section and key: PROVSTREAM_KAFKA__BROKERS";
            return if key == "config" || is_service_link { Ok(()) } else { Err(fault) };
        }
        let mut key: Key = key.split("__").map(str::to_owned).collect();
        // Only librdkafka's names lie this deep, and a variable's name cannot hold their dots.
        key.iter_mut().skip(2).for_each(|part| *part = part.replace('_', "."));
        let value = value.into_string().map_err(|_| "its value is not UTF-8")?;
        self.insert(key, value.into(), name.to_owned());
        Ok(())
    }

    /// TOML reads `linger.ms = 5` as nested tables, and `"linger.ms" = 5` as one key.
    fn insert(&mut self, mut key: Key, value: Value, origin: String) {
        if key.len() > 3 {
            let name = key.split_off(2).join(".");
            key.push(name);
        }
        self.0.insert(key, Entry { value, origin });
    }

    /// Each entry is tried alone first, so that every fault is found, and with its origin.
    pub fn deserialize<T: DeserializeOwned>(&self) -> Result<T, Misuse> {
        let fault = |(key, entry): (&Key, &Entry)| {
            let why = match (&key[..], &entry.value) {
                ([_], _) => "it belongs under a section's heading, such as [kafka]".to_owned(),
                // It would be rounded, and 5.000 may mean five thousand.
                ([_, _], Value::Float(_)) => "write a whole number, or text in quotes".to_owned(),
                _ => build::<T>([(key, entry)]).err()?,
            };
            Some(inert(&format!("{}: {}: {why}", entry.origin, key.join("."))).into_owned())
        };
        refuse(self.0.iter().filter_map(fault).collect())?;
        build(&self.0).map_err(|why| Misuse(format!("config: {why}")))
    }
}

fn parse(path: &Path) -> Result<Table, String> {
    let text = text_file::read(path, MAX_FILE_BYTES).map_err(|error| {
        format!("cannot read it: {error}; check --config, and that this user may read the file")
    })?;
    text.parse().map_err(|error: toml::de::Error| {
        let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start)];
        let line = before.split(|&byte| byte == b'\n').count();
        format!("line {line} is not TOML: {}; a line reads key = \"value\"", error.message())
    })
}

/// Through the `config` crate's values, which turn the environment's text into numbers.
fn build<'a, T: DeserializeOwned>(
    entries: impl IntoIterator<Item = (&'a Key, &'a Entry)>,
) -> Result<T, String> {
    let mut root = Table::new();
    for (key, entry) in entries {
        let Some((name, parents)) = key.split_last() else { continue };
        let table = parents.iter().try_fold(&mut root, |table, parent| {
            table.entry(parent).or_insert_with(|| Table::new().into()).as_table_mut()
        });
        if let Some(table) = table {
            table.insert(name.clone(), entry.value.clone());
        }
    }
    let value = config::Value::deserialize(root).map_err(|error| error.message().to_owned())?;
    value.try_deserialize().map_err(reason)
}

fn reason(error: ConfigError) -> String {
    match error {
        ConfigError::At { error, .. } => reason(*error),
        ConfigError::Type { expected, .. } => format!("expected {expected}"),
        // Serde's own words would quote the value.
        other => match other.to_string().rsplit_once(", expected ") {
            Some((found, expected)) if found.starts_with("invalid") => {
                format!("expected {expected}")
            }
            _ => other.to_string().replace("unknown field", "unknown key"),
        },
    }
}
