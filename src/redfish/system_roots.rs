//! The authorities that the system trusts, with those of `SSL_CERT_FILE` and `SSL_CERT_DIR`.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustls::{Error, RootCertStore};

/// The least time between two readings of the files, however many BMCs are untrusted.
const READ_SPACING: Duration = Duration::from_secs(2);

static KNOWN: Mutex<KnownRoots> = Mutex::new(KnownRoots {
    store: RootCertStore { roots: Vec::new() },
    read_at: None,
});

/// Every authority that the files have held when they were read. None is ever dropped, because a
/// bundle that is being replaced must not stop an owed power-on.
struct KnownRoots {
    store: RootCertStore,
    read_at: Option<Instant>,
}

/// Runs `check` on the known authorities. If it fails, the files are read for more, since a mounted
/// bundle can be filled or extended after the process has started.
pub(super) fn verify(check: impl Fn(&RootCertStore) -> Result<(), Error>) -> Result<(), Error> {
    let mut known = KNOWN.lock();
    let result = check(&known.store);
    if result.is_ok() || known.read_at.is_some_and(|at| at.elapsed() < READ_SPACING) {
        return result;
    }
    let mut found = RootCertStore::empty();
    found.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    found.roots.retain(|root| !known.store.roots.contains(root));
    known.store.roots.extend(found.roots);
    known.read_at = Some(Instant::now());
    check(&known.store)
}
