//! The one rule for whether two UUIDs name the same machine, whether a BMC or a kubelet gave them.

/// The result of comparing a system's UUID with a Node's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IdentityMatch {
    Match,
    Mismatch,
    /// One UUID is missing or a placeholder, or is of a form in which a difference proves nothing.
    CannotTell,
}

type Uuid = [u8; 16];

/// What firmware reports when the maker set nothing, apart from one byte repeated.
const PLACEHOLDERS: [u128; 2] = [
    0x03000200_0400_0500_0006_000700080009,
    0x12345678_1234_5678_90ab_cddeefaabbcc,
];

/// Compares a system's UUID with a Node's `systemUUID`, in every byte order that firmware uses.
pub fn identity(bmc_uuid: Option<&str>, node_uuid: Option<&str>) -> IdentityMatch {
    let (bmc, node) = (bmc_uuid.unwrap_or_default(), node_uuid.unwrap_or_default());
    // Without SMBIOS the kubelet reports the machine ID, which has no dashes.
    let machine_id = !node.contains('-');
    // Ten zero bytes and a MAC address may be the BMC's identity rather than the host's.
    let mac_only = parse(bmc).is_some_and(|bmc| bmc[..10] == [0; 10]);
    match compare(bmc, node) {
        IdentityMatch::Mismatch if machine_id || mac_only => IdentityMatch::CannotTell,
        result => result,
    }
}

/// The same for two UUIDs from one kind of source, such as two readings of a BMC or of a Node.
pub fn compare(one: &str, other: &str) -> IdentityMatch {
    let (Some(one), Some(other)) = (parse(one), parse(other)) else {
        return IdentityMatch::CannotTell;
    };
    if byte_orders(one).contains(&other) {
        IdentityMatch::Match
    } else {
        IdentityMatch::Mismatch
    }
}

/// Parses a UUID. `None` if it is malformed or a placeholder.
fn parse(text: &str) -> Option<Uuid> {
    let uuid = bytes_of(text)?;
    let known = |order| PLACEHOLDERS.contains(&u128::from_be_bytes(order));
    let placeholder = uuid == [uuid[0]; 16] || byte_orders(uuid).into_iter().any(known);
    (!placeholder).then_some(uuid)
}

/// The bytes of a text that is 32 hexadecimal digits with the usual separators.
pub fn bytes_of(text: &str) -> Option<Uuid> {
    let text = text.replace(['-', ':', '{', '}', ' '], "").to_lowercase();
    let digits = text.trim().trim_start_matches("urn");
    hex::FromHex::from_hex(digits.trim_start_matches("uuid")).ok()
}

/// The four ways in which firmware may report one UUID: some swaps the bytes of the first three
/// fields, and some reverses all 16.
fn byte_orders(uuid: Uuid) -> [Uuid; 4] {
    let swap_fields = |mut uuid: Uuid| {
        for field in [0..4, 4..6, 6..8] {
            uuid[field].reverse();
        }
        uuid
    };
    let mut reversed = uuid;
    reversed.reverse();
    [uuid, swap_fields(uuid), reversed, swap_fields(reversed)]
}

#[cfg(test)]
mod tests {
    use super::IdentityMatch::*;
    use super::*;

    const NODE: &str = "e7b45c00-8909-11eb-8000-7cc255106afe";

    #[test]
    fn a_bmc_is_compared_in_any_case_and_byte_order() {
        for (bmc, expected) in [
            ("E7B45C00-8909-11EB-8000-7CC255106AFE", Match),
            ("005CB4E7-0989-EB11-8000-7CC255106AFE", Match),
            ("FE6A1055-C27C-0080-EB11-0989005CB4E7", Match),
            (" {e7b45c00890911eb80007cc255106afe} ", Match),
            ("e7b45c00-8909-11eb-8000-7cc255106aff", Mismatch),
            ("00000000-0000-0000-0000-7CC25550A8FF", CannotTell),
            ("URN:UUID:e7b45c00-8909-11eb-8000-7cc255106aff", Mismatch),
            ("N/A", CannotTell),
        ] {
            assert_eq!(identity(Some(bmc), Some(NODE)), expected, "{bmc}");
        }
    }

    #[test]
    fn a_placeholder_proves_nothing_even_when_equal() {
        for uuid in [
            Some("00000000-0000-0000-0000-000000000000"),
            Some("FFFFFFFF-FFFF-FFFF-FFFF-FFFFFFFFFFFF"),
            Some("03000200-0400-0500-0006-000700080009"),
            Some("00020003-0004-0005-0006-000700080009"),
            Some(""),
            None,
        ] {
            for (bmc, node) in [(uuid, uuid), (uuid, Some(NODE)), (Some(NODE), uuid)] {
                assert_eq!(identity(bmc, node), CannotTell, "{bmc:?} {node:?}");
            }
        }
    }

    #[test]
    fn a_weak_identifier_can_match_but_not_differ() {
        let mac_only = Some("00000000-0000-0000-0000-7cc25550a8ff");
        assert_eq!(identity(mac_only, mac_only), Match);
        let machine_id = Some("5f0c1d7e9a3b4c2d8e6f0a1b2c3d4e5f");
        assert_eq!(identity(Some(NODE), machine_id), CannotTell);
    }
}
