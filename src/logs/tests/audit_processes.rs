use super::audit_log::{Log, path};
use super::{property, resolve};

const SHELL: (u32, u32) = (500, 1);
const CHILD: (u32, u32) = (501, 500);

/// Who read the file each time.
fn readers(log: &Log) -> Vec<String> {
    let reader = |line: &String| line.split(' ').nth(1).unwrap().to_owned();
    resolve(log.text()).only("FileRead").iter().map(reader).collect()
}

#[test]
fn a_process_is_one_identity_from_fork_to_exit() {
    let mut log = Log::new();
    log.fork(SHELL, 501).exec(CHILD).exec(CHILD).exit(CHILD).fork(SHELL, 501).read(CHILD);
    let expected = [
        "ProcessStart 1 500",
        "ProcessStart 500 501",
        "ImageLoad 501 /bin/sh#1",
        "ImageLoad 501 /bin/sh#1",
        "ProcessStop 501",
        "ProcessStart 500 501'",
        "FileRead 501' /f#2",
    ];
    assert_eq!(resolve(log.text()).story(), expected);
}

#[test]
fn a_child_may_run_and_exit_before_its_fork_is_logged() {
    // The second distance is more than is looked ahead.
    for distance in [0, 400] {
        let mut log = Log::new();
        log.read(SHELL).wait(10).exec(CHILD).exit(CHILD);
        (0..distance).for_each(|_| _ = log.read((400, 1)));
        log.wait(-30 - 10 * distance).fork(SHELL, 501);
        let story = resolve(log.text()).story();
        let of_child = Vec::from_iter(story.iter().filter(|line| line.contains("501")));
        assert_eq!(
            of_child,
            ["ProcessStart 500 501", "ImageLoad 501 /bin/sh#2", "ProcessStop 501"]
        );
    }
}

#[test]
fn an_early_child_is_not_taken_for_a_holder_that_died_in_silence() {
    let mut log = Log::new();
    log.fork(SHELL, 501)
        .read(CHILD)
        .wait(100)
        .read(CHILD)
        .wait(-30)
        .fork(SHELL, 501)
        .wait(50)
        .read(CHILD);
    assert_eq!(readers(&log), ["501", "501'", "501'"]);
}

#[test]
fn threads_and_a_containers_numbers_make_no_process() {
    let mut log = Log::new();
    log.read((7, 2))
        .read(SHELL)
        .clone_with(SHELL, 56, "3d0f00", 502)
        .clone_with(SHELL, 435, "7ffc", 503);
    log.fork(SHELL, 7).fork(SHELL, 8).exec((504, 500)).read((7, 2));
    log.clone_with(SHELL, 435, "7ffc", 505).exec((505, 500));
    let starts = ["2 7", "1 500", "500 504", "500 505"].map(|it| format!("ProcessStart {it}"));
    assert_eq!(resolve(log.text()).only("ProcessStart"), starts);
    assert_eq!(readers(&log), ["7", "500", "7"]);
}

#[test]
fn an_orphan_keeps_its_identity_and_its_first_parent() {
    let mut log = Log::new();
    log.fork((400, 1), 500).fork((500, 400), 501).fork((500, 400), 502).exit((500, 400));
    log.exec((501, 1)).read((501, 1)).exec((502, 400)).read((502, 400));
    let starts = ["1 400", "400 500", "500 501", "500 502"].map(|it| format!("ProcessStart {it}"));
    assert_eq!(resolve(log.text()).only("ProcessStart"), starts);
    assert_eq!(readers(&log), ["501", "502"]);
}

#[test]
fn with_exec_alone_a_pid_is_reused_after_a_lap_a_long_silence_or_under_another_parent() {
    let mut log = Log::new();
    log.exec(CHILD).exec(CHILD).read(CHILD);
    for pid in [9000, 20_000, 32_000, 310] {
        log.exec((pid, 500));
    }
    log.exec(CHILD).read(CHILD).exec(CHILD).read(CHILD);
    log.wait(3_600_000).read(CHILD).wait(3_600_000).exec(CHILD).read(CHILD);
    log.exec((501, 77)).read((501, 77));
    assert_eq!(readers(&log), ["501", "501'", "501'", "501'", "501''", "501'''"]);
}

