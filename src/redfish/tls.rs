//! Verifies a BMC's certificate, and says why one is rejected.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use parking_lot::Mutex;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{Resumption, verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::aws_lc_rs::{default_provider, kx_group};
use rustls::crypto::{CryptoProvider, verify_tls13_signature_with_raw_key};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, OtherError, RootCertStore,
    SignatureScheme,
};

use super::error::RejectedCertificate;
use super::fingerprint::Fingerprint;
use super::source::{HOST_SETTING, HOW_TO_ADD_AUTHORITY};
use crate::clock::{self, Instant};

static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| {
    Arc::new(CryptoProvider {
        // A post-quantum key share makes the hello larger than some old servers can read.
        kx_groups: vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1],
        ..default_provider()
    })
});

/// Which certificates are accepted from a BMC.
#[derive(Clone, Debug)]
pub(super) enum Trust {
    SystemRoots(SystemRoots),
    /// Those signed by, or equal to, a certificate in `ca.crt`.
    Authorities(Arc<[CertificateDer<'static>]>),
    Pin(Fingerprint),
    AcceptAll,
    /// Ends every handshake, to learn the fingerprint that the rejection carries.
    RejectAll,
}

impl Trust {
    /// Trusts the certificates in a PEM bundle.
    pub fn from_pem(pem: &str) -> Result<Self, &'static str> {
        // Pasting into YAML often leaves the lines indented.
        let lines: Vec<_> = pem.lines().map(str::trim).collect();
        let certificates: Vec<_> = CertificateDer::pem_slice_iter(lines.join("\n").as_bytes())
            .collect::<Result<_, _>>()
            .unwrap_or_default();
        if roots_of(certificates.iter().cloned()).is_empty() {
            return Err(
                "has no readable certificate; save it as PEM (-----BEGIN CERTIFICATE-----)",
            );
        }
        Ok(Self::Authorities(certificates.into()))
    }

    /// A TLS configuration that verifies the server with this policy.
    pub fn client_config(&self) -> Result<ClientConfig, Error> {
        let mut config = ClientConfig::builder_with_provider(PROVIDER.clone())
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(self.clone()))
            .with_no_client_auth();
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        // Every connection verifies the certificate, and none depends on the BMC's session cache.
        config.resumption = Resumption::disabled();
        Ok(config)
    }

    /// Runs `check` on the certificate's public key, unless verification is off.
    fn check_signature(
        &self,
        leaf: &CertificateDer<'_>,
        check: impl FnOnce(&SubjectPublicKeyInfoDer<'_>) -> Result<HandshakeSignatureValid, Error>,
    ) -> Result<HandshakeSignatureValid, Error> {
        if matches!(self, Self::AcceptAll) {
            return Ok(HandshakeSignatureValid::assertion());
        }
        // The trust anchor parser is the only one that reads X.509 v1.
        let anchor = webpki::anchor_from_trusted_cert(leaf);
        let anchor = anchor.map_err(|_| CertificateError::BadEncoding)?;
        check(&webpki::spki_for_anchor(&anchor))
    }
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let chains_to = |roots: &RootCertStore| {
            let leaf = ParsedCertificate::try_from(leaf)?;
            let all = PROVIDER.signature_verification_algorithms.all;
            verify_server_cert_signed_by_trust_anchor(&leaf, roots, intermediates, now, all)?;
            verify_server_name(&leaf, name)
        };
        let shown = Fingerprint::of(leaf);
        let result = match self {
            Self::AcceptAll => Ok(()),
            Self::Pin(pin) if *pin == shown => Ok(()),
            Self::Pin(_) | Self::RejectAll => Err("does not match `fingerprint`".into()),
            // The BMC's own certificate in `ca.crt` is as good as a pin.
            Self::Authorities(listed) if listed.contains(leaf) => Ok(()),
            Self::Authorities(listed) => {
                chains_to(&roots_of(listed.iter().cloned())).map_err(flaw_of)
            }
            Self::SystemRoots(roots) => roots.verify(chains_to).map_err(flaw_of),
        };
        if let Err(flaw) = result {
            let rejected = Arc::new(RejectedCertificate { flaw, shown });
            return Err(CertificateError::Other(OtherError(rejected)).into());
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.check_signature(leaf, |key| {
            let key = webpki::RawPublicKeyEntity::try_from(key);
            let key = key.map_err(|_| CertificateError::BadEncoding)?;
            let schemes = PROVIDER.signature_verification_algorithms.mapping.iter();
            let mut algorithms = schemes
                .filter(|(scheme, _)| *scheme == signed.scheme)
                .flat_map(|(_, algorithms)| *algorithms);
            let signature = signed.signature();
            if algorithms.any(|with| key.verify_signature(*with, message, signature).is_ok()) {
                Ok(HandshakeSignatureValid::assertion())
            } else {
                Err(CertificateError::BadSignature.into())
            }
        })
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &PROVIDER.signature_verification_algorithms;
        self.check_signature(leaf, |key| {
            verify_tls13_signature_with_raw_key(message, key, signed, algorithms)
        })
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        PROVIDER
            .signature_verification_algorithms
            .supported_schemes()
    }
}

fn roots_of<'a>(certificates: impl IntoIterator<Item = CertificateDer<'a>>) -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    roots
}

