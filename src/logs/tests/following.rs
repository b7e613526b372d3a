use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use prost::Message;
use provstream_proto::ProvenanceEvent;
use tempfile::TempDir;
use uuid::Uuid;

use super::audit_log::Log;
use super::inputs::gzip;
use super::{inputs, resolve, resolve_all};
use crate::logs::{self, Agents, Follower, Memory, Options, Target};

fn options() -> Options {
    Options { agent_id: Some(Uuid::max()), ..Options::default() }
}

/// A log that is written piece by piece, and what has been sent of it.
struct Scene {
    folder: TempDir,
    log: Log,
    written: String,
    sent: Vec<ProvenanceEvent>,
    now: Instant,
}

impl Scene {
    fn new() -> Self {
        let (folder, now) = (TempDir::new().unwrap(), Instant::now());
        Self { folder, log: Log::new(), written: String::new(), sent: Vec::new(), now }
    }

    fn path(&self, suffix: &str) -> PathBuf {
        self.folder.path().join(format!("audit.log{suffix}"))
    }

    fn jobs(&mut self, count: u32) -> String {
        for _ in 0..count {
            let child = (self.log.serial, 500);
            self.log.fork((500, 1), child.0).exec(child).read(child);
        }
        let text = self.log.rotate();
        self.written += &text;
        text
    }

    fn append(&self, suffix: &str, text: &str) {
        let mut file = File::options().create(true).append(true).open(self.path(suffix)).unwrap();
        file.write_all(text.as_bytes()).unwrap();
    }

    fn write(&mut self, suffix: &str, jobs: u32) {
        let text = self.jobs(jobs);
        self.append(suffix, &text);
    }

    fn rotate(&self) {
        for (from, to) in [(".2", ".3"), (".1", ".2"), ("", ".1")] {
            let _ = fs::rename(self.path(from), self.path(to));
        }
    }

    fn try_start(&self) -> anyhow::Result<Follower> {
        let target = Target::all(&[self.path("")])?.remove(0);
        let memory = Memory::in_folder(self.folder.path().join("state"))?;
        Follower::start(target, &options(), Agents::new(options().agent_id, None), memory)
    }

    fn start(&self) -> Follower {
        self.try_start().unwrap()
    }

    /// Reads all there is, and then lets `ticks` pass.
    fn follow(&mut self, follower: &mut Follower, ticks: usize) {
        for _ in 0..=ticks {
            let mut sink = |_, event: &[u8]| {
                self.sent.push(ProvenanceEvent::decode(event)?);
                Ok(())
            };
            while follower.step(self.now, &mut sink).unwrap() {}
            self.now = self.now.max(Instant::now()) + Duration::from_secs(1);
        }
    }

    #[track_caller]
    fn assert_all_sent_once(mut self, mut follower: Follower) {
        self.follow(&mut follower, 20);
        let mut expected = Vec::new();
        let sink = |_, event: &[u8]| {
            expected.push(ProvenanceEvent::decode(event)?);
            Ok(())
        };
        logs::read(inputs(&[self.written.as_bytes()]), &options(), sink).unwrap();
        self.sent.iter().zip(&expected).for_each(|(sent, expected)| assert_eq!(sent, expected));
        assert_eq!(self.sent.len(), expected.len());
    }

    fn checkpoint_file(&self) -> PathBuf {
        let files = fs::read_dir(self.folder.path().join("state")).unwrap();
        let mut paths = files.map(|file| file.unwrap().path());
        paths.find(|path| path.extension().unwrap() == "json").unwrap()
    }
}

#[test]
fn a_half_written_record_or_event_is_waited_for() {
    let mut scene = Scene::new();
    let text = scene.jobs(2);
    let (first, rest) = text.split_at(text.rfind(" inode=").unwrap());
    scene.append("", first);
    let mut follower = scene.start();
    scene.follow(&mut follower, 100);
    assert_eq!(scene.sent.last().unwrap().event_type, "ImageLoad");
    let (rest_of_line, rest) = rest.split_at(rest.find('\n').unwrap() + 1);
    scene.append("", rest_of_line);
    scene.follow(&mut follower, 100);
    assert_eq!(scene.sent.last().unwrap().event_type, "ImageLoad");
    scene.append("", rest);
    scene.assert_all_sent_once(follower);
}

/// Each way in which a fork and its child's records follow each other.
fn tangled_forks() -> String {
    let (shell, mut log) = ((500, 1), Log::new());
    let child = |pid| (pid, 500);
    // The child comes first: of an unknown parent, with a redirection, and after a failed exec.
    log.wait(10).exec(child(501)).wait(-20).fork(shell, 501).wait(20);
    log.open(shell, "/out", 7, "1").wait(10).read(child(502)).exec(child(502)).exit(child(502));
    log.wait(-40).fork(shell, 502).wait(50);
    log.call(child(503), "59 success=no exit=-2 a0=1 a1=2 a2=3 a3=0", &[]);
    log.wait(-20).fork(shell, 503).wait(20).exec(child(503));
    // A grandchild comes before both forks, which come in either order.
    log.wait(20).exec((505, 504)).wait(-20).fork(child(504), 505).wait(-20).fork(shell, 504);
    log.wait(50).exec((507, 506)).wait(-30).fork(shell, 506).fork(child(506), 507).wait(20);
    // Only its child's record shows that a clone3 made no thread.
    log.clone_with(shell, 435, "7ffc", 508).clone_with(shell, 435, "7ffc", 509).read(child(509));
    // The two are written against the order of their serials.
    log.fork(shell, 510).exec(child(510));
    let last = log.events.len() - 1;
    log.events.swap(last - 1, last);
    // The PIDs go round, to holders whose ends were not logged.
    for pid in [20_000, 32_000, 499] {
        log.exec(child(pid)).wait(-20).fork(shell, pid).wait(20);
    }
    log.wait(20).read(child(501)).exec(child(501)).wait(-30).fork(shell, 501).wait(30);
    log.fork(shell, 504).wait(10).exec((508, 504)).wait(-20).fork(child(504), 508).wait(20);
    log.read(child(501)).read(child(504)).read((508, 504)).read(child(506));
    log.wait(2000).exit(child(20_000)).text()
}

