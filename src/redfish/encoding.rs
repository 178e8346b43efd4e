//! Unpacks a body that a BMC compressed without being asked to.

use std::io::{self, Read};

use flate2::read::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// Unpacks gzip or deflate, and stops one byte after `limit`. `encoding` is the `Content-Encoding`.
/// That header can be missing or wrong, so a body that does not unpack is returned as it is.
pub(super) fn unpack(body: Vec<u8>, encoding: &str, limit: usize) -> Vec<u8> {
    let packed = body.as_slice();
    let unpacked = if packed.starts_with(&GZIP_MAGIC) {
        read(MultiGzDecoder::new(packed), limit)
    } else if encoding.eq_ignore_ascii_case("deflate") {
        // Servers differ on whether deflate has zlib's header.
        read(ZlibDecoder::new(packed), limit).or_else(|_| read(DeflateDecoder::new(packed), limit))
    } else {
        return body;
    };
    unpacked.unwrap_or(body)
}

fn read(decoder: impl Read, limit: usize) -> io::Result<Vec<u8>> {
    let mut unpacked = Vec::new();
    decoder.take(limit as u64 + 1).read_to_end(&mut unpacked)?;
    Ok(unpacked)
}
