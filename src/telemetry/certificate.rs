//! The certificate with which the metrics are served.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::anyhow;
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_rustls::TlsAcceptor;

use super::problem::ProblemLog;

/// Accepts TLS with `tls.crt` and `tls.key` in that directory. Missing or bad files are only
/// logged, because metrics must never keep the controller from running.
pub(super) fn acceptor(directory: PathBuf) -> Result<TlsAcceptor, rustls::Error> {
    let provider = Arc::new(default_provider());
    let files = CertificateFiles {
        directory,
        provider: provider.clone(),
        problems: ProblemLog::new("cannot serve the metrics until --metrics-cert-dir is usable"),
    };
    // Read the files now, so that a problem is logged at startup rather than at the first scrape.
    files.current();
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(files));
    Ok(Arc::new(config).into())
}

/// Reads the files for each handshake, so that a late or renewed certificate needs no restart.
#[derive(Debug)]
struct CertificateFiles {
    directory: PathBuf,
    provider: Arc<CryptoProvider>,
    problems: ProblemLog,
}

impl CertificateFiles {
    fn current(&self) -> Option<CertifiedKey> {
        self.problems.note(self.read())
    }

    fn read(&self) -> anyhow::Result<CertifiedKey> {
        let chain_file = self.directory.join("tls.crt");
        let key_file = self.directory.join("tls.key");
        let chain = CertificateDer::pem_file_iter(&chain_file).and_then(Iterator::collect);
        let chain: Vec<_> = chain.map_err(|error| explain(&chain_file, error))?;
        if chain.is_empty() {
            return Err(explain(&chain_file, pem::Error::NoItemsFound));
        }
        let key = PrivateKeyDer::from_pem_file(&key_file);
        let key = key.map_err(|error| explain(&key_file, error))?;
        CertifiedKey::from_der(chain, key, &self.provider)
            .map_err(|error| anyhow!("tls.crt and tls.key are no usable pair: {error}"))
    }
}

impl ResolvesServerCert for CertificateFiles {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.current().map(Arc::new)
    }
}

/// Describes an unusable file without the parser's own message, which can quote the key.
fn explain(file: &Path, error: pem::Error) -> anyhow::Error {
    let file = file.display();
    match error {
        pem::Error::Io(cause) => anyhow!("cannot read {file}: {cause}"),
        _ => anyhow!("{file} is not unencrypted PEM; it must start with the bytes -----BEGIN"),
    }
}
