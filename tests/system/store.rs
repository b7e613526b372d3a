//! `provstream store`, fed with resolved events straight into ProcessedEvents.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};
use std::process::Command;

use prost::Message;
use provstream_proto::{
    IdentityOp, IdentityScope, PropertyData, ProvenanceEvent, ProvenanceObject,
};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{Offset, TopicPartitionList};
use rustix::process::Signal;
use uuid::Uuid;

use crate::support::{
    Database, PATIENCE, Process, Role, Run, Site, Stack, assert_contains, provstream, wait_until,
};

/// Topics and a database that belong together.
pub struct Store {
    pub site: Site,
    pub database: Database,
}

impl Store {
    pub fn new(partitions: i32) -> Self {
        Self::on(&Stack::shared(), partitions)
    }

    fn on(postgres: &Stack, partitions: i32) -> Self {
        let (site, database) =
            (Stack::shared().site_with_partitions(partitions), postgres.database());
        site.set(Role::Database, "store.url", database.url.as_str());
        site.set(Role::Database, "store.listen", "127.0.0.1:0");
        let client = toml::toml! { "session.timeout.ms" = "6000" };
        site.set(Role::Database, "kafka.client", client);
        Self { site, database }
    }

    pub fn command(&self, args: &[&str]) -> Command {
        self.site.command(Role::Database, args)
    }

    pub fn start(&self) -> Process {
        self.command(&["store"]).start()
    }

    pub fn send(&self, events: impl IntoIterator<Item = ProvenanceEvent>) {
        self.site.produce(&self.site.topics.processed, &Vec::from_iter(events));
    }

    #[track_caller]
    fn wait_for(&self, query: &str, value: &str) {
        let holds = || self.database.try_query(query).is_ok_and(|rows| rows == [[value]]);
        wait_until(&format!("{query} to give {value}"), holds);
    }

    #[track_caller]
    pub fn wait_for_edges(&self, count: usize) {
        self.wait_for("SELECT count(*) FROM edges", &count.to_string());
    }
}

pub fn object(object_type: &str, agent: u64, number: u64) -> ProvenanceObject {
    let object = ProvenanceObject::new(object_type, IdentityOp::Unify, IdentityScope::Persistent);
    ProvenanceObject { persistent_identifier: Uuid::from_u64_pair(number, agent).into(), ..object }
}

/// Process 0 of the agent writes a new file.
pub fn event(agent: u64, number: u64) -> ProvenanceEvent {
    ProvenanceEvent {
        event_id: Uuid::from_u64_pair(0, number).into(),
        agent_id: Uuid::from_u64_pair(agent, 0).into(),
        agent_monotonic_time: number,
        timestamp: (1_700_000_000 + number) * 1_000_000_000,
        event_type: "FileWrite".to_owned(),
        source: Some(object("Process", agent, 0).with("pid", 7u32)),
        destination: Some(object("File", agent, number + 1).with("path", format!("/{number}"))),
        ..ProvenanceEvent::default()
    }
}

fn events(numbers: std::ops::Range<u64>) -> impl Iterator<Item = ProvenanceEvent> {
    numbers.map(|number| event(number % 12, number))
}

fn get(writer: &mut Process, path: &str) -> Result<String, ureq::Error> {
    ureq::get(writer.url() + path).call()?.body_mut().read_to_string()
}

#[track_caller]
fn wait_for_metric(writer: &mut Process, name: &str, value: u64) {
    let line = format!("\nprovstream_store_{name}_total {value}\n");
    wait_until(&line, || get(writer, "metrics").unwrap().contains(&line));
}