#[test]
fn a_new_holder_does_not_inherit_the_old_ones_children() {
    let mut log = Log::new();
    log.exec((500, 400)).exec(CHILD).exec((500, 450)).exec(CHILD);
    let starts =
        ["400 500", "500 501", "450 500'", "500' 501'"].map(|it| format!("ProcessStart {it}"));
    assert_eq!(resolve(log.text()).only("ProcessStart"), starts);
}

#[test]
fn a_call_that_blocked_for_minutes_belongs_to_its_process_even_after_the_exit() {
    let mut log = Log::new();
    log.fork(SHELL, 501).wait(600_000).read(SHELL).wait(-590_000).read(CHILD).wait(590_000);
    log.exit(CHILD).wait(-500_000).read(CHILD).wait(500_000).exit(CHILD);
    assert_eq!(readers(&log), ["500", "501", "501"]);
    let resolved = resolve(log.text());
    assert_eq!(resolved.story().last().unwrap(), "ProcessStop 501");
    assert_eq!(resolved.left_out("repeated ends"), 1);
}

#[test]
fn only_sigkill_and_a_crash_end_a_process() {
    let mut log = Log::new();
    log.fork(SHELL, 501).read(CHILD).ok(SHELL, 62, ["1f5", "f", "0"], &[]).read(CHILD);
    log.ok(SHELL, 62, ["7", "9", "0"], &["OBJ_PID opid=501 oauid=0"]).wait(1000).read(CHILD);
    log.event(&["ANOM_ABEND auid=0 uid=0 pid=501 comm=\"sh\" exe=\"/bin/sh\" sig=11 res=1"]);
    log.wait(1000).read(CHILD);
    assert_eq!(readers(&log), ["501", "501", "501'", "501''"]);
    assert_eq!(
        resolve(log.text()).only("ProcessStop"),
        ["ProcessStop 500 501", "ProcessStop 501'"]
    );
}

#[test]
fn a_failed_call_starts_and_opens_nothing() {
    let mut log = Log::new();
    let missing = "PATH item=0 name=\"/nope\" nametype=UNKNOWN";
    for number in [59, 56, 257, 87, 316, 42, 62] {
        log.call(CHILD, &format!("{number} success=no exit=-2 a0=1 a1=9 a2=0 a3=0"), &[missing]);
    }
    let resolved = resolve(log.text());
    assert_eq!((resolved.events.len(), resolved.left_out("failed execve")), (0, 1));
    assert!(
        resolved.tally.verdict().unwrap_err().to_string().contains("no event in it can be mapped")
    );
}

#[test]
fn a_script_is_loaded_with_its_interpreter_and_long_arguments_are_joined() {
    let mut log = Log::new();
    let items = [(0, "./run", 5), (1, "/bin/sh", 1), (2, "/lib64/ld-linux-x86-64.so.2", 2)];
    let [script, shell, loader] =
        items.map(|(item, name, inode)| path(item, name, inode, "NORMAL"));
    let first = "EXECVE argc=4 a0=\"/bin/sh\" a1=\"./run\" a2_len=12 a2[0]=612062";
    log.ok(
        CHILD,
        59,
        ["1"; 3],
        &[first, "EXECVE  a2[1]=2063FF a3=\"CAFE\"", &script, &shell, &loader],
    );
    let resolved = resolve(log.text());
    assert_eq!(resolved.only("Image"), ["ImageLoad 501 /home/w/run#1", "ImageLoad 501 /bin/sh#2"]);
    assert_eq!(
        property(&resolved.events[1].source, "command_line"),
        r"/bin/sh ./run a b c\xff CAFE"
    );
}

#[test]
fn logins_name_their_account() {
    let mut log = Log::new();
    let tail = "exe=\"/usr/sbin/sshd\" hostname=? addr=192.0.2.7 terminal=ssh";
    let record = |kind, who, result| {
        format!("{kind} pid=900 uid=0 ses=1 msg='op=login {who} {tail} res={result}'")
    };
    log.event(&[&record("USER_LOGIN", "acct=28756E6B29", "failed")]);
    log.event(&[&record("USER_START", "acct=\"ops\"", "success")]);
    log.event(&[&(record("USER_LOGIN", "id=1000", "success") + "\x1dUID=\"root\" ID=\"ops\"")]);
    log.event(&[&record("USER_LOGOUT", "id=1000", "success")]);
    let expected = [
        "LoginFailure 900 (unk)#1",
        "LoginSessionStart 900 ops#2",
        "Login 900 ops#2",
        "LoginEnd 900 #2",
    ];
    assert_eq!(resolve(log.text()).story(), expected);
}
