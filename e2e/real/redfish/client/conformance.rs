//! Documents recorded from real BMCs, served as they are.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::*;

fn recordings() -> PathBuf {
    let shared = std::env::var_os("TNR_SHARED").expect("set TNR_SHARED to the shared folder");
    Path::new(&shared).join("redfish")
}

fn serve(bmc: &Bmc, directory: &Path, path: &str) {
    for entry in fs::read_dir(directory).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        if name == "index.json" {
            let document = Reply::raw(200, fs::read(entry.path()).unwrap());
            bmc.inject(answer(path, document.clone()));
            bmc.inject(answer(&format!("{path}/"), document));
        } else {
            serve(bmc, &entry.path(), &format!("{path}/{name}"));
        }
    }
}

async fn check_system(bmc: &Bmc, expected: &Value) {
    let path = expected["path"].as_str().unwrap();
    let mut client = client_at(bmc, path);
    let system = client.discover(None).await;
    let Some(target) = expected["reset_target"].as_str() else {
        assert_fails(system, "offers no ComputerSystem.Reset");
        return;
    };
    let system = system.unwrap();
    assert_eq!(system.path, path);
    assert_eq!(system.uuid.as_deref(), expected["uuid"].as_str(), "{path}");
    assert_eq!(
        system.reading.power.to_string(),
        expected["power_state"],
        "{path}"
    );
    let listed = ["inline_values", "action_info_values"].map(|key| expected[key].as_array());
    let listed = listed.into_iter().flatten().next();
    let graceful = listed.is_none_or(|values| values.contains(&json!("GracefulShutdown")));
    assert_eq!(system.reading.offers_graceful, graceful, "{path}");
    if let Some(link) = expected["action_info"].as_str() {
        assert_eq!(bmc.requests().last().unwrap().path, link);
    }

    bmc.inject(answer(target, Reply::empty(204)));
    client.reset(&system, ON, None).await.unwrap();
    assert_eq!(bmc.requests().last().unwrap().path, target);
}

#[tokio::test]
#[ignore = "needs TNR_SHARED"]
async fn conformance_every_recorded_model_gives_the_expected_system() {
    let expected = fs::read(recordings().join("expected.json")).unwrap();
    let models: BTreeMap<String, Value> = serde_json::from_slice(&expected).unwrap();
    assert!(!models.is_empty());
    for (model, expected) in models {
        let bmc = Bmc::start().await;
        let root = recordings().join(&model).join("redfish");
        serve(&bmc, &root, "/redfish");
        let systems = expected["systems"].as_array().unwrap();
        for system in systems {
            check_system(&bmc, system).await;
        }

        // One recording has no collection to search.
        if !root.join("v1/Systems/index.json").exists() {
            continue;
        }
        let found = client_at(&bmc, "").discover(None).await;
        match expected["expected_system"].as_str() {
            Some(path) => assert_eq!(found.unwrap().path, path, "{model}"),
            None => {
                for system in systems {
                    assert_fails(found.clone(), system["path"].as_str().unwrap());
                }
            }
        }
    }
}

#[tokio::test]
#[ignore = "needs TNR_SHARED"]
async fn conformance_recorded_answers_are_judged_by_status_and_give_their_id() {
    let bmc = Bmc::start().await;
    let (mut client, system) = connected(&bmc).await;
    for (status, file, cause) in [
        (200, "huawei-2288h-v5/responses/reset-success.json", None),
        (
            401,
            "huawei-2288h-v5/responses/401.json",
            Some("HTTP 401 (iBMC.1.0.AuthorizationFailed)"),
        ),
        (
            415,
            "_errors/idrac-extendedinfo-object.json",
            Some("HTTP 415 (Base.1.5.GeneralError)"),
        ),
    ] {
        let body = fs::read(recordings().join(file)).unwrap();
        bmc.inject(answer(TARGET, Reply::raw(status, body)).times(1));
        let result = client.reset(&system, ON, None).await;
        match cause {
            Some(cause) => drop(assert_fails(result, cause)),
            None => result.unwrap(),
        }
    }
}
