//! Asks the hosts' etcd members directly, through their HTTP gateway.

use std::time::Duration;

use serde_json::{Value, json};

use super::host::RigHost;
use crate::harness::json::items;
use crate::harness::{http, wait_until};

/// Returns the reply, or null if there is none.
fn call(host: &RigHost, path: &str, body: &Value) -> Value {
    let request = http::client(None)
        .post(format!("http://{}:2379/v3/{path}", host.ip))
        .timeout(Duration::from_secs(3))
        .body(body.to_string());
    serde_json::from_str(&http::send(request).unwrap_or_default()).unwrap_or_default()
}

/// How many voters this host's member lists.
pub fn voters(host: &RigHost) -> usize {
    let list = call(host, "cluster/member/list", &json!({}));
    let members = items(&list["members"]).iter();
    members.filter(|it| it["isLearner"] != true).count()
}

/// Moves the leadership. A leader that leaves costs an election, which would make it a matter of
/// chance whether a write fails.
pub fn make_leader(host: &RigHost, peer: &RigHost) {
    wait_until("etcd's leader to move", || {
        let status = call(host, "maintenance/status", &json!({}));
        let id = &status["header"]["member_id"];
        if id.is_string() && status["leader"] == *id {
            return true;
        }
        call(
            peer,
            "maintenance/transfer-leadership",
            &json!({"targetID": id}),
        );
        false
    });
}
