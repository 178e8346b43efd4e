//! The documents that a BMC serves beside those of power control: its log, its tasks and its accounts. A
//! BMC starts with none. A test equips it with a plain set, or loads a recording.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::{Bmc, USERNAME};

use crate::harness::time;

pub const ROOT: &str = "/redfish/v1";
pub const MANAGER: &str = "/redfish/v1/Managers/1";
pub const LOG: &str = "/redfish/v1/Managers/1/LogServices/SEL/Entries";
pub const TASKS: &str = "/redfish/v1/TaskService/Tasks";
pub const ACCOUNT: &str = "/redfish/v1/AccountService/Accounts/2";
pub const CHASSIS: &str = "/redfish/v1/Chassis/1";

/// The documents by their paths, which have no final slash, and how collections are served.
#[derive(Default)]
pub(super) struct Documents {
    by_path: BTreeMap<String, Value>,
    page_size: Option<usize>,
    expands: bool,
}

impl Documents {
    pub fn get(&self, path_and_query: &str) -> Option<Value> {
        let (path, query) = path_and_query
            .split_once('?')
            .unwrap_or((path_and_query, ""));
        let path = path.trim_end_matches('/');
        let mut document = self.by_path.get(path)?.clone();
        let Some(Value::Array(mut members)) = document.get_mut("Members").map(Value::take) else {
            return Some(document);
        };
        document["Members@odata.count"] = members.len().into();
        let expands = self.expands && query.contains("$expand");
        if let Some(page_size) = self.page_size {
            let skip = query
                .split('&')
                .find_map(|it| it.strip_prefix("$skip=")?.parse().ok());
            let (start, end) = (skip.unwrap_or(0), skip.unwrap_or(0) + page_size);
            if end < members.len() {
                let expand = if expands { "&$expand=.($levels=1)" } else { "" };
                document["Members@odata.nextLink"] = format!("{path}?$skip={end}{expand}").into();
            }
            members = members.into_iter().skip(start).take(page_size).collect();
        }
        for member in members.iter_mut().filter(|_| expands) {
            let target = member["@odata.id"].as_str().unwrap_or_default();
            *member = self.by_path.get(target).unwrap_or(member).clone();
        }
        document["Members"] = members.into();
        Some(document)
    }
}

pub fn link(path: &str) -> Value {
    json!({"@odata.id": path})
}

pub fn collection(paths: &[&str]) -> Value {
    json!({"Members": Vec::from_iter(paths.iter().map(|it| link(it)))})
}

impl Bmc {
    /// Gives it standard documents for a healthy host: an empty log, no task, and an operator's account.
    pub fn equip(&self) {
        let at = |path: &str| format!("{ROOT}/{path}");
        let (services, sel) = (
            at("Managers/1/LogServices"),
            at("Managers/1/LogServices/SEL"),
        );
        let root = json!({"Tasks": link(&at("TaskService")), "AccountService": link(&at("AccountService"))});
        self.serve(ROOT, root);
        self.serve(
            &self.host().path(),
            json!({
                "Model": "Simulated 100", "SerialNumber": "SIM0001", "Status": {"Health": "OK"},
                "BootProgress": {"LastState": "OSRunning"},
                "Links": {"ManagedBy": [link(MANAGER)], "Chassis": [link(CHASSIS)]},
            }),
        );
        self.serve(MANAGER, json!({"LogServices": link(&services)}));
        self.serve(&services, collection(&[&sel]));
        self.serve(&sel, json!({"Entries": link(LOG)}));
        self.serve(LOG, collection(&[]));
        self.serve(&at("TaskService"), json!({"Tasks": link(TASKS)}));
        self.serve(TASKS, collection(&[]));
        self.serve(CHASSIS, json!({"Power": link(&format!("{CHASSIS}/Power"))}));

        let (accounts, other) = (
            at("AccountService/Accounts"),
            at("AccountService/Accounts/1"),
        );
        self.serve(&at("AccountService"), json!({"Accounts": link(&accounts)}));
        self.serve(&accounts, collection(&[&other, ACCOUNT]));
        self.serve(
            &other,
            json!({"UserName": "other", "RoleId": "Administrator"}),
        );
        self.set_role("Operator", &["Login", "ConfigureComponents"]);
    }

    /// Says which role the usual account has. The BMC does not enforce it.
    pub fn set_role(&self, name: &str, privileges: &[&str]) {
        let role = format!("{ROOT}/AccountService/Roles/{name}");
        self.serve(&role, json!({"AssignedPrivileges": privileges}));
        let account = json!({"UserName": USERNAME, "RoleId": name, "Links": {"Role": link(&role)}});
        self.serve(ACCOUNT, account);
    }

    /// Adds an entry with today's date to the end of the log that [`Self::equip`] has made.
    pub fn write_log(&self, severity: &str, message: &str) {
        self.edit(LOG, |log| {
            let entries = log["Members"].as_array_mut().unwrap();
            let (id, created) = ((entries.len() + 1).to_string(), time::now());
            entries.push(
                json!({"Id": id, "Created": created, "Severity": severity, "Message": message}),
            );
        });
    }

    /// Makes this the only task that [`Self::equip`]'s task service lists.
    pub fn set_task(&self, name: &str, state: &str) {
        let path = format!("{TASKS}/1");
        self.serve(&path, json!({"Name": name, "TaskState": state}));
        self.serve(TASKS, collection(&[&path]));
    }

    /// Serves a document. At the path of the root or of a host, it adds to what the BMC serves there.
    pub fn serve(&self, path: &str, document: Value) {
        let documents = &mut self.shared.state().documents;
        let path = path.trim_end_matches('/').into();
        documents.by_path.insert(path, document);
    }

    pub fn edit<T>(&self, path: &str, edit: impl FnOnce(&mut Value) -> T) -> T {
        let documents = &mut self.shared.state().documents;
        edit(documents.by_path.entry(path.into()).or_default())
    }

    /// Serves each `index.json` below a recording's folder. Its system, with this ID, becomes the first host.
    pub fn load_recording(&self, folder: &Path, system_id: &str) {
        let mut rename = |text: &str| {
            let own = self.host().id();
            let renamed =
                text.replace(&format!("/Systems/{system_id}"), &format!("/Systems/{own}"));
            renamed.replace(&format!("/Chassis/{system_id}"), &format!("/Chassis/{own}"))
        };
        self.load_folder(folder, "", &mut rename);
    }

    fn load_folder(&self, folder: &Path, path: &str, rename: &mut dyn FnMut(&str) -> String) {
        for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
            let name = entry.file_name().into_string().unwrap();
            if entry.path().is_dir() {
                self.load_folder(&entry.path(), &format!("{path}/{name}"), rename);
            } else if name == "index.json" {
                let text = rename(&fs::read_to_string(entry.path()).unwrap());
                self.serve(
                    &rename(path),
                    serde_json::from_str(&text).unwrap_or_default(),
                );
            }
        }
    }

    /// Serves collections in pages of this size, with `$skip`.
    pub fn set_page_size(&self, members: usize) {
        self.shared.state().documents.page_size = Some(members);
    }

    /// Obeys `$expand`, which it otherwise ignores.
    pub fn support_expand(&self) {
        self.shared.state().documents.expands = true;
    }
}