#[test]
fn an_event_is_stored_once_for_each_host_that_sends_it() {
    let store = Store::new(3);
    let mut writer = store.start();
    let first = object("Process", 1, 0).with("pid", 7u32).with("command_line", "make all");
    let first = ProvenanceEvent { source: Some(first), ..event(1, 0) };
    store.send([first.clone(), first.clone(), event(2, 0)]);
    store.wait_for_edges(2);
    // Sent again, an event is late, and may have been given other identities and another time.
    let again = ProvenanceEvent { event_id: first.event_id, late: true, ..event(1, 900_000) };
    store.send([again, event(1, 5)]);
    store.wait_for_edges(3);
    wait_for_metric(&mut writer, "duplicates", 2);
    assert_eq!(store.database.value("SELECT count(*) FROM nodes"), "5");
    let bare = "SELECT source, pid, last_seen - first_seen FROM events
                JOIN nodes USING (pid, agent_id) WHERE destination = '/5'";
    assert_eq!(store.database.query(bare), [["make all", "7", "00:00:05"]]);
    wait_until("readiness", || get(&mut writer, "readyz").is_ok());
    writer.stop().success();
}

#[test]
fn odd_records_block_nothing_and_are_counted() {
    let store = Store::new(1);
    let mut writer = store.start();
    let odd = object("Pro\0cess", 1, 0)
        .with("command_line", "a\0b")
        .with("nan", f64::NAN)
        .with("huge", f64::MAX)
        .with("port", u64::MAX)
        .with("image", Vec::from_iter((0..5000).map(|n: u32| format!("{:x}", n.pow(2)))).concat());
    store.send([ProvenanceEvent {
        source: Some(odd),
        agent_monotonic_time: u64::MAX,
        boot_id: u32::MAX,
        timestamp: u64::MAX,
        properties: [("\0".to_owned(), PropertyData::plain(1u32))].into(),
        ..event(1, 0)
    }]);
    store.wait_for_edges(1);
    store.database.query("ALTER TABLE edges ADD CHECK (monotonic_time <> 13)");

    let records = store.site.writer(&store.site.topics.processed);
    let unresolved = ProvenanceEvent { source: Some(ProvenanceObject::default()), ..event(1, 1) };
    records.send(None, None, Some(b"\xff\xff"));
    records.send(None, None, None);
    records.send_event(&unresolved);
    records.send(None, None, Some(&[b"\0\0\0\0\x01\0", &*event(1, 2).encode_to_vec()].concat()));
    for number in 3..400 {
        let source = Some(object("Process", 1, 0));
        let wild_clock = (number - 3) * 40_000_000_000_000_000;
        records.send_event(&ProvenanceEvent { timestamp: wild_clock, source, ..event(1, number) });
    }
    records.flush();
    store.wait_for_edges(398);
    wait_for_metric(&mut writer, "rejected", 4);
    wait_for_metric(&mut writer, "changed_values", 5);
    let value = |query| store.database.value(query);
    assert_eq!(
        value("SELECT array_agg(kafka_offset ORDER BY kafka_offset) FROM rejects"),
        "{1,2,3,15}"
    );
    // Two, if midnight has just passed.
    assert_eq!(
        value("SELECT count(*) <= 2 FROM pg_inherits WHERE inhparent = 'edges'::regclass"),
        "t"
    );
    let found = store.command(&["find", r"a\x00b", "--json"]).succeed();
    let mut found: serde_json::Value = serde_json::from_str(&found).unwrap();
    assert_eq!(found["last_seen"], "2554-07-21T23:34:33.709551Z");
    let properties = found["properties"].take();
    assert_eq!((&properties["nan"], &properties["port"]), (&"NaN".into(), &u64::MAX.into()));
    let exact = "SELECT (properties->'huge')::float8 FROM nodes WHERE properties ? 'huge'";
    assert_eq!(value(exact).parse(), Ok(f64::MAX));
}

