//! Metrics over TLS, for authorised scrapers only.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::deploy::chart::{only, render};
use crate::deploy::prometheus::Prometheus;
use crate::harness::api::path_of;
use crate::harness::json::text;
use crate::harness::process::scratch_dir;
use crate::harness::{Api, Cluster, Launcher, NAMESPACE, Setup, Tnr, http, wait_until, write_keys};

const VALUES: &str = "metrics.secure=true,metrics.certSecret=tls,serviceMonitor.enabled=true";
/// The name for which OpenShift issues the Service's certificate.
const SERVICE: &str = "two-node-remediation.two-node-remediation.svc";

fn serving_from(launcher: Launcher, folder: &Path) -> Tnr {
    let flag = format!("--metrics-cert-dir={}", folder.display());
    launcher.args(&[&flag]).start()
}

fn origin(tnr: &Tnr) -> String {
    format!("https://127.0.0.1:{}", tnr.metrics.number)
}

/// The HTTP status of a scrape, or 0 if there was no answer.
fn status(scraper: &Api) -> u16 {
    let reply = scraper.try_get("/metrics");
    reply.map_or_else(|error| error.code, |_| 200)
}

/// Waits for a status, since new tokens are reviewed at a limited rate, and within a deadline.
#[track_caller]
fn wait_for_status(scraper: &Api, expected: u16) {
    wait_until(&format!("status {expected}"), || {
        status(scraper) == expected
    });
}

/// The token that Kubernetes puts into the Secret that the ServiceMonitor names.
fn token_for(cluster: &Cluster, endpoint: &Value) -> String {
    let _token_controller = cluster.start_controller_manager();
    let credentials = &endpoint["authorization"]["credentials"];
    assert_eq!(credentials["key"], "token");
    let secret = text(&credentials["name"]);
    cluster.api.wait_for_token_in(NAMESPACE, secret)
}

#[test]
fn prometheus_scrapes_as_the_service_monitor_says_and_nobody_else_may() {
    let cluster = Cluster::pooled(&Setup::default());
    let objects = render(&[VALUES]);
    let is_for_scrapes = |object: &&Value| {
        let name = text(&object["metadata"]["name"]);
        name.contains("-metrics-") || name.ends_with("-scraper")
    };
    for object in objects.iter().filter(is_for_scrapes) {
        cluster.api.create(object);
    }
    let endpoint = &only(&objects, "ServiceMonitor")["spec"]["endpoints"][0];
    let token = token_for(&cluster, endpoint);
    // The controller's own account is valid, and has no right to the metrics.
    let other_token = cluster.service_account_token();

    let secret = scratch_dir();
    let authority = write_keys(secret.path(), &[SERVICE, "127.0.0.1"]);
    let tnr = serving_from(cluster.tnr(), secret.path());
    let tls = &endpoint["tlsConfig"];
    let job = |name: &str, token: &str| {
        json!({
            "job_name": name,
            "scheme": endpoint["scheme"],
            "authorization": {"credentials": token},
            "tls_config": {
                "server_name": tls["serverName"],
                "ca_file": secret.path().join(text(&tls["ca"]["secret"]["key"])),
            },
            "static_configs": [{"targets": [format!("127.0.0.1:{}", tnr.metrics.number)]}],
        })
    };
    let prometheus = Prometheus::with_jobs(&[job("allowed", &token), job("other", other_token)]);
    prometheus.wait_for(r#"tnr_build_info{job="allowed"} == 1"#);
    prometheus.wait_for(r#"up{job="other"} == 0"#);
    let leaked = prometheus.query(r#"last_over_time(tnr_build_info{job="other"}[1h])"#);
    assert!(leaked.is_empty());
    drop(prometheus);

    let scraper = Api::new(&origin(&tnr), &authority, &token);
    let other = scraper.with_token(other_token);
    wait_for_status(&other, 403);
    wait_for_status(&scraper.with_token("no-such-token"), 401);
    let anonymous = http::client(Some(&authority)).get(origin(&tnr) + "/metrics");
    assert_eq!(http::send(anonymous).unwrap_err().code, 401);
    let plain = http::get(&format!("http://127.0.0.1:{}/metrics", tnr.metrics.number));
    assert_eq!(plain.unwrap_err().code, 0);

    cluster.api_server.signal("STOP");
    assert_eq!((status(&scraper), status(&other)), (200, 503));
    cluster.api_server.signal("CONT");

    let is_scrapers = |it: &&Value| it["subjects"][0]["name"] == "two-node-remediation-scraper";
    let binding = objects.iter().find(is_scrapers).expect("a binding");
    cluster.api.delete(&path_of(binding));
    wait_for_status(&scraper, 403);
    let log = tnr.log();
    assert!(!log.contains(&token) && !log.contains(other_token));
}

#[test]
fn the_controller_runs_without_its_certificate_and_takes_each_new_one() {
    let cluster = Cluster::pooled(&Setup::default());
    let secret = scratch_dir();
    let key_file = secret.path().join("tls.key");
    let tnr = serving_from(cluster.tnr().admin(), secret.path());
    let issue = || write_keys(secret.path(), &["127.0.0.1"]);
    // A new client each time, because one that resumes its session is shown no certificate.
    let trusting = |authority: &str| Api::new(&origin(&tnr), authority, &cluster.api.token);
    assert!(tnr.log().contains("tls.crt: No such file"), "{}", tnr.log());

    let first = issue();
    wait_for_status(&trusting(&first), 200);
    let first_key = fs::read_to_string(&key_file).unwrap();
    let second = issue();
    wait_for_status(&trusting(&second), 200);
    assert_eq!(status(&trusting(&first)), 0);

    let key = fs::read_to_string(&key_file).unwrap();
    fs::write(&key_file, key.replace('\n', "\r\n")).unwrap();
    wait_for_status(&trusting(&second), 200);
    for (contents, cause) in [
        (first_key, "no usable pair"),
        (key.replace('\n', " "), "tls.key is not unencrypted PEM"),
    ] {
        fs::write(&key_file, contents).unwrap();
        let scraper = trusting(&second);
        assert_eq!((status(&scraper), status(&scraper)), (0, 0));
        assert_eq!(tnr.log().matches(cause).count(), 1, "{}", tnr.log());
    }
    assert!(!tnr.log().contains(key.lines().nth(1).unwrap()));
}

#[test]
fn without_the_right_to_review_tokens_it_serves_nobody_and_says_so() {
    let cluster = Cluster::pooled(&Setup::default());
    let secret = scratch_dir();
    let authority = write_keys(secret.path(), &["127.0.0.1"]);
    let tnr = serving_from(cluster.tnr(), secret.path());
    let admin = Api::new(&origin(&tnr), &authority, &cluster.api.token);
    wait_until("the missing right to be named", || {
        assert_eq!(status(&admin), 503);
        tnr.log().contains("tokenreviews")
    });
}
