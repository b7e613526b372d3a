use super::audit_log::{AT_FDCWD, Log, path};
use super::{plain, property, resolve};

const WHO: (u32, u32) = (500, 1);

impl Log {
    /// A call whose PATH records are a folder, and then these names, inodes and roles.
    fn on(&mut self, number: u32, a0: &str, items: &[(&str, u64, &str)]) -> &mut Self {
        let items = [&[("/home/w", 2, "PARENT")], items].concat();
        let items =
            (0..).zip(items).map(|(item, (name, inode, role))| path(item, name, inode, role));
        let items = Vec::from_iter(items);
        self.ok(WHO, number, [a0, "1", AT_FDCWD], &Vec::from_iter(items.iter().map(String::as_str)))
    }
}

fn files(log: &Log) -> Vec<String> {
    resolve(log.text()).only("File").iter().map(|line| line.replace(" 500", "")).collect()
}

#[test]
fn an_open_says_what_it_is_for() {
    let mut log = Log::new();
    for flags in ["80000", "241", "2", "200000"] {
        log.open(WHO, "/a", 7, flags);
    }
    log.ok(
        WHO,
        437,
        [AT_FDCWD, "1", "7ffc"],
        &["OPENAT2 oflag=0101 mode=0", &path(0, "/a", 7, "NORMAL")],
    );
    let opens = resolve(log.text()).events.split_off(1);
    let opens =
        opens.iter().map(|it| format!("{} {}", it.event_type, plain(it.properties.get("access"))));
    let expected = [
        "FileRead read",
        "FileWrite write",
        "FileOpen read_write",
        "FileOpen none",
        "FileWrite write",
    ];
    assert_eq!(Vec::from_iter(opens), expected);
}

#[test]
fn a_rename_keeps_the_file_and_ends_the_one_it_replaces() {
    let mut log = Log::new();
    log.open(WHO, "/a", 7, "0").open(WHO, "/b", 8, "0");
    log.on(264, AT_FDCWD, &[("/a", 7, "DELETE"), ("/b", 8, "DELETE"), ("/b", 7, "CREATE")]);
    log.open(WHO, "/c", 8, "0");
    log.on(
        316,
        AT_FDCWD,
        &[("/b", 7, "DELETE"), ("/c", 8, "DELETE"), ("/c", 7, "CREATE"), ("/b", 8, "CREATE")],
    );
    let expected = [
        "FileDelete /b#2",
        "FileRename /b#1",
        "FileRead /c#3",
        "FileRename /c#1",
        "FileRename /b#3",
    ];
    assert_eq!(files(&log)[2..], expected);
    assert_eq!(plain(resolve(log.text()).last().properties.get("old_path")), "/c");
}

#[test]
fn a_freed_inode_is_another_file_but_a_link_keeps_it() {
    let mut log = Log::new();
    log.on(85, "1", &[("/a", 7, "CREATE")]).on(85, "1", &[("/b", 7, "CREATE")]);
    log.on(86, "1", &[("/b", 7, "NORMAL"), ("/c", 7, "CREATE")]).on(
        87,
        "1",
        &[("/b", 7, "DELETE")],
    );
    log.open(WHO, "/c", 7, "0").on(87, "1", &[("/c", 7, "DELETE")]).open(WHO, "/c", 7, "0");
    let expected = [
        "FileCreate /a#1",
        "FileCreate /b#2",
        "FileCreate /c#2",
        "FileDelete /b#2",
        "FileRead /c#2",
        "FileDelete /c#2",
        "FileRead /c#3",
    ];
    assert_eq!(files(&log), expected);
}

#[test]
fn a_relative_name_is_joined_only_with_the_working_folder() {
    let mut log = Log::new();
    for (folder, name) in [(AT_FDCWD, "./x//y/"), ("ffffffffffffff9c", "../x/../y"), ("4", "x/y")] {
        log.on(263, folder, &[(name, 7, "DELETE")]);
    }
    assert_eq!(
        files(&log),
        ["FileDelete /home/w/x/y#1", "FileDelete /home/x/../y#2", "FileDelete x/y#3"]
    );
}

