//! Reads files whose size is not under our control.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// The limit on credentials, certificates and the state of `tnr rescue`.
const MAX_BYTES: u64 = 1 << 20;

/// Reads a file, and ignores everything after its first mebibyte.
pub fn read_bounded(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}
