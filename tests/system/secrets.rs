//! Protected values, and that no secret is ever shown.

use std::fs;

use secrecy::ExposeSecret;

use crate::support::{Role, Run, Site, Stack, assert_contains};

fn password(site: &Site, role: Role) -> String {
    site.kafka(role).password.unwrap().expose_secret().to_owned()
}

fn protect(site: &Site, role: Role, secret: &str) -> String {
    let mut protect = site.command(role, &["secret", "protect"]);
    protect.start_with_input(format!("{secret}\n").as_bytes()).wait().success().trim().to_owned()
}

#[test]
fn a_protected_password_logs_in_here_and_nowhere_else() {
    let site = Stack::shared().site();
    let clear = password(&site, Role::Agent);
    site.set(Role::Agent, "kafka.password", protect(&site, Role::Agent, &clear));
    assert!(!fs::read_to_string(site.config_file(Role::Agent)).unwrap().contains(&clear));
    let report = site.command(Role::Agent, &["doctor"]).succeed();
    assert_contains(&report, "none is in the clear");
    assert_contains(&report, "logged in as agent");

    let elsewhere = tempfile::tempdir().unwrap();
    let there = |args| {
        let mut command = site.command(Role::Agent, args);
        command.env("HOME", elsewhere.path());
        command
    };
    there(&["doctor"]).finish().failure(2, "protected on another machine");
    let anew = there(&["secret", "protect"]).start_with_input(clear.as_bytes()).wait().success();
    site.set(Role::Agent, "kafka.password", anew.trim());
    there(&["doctor"]).succeed();
}

#[test]
fn the_first_version_of_key_and_value_still_opens() {
    let fixtures = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/secret-v1");
    // Git does not keep a file's mode.
    let mut key = tempfile::NamedTempFile::new().unwrap();
    std::io::copy(&mut fs::File::open(format!("{fixtures}/key")).unwrap(), &mut key).unwrap();
    let value = fs::read_to_string(format!("{fixtures}/value")).unwrap();
    let clear = provstream::secret::reveal(&value, key.path()).unwrap();
    assert_eq!(clear.expose_secret(), "only for this test");
}
