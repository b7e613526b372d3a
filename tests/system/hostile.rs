//! One host's credential in the wrong hands. Whatever it sends under agent ids of its own, the node
//! stays up and within its limits, and the other hosts' output does not change.

use std::thread::sleep;
use std::time::Duration;

use prost::Message;
use provstream::fleet::Fleet;
use provstream_proto::IdentifierBehavior::Required;
use provstream_proto::IdentityOp::{self, Create, Destroy, Unify};
use provstream_proto::IdentityScope::{self, Persistent, TrackRelatedObject};
use provstream_proto::{ProvenanceEvent, ProvenanceObject};
use uuid::Uuid;

use crate::processor::{HOST, brisk_site, expect_times, send_times};
use crate::support::{
    BUFFER_LIMIT, Node, Role, Stack, Trial, Writer, assert_contains, fleet, plain_event, wait_until,
};

struct Scale {
    chain: u64,
    identities: u64,
    agents: u64,
    large_records: u64,
    buffer_mib: u64,
    state_mib: u64,
    /// Of the whole process, at its peak.
    cap_mib: u64,
}

struct Attack<'a> {
    trial: &'a Trial,
    node: &'a Node,
    writer: Writer,
    scale: &'a Scale,
}

fn intruder(number: u64) -> Uuid {
    Uuid::from_u64_pair(0xbad, number)
}

fn file(inode: u64, op: IdentityOp, scope: IdentityScope) -> Option<ProvenanceObject> {
    Some(ProvenanceObject::new("File", op, scope).identified_by("inode", inode, Required, 0))
}

impl Attack<'_> {
    /// Returns once the node has read all, and checks its memory.
    fn settle(&self, after: &str) {
        self.writer.flush();
        self.node.wait_for_figure(0, "position", self.trial.end_of(&self.trial.topics.raw, 0));
        let mib = |gauge| self.node.metric(gauge) >> 20;
        wait_until("the node to be within its limits", || {
            mib("buffered_bytes") <= self.scale.buffer_mib
                && mib("state_bytes") <= self.scale.state_mib
        });
        let peak = self.node.status("VmHWM") >> 10;
        println!("after {after}: peak {peak} MiB, state {} MiB", mib("state_bytes"));
        assert!(peak <= self.scale.cap_mib);
    }

    fn identities(&self, agent: Uuid) -> u64 {
        self.node.actor(&format!("partition/0/agent/{agent}"))["identities"].as_u64().unwrap()
    }

    fn push_out(&self, agent: Uuid, from: u64) {
        (from..from + BUFFER_LIMIT as u64)
            .for_each(|time| self.writer.send_event(&plain_event(agent, time)));
    }

    fn malformed(&self) {
        let (key, good) = (intruder(0).to_string(), plain_event(intruder(0), 0).encode_to_vec());
        let send = |value: &[u8]| self.writer.send(None, Some(key.as_bytes()), Some(value));
        (0..good.len()).for_each(|length| send(&good[..length]));
        (0..1000)
            .for_each(|length| send(&Vec::from_iter((0..length).map(|_| rand::random::<u8>()))));
        // Groups of the unknown field 15, each within the last.
        send(&[good.clone(), vec![0x7b; 400_000], vec![0x7c; 400_000]].concat());
        self.settle("garbage");
        let sent = good.len() as u64 + 1001;
        wait_until("the rejects", || self.node.metric("events_rejected_total") == sent);
    }

    fn large_records(&self) {
        for time in 0..self.scale.large_records {
            let event_type = "a".repeat([890_000, 890_000, 5_000_000][time as usize % 3]);
            self.writer
                .send_event(&ProvenanceEvent { event_type, ..plain_event(intruder(1), time) });
        }
        self.settle("the largest records");
    }

    fn repeats_and_the_far_future(&self) {
        let event =
            ProvenanceEvent { source: file(0, Create, Persistent), ..plain_event(intruder(2), 0) };
        let future = (u32::MAX, u64::MAX, u64::MAX);
        let (boot_id, agent_monotonic_time, timestamp) = future;
        let future = ProvenanceEvent { boot_id, agent_monotonic_time, timestamp, ..event.clone() };
        for event in [&future, &event] {
            (0..2000).for_each(|_| self.writer.send_event(event));
        }
        self.settle("repeated ids and the far future");
        wait_until("one identity for all", || self.identities(intruder(2)) == 1);
    }

    fn chain(&self) {
        let (agent, length) = (intruder(3), self.scale.chain);
        for link in 0..length {
            self.writer.send_event(&ProvenanceEvent {
                source: file(link, Unify, Persistent),
                destination: file(link + 1, Create, TrackRelatedObject),
                ..plain_event(agent, link)
            });
        }
        let cut =
            ProvenanceEvent { source: file(0, Destroy, Persistent), ..plain_event(agent, length) };
        self.writer.send_event(&cut);
        self.settle("a chain");
        wait_until("the chain", || self.identities(agent) > length - BUFFER_LIMIT as u64);
        self.push_out(agent, length + 1);
        wait_until("the chain to fall", || {
            self.writer.poll();
            self.identities(agent) == 0
        });
        self.settle("its fall");
    }

    fn identities_without_end(&self) {
        let path = "a".repeat(500);
        for inode in 0..self.scale.identities {
            let named = |it: ProvenanceObject| it.identified_by("path", path.as_str(), Required, 0);
            let source = file(inode, Unify, Persistent).map(named);
            self.writer.send_event(&ProvenanceEvent { source, ..plain_event(intruder(4), inode) });
        }
        self.settle("a flood of identities");
        wait_until("evictions", || self.node.metric("identities_evicted_total") > 0);
    }

    fn agents_without_end(&self) {
        for number in 0..2 * self.scale.agents {
            self.writer.send_event(&plain_event(intruder(100 + number), 0));
        }
        self.settle("a flood of agents");
        assert_eq!(self.node.metric("partition_agents"), self.scale.agents);
    }
}

