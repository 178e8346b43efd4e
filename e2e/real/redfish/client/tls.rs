//! Factory certificates work with a pin, and nothing is sent to a BMC that fails the check.

use std::process::Stdio;

use rcgen::{BasicConstraints, CertificateParams, IsCa, Issuer, KeyPair, date_time_ymd};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use super::*;
use crate::harness::bmc::{Options, Tls};

/// A certificate and a key, in PEM.
type Pair = (String, String);

const DISABLED: (&str, &str) = ("certificateVerification", "Disabled");
const NO_CA: (&str, &str) = ("ca.crt", "");

fn make_certificate(
    change: impl FnOnce(&mut CertificateParams),
    by: Option<&Issuer<KeyPair>>,
) -> Pair {
    let mut params = CertificateParams::new(["127.0.0.1".into()]).unwrap();
    change(&mut params);
    let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P384_SHA384).unwrap();
    let certificate = match by {
        Some(issuer) => params.signed_by(&key, issuer),
        None => params.self_signed(&key),
    };
    (certificate.unwrap().pem(), key.serialize_pem())
}

fn flag_as_ca(params: &mut CertificateParams) {
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
}

fn expire(params: &mut CertificateParams) {
    params.not_after = date_time_ymd(1979, 1, 1);
}

fn drop_names(params: &mut CertificateParams) {
    params.subject_alt_names.clear();
}

/// One BMC for each TLS version, since each checks signatures in its own way.
async fn presenting((certificate, key): &Pair, ca_pem: &str) -> Vec<Bmc> {
    let mut bmcs = Vec::new();
    for version in rustls::ALL_VERSIONS {
        let certificate = CertificateDer::from_pem_slice(certificate.as_bytes()).unwrap();
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).unwrap();
        let tls = Some(Tls::presenting(certificate, key, ca_pem, &[version]));
        bmcs.push(
            Bmc::with(Options {
                tls,
                ..Options::default()
            })
            .await,
        );
    }
    bmcs
}

async fn assert_refused(bmc: &Bmc, changes: &[(&str, &str)], cause: &str) {
    let before = bmc.requests().len();
    assert_fails(client_with(bmc, changes).discover(None).await, cause);
    assert_eq!(bmc.requests().len(), before);
}

fn openssl(directory: &TempDir, arguments: &str) -> Command {
    let mut command = Command::new("openssl");
    command
        .args(arguments.split(' '))
        .current_dir(directory)
        .kill_on_drop(true);
    command
}

/// Writes `key` and an X.509 v1 `crt`, which rcgen cannot make.
async fn version_1(bits: u32) -> TempDir {
    let directory = TempDir::new().unwrap();
    let run = async |arguments: &str| {
        let output = openssl(&directory, arguments).output().await;
        output
            .expect("openssl is missing: apt-get install openssl")
            .status
            .success()
    };
    let request = format!("req -new -newkey rsa:{bits} -nodes -subj /CN=IPMI -keyout key");
    // Only OpenSSL 3.2 and later know this option, and only they need it.
    if !run(&format!("{request} -x509v1 -out crt")).await {
        assert!(run(&format!("{request} -out csr")).await);
        assert!(run("x509 -req -in csr -signkey key -out crt").await);
    }
    directory
}

fn read_pair(directory: &TempDir) -> Pair {
    let read = |name| std::fs::read_to_string(directory.path().join(name)).unwrap();
    (read("crt"), read("key"))
}

#[tokio::test]
async fn factory_certificates_need_a_pin_and_work_with_one() {
    let old = read_pair(&version_1(2048).await);
    let der = CertificateDer::from_pem_slice(old.0.as_bytes()).unwrap();
    let parsed = webpki::EndEntityCert::try_from(&der).err();
    assert_eq!(parsed, Some(webpki::Error::UnsupportedCertVersion));

    let changes: [fn(&mut CertificateParams); 4] = [|_| (), flag_as_ca, expire, drop_names];
    for pair in changes
        .map(|change| make_certificate(change, None))
        .iter()
        .chain([&old])
    {
        for bmc in presenting(pair, "").await {
            assert_refused(&bmc, &[], bmc.fingerprint()).await;
            let shown = client_with(&bmc, &[]).fingerprint().await.unwrap().unwrap();
            for trust in [
                ("fingerprint", shown.as_str()),
                ("ca.crt", &pair.0),
                DISABLED,
            ] {
                client_with(&bmc, &[trust]).discover(None).await.unwrap();
            }
        }
    }
}

