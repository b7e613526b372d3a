//! What the actors assume of their log. Every test runs on the embedded log and on Kafka, so that
//! the seeded simulation, which runs on the first, cannot drift from the second.

use std::sync::Arc;

use provstream::config::Config;
use provstream::processor::KafkaLog;
use provstream_actors::log::embedded::{EmbeddedLog, Entry, Topic};
use provstream_actors::log::{Lane, Log, LogError, Membership, Output, Reader, Writer};
use tokio::runtime::Runtime;
use tokio::sync::Notify;
use uuid::Uuid;

use crate::support::{PATIENCE, Role, Site, Stack, wait_for, wait_until};

const PARTITIONS: i32 = 2;

/// A key, a value and headers.
type Seen = (Option<Vec<u8>>, Option<Vec<u8>>, Vec<(String, String)>);

/// A log as agents, readers and administrators see it. Partition 0 is meant where none is named.
trait Outside {
    fn join(&self) -> Member;
    fn append(&self, values: &[&str]);
    /// What is committed, once there are `count` records or more.
    fn committed(&self, topic: Topic, count: usize) -> Vec<Seen>;
    fn group_offset(&self) -> Option<i64>;
    fn remove_before(&self, offset: i64);
    fn replace_input(&self);
}

/// Leaves its group when dropped.
struct Member {
    log: Arc<dyn Log>,
    leave: Box<dyn Fn()>,
}

impl Drop for Member {
    fn drop(&mut self) {
        (self.leave)();
    }
}

impl Outside for EmbeddedLog {
    fn join(&self) -> Member {
        let log = Arc::new(self.join());
        Member { log: log.clone(), leave: Box::new(move || log.expel()) }
    }

    fn append(&self, values: &[&str]) {
        for value in values {
            self.append(Topic::Raw, 0, Entry::new(1, None, Some(value.as_bytes())));
        }
    }

    fn committed(&self, topic: Topic, _: usize) -> Vec<Seen> {
        let mut seen = Vec::new();
        self.read(topic, 0, 0, |_, entry| {
            let Entry { key, value, headers, .. } = entry.clone();
            seen.push((key.map(Vec::from), value.map(Vec::from), headers));
            true
        });
        seen
    }

    fn group_offset(&self) -> Option<i64> {
        self.group_offset(0)
    }

    fn remove_before(&self, offset: i64) {
        self.remove_before(Topic::Raw, 0, offset);
    }

    fn replace_input(&self) {
        self.replace_input();
    }
}

impl Outside for Site {
    fn join(&self) -> Member {
        let config = Config::load_file_alone(&self.config_file(Role::EventProcessor)).unwrap();
        let log = Arc::new(KafkaLog::connect(&config).unwrap());
        Member { log: log.clone(), leave: Box::new(move || log.leave()) }
    }

    fn append(&self, values: &[&str]) {
        let writer = self.writer(&self.topics.raw);
        values.iter().for_each(|value| writer.send(Some(0), None, Some(value.as_bytes())));
        writer.flush();
    }

    fn committed(&self, topic: Topic, count: usize) -> Vec<Seen> {
        let records = self.read_at_least(self.topics.all()[topic as usize], count).into_iter();
        records.map(|it| (it.key, it.value, it.headers.into_iter().collect())).collect()
    }

    fn group_offset(&self) -> Option<i64> {
        self.group_offset(0)
    }

    fn remove_before(&self, offset: i64) {
        self.remove_before(0, offset);
    }

    fn replace_input(&self) {
        self.delete_topic(&self.topics.raw);
        self.init(PARTITIONS);
    }
}

/// A log whose one member owns every partition.
struct Bench<'a> {
    member: Member,
    outside: &'a dyn Outside,
    runtime: &'a Runtime,
}

impl Member {
    #[track_caller]
    fn once(&self, what: &str, holds: impl Fn(&Membership) -> bool) -> Membership {
        wait_for(what, || Some(self.log.membership().borrow().clone()).filter(&holds))
    }

    fn input(&self) -> Uuid {
        self.log.membership().borrow().input
    }
}