#[test]
fn a_pause_and_a_kill_after_any_record_change_no_event_and_no_identity() {
    let text = tangled_forks();
    let unbroken = resolve_all(&[text.as_bytes()], &options()).unwrap();
    let starts = "500 501,1 500,500 502,500 503,504 505,500 504,506 507,500 506,500 509,500 510,\
                  500 20000,500 32000,500 499,500 501',504' 508,500 504'";
    let starts = Vec::from_iter(starts.split(',').map(|it| format!("ProcessStart {it}")));
    assert_eq!(unbroken.only("ProcessStart"), starts);

    for (cut, _) in text.match_indices('\n') {
        let (before, after) = text.split_at(cut + 1);
        let mut scene = Scene::new();
        scene.append("", before);
        let mut follower = scene.start();
        scene.follow(&mut follower, 0);
        follower.save_checkpoint().unwrap();
        scene.follow(&mut follower, 20);
        scene.append("", after);
        scene.follow(&mut follower, 4);
        let paused = std::mem::take(&mut scene.sent);
        let file = Vec::from_iter(paused.iter().flat_map(Message::encode_length_delimited_to_vec));
        assert!(resolve(file).events == unbroken.events, "paused after {before}");

        // Killed before its next checkpoint, it reads on with no pause.
        drop(follower);
        let mut follower = scene.start();
        scene.follow(&mut follower, 4);
        assert!(scene.sent == paused, "resumed after {before}");
    }
}

#[test]
fn the_recorded_log_gives_the_same_events_with_a_pause_after_every_event() {
    let packed = include_bytes!("../../demo/build-01.audit.log.gz");
    let text = std::io::read_to_string(flate2::read::GzDecoder::new(&packed[..])).unwrap();
    let mut scene = Scene::new();
    scene.append("", "");
    let mut follower = scene.start();
    for record in text.split_inclusive('\n') {
        scene.append("", record);
        if record.starts_with("type=PROCTITLE") {
            scene.follow(&mut follower, 3);
        }
    }
    scene.written = text;
    scene.assert_all_sent_once(follower);
}

#[test]
fn an_old_file_is_finished_before_the_next_however_many_rotations_were_missed() {
    let mut scene = Scene::new();
    scene.write("", 3);
    let mut follower = scene.start();
    scene.follow(&mut follower, 0);
    scene.rotate();
    scene.append("", "");
    scene.follow(&mut follower, 0);
    scene.write(".1", 2);
    for _ in 0..2 {
        scene.write("", 2);
        scene.rotate();
    }
    scene.write("", 1);
    scene.assert_all_sent_once(follower);
}

#[test]
fn a_truncated_file_is_new_even_if_it_has_grown_again_and_its_copy_is_finished() {
    let mut scene = Scene::new();
    scene.write("", 3);
    let mut follower = scene.start();
    scene.follow(&mut follower, 0);
    fs::write(scene.path(""), scene.jobs(9)).unwrap();
    scene.follow(&mut follower, 0);
    scene.write("", 2);
    fs::copy(scene.path(""), scene.path(".1")).unwrap();
    fs::write(scene.path(""), scene.jobs(1)).unwrap();
    scene.assert_all_sent_once(follower);
}

#[test]
fn a_checkpoint_holds_open_events_and_finds_its_file_rotated_and_packed() {
    let mut scene = Scene::new();
    scene.write("", 100);
    let mut follower = scene.start();
    scene.follow(&mut follower, 0);
    follower.save_checkpoint().unwrap();
    let acknowledged = scene.sent.len();
    assert!((1..300).contains(&acknowledged));
    scene.write("", 100);
    scene.follow(&mut follower, 0);
    assert!(scene.try_start().err().unwrap().to_string().contains("another `ship --follow`"));
    drop(follower);
    scene.sent.truncate(acknowledged);

    for _ in 0..2 {
        scene.rotate();
        scene.write("", 2);
    }
    fs::write(scene.path(".2.gz"), gzip(fs::read(scene.path(".2")).unwrap())).unwrap();
    fs::remove_file(scene.path(".2")).unwrap();
    let follower = scene.start();
    scene.assert_all_sent_once(follower);
}

#[test]
fn a_checkpoint_of_version_1_is_read_and_a_newer_or_corrupt_one_is_refused() {
    let mut scene = Scene::new();
    scene.write("", 1);
    let mut follower = scene.start();
    scene.follow(&mut follower, 20);
    scene.write("", 1);
    scene.follow(&mut follower, 0);
    follower.save_checkpoint().unwrap();
    drop(follower);

    let fixture =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/ship-checkpoint-v1.json");
    let fixture = fs::read_to_string(fixture).unwrap();
    let newer = fixture.replace("\"version\":1", "\"version\":2");
    for (content, words) in [(&newer[..], "format version 2"), (&fixture[..200], "is corrupt")] {
        fs::write(scene.checkpoint_file(), content).unwrap();
        assert!(scene.try_start().err().unwrap().to_string().contains(words));
    }
    fs::write(scene.checkpoint_file(), fixture).unwrap();
    scene.write("", 1);
    let follower = scene.start();
    scene.assert_all_sent_once(follower);
}
