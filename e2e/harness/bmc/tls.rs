//! The certificate that a BMC presents.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::{Arc, LazyLock};

use aws_lc_rs::digest::{SHA256, digest};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose,
    PKCS_ECDSA_P256_SHA256,
};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ServerConfig, SupportedProtocolVersion};

static CA: LazyLock<CertifiedIssuer<'static, KeyPair>> = LazyLock::new(|| {
    let mut params = CertificateParams::default();
    let name = &mut params.distinguished_name;
    name.push(DnType::CommonName, "simulated BMC CA");
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    CertifiedIssuer::self_signed(params, new_key()).unwrap()
});

static LOOPBACK: LazyLock<Tls> = LazyLock::new(|| Tls::issue(Ipv4Addr::LOCALHOST.into()));

/// A BMC's TLS configuration, with the CA certificate and the fingerprint by which a client can
/// trust it.
#[derive(Clone)]
pub struct Tls {
    pub(super) config: Arc<ServerConfig>,
    pub(super) ca_pem: Arc<str>,
    pub(super) fingerprint: Arc<str>,
}

impl Tls {
    /// A certificate from the shared CA for `ip` and `localhost`.
    pub fn issued_for(ip: IpAddr) -> Self {
        if ip == Ipv4Addr::LOCALHOST {
            LOOPBACK.clone()
        } else {
            Self::issue(ip)
        }
    }

    /// Presents any certificate, and signs with `key` whether or not the two belong together.
    pub fn presenting(
        certificate: CertificateDer<'static>,
        key: PrivateKeyDer<'static>,
        ca_pem: &str,
        versions: &[&'static SupportedProtocolVersion],
    ) -> Self {
        let hash = digest(&SHA256, &certificate);
        let pairs: Vec<_> = hash.as_ref().iter().map(|b| format!("{b:02X}")).collect();
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let key = provider.key_provider.load_private_key(key).unwrap();
        let resolver = SingleCertAndKey::from(CertifiedKey::new(vec![certificate], key));
        let config = ServerConfig::builder_with_provider(provider)
            .with_protocol_versions(versions)
            .unwrap()
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(resolver));
        Self {
            config: Arc::new(config),
            ca_pem: ca_pem.into(),
            fingerprint: pairs.join(":").into(),
        }
    }

    fn issue(ip: IpAddr) -> Self {
        let mut params = CertificateParams::new([ip.to_string(), "localhost".into()]).unwrap();
        params.use_authority_key_identifier_extension = true;
        let key = new_key();
        let certificate = params.signed_by(&key, &CA).unwrap();
        Self::presenting(
            certificate.into(),
            PrivateKeyDer::Pkcs8(key.serialize_der().into()),
            &CA.pem(),
            rustls::ALL_VERSIONS,
        )
    }
}

/// A handshake with P-256 costs a fraction of one with the default, P-384.
fn new_key() -> KeyPair {
    KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).unwrap()
}
