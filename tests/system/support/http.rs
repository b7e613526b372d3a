//! Calls an endpoint as curl would.

use serde_json::Value;
use ureq::Agent;
use ureq::http::Request;

use super::{PATIENCE, wait_for};

pub struct Endpoint(pub String);

impl Endpoint {
    /// The status and the body. `line` is a method and a path, as in `GET healthz`.
    pub fn call(&self, line: &str, headers: &[(&str, &str)], body: &str) -> (u16, String) {
        let (method, path) = line.split_once(' ').unwrap();
        let request = Request::builder().method(method).uri(format!("{}{path}", self.0));
        let request =
            headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
        let config = Agent::config_builder().http_status_as_error(false).proxy(None);
        let agent = config.timeout_global(Some(PATIENCE)).build().new_agent();
        let mut answer = agent.run(request.body(body).unwrap()).unwrap();
        (answer.status().as_u16(), answer.body_mut().read_to_string().unwrap())
    }

    #[track_caller]
    pub fn text(&self, line: &str) -> String {
        let (status, body) = self.call(line, &[], "");
        assert_eq!(status, 200, "{line}: {body}");
        body
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.text(line)).unwrap()
    }

    /// The first answer that `holds`.
    #[track_caller]
    pub fn once(&self, line: &str, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        wait_for(what, || Some(self.json(line)).filter(&holds))
    }
}