#[tokio::test]
async fn an_authority_vouches_only_for_the_right_name_and_dates() {
    let mut params = CertificateParams::default();
    flag_as_ca(&mut params);
    let ca = rcgen::CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
    let other_ca = make_certificate(flag_as_ca, None).0;
    let pasted_bundle = format!("# ours\n{other_ca}{}", ca.pem()).replace('\n', "\r\n  ");

    for bmc in presenting(&make_certificate(|_| (), Some(&ca)), &pasted_bundle).await {
        connected(&bmc).await;
        assert_refused(&bmc, &[NO_CA], "no trusted authority").await;
        assert_refused(
            &bmc,
            &[("ca.crt", &other_ca), DISABLED],
            "set `fingerprint`",
        )
        .await;
    }
    for (pair, cause) in [
        (make_certificate(expire, Some(&ca)), "has expired"),
        (
            make_certificate(drop_names, Some(&ca)),
            "does not name the host",
        ),
    ] {
        for bmc in presenting(&pair, &ca.pem()).await {
            assert_refused(&bmc, &[], cause).await;
        }
    }
}

#[tokio::test]
async fn a_wrong_pin_sends_no_credentials_whatever_else_is_trusted() {
    let bmc = Bmc::start().await;
    let wrong = ("fingerprint", &*"ab".repeat(32));
    for changes in [&[wrong][..], &[wrong, NO_CA, DISABLED]] {
        assert_refused(&bmc, changes, "does not match `fingerprint`").await;
    }
}

#[tokio::test]
async fn the_right_certificate_with_the_wrong_key_sends_no_credentials() {
    let old = version_1(2048).await;
    let other_old = version_1(2048).await;
    for (certificate, other) in [
        (
            make_certificate(|_| (), None),
            make_certificate(|_| (), None),
        ),
        (read_pair(&old), read_pair(&other_old)),
    ] {
        for bmc in presenting(&(certificate.0.clone(), other.1), "").await {
            for trust in [
                ("fingerprint", bmc.fingerprint()),
                ("ca.crt", &certificate.0),
            ] {
                assert_refused(&bmc, &[trust], "did not prove that it holds").await;
            }
        }
    }
}

/// An OpenSSL server, for what rustls cannot serve, and its address.
async fn s_server(directory: &TempDir, options: &str) -> (Child, String) {
    let arguments = format!("s_server -www -accept 127.0.0.1:0 -cert crt -key key {options}");
    let mut command = openssl(directory, &arguments);
    let mut server = command
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(server.stdout.as_mut().unwrap()).lines();
    loop {
        let line = lines.next_line().await.unwrap().expect("s_server ended");
        if let Some(socket) = line.strip_prefix("ACCEPT ") {
            return (server, format!("https://{socket}"));
        }
    }
}

#[tokio::test]
async fn outdated_ciphers_and_keys_are_named() {
    let bmc = Bmc::start().await;
    let directory = version_1(2048).await;
    for options in [
        "-tls1_2 -cipher AES256-GCM-SHA384",
        "-tls1_2 -cipher ECDHE-RSA-AES128-SHA256",
        "-tls1_1 -cipher ALL:@SECLEVEL=0",
    ] {
        let (_server, address) = s_server(&directory, options).await;
        let client = client_with(&bmc, &[("address", &address), NO_CA, DISABLED]);
        assert_fails(client.ping().await, "no TLS version or cipher");
    }

    let weak = version_1(1024).await;
    let (_server, address) = s_server(&weak, "-tls1_2 -cipher ALL:@SECLEVEL=0").await;
    let unchecked = client_with(&bmc, &[("address", &address), NO_CA, DISABLED]);
    unchecked.ping().await.unwrap();
    let pin = unchecked.fingerprint().await.unwrap().unwrap();
    let pinned = client_with(&bmc, &[("address", &address), ("fingerprint", &pin)]);
    assert_fails(pinned.ping().await, "weaker than RSA 2048");
}