/// Says why a certificate does not chain to an authority. Completes "shows a certificate that ...".
fn flaw_of(error: Error) -> String {
    use CertificateError::*;
    match error {
        Error::InvalidCertificate(UnknownIssuer | BadSignature) => format!(
            "no trusted authority has signed; if your own authority signed it, \
             {HOW_TO_ADD_AUTHORITY}"
        ),
        Error::InvalidCertificate(Expired | ExpiredContext { .. }) => {
            "has expired; renew it, unless this host's clock is ahead".into()
        }
        Error::InvalidCertificate(NotValidYet | NotValidYetContext { .. }) => {
            "is not valid yet; check this host's clock, which may be behind".into()
        }
        Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. }) => {
            format!("does not name the host in {HOST_SETTING}")
        }
        _ => {
            "cannot be verified through an authority, as is usual for a factory certificate".into()
        }
    }
}

/// How long one reading of the files is used, however many BMCs are contacted.
const READ_SPACING: Duration = Duration::from_secs(1);

static KNOWN: Mutex<KnownRoots> = Mutex::new(KnownRoots::EMPTY);

/// Trust in the system's authorities, with those of `SSL_CERT_FILE` and `SSL_CERT_DIR`. Its clones share their setting.
#[derive(Clone, Debug, Default)]
pub(super) struct SystemRoots {
    trusts_removed: Arc<AtomicBool>,
}

impl SystemRoots {
    /// From now on, also trusts the authorities that were in the files earlier.
    pub fn trust_removed(&self) {
        self.trusts_removed.store(true, Ordering::Relaxed);
    }

    /// Runs `check` on the authorities. A mounted bundle can change while the process runs, so the
    /// files are read again.
    pub fn verify(&self, check: impl Fn(&RootCertStore) -> Result<(), Error>) -> Result<(), Error> {
        let mut known = KNOWN.lock();
        if self.trusts_removed.load(Ordering::Relaxed) && check(&known.ever).is_ok() {
            return Ok(());
        }
        let age = known.read_at.map(clock::since);
        if age.is_none_or(|age| age >= READ_SPACING) {
            known.read();
        }
        check(&known.current)
    }
}

struct KnownRoots {
    /// What the files held at the latest reading.
    current: RootCertStore,
    /// What they have held at any reading.
    ever: RootCertStore,
    read_at: Option<Instant>,
}

impl KnownRoots {
    const EMPTY: Self = Self {
        current: RootCertStore { roots: Vec::new() },
        ever: RootCertStore { roots: Vec::new() },
        read_at: None,
    };

    fn read(&mut self) {
        self.current = RootCertStore::empty();
        let found = rustls_native_certs::load_native_certs().certs;
        self.current.add_parsable_certificates(found);
        for root in &self.current.roots {
            if !self.ever.roots.contains(root) {
                self.ever.roots.push(root.clone());
            }
        }
        self.read_at = Some(clock::instant());
    }
}