impl Bench<'_> {
    fn run(outside: &dyn Outside, test: fn(&Bench)) {
        let runtime = &Runtime::new().unwrap();
        let _inside = runtime.enter();
        let member = outside.join();
        member.once("the assignment", |it| it.partitions.len() == PARTITIONS as usize);
        test(&Bench { member, outside, runtime });
    }

    fn fence(&self) -> Box<dyn Writer> {
        self.runtime.block_on(self.member.log.fence(0)).unwrap()
    }

    /// It has reached the log, in the open transaction.
    fn write(&self, writer: &mut dyn Writer, topic: Output, value: &str) {
        writer.write(topic, &[(b"key", Some(value.as_bytes()))]).unwrap();
        self.runtime.block_on(writer.make_room()).unwrap();
    }

    fn commit(&self, writer: &mut dyn Writer) -> Result<(), LogError> {
        self.runtime.block_on(writer.commit(self.member.input()))
    }

    fn survey(&self) -> provstream_actors::log::Survey {
        self.runtime.block_on(self.member.log.survey(0)).unwrap()
    }

    fn follow(&self, lane: Lane, from: i64) -> Following<'_> {
        let wake = Arc::new(Notify::new());
        let reader = self.member.log.read(lane, 0, from, wake.clone()).unwrap();
        Following { reader, wake, runtime: self.runtime }
    }
}

struct Following<'a> {
    reader: Box<dyn Reader>,
    wake: Arc<Notify>,
    runtime: &'a Runtime,
}

impl Following<'_> {
    /// The values up to `end`, and how many offsets were removed. It reads only when it is woken.
    fn until(&mut self, end: i64) -> (String, u64) {
        let (mut values, mut removed) = (String::new(), 0);
        loop {
            let reading = self.reader.read(&mut |record| {
                values += str::from_utf8(record.value.unwrap()).unwrap();
                true
            });
            let reading = reading.unwrap();
            removed += reading.removed;
            if reading.next >= end {
                return (values, removed);
            }
            if !reading.more {
                let woken = tokio::time::timeout(PATIENCE, self.wake.notified());
                self.runtime.block_on(woken).expect("the reader was not woken");
            }
        }
    }
}

fn record(value: Option<&str>) -> Seen {
    (Some(b"key".to_vec()), value.map(Vec::from), Vec::new())
}

fn a_commit_shows_output_state_and_rejects_together(bench: &Bench) {
    let (mut writer, topics) =
        (bench.fence(), [Topic::Processed, Topic::Changelog, Topic::Rejected]);
    writer.write(Output::Changelog, &[(b"key", None)]).unwrap();
    writer.reject(None, Some(b""), &[("reason", "why".to_owned())]).unwrap();
    bench.write(&mut *writer, Output::Processed, "a");
    assert_eq!(topics.map(|topic| bench.outside.committed(topic, 0).len()), [0; 3]);
    bench.commit(&mut *writer).unwrap();
    let reject = (None, Some(Vec::new()), vec![("reason".to_owned(), "why".to_owned())]);
    let expected = [[record(Some("a"))], [record(None)], [reject]];
    assert_eq!(topics.map(|topic| bench.outside.committed(topic, 1)), expected);
}

fn fencing_aborts_the_open_transaction_and_fails_its_commit(bench: &Bench) {
    let mut old = bench.fence();
    bench.write(&mut *old, Output::Processed, "a");
    bench.commit(&mut *old).unwrap();
    bench.write(&mut *old, Output::Processed, "b");
    let mut new = bench.fence();
    assert!(matches!(bench.commit(&mut *old), Err(LogError::Interrupted(_))));
    bench.write(&mut *new, Output::Processed, "c");
    bench.commit(&mut *new).unwrap();
    assert_eq!(bench.outside.committed(Topic::Processed, 2), [Some("a"), Some("c")].map(record));
}

fn a_writer_fenced_between_transactions_commits_nothing_more(bench: &Bench) {
    let (mut old, mut new) = (bench.fence(), bench.fence());
    let written = old.write(Output::Processed, &[(b"key", Some(b"a"))]);
    let outcome = written.and_then(|()| bench.commit(&mut *old));
    assert!(matches!(outcome, Err(LogError::Interrupted(_))), "{outcome:?}");
    bench.write(&mut *new, Output::Processed, "b");
    bench.commit(&mut *new).unwrap();
    assert_eq!(bench.outside.committed(Topic::Processed, 1), [record(Some("b"))]);
}

