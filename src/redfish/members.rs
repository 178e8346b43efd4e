//! Takes the members of a collection out of its body while that arrives. A full log is several MiB of
//! JSON, of which only a few entries are kept.

use std::io::{self, Write};

/// Is handed the JSON of each member.
pub(super) type MemberReader<'a> = &'a (dyn Fn(Vec<u8>) + Sync);

/// The most that is kept of a body.
pub(super) const MAX_BODY: usize = 4 << 20;
const KEY: &[u8] = b"\"members\":";

/// Collects a body. With a reader, it leaves the list `Members` empty, and hands its objects over.
pub(super) struct Body<'a> {
    reader: Option<MemberReader<'a>>,
    kept: Vec<u8>,
    /// The member that is arriving, while the list is open.
    member: Option<Vec<u8>>,
    /// How many objects and lists are open.
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
}

impl<'a> Body<'a> {
    pub fn new(reader: Option<MemberReader<'a>>) -> Self {
        Self {
            reader,
            kept: Vec::new(),
            member: None,
            depth: 0,
            is_in_string: false,
            is_escaped: false,
        }
    }

    /// How many bytes it holds.
    pub fn size(&self) -> usize {
        self.kept.len() + self.member.as_ref().map_or(0, Vec::len)
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.kept
    }

    fn push(&mut self, byte: u8, reader: MemberReader) {
        let depth_before = self.depth;
        match byte {
            _ if self.is_escaped => self.is_escaped = false,
            b'\\' => self.is_escaped = self.is_in_string,
            b'"' => self.is_in_string = !self.is_in_string,
            _ if self.is_in_string => {}
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        match (&mut self.member, depth_before, self.depth) {
            (None, 1, 2) if byte == b'[' && ends_with_key(&self.kept) => {
                self.member = Some(Vec::new());
                self.kept.push(byte);
            }
            (None, ..) | (_, _, 1) => {
                self.member = None;
                self.kept.push(byte);
            }
            // This is what stands between two members.
            (Some(_), 2, 2) => {}
            (Some(member), _, depth) => {
                member.push(byte);
                if depth == 2 {
                    reader(std::mem::take(member));
                }
            }
        }
    }
}

fn ends_with_key(json: &[u8]) -> bool {
    let backwards = json.iter().rev().filter(|byte| **byte > b' ');
    let backwards = backwards.map(u8::to_ascii_lowercase).take(KEY.len());
    backwards.eq(KEY.iter().rev().copied())
}

impl Write for Body<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self.reader {
            _ if self.size() > MAX_BODY => {}
            Some(reader) => bytes.iter().for_each(|byte| self.push(*byte, reader)),
            None => self.kept.extend_from_slice(bytes),
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    proptest! {
        #![proptest_config(crate::redfish::seeded())]

        #[test]
        fn every_member_is_handed_over_and_the_rest_is_kept(
            texts in prop::collection::vec(r#"[\]\[{}"\\,:a ]{0,8}"#, 0..5),
            is_pretty: bool,
        ) {
            let member = |text| json!({"Message": text, "Members": [{"Id": text}]});
            let members = Vec::from_iter(texts.iter().map(member));
            let mut document = json!({"A": texts, "Members": members, "Oem": {"Members": [{}]}});
            let text = if is_pretty { format!("{document:#}") } else { document.to_string() };

            let handed = Mutex::new(Vec::<Value>::new());
            let reader = |json: Vec<u8>| handed.lock().push(serde_json::from_slice(&json).unwrap());
            let mut body = Body::new(Some(&reader));
            body.write_all(text.as_bytes()).unwrap();

            document["Members"] = json!([]);
            prop_assert_eq!(serde_json::from_slice::<Value>(&body.into_bytes()).unwrap(), document);
            prop_assert_eq!(handed.into_inner(), members);
        }
    }
}
