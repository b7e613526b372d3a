//! Logins and sessions, which programs such as sshd and sudo report themselves.

use provstream_proto::{IdentityOp, IdentityScope};

use super::Mapper;
use crate::logs::audit::call;
use crate::logs::audit::record::Fields;
use crate::logs::encode::Kind;
use crate::logs::tally::Skip;

const ACCOUNT: Kind = Kind("Account", IdentityScope::Persistent);

impl<'a> Mapper<'a> {
    pub(super) fn login(&mut self, kind: &[u8], body: &'a [u8]) -> Result<(), Skip> {
        let left_out = || Skip::left_out(String::from_utf8_lossy(kind).into_owned());
        if !matches!(kind, b"USER_LOGIN" | b"USER_LOGOUT" | b"USER_START" | b"USER_END") {
            return Err(left_out());
        }
        let field = |key| Fields::get(body, key);
        let cut_short = || Skip::unreadable("a login record lacks its pid or its result");
        let pid = field("pid").and_then(|pid| pid.decimal()).ok_or_else(cut_short)?;
        let result = field("res").and_then(|result| result.raw.first()).ok_or_else(cut_short)?;
        let succeeded = matches!(result, b's' | b'y' | b'1');
        let (event_type, begins) = match (kind, succeeded) {
            (b"USER_LOGIN", true) => ("Login", true),
            (b"USER_LOGIN", false) => ("LoginFailure", true),
            (b"USER_LOGOUT", true) => ("LoginEnd", false),
            (b"USER_START", true) => ("LoginSessionStart", true),
            (b"USER_END", true) => ("LoginSessionEnd", false),
            _ => return Err(left_out()),
        };
        let uid = field("id").and_then(|id| id.decimal::<u32>()).filter(|&uid| uid != u32::MAX);
        let name = field("acct").or_else(|| field("ID")).unwrap_or_default().text();
        let text = |key| field(key).map(|value| value.raw).filter(|raw| *raw != b"?");
        let mut actor = self.actor(pid, None, call::exe(body), body, begins);
        self.emit(&mut actor, 0, event_type, |fields| {
            fields.destination(ACCOUNT, IdentityOp::Unify, |account| {
                // Anyone can try any name, so one that failed gets no identity to keep.
                if !succeeded || name.is_empty() {
                    account.text("name", &name);
                } else {
                    account.required_text("name", &name, 0);
                }
                uid.into_iter().for_each(|uid| account.required_number("uid", uid, 1));
            });
            fields.text("address", text("addr").unwrap_or_default());
            fields.text("terminal", text("terminal").unwrap_or_default());
        });
        Ok(())
    }
}
