use std::fs;
use std::time::Duration;

use secrecy::ExposeSecret;

use super::*;

fn load(text: &str, environment: &[(&str, &str)]) -> Result<Config, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("my.toml");
    fs::write(&path, text).unwrap();
    let environment = environment.iter().map(|(name, value)| (name.into(), value.into()));
    Entries::read(Some(&path), environment).and_then(Config::unwrapped).map_err(|fault| fault.0)
}

#[test]
fn the_environment_wins_over_the_file() {
    let file = "[kafka]\nbrokers = 'a:1'\nusername = 'u'\n\
                [kafka.client]\nlinger.ms = 1\n'fetch.min.bytes' = 2\ncheck.crcs = true";
    let environment = [
        ("PROVSTREAM_KAFKA__BROKERS", "b:2, [::1]:3"),
        ("PROVSTREAM_KAFKA__PASSWORD", "007"),
        ("PROVSTREAM_KAFKA__CLIENT__FETCH_MIN_BYTES", "3"),
        ("PROVSTREAM_PROCESSOR__BUFFER_LIMIT", "7"),
        ("PROVSTREAM_PROCESSOR__WORKERS", "2"),
        ("PROVSTREAM_PROCESSOR__FLUSH_TIMEOUT", "2m"),
        ("PROVSTREAM_PROCESSOR__MAX_STATE_BYTES", "1 GiB"),
        ("PROVSTREAM_MONITOR_SERVICE_HOST", "10.0.0.1"),
    ];
    let Config { kafka, processor, .. } = load(file, &environment).unwrap();
    assert_eq!((kafka.brokers.as_str(), kafka.user()), ("b:2, [::1]:3", "u"));
    assert_eq!(kafka.password.unwrap().expose_secret(), "007");
    let client = [("check.crcs", "true"), ("fetch.min.bytes", "3"), ("linger.ms", "1")];
    assert_eq!(kafka.client, client.map(|(key, value)| (key.into(), value.into())).into());
    assert_eq!((processor.buffer_limit, processor.workers.unwrap().get()), (7, 2));
    assert_eq!(processor.flush_timeout, Duration::from_secs(120));
    assert_eq!(processor.max_state_bytes.as_u64(), 1 << 30);
}

#[test]
fn a_path_is_relative_to_where_it_was_written() {
    let file = "[kafka]\nca_file = 'ca.pem'\nclient.ssl.key.location = 'my.key'";
    let kafka = load(file, &[]).unwrap().kafka;
    let ca_file = kafka.ca_file.unwrap();
    assert!(ca_file.is_absolute());
    assert_eq!(ca_file.with_file_name("my.key"), Path::new(&kafka.client["ssl.key.location"]));
    let kafka = load(file, &[("PROVSTREAM_KAFKA__CA_FILE", "ca.pem")]).unwrap().kafka;
    assert_eq!(kafka.ca_file.unwrap(), Path::new("ca.pem"));
}

#[test]
fn every_fault_is_named_with_its_origin() {
    let file = "brokers = 'a:1'\n[kafka]\nbrokrs = 'a:1'\n[procesor]\nworkers = 1";
    let faults = load(file, &[("PROVSTREAM_PROCESSOR__WORKERS", "many")]).unwrap_err();
    for expected in [
        "my.toml: brokers: it belongs under a section's heading",
        "my.toml: kafka.brokrs: unknown key `brokrs`, expected one of `brokers`",
        "my.toml: procesor.workers: unknown key `procesor`",
        "PROVSTREAM_PROCESSOR__WORKERS: processor.workers: expected an integer",
    ] {
        assert!(faults.contains(expected), "{expected} is not in {faults}");
    }
    let fault = load("", &[("PROVSTREAM_KAFKA_BROKERS", "a:1")]).unwrap_err();
    assert!(fault.contains("PROVSTREAM_KAFKA_BROKERS: two underscores"), "{fault}");
}