#[test]
fn only_committed_events_are_stored_and_lag_falls_to_zero() {
    let store = Store::new(1);
    let topic = &store.site.topics.processed;
    let mut config = store.site.client(Role::Admin);
    let producer: BaseProducer = config.set("transactional.id", topic).create().unwrap();
    producer.init_transactions(PATIENCE).unwrap();
    for number in [0, 1] {
        producer.begin_transaction().unwrap();
        let value = event(1, number).encode_to_vec();
        producer.send(BaseRecord::<(), _>::to(topic).payload(&value)).unwrap();
        producer.flush(PATIENCE).unwrap();
        match number {
            0 => producer.abort_transaction(PATIENCE).unwrap(),
            _ => producer.commit_transaction(PATIENCE).unwrap(),
        }
    }
    let _writer = store.start();
    let mut config = store.site.client(Role::Admin);
    let group = format!("{}database", store.site.prefix);
    let observer: BaseConsumer = config.set("group.id", group).create().unwrap();
    wait_until("the group to pass both markers", || {
        let mut partition = TopicPartitionList::new();
        partition.add_partition(topic, 0);
        let committed = observer.committed_offsets(partition, PATIENCE);
        committed.is_ok_and(|list| list.elements()[0].offset() == Offset::Offset(4))
    });
    assert_eq!(store.database.query("SELECT destination FROM events"), [["/1"]]);
}

#[test]
fn rows_equal_events_through_kills_restarts_and_rebalances() {
    const ROUNDS: u64 = 8;
    const EACH: u64 = 2400;
    let postgres = Stack::private(&["--only", "postgres"]);
    let store = Store::on(&postgres, 4);
    let mut writers = vec![store.start(), store.start()];
    store.wait_for("SELECT count(*) FROM offsets", "4");
    // Without the ids to fall back on, only the offsets keep an event from being stored twice.
    store.database.query(
        "CREATE FUNCTION forget() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
         CREATE TRIGGER forget BEFORE INSERT ON event_ids FOR EACH ROW EXECUTE FUNCTION forget()",
    );
    let writing = "SELECT count(*) > 0 FROM pg_stat_activity WHERE backend_xid IS NOT NULL";
    for round in 0..ROUNDS {
        store.send(events(round * EACH..(round + 1) * EACH));
        let done = format!("SELECT count(*) >= {} FROM edges", (round + 1) * EACH);
        wait_until("a batch", || {
            store.database.value(&format!("SELECT ({writing}) OR ({done})")) == "t"
        });
        match round {
            2 | 5 => {
                if round == 2 {
                    postgres.kill("postgres")
                } else {
                    postgres.stop("postgres")
                }
                wait_until("a writer to be unready", || get(&mut writers[0], "readyz").is_err());
                postgres.start("postgres");
            }
            3 => _ = writers.remove(0).stop().success(),
            _ => _ = writers.remove(0).kill(),
        }
        writers.resize_with(2, || store.start());
    }
    store.wait_for("SELECT sum(next_offset) FROM offsets", &(ROUNDS * EACH).to_string());
    let rows = store.database.query("SELECT event_id, pid, destination FROM events ORDER BY 1");
    let row =
        |number| [Uuid::from_u64_pair(0, number).to_string(), "7".into(), format!("/{number}")];
    assert!(rows == Vec::from_iter((0..ROUNDS * EACH).map(row)), "{} rows differ", rows.len());
    assert_eq!(
        store.database.value("SELECT count(*) FROM nodes"),
        (ROUNDS * EACH + 12).to_string()
    );
}

#[test]
fn a_writer_paused_in_mid_batch_holds_nobody_up() {
    let store = Store::new(1);
    let mut paused = store.start();
    paused.wait_for_log("storing partitions [0]");
    store.database.query(
        "CREATE FUNCTION nap() RETURNS trigger LANGUAGE plpgsql
             AS 'BEGIN PERFORM pg_sleep(2); RETURN NULL; END';
         CREATE TRIGGER nap BEFORE INSERT ON edges EXECUTE FUNCTION nap()",
    );
    store.send(events(0..10));
    let napping = "SELECT count(*) FROM pg_stat_activity
                   WHERE wait_event = 'PgSleep' AND datname = current_database()";
    store.wait_for(napping, "1");
    paused.signal(Signal::STOP);
    let successor = store.start();
    store.wait_for_edges(10);

    store.database.query("DROP TRIGGER nap ON edges");
    paused.signal(Signal::CONT);
    successor.stop().success();
    store.send(events(10..20));
    store.wait_for_edges(20);
    wait_for_metric(&mut paused, "events", 10);
}

