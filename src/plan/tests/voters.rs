//! How long a list of voters is believed.

use super::*;

fn hold_with_list_of(second: i64) -> Option<Hold> {
    let date = |s: &mut Snapshot| s.voters.as_mut().unwrap().listed_at = Some(at(second));
    member().with(date).hold()
}

#[test]
fn a_dated_list_is_believed_only_while_it_is_fresh() {
    assert!(hold_with_list_of(-90).is_none() && hold_with_list_of(30).is_none());
    for (second, cure) in [(-91, "tnr collect --etcd-endpoint"), (31, "clocks")] {
        let hold = hold_with_list_of(second).unwrap();
        assert_eq!(hold.reason, Reason::PeerNotVoter);
        assert!(hold.message.contains(cure), "{}", hold.message);
    }
}