#[test]
fn a_symbolic_link_that_was_followed_is_not_the_file() {
    let link = |item| path(item, "/ln", 6, "NORMAL").replace("0100644", "0120777");
    let mut log = Log::new();
    log.ok(WHO, 59, ["1"; 3], &[&path(0, "/ln", 7, "NORMAL"), &link(1)]);
    log.ok(WHO, 2, ["1", "0", "0"], &[&link(0), &path(1, "/ln", 7, "NORMAL")]);
    let other_link = link(1).replace("inode=6", "inode=5");
    log.ok(WHO, 59, ["1"; 3], &[&link(0), &other_link, &path(2, "/ln", 7, "NORMAL")]);
    let story = resolve(log.text()).story();
    assert_eq!(story[1..], ["ImageLoad 500 /ln#1", "FileRead 500 /ln#1", "ImageLoad 500 /ln#1"]);
}

#[test]
fn a_symbolic_link_can_replace_a_file_of_its_name_in_another_folder() {
    let link = |item, role| path(item, "x", 6, role).replace("0100644", "0120777");
    let mut log = Log::new();
    log.open(WHO, "/b/x", 7, "0");
    let items = [link(2, "DELETE"), path(3, "x", 7, "DELETE"), link(4, "CREATE")];
    log.ok(WHO, 264, ["3", "1", "4"], &items.each_ref().map(String::as_str));
    assert_eq!(files(&log), ["FileRead /b/x#1", "FileDelete x#1", "FileRename x#2"]);
}

#[test]
fn names_that_are_not_utf8_stay_apart() {
    let mut log = Log::new();
    log.open(WHO, "2F6120FF", 7, "0").open(WHO, "2F6120FE", 8, "0").open(WHO, "2FC3A9", 9, "0");
    assert_eq!(files(&log), [r"FileRead /a \xff#1", r"FileRead /a \xfe#2", "FileRead /é#3"]);
}

#[test]
fn a_child_writes_what_its_shell_has_just_opened() {
    let mut log = Log::new();
    log.open(WHO, "/own", 6, "80241").open(WHO, "/out", 7, "241").fork(WHO, 501).fork(WHO, 502);
    assert_eq!(
        resolve(log.text()).only("FileWrite")[1..],
        ["FileWrite 500 /out#2", "FileWrite 501 #2"]
    );
}

#[test]
fn addresses_of_each_family_are_decoded() {
    let mut log = Log::new();
    let server = "SOCKADDR saddr=02001F90C00002010000000000000000";
    log.call(WHO, "42 success=no exit=-115 a0=3 a1=1 a2=10 a3=0", &[server]);
    log.socket_call(WHO, 49, "0A0001BB0000000020010DB800000000000000000000000100000000");
    log.socket_call(WHO, 288, "0A00D4310000000000000000000000000000FFFFC000020700000000");
    log.socket_call(WHO, 42, "01002F72756E2F7300FF7F00AB").socket_call(WHO, 42, "0100006275730000");
    log.socket_call(WHO, 42, "100000000000000000000000").socket_call(WHO, 42, "02001F");
    log.ok(WHO, 41, ["2", "80802", "0"], &[]).ok(WHO, 42, ["3", "1", "10"], &[server]);
    let resolved = resolve(log.text());
    let expected = [
        "TcpConnect 500 192.0.2.1:8080#1",
        "TcpBind 500 2001:db8::1:443#2",
        "TcpAccept 500 192.0.2.7:54321#3",
        "UnixConnect 500 /run/s#4",
        "UnixConnect 500 @bus#5",
        "UdpConnect 500 192.0.2.1:8080#1",
    ];
    assert_eq!(resolved.story()[1..], expected);
    assert_eq!((resolved.left_out("netlink"), resolved.tally.unreadable), (1, 1));
    assert_eq!(property(&resolved.events[4].destination, "family"), "unix");
}