fn withstand(scale: &Scale) {
    let trial = Trial::new(Stack::shared().site_with_partitions(1));
    trial.tune("max_buffered_bytes", format!("{}MiB", scale.buffer_mib));
    trial.tune("max_state_bytes", format!("{}MiB", scale.state_mib));
    trial.tune("max_agents_per_partition", scale.agents as i64);
    let (node, mut honest) = (trial.node(), Fleet::new(fleet(3, 2500)));
    let writer =
        trial.writer_as(Role::Agent, &trial.topics.raw, &[("queue.buffering.max.kbytes", "65536")]);
    let attack = Attack { trial: &trial, node: &node, writer, scale };
    for step in [
        Attack::malformed,
        Attack::repeats_and_the_far_future,
        Attack::chain,
        Attack::large_records,
        Attack::identities_without_end,
        Attack::agents_without_end,
    ] {
        trial.send(honest.by_ref().take(1000));
        step(&attack);
        trial.verdict();
    }
    node.stop();

    // What the intruder left must not keep the next owner from starting.
    let node = trial.node();
    trial.send(honest);
    trial.verify();
    let peak = node.status("VmHWM") >> 10;
    println!("the next owner: peak {peak} MiB");
    assert!(peak <= scale.cap_mib);
}

#[test]
fn a_misbehaving_host_harms_no_other() {
    withstand(&Scale {
        chain: 10_000,
        identities: 25_000,
        agents: 500,
        large_records: 24,
        buffer_mib: 8,
        state_mib: 8,
        cap_mib: 384,
    });
}

#[test]
#[ignore = "slow: scripts/campaign hostile"]
fn a_misbehaving_host_harms_no_other_at_full_size() {
    withstand(&Scale {
        chain: 1_000_000,
        identities: 1_000_000,
        agents: 50_000,
        large_records: 600,
        buffer_mib: 64,
        state_mib: 384,
        cap_mib: 1024,
    });
}

#[test]
fn one_event_from_the_far_future_does_not_spoil_its_host_for_good() {
    let site = brisk_site(&Stack::shared());
    let node = site.node();
    let emitted = |count| site.read_at_least(&site.topics.processed, count).pop().unwrap().event();
    site.produce(
        &site.topics.raw,
        [&ProvenanceEvent { boot_id: u32::MAX, ..plain_event(HOST, 0) }],
    );
    emitted(1);
    send_times(&site, 1..100);
    assert!(emitted(100).late);
    sleep(Duration::from_millis(300));
    send_times(&site, 100..110);
    assert!(!emitted(110).late);
    assert_contains(&node.stop(), "clock was set back");
}

#[test]
fn a_batch_too_large_to_decompress_is_passed_over_and_counted() {
    let site = brisk_site(&Stack::shared());
    send_times(&site, 0..5);
    let one_batch = [
        ("compression.type", "zstd"),
        ("message.max.bytes", "1000000000"),
        ("batch.size", "1000000000"),
        ("linger.ms", "60000"),
    ];
    let (writer, zeros) =
        (site.writer_as(Role::Agent, &site.topics.raw, &one_batch), vec![0; 800_000]);
    for _ in 0..2 {
        (0..150).for_each(|_| writer.send(Some(0), None, Some(&zeros)));
        writer.flush();
    }
    let node = site.node();
    node.wait_for_figure(0, "lag", 0);
    send_times(&site, 5..10);
    (0..150).for_each(|_| writer.send(Some(0), None, Some(&zeros)));
    writer.flush();
    send_times(&site, 10..15);
    expect_times(&site, 0..15);
    assert_eq!((node.metric("events_lost_total"), node.restarts("interrupted")), (450, 0));
    assert_contains(&node.stop(), "cannot be decompressed");
}
