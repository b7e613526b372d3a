use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use super::*;

fn revealed(protected: &str, key_file: &Path) -> Result<String, Fault> {
    reveal(protected, key_file).map(|secret| secret.expose_secret().to_owned())
}

#[test]
fn only_the_key_that_protected_a_value_opens_it() {
    let folder = tempfile::tempdir().unwrap();
    let [here, there] = ["here/key", "there/key"].map(|name| folder.path().join(name));
    let protected = protect(&"pä:ss ".into(), &here).unwrap();
    assert_ne!(protected, protect(&"pä:ss ".into(), &here).unwrap());
    assert_eq!(revealed(&protected, &here).unwrap(), "pä:ss ");
    assert_eq!(fs::metadata(&here).unwrap().permissions().mode() & 0o777, 0o600);

    assert!(matches!(revealed(&protected, &there), Err(Fault::NoKey(_))));
    protect(&"other".into(), &there).unwrap();
    assert!(matches!(revealed(&protected, &there), Err(Fault::OtherKey(_))));

    fs::set_permissions(&here, Permissions::from_mode(0o640)).unwrap();
    assert!(matches!(revealed(&protected, &here), Err(Fault::ExposedKey(_))));
}

#[test]
fn every_alteration_is_called_one() {
    let folder = tempfile::tempdir().unwrap();
    let key = folder.path().join("key");
    let protected = protect(&"sesame".into(), &key).unwrap();
    for at in MARK.len()..protected.len() {
        let other = if &protected[at..=at] == "0" { "1" } else { "0" };
        let changed = [&protected[..at], other, &protected[at + 1..]].concat();
        for altered in [&changed, &protected[..at]] {
            let fault = revealed(altered, &key).unwrap_err().to_string();
            assert!(fault.contains("altered"), "{altered}: {fault}");
        }
    }
}

#[test]
fn a_damaged_key_is_not_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let key = folder.path().join("key");
    for text in [String::new(), format!("provstream-key-2:{}", "00".repeat(32))] {
        fs::write(&key, &text).unwrap();
        assert!(matches!(protect(&"sesame".into(), &key), Err(Fault::DamagedKey(_))));
        assert_eq!(fs::read_to_string(&key).unwrap(), text);
    }
}

#[test]
fn a_password_is_its_first_line_however_it_was_saved() {
    let read = |bytes: &[u8]| read_password(bytes).map(|secret| secret.expose_secret().to_owned());
    for saved in [&b"a b"[..], b"a b\r\nmore", b"\xef\xbb\xbfa b\n", b"\xff\xfea\0 \0b\0\r\0\n\0"] {
        assert_eq!(read(saved).unwrap(), "a b");
    }
    for refused in [&b""[..], b"\n", b"protected:key1:x", &[b'x'; 5000]] {
        assert!(read(refused).is_err());
    }
}
