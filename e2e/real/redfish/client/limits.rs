//! Credentials stay on their origin, and nothing that a BMC sends is unbounded.

use futures::future::join_all;
use serde_json::json;
use tnr::redfish::RequestOutcome;

use super::*;
use crate::harness::bmc::Options;

#[tokio::test]
async fn no_link_or_redirect_leads_to_another_origin() {
    let other = Bmc::start().await;
    let plain = Bmc::with(Options {
        plain_http: true,
        ..Options::default()
    })
    .await;
    for elsewhere in [
        other.origin(),
        plain.origin(),
        format!("//{}", other.socket()),
    ] {
        let link = json!({"@odata.id": format!("{elsewhere}{SYSTEM}")});
        let action = json!({"#ComputerSystem.Reset": {"target": format!("{elsewhere}{TARGET}")}});
        let moved = Reply::empty(307).header("location", format!("{elsewhere}{SYSTEM}"));
        for fault in [
            answer(SYSTEM, moved.clone()),
            answer("/redfish/v1/SessionService/Sessions", moved),
            patch(SYSTEM, json!({ "Actions": action })),
            patch("/redfish/v1/", json!({"Links": {"Sessions": link}})),
            patch("/redfish/v1/Systems", json!({ "Members": [link] })),
            patch(
                "/redfish/v1/Systems",
                json!({"Members@odata.nextLink": elsewhere}),
            ),
        ] {
            let bmc = Bmc::start().await;
            bmc.inject(fault);
            let mut client = client_at(&bmc, "");
            client.set_login(Some(LoginMethod::Session));
            assert_fails(client.discover(None).await, "no other origin");
        }
    }
    assert!(other.requests().is_empty() && plain.requests().is_empty());
}

#[tokio::test]
async fn https_never_becomes_http() {
    let bmc = Bmc::start().await;
    let (mut client, system) = connected(&bmc).await;
    let downgrade = format!("http://{}{TARGET}", bmc.socket());
    bmc.inject(answer(
        TARGET,
        Reply::empty(308).header("location", downgrade),
    ));
    let result = client.reset(&system, ON, None).await;
    let error = assert_fails(result, "no other origin");
    assert_eq!(error.outcome, RequestOutcome::NotSent);

    let plain = Bmc::with(Options {
        plain_http: true,
        ..Options::default()
    })
    .await;
    let address = format!("redfish://{}", plain.socket());
    let result = client_with(&plain, &[("address", &address)])
        .discover(None)
        .await;
    assert_fails(result, "does not speak TLS");
    assert!(plain.requests().is_empty());
    assert_eq!(connected(&plain).await.0.fingerprint().await.unwrap(), None);
}

#[tokio::test]
async fn redirects_pages_members_and_bodies_are_capped() {
    let systems = "/redfish/v1/Systems";
    let member = |id| json!({"@odata.id": format!("{systems}/{id}")});
    let many_members: Vec<_> = (0..5000).map(member).collect();
    for (fault, cause) in [
        (
            answer(SYSTEM, Reply::empty(301).header("location", SYSTEM)),
            "more than 5 times",
        ),
        (
            patch(systems, json!({"Members@odata.nextLink": systems})),
            "32 pages",
        ),
        (
            patch(systems, json!({ "Members": many_members })),
            "more than 64 systems",
        ),
        (
            patch(
                systems,
                json!({"Members": [{"@odata.id": "/a".repeat(5000)}]}),
            ),
            "a link that is not valid",
        ),
        (
            answer(SYSTEM, Reply::raw(200, vec![0xff; 2 << 20])),
            "more than 4 MiB",
        ),
        (
            answer(SYSTEM, Reply::raw(200, vec![b' '; 5 << 20])),
            "more than 4 MiB",
        ),
    ] {
        let bmc = Bmc::start().await;
        bmc.inject(fault);
        assert_fails(client_at(&bmc, "").discover(None).await, cause);
        assert!(bmc.requests().len() <= 33);
    }
}

#[tokio::test]
async fn a_long_retry_after_is_reported_and_capped() {
    let in_2001 = |seconds: u8| format!("Sun, 09 Sep 2001 01:46:{seconds:02} GMT");
    for (header, seconds) in [("30".into(), 30), ("86400".into(), 60), (in_2001(20), 20)] {
        let bmc = Bmc::start().await;
        let busy = Reply::empty(503).header("retry-after", header);
        bmc.inject(answer(SYSTEM, busy.header("date", in_2001(0))));
        let error = client_at(&bmc, SYSTEM).discover(None).await.unwrap_err();
        assert_eq!(error.retry_after, Some(Duration::from_secs(seconds)));
        assert_eq!(bmc.requests().len(), 1);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn clients_of_one_bmc_take_turns() {
    let bmc = Bmc::start().await;
    bmc.inject(Fault::new(
        When::Always,
        Effect::Slow(Duration::from_millis(30)),
    ));
    let spawn = |mut client: Client| tokio::spawn(async move { client.discover(None).await });
    for found in join_all((0..6).map(|_| spawn(client_at(&bmc, "")))).await {
        found.unwrap().unwrap();
    }
    assert_eq!(bmc.max_concurrent(), 1);
}

/// Runs a second copy of this test, because a process cannot safely change its own environment.
#[tokio::test]
async fn the_environment_gives_the_system_roots_but_no_proxy() {
    const ADDRESS: &str = "TNR_TEST_BMC";
    let bmc = Bmc::start().await;
    if let Ok(address) = std::env::var(ADDRESS) {
        let mut client = client_with(&bmc, &[("address", &address), ("ca.crt", "")]);
        client.discover(None).await.unwrap();
        return;
    }
    let proxy = Bmc::with(Options {
        plain_http: true,
        ..Options::default()
    })
    .await;
    let roots = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&roots, bmc.ca_pem()).unwrap();
    let copy = tokio::process::Command::new(std::env::current_exe().unwrap())
        .arg("the_environment_gives_the_system_roots_but_no_proxy")
        .env_clear()
        .envs(["HTTPS_PROXY", "https_proxy", "ALL_PROXY"].map(|name| (name, proxy.origin())))
        .env("SSL_CERT_FILE", roots.path())
        .env(ADDRESS, bmc.address())
        .output();
    let output = copy.await.unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_eq!((bmc.requests().len(), proxy.requests().len()), (1, 0));
}