#[test]
fn a_writer_that_lost_its_partition_cannot_write() {
    let store = Store::new(1);
    store.site.set(Role::Database, "store.writers", 1);
    let mut writer = store.start();
    writer.wait_for_log("storing partitions [0]");
    // As if another writer had taken the partition, and dealt with its next three records.
    store.database.query("UPDATE offsets SET epoch = epoch + 1, next_offset = 3");
    store.send(events(0..5));
    writer.wait_for_log("another writer has taken over");
    store.wait_for("SELECT array_agg(kafka_offset ORDER BY kafka_offset) FROM edges", "{3,4}");
}

#[test]
fn events_that_kafka_removed_are_counted() {
    let store = Store::new(1);
    let writer = store.start();
    store.send(events(0..5));
    store.wait_for_edges(5);
    writer.stop().success();
    store.send(events(5..20));
    let mut up_to = TopicPartitionList::new();
    up_to.add_partition_offset(&store.site.topics.processed, 0, Offset::Offset(12)).unwrap();
    store.site.administer(Role::Admin, async |admin, options| {
        admin.delete_records(&up_to, options).await.unwrap();
    });
    let mut writer = store.start();
    assert_contains(&writer.wait_for_log("Kafka removed up to 7 events"), "ERROR");
    store.wait_for_edges(13);
    wait_for_metric(&mut writer, "lost_events", 7);
    assert_eq!(store.database.value("SELECT lost FROM offsets"), "7");
}

#[test]
fn a_topic_made_anew_is_read_from_its_start() {
    let store = Store::new(1);
    let make_anew = |numbers| {
        store.site.administer(Role::Admin, async |admin, options| {
            admin.delete_topics(&[&store.site.topics.processed], options).await.unwrap();
        });
        wait_until("the new topic", || {
            let init = store.site.command(Role::Admin, &["init"]).finish();
            init.code == Some(0) && init.stdout.contains("made topic")
        });
        store.send(events(numbers));
    };
    let writer = store.start();
    store.send(events(0..10));
    store.wait_for_edges(10);
    make_anew(10..40);
    store.wait_for_edges(40);
    writer.stop().success();
    make_anew(40..45);
    let mut writer = store.start();
    writer.wait_for_log("was made anew");
    store.wait_for_edges(45);
}

#[test]
fn retention_drops_old_days_and_the_nodes_that_only_they_used() {
    let store = Store::new(1);
    let writer = store.start();
    let move_today_back = |days| {
        store.database.query(&format!(
            "SELECT open_day(max(day) - {days}) FROM edges;
             UPDATE edges SET day = day - {days} WHERE day > current_date - 2;
             UPDATE event_ids SET day = day - {days} WHERE day > current_date - 2;
             UPDATE nodes SET last_day = last_day - {days}, first_day = least(first_day, last_day - {days})
                 WHERE last_day > current_date - 2"
        ))
    };
    store.send([event(1, 0), event(2, 1)]);
    store.wait_for_edges(2);
    move_today_back(40);
    store.send([event(1, 2)]);
    store.wait_for_edges(3);
    move_today_back(20);
    store.send([event(1, 3)]);
    store.wait_for_edges(4);
    writer.stop().success();
    let effects =
        || store.command(&["trace", "00000000-0000-0000-0000-000000000001", "--forward"]).succeed();
    assert_eq!(effects().lines().count(), 4);

    store.site.set(Role::Database, "store.retention", "30d");
    let mut writer = store.start();
    writer.wait_for_log("dropped edges_");
    store.wait_for("SELECT array_agg(name ORDER BY name) FROM nodes", "{/2,/3,NULL}");
    assert_eq!(store.database.value("SELECT count(*) FROM event_ids"), "2");
    assert_eq!(effects().lines().count(), 3);
}

