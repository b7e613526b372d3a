use super::audit_log::Log;
use super::resolve;

const DAEMON: (u32, u32) = (500, 0);
const SYSTEM_BOOT: &str = "SYSTEM_BOOT pid=3 uid=0 msg=' comm=\"systemd\" res=success'";

/// Which boot each event is in, from 1.
fn boots(log: &Log) -> Vec<usize> {
    let ids = Vec::from_iter(resolve(log.text()).events.iter().map(|event| event.boot_id));
    assert!(ids.is_sorted());
    let mut distinct = ids.clone();
    distinct.dedup();
    ids.iter().map(|id| distinct.binary_search(id).unwrap() + 1).collect()
}

#[test]
fn a_boot_starts_where_the_serial_does_and_only_once() {
    let mut log = Log::new();
    log.read(DAEMON).wait(30_000).at_serial(9177).event(&["DAEMON_START op=start res=success"]);
    log.wait(-7000).at_serial(2).event(&["AVC apparmor=\"STATUS\" pid=1"]).wait(8000).read(DAEMON);
    log.event(&[SYSTEM_BOOT]).read(DAEMON);
    assert_eq!(boots(&log), [1, 2, 2]);
    assert_eq!(
        resolve(log.text()).story(),
        ["FileRead 500 /f#1", "FileRead 500' /f#1", "FileRead 500' /f#1"]
    );
}

#[test]
fn gaps_reversals_wraps_old_times_and_a_restarted_auditd_are_no_boot() {
    let mut log = Log::new();
    log.at_serial(u32::MAX - 9000)
        .read(DAEMON)
        .at_serial(u32::MAX - 1)
        .read(DAEMON)
        .read(DAEMON)
        .read(DAEMON);
    log.at_serial(3).read(DAEMON).wait(10_000).at_serial(2).read(DAEMON);
    log.at_serial(4).wait(-900_000).read(DAEMON).wait(960_000);
    log.at_serial(1).event(&["DAEMON_START op=start res=success"]).at_serial(9000).read(DAEMON);
    log.wait(-50_000).at_serial(20).read(DAEMON).wait(50_000).at_serial(9001).read(DAEMON);
    assert_eq!(boots(&log), [1; 10]);
}

#[test]
fn boot_ids_grow_when_the_clock_is_set_back_or_the_restart_is_not_seen() {
    let mut log = Log::new();
    log.read(DAEMON).wait(-86_400_000).at_serial(5).event(&[SYSTEM_BOOT]).read(DAEMON);
    log.wait(60_000).at_serial(80).event(&[SYSTEM_BOOT]).read(DAEMON);
    assert_eq!(boots(&log), [1, 2, 3]);
}