#[test]
fn wrong_values_are_refused_and_never_quoted() {
    for (file, expected) in [
        ("[kafka]\n\npassword = sesame", "line 3 is not TOML"),
        ("[kafka]\npassword = \"sesame", "line 2 is not TOML"),
        ("kafka.password = 'sesame'\nkafka.password = 'sesame'", "line 2 is not TOML: duplicate"),
        ("kafka.pasword = 'sesame'", "unknown key `pasword`"),
        ("kafka.password = ['sesame']", "kafka.password: expected a string"),
        ("kafka = 'sesame'", "section's heading"),
        ("kafka.client = 'sasl.password=sesame'", "kafka.client: expected a map"),
        ("kafka.client.sasl.password = 'sesame'", "set kafka.password instead"),
        ("kafka.brokers = 'sasl_ssl://me:sesame@a:1'", "write HOST:PORT"),
        ("kafka.brokers = ''", "write HOST:PORT"),
        ("kafka.security = 'ssl'", "sasl_ssl"),
        ("kafka.topic_prefix = 'a b'", "kafka.topic_prefix"),
        ("kafka.client.acks = 1", "kafka.client.acks: it is unknown, or could break"),
        ("kafka.client.enable.auto.commit = true", "could break"),
        ("kafka.client.isolation.level = 'read_uncommitted'", "could break"),
        ("kafka.client.enable.ssl.certificate.verification = false", "always verified"),
        ("kafka.client.transaction.timeout.ms = 5000", "must be longer than"),
        ("processor.buffer_limit = 0", "between 1 and"),
        ("processor.buffer_limit = -1", "processor.buffer_limit: expected"),
        ("processor.buffer_limit = 5.000", "whole number"),
        ("processor.flush_timeout = 30", "processor.flush_timeout: expected a duration"),
        ("processor.flush_timeout = '0s'", "is 0s; set it between 10ms and 12h"),
        ("processor.offset_commit_interval = '5h'", "between 10ms and 5m"),
        ("processor.max_state_bytes = 4", "is 4 B; set it between 64.0 KiB"),
        ("processor.group = ''", "processor.group is empty"),
    ] {
        let fault = load(file, &[]).unwrap_err();
        assert!(fault.contains(expected) && !fault.contains("sesame"), "{file}: {fault}");
    }
}

#[test]
fn protected_values_are_unwrapped_and_plain_ones_noted() {
    let folder = tempfile::tempdir().unwrap();
    let key_file = folder.path().join("key");
    let protected = crate::secret::protect(&"sesame".into(), &key_file).unwrap();
    let file = format!("kafka.password = '{protected}'\nsecret.key_file = {key_file:?}");
    let config = load(&file, &[]).unwrap();
    assert!(!format!("{config:?}").contains("sesame"));
    assert_eq!(config.kafka.password.unwrap().expose_secret(), "sesame");
    assert_eq!(config.secret.plain, []);

    let variable = "PROVSTREAM_KAFKA__PASSWORD";
    let config = load(&file, &[(variable, "plain")]).unwrap();
    assert_eq!(config.secret.plain, [("kafka.password".into(), variable.into())]);

    fs::remove_file(key_file).unwrap();
    let fault = load(&file, &[]).unwrap_err();
    assert!(fault.contains("kafka.password: it was protected on another machine"), "{fault}");
}

#[test]
fn each_role_has_an_example_that_loads_and_shows_the_true_defaults() {
    for role in ["admin", "agent", "eventprocessor", "database", "throughputmon"] {
        let path = format!("{}/config/{role}.toml", env!("CARGO_MANIFEST_DIR"));
        let config = Config::load_file_alone(Path::new(&path)).unwrap();
        assert_eq!(config.kafka.user(), role);
        let shown =
            |config: Config| format!("{:?}", (config.processor, config.debug, config.monitor));
        assert_eq!(shown(config), shown(Config::default()));

        let uncomment = |line: &str| match line.strip_prefix("# ") {
            Some(setting) if setting.parse::<toml::Table>().is_ok() => {
                setting.replace("protected:", "")
            }
            _ => line.to_owned(),
        };
        let text: Vec<_> = fs::read_to_string(path).unwrap().lines().map(uncomment).collect();
        assert!(load(&text.join("\n"), &[]).unwrap().kafka.password.is_some());
    }
}