#[test]
fn the_first_schema_opens_and_a_newer_or_broken_one_is_refused() {
    let store = Store::new(1);
    store.command(&["find", "x"]).finish().failure(1, "run `provstream store`");
    store.database.query(include_str!("../fixtures/store-v1.sql"));
    let writer = store.start();
    store.send([event(1, 0), event(1, 9)]);
    store.wait_for_edges(3);
    writer.stop().success();
    assert_contains(&store.command(&["trace", "0000000000000001"]).succeed(), "Process 7 make all");

    store.database.query("ALTER TABLE offsets DROP COLUMN epoch");
    store.command(&["store"]).finish().failure(1, "restore a backup");
    store.database.query("UPDATE schema_versions SET version = version + 1000");
    store.command(&["store"]).finish().failure(1, "upgrade provstream");
    store.command(&["find", "x"]).finish().failure(1, "upgrade provstream");
}

#[test]
fn tls_is_verified_as_the_url_asks_and_failures_name_the_fix() {
    let postgres = Stack::private(&["--only", "postgres"]);
    let database = postgres.database();
    let find = |url: &str, complaint| {
        let ended = provstream(&["find", "x"]).env("PROVSTREAM_STORE__URL", url).finish();
        let ended = ended.failure(1, complaint);
        assert!(!ended.stderr.contains("sesame"));
    };
    let (url, connected) = (&database.url, "has no graph yet");
    find(&format!("{url}?sslmode=require"), "offers no TLS");
    find(&format!("{url}?password=sesame"), "check the user, password");
    find(&format!("{url}x"), "createdb");

    let data = postgres.folder().join("postgres");
    for name in ["server", "stranger"] {
        Command::new("openssl")
            .args("req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes".split(' '))
            .args(["-subj", "/CN=db", "-addext", "subjectAltName=IP:127.0.0.1"])
            .args(["-keyout", &format!("{name}.key"), "-out", &format!("{name}.crt")])
            .current_dir(&data)
            .succeed();
    }
    for file in ["server.key", "server.crt"] {
        chown(data.join(file), Some(fs::metadata(&data).unwrap().uid()), None).unwrap();
    }
    database.query("ALTER SYSTEM SET ssl = on");
    fs::write(data.join("pg_hba.conf"), "hostssl all all all scram-sha-256\n").unwrap();
    postgres.stop("postgres");
    find(url, "cannot reach PostgreSQL at 127.0.0.1");
    postgres.start("postgres");

    let trusting = |name| format!("sslrootcert={}/{name}.crt", data.display());
    let misnamed = url.replace("127.0.0.1", "localhost");
    find(url, "sslmode");
    find(&format!("{url}?sslmode=require"), connected);
    find(&format!("{url}?sslmode=verify-full&{}", trusting("server")), connected);
    find(&format!("{misnamed}?sslmode=verify-ca&{}", trusting("server")), connected);
    find(&format!("{misnamed}?sslmode=verify-full&{}", trusting("server")), "not trusted");
    find(&format!("{url}?sslmode=require&{}", trusting("stranger")), "not trusted");
    find(&format!("{url}?sslmode=verify-full"), "not trusted");
}

#[test]
fn a_second_database_does_not_take_partitions_from_the_first() {
    let (store, second) = (Store::new(4), Stack::shared().database());
    let _first = store.start();
    store.send([event(0, 1)]);
    store.wait_for_edges(1);
    let mut intruder = store.command(&["store"]).env("PROVSTREAM_STORE__URL", &second.url).start();
    intruder.wait_for_log("give this one a store.group of its own");
    store.send((1..20).map(|agent| event(agent, 1)));
    store.wait_for_edges(20);
}