fn a_survey_ends_past_an_open_transaction_and_a_reader_steps_over_markers(bench: &Bench) {
    assert_eq!(bench.survey().changelog, 0..0);
    let mut writer = bench.fence();
    bench.write(&mut *writer, Output::Changelog, "a");
    bench.commit(&mut *writer).unwrap();
    bench.write(&mut *writer, Output::Changelog, "b");
    assert_eq!(bench.survey().changelog, 0..3);
    let _next = bench.fence();
    assert_eq!(bench.survey().changelog, 0..4);
    assert_eq!(bench.follow(Lane::Changelog, 0).until(4), ("a".to_owned(), 0));
}

fn each_lane_reads_in_order_from_its_offset_and_is_woken(bench: &Bench) {
    bench.outside.append(&["a", "b", "c"]);
    let mut raw = bench.follow(Lane::Raw, 1);
    assert_eq!(raw.until(3).0, "bc");
    assert_eq!(bench.follow(Lane::RawAgain, 0).until(3).0, "abc");
    bench.outside.append(&["d"]);
    assert_eq!(raw.until(4).0, "d");
    drop(raw);
    assert_eq!(bench.follow(Lane::Raw, 2).until(4).0, "cd");
    bench.member.once("the ends", |it| it.ends == [(0, 4), (1, 0)].into());
}

fn a_reader_counts_what_retention_removed(bench: &Bench) {
    bench.outside.append(&["a", "b", "c", "d"]);
    bench.outside.remove_before(3);
    assert_eq!(bench.survey().raw, 3..4);
    assert_eq!(bench.follow(Lane::Raw, 1).until(4), ("d".to_owned(), 2));
}

fn input_made_anew_has_another_id_and_fails_the_commit(bench: &Bench) {
    let (mut writer, before) = (bench.fence(), bench.member.input());
    assert_eq!(bench.survey().input, before);
    bench.write(&mut *writer, Output::Processed, "a");
    bench.outside.replace_input();
    let outcome = bench.runtime.block_on(writer.commit(before));
    assert!(matches!(outcome, Err(LogError::Interrupted(_))), "{outcome:?}");
    bench.member.once("another id", |it| it.input != before);
    assert_eq!(bench.outside.committed(Topic::Processed, 0), []);
}

fn a_published_watermark_becomes_the_groups_offset(bench: &Bench) {
    for watermark in [5, 2] {
        bench.member.log.publish(0, watermark);
        wait_until("the offset", || bench.outside.group_offset() == Some(watermark));
    }
}

fn a_partition_moves_once_it_is_let_go_and_comes_back(bench: &Bench) {
    let (first, second) = (&bench.member, bench.outside.join());
    let kept = first.once("the revocation", |it| it.partitions.len() == 1);
    assert!(second.log.membership().borrow().partitions.is_empty());
    first.log.let_go(kept.rebalances);
    let moved = second.once("the hand-over", |it| it.partitions.len() == 1).partitions;
    let (stayed, moved) = (*kept.partitions.first().unwrap(), *moved.first().unwrap());
    let owns = |member: &Member, at| bench.runtime.block_on(member.log.confirm_owner(at)).is_ok();
    wait_until("both to be confirmed", || owns(first, stayed) && owns(&second, moved));
    assert!(!owns(first, moved) && !owns(&second, stayed));
    drop(second);
    first.once("the return", |it| it.partitions.len() == 2);
}

macro_rules! on_both {
    ($($test:ident),*) => {$(
        mod $test {
            use super::*;

            #[test]
            fn embedded() {
                Bench::run(&EmbeddedLog::new(PARTITIONS), $test);
            }

            #[test]
            fn kafka() {
                Bench::run(&Stack::shared().site_with_partitions(PARTITIONS), $test);
            }
        }
    )*};
}

on_both!(
    a_commit_shows_output_state_and_rejects_together,
    fencing_aborts_the_open_transaction_and_fails_its_commit,
    a_writer_fenced_between_transactions_commits_nothing_more,
    a_survey_ends_past_an_open_transaction_and_a_reader_steps_over_markers,
    each_lane_reads_in_order_from_its_offset_and_is_woken,
    a_reader_counts_what_retention_removed,
    input_made_anew_has_another_id_and_fails_the_commit,
    a_published_watermark_becomes_the_groups_offset,
    a_partition_moves_once_it_is_let_go_and_comes_back
);
