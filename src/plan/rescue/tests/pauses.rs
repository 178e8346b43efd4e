//! Which pauses hold a host's rescue, and for how long.

use super::*;
use crate::api::{LedgerRef, PausedLedger, SiteId};
use crate::plan::facts::{LedgerFacts, Pause};

fn answer(host: &Host, node: Option<&NodeFacts>, ledger: Option<&LedgerFacts>) -> ApiAnswer {
    ApiAnswer::new(
        node,
        ledger,
        &SiteId::local("own").ledger,
        host.snapshot.now.wall,
    )
}

fn paused_for(host: &Host, length: Option<Duration>) -> LedgerFacts {
    LedgerFacts {
        pause: Some(Pause::lasting(
            "work".into(),
            length,
            host.snapshot.now.wall,
        )),
        ..LedgerFacts::default()
    }
}

#[test]
fn a_pause_ends_only_with_a_complete_answer() {
    let (node, ledger) = (NodeFacts::default(), LedgerFacts::default());
    let mut host = Host::new();
    assert_eq!(answer(&host, Some(&node), None), ApiAnswer::Unknown);
    assert_eq!(answer(&host, None, Some(&ledger)), ApiAnswer::Unknown);
    for (answer, is_woken) in [
        (answer(&host, None, Some(&paused_for(&host, None))), false),
        (ApiAnswer::Unknown, false),
        (answer(&host, Some(&node), Some(&ledger)), true),
    ] {
        host.snapshot.api = answer;
        assert_eq!(host.wakes(), is_woken);
    }
}

#[test]
fn a_pause_that_has_an_end_is_over_then_without_the_api() {
    // Without the Node, a longer pause there cannot be ruled out.
    for (node, ends) in [(Some(NodeFacts::default()), true), (None, false)] {
        let mut host = Host::new();
        let ledger = paused_for(&host, Some(Duration::from_hours(4)));
        host.snapshot.api = answer(&host, node.as_ref(), Some(&ledger));
        assert!(!host.wakes());
        host.snapshot.api = ApiAnswer::Unknown;
        assert!(!host.wakes());
        host.run(4 * HOUR);
        assert_eq!(!host.times(is_on).is_empty(), ends);
    }
}

#[test]
fn the_pause_of_a_hubs_ledger_holds_too() {
    let mut node = NodeFacts::default();
    node.record.pauses.push(PausedLedger {
        ledger: LedgerRef {
            name: "sites/edge".into(),
            uid: "1".into(),
        },
        reason: "work".into(),
        until: None,
    });
    let mut host = Host::new();
    host.snapshot.api = answer(&host, Some(&node), Some(&LedgerFacts::default()));
    assert!(!host.wakes());
}
