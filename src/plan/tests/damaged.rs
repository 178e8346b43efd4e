//! A ledger with any JSON value at any path.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use super::*;

const OWED: &str = "/nodes/node-b/owed";

/// The stored ledger, in which node-b is owed a power-on.
fn in_mid_attempt() -> Value {
    serde_json::from_str(stored::STORED).unwrap()
}

/// The same after that attempt, with a record of the peer too.
fn at_rest() -> Value {
    let mut ledger = in_mid_attempt();
    let remove = |record: &mut Value, key| record.as_object_mut().unwrap().remove(key);
    remove(&mut ledger["nodes"][TARGET], "owed");
    ledger["nodes"][PEER] = ledger["nodes"][TARGET].clone();
    remove(&mut ledger["nodes"][PEER], "remediation");
    ledger
}

/// The pointer to each value, and to a new field in each object.
fn pointers(json: &Value, pointer: &str) -> Vec<String> {
    let mut all = vec![pointer.to_owned()];
    match json {
        Value::Object(fields) => {
            all.push(format!("{pointer}/new"));
            all.extend(
                fields
                    .iter()
                    .flat_map(|(key, it)| pointers(it, &format!("{pointer}/{key}"))),
            );
        }
        Value::Array(items) => {
            let items = items.iter().enumerate();
            all.extend(items.flat_map(|(index, it)| pointers(it, &format!("{pointer}/{index}"))));
        }
        _ => {}
    }
    all
}

fn damaged(mut json: Value, pointer: &str, value: &Value) -> Value {
    match pointer.strip_suffix("/new") {
        Some(parent) => json.pointer_mut(parent).unwrap()["new"] = value.clone(),
        None => *json.pointer_mut(pointer).unwrap() = value.clone(),
    }
    json
}

fn read(json: &Value) -> Ledger {
    serde_json::from_value(json.clone()).expect("every ledger can be read")
}

/// Values that some field takes, at the ends of their ranges, and some that none does.
fn odd_values() -> Vec<Value> {
    let values = json!([
        null, true, false, 0, -1, 255, u32::MAX, u64::MAX, 1.5, "", "Draining", "8760h", "0s",
        "9999-12-30T00:00:00Z", "0001-01-01T00:00:00Z", [], [7], ["a", "b"], {}, {"a": {"b": 7}}
    ]);
    values.as_array().unwrap().clone()
}

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        proptest::sample::select(odd_values()),
        any::<i64>().prop_map(Value::from),
        ".{0,12}".prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 12, 4, |inner| {
        let key = "stage|secret|name|owed|at|lease|[a-z]{1,3}";
        prop_oneof![
            proptest::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            proptest::collection::btree_map(key, inner, 0..4).prop_map(|it| json!(it)),
        ]
    })
}

/// Whether `written` has all of `stored`. A field that is left out may come back as its default.
fn has_all_of(written: &Value, stored: &Value) -> bool {
    match (written, stored) {
        (Value::Object(_), Value::Object(fields)) => fields
            .iter()
            .all(|(key, value)| has_all_of(&written[key], value)),
        (Value::Array(written), Value::Array(stored)) => stored
            .iter()
            .all(|item| written.iter().any(|it| has_all_of(it, item))),
        (Value::Null, _) => [json!(null), json!(false), json!([])].contains(stored),
        _ => written == stored,
    }
}

fn check_written_back(stored: &Value) {
    let written = json!(read(stored));
    assert!(has_all_of(&written, stored), "written as {written}");
}

/// A remediation of node-b starts, is followed, or has a status that says why not.
fn check_acts_or_says_why(stored: &Value) {
    let snapshot = member().with(|s| s.ledger = read(stored));
    let plan = snapshot.plan();
    assert!(plan.start.is_some() || plan.status.is_some());
    // The plan's own write must not hide what was unreadable.
    let written = read(&json!(plan.ledger));
    for node in [TARGET, PEER] {
        assert_eq!(
            written.unreadable_debt(node),
            snapshot.ledger.unreadable_debt(node)
        );
        assert_eq!(
            written.unreadable_budget(node),
            snapshot.ledger.unreadable_budget(node)
        );
    }
}

/// Whether a replica takes the debt over, powers the host on, and settles it.
fn is_paid(stored: &Value) -> bool {
    let mut ledger = read(stored);
    let Some((_, owed)) = ledger.owed().find(|(node, _)| *node == TARGET) else {
        return false;
    };
    let mut timer = LeaseTimer::new(owed, uptime(0));
    let mut attempt = timer
        .take_over(&mut ledger, TARGET, &replica("other"), moment(0))
        .unwrap();
    attempt.was_recorded(uptime(0));
    let mut is_ours = |attempt: &AttemptMachine| {
        ledger = read(&json!(ledger));
        attempt.renew(&mut ledger, Some(LEDGER_UID)) == Renewal::Written
    };
    // Two years outlast any timeout.
    let years = |count: u64| count * 366 * DAY.cast_unsigned();
    attempt.read(Power::Off, 0);
    assert!(is_ours(&attempt));
    assert!(powers_on(&attempt.read(Power::Off, years(2))));
    attempt.step(Input::OnReply(Reply::Accepted), moment(years(2)));
    attempt.read(Power::On, years(4));
    settles(&attempt.read(Power::On, years(4))) && is_ours(&attempt)
}

fn check(pointer: &str, value: &Value) {
    println!("{pointer} = {value}");
    if at_rest()
        .pointer(pointer.trim_end_matches("/new"))
        .is_some_and(|it| !it.is_null())
    {
        let stored = damaged(at_rest(), pointer, value);
        check_written_back(&stored);
        check_acts_or_says_why(&stored);
    }
    let stored = damaged(in_mid_attempt(), pointer, value);
    check_written_back(&stored);
    check_acts_or_says_why(&stored);
    let is_needed = ["stage", "access/secret/name", "access/secret/namespace"]
        .iter()
        .any(|needed| format!("{OWED}/{needed}/").starts_with(&format!("{pointer}/")));
    assert!(is_paid(&stored) || is_needed, "{pointer} = {value}");
}

/// Each path gets a fifth of the values, taken in turns, or all of them with `TNR_VERIFY=1`.
#[test]
fn each_odd_value_at_each_path_is_survived() {
    let is_long_run = std::env::var("TNR_VERIFY").as_deref() == Ok("1");
    let step = if is_long_run { 1 } else { 5 };
    for (index, pointer) in pointers(&in_mid_attempt(), "").iter().enumerate() {
        for value in odd_values().iter().skip(index % step).step_by(step) {
            check(pointer, value);
        }
    }
}

proptest! {
    #![proptest_config(Config {
        cases: 500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn any_value_at_any_path_is_survived(
        pointer in proptest::sample::select(pointers(&in_mid_attempt(), "")),
        value in any_json(),
    ) {
        check(&pointer, &value);
    }
}

/// The hold of a member, of a hung host and of one that is off, once the ledger has this damage.
fn holds(node: &str, key: &str) -> [bool; 3] {
    let off = hung().with(|s| s.bmc = reads(Power::Off));
    [member(), hung(), off].map(|mut snapshot| {
        let mut stored = json!(snapshot.ledger);
        stored["nodes"][node][key] = json!("odd");
        snapshot.ledger = read(&stored);
        snapshot.hold().is_some_and(|hold| {
            let path = format!(".status.nodes.{node}.{key},");
            hold.reason == Reason::LedgerUnreadable && hold.message.contains(&path)
        })
    })
}

#[test]
fn an_unreadable_value_holds_only_what_needs_it() {
    assert_eq!(holds(TARGET, "owed"), [true, true, true]);
    assert_eq!(holds(TARGET, "cuts"), [true, true, false]);
    assert_eq!(holds(TARGET, "lastPowerRequest"), [true, true, false]);
    assert_eq!(holds(TARGET, "probe"), [false; 3]);
    assert_eq!(holds(PEER, "owed"), [true, true, false]);
    assert_eq!(holds(PEER, "seen"), [true, false, false]);
    assert_eq!(holds(PEER, "cuts"), [false; 3]);
    assert_eq!(holds("worker", "owed"), [false; 3]);
}

#[test]
fn a_driver_mends_its_own_debt_and_leaves_an_unreadable_one_that_may_be_anothers() {
    let mut snapshot = hung();
    let attempt = snapshot.begin();
    let mut stored = damaged(
        json!(snapshot.ledger),
        &format!("{OWED}/stage"),
        &json!("Draining"),
    );
    let mut ledger = read(&stored);
    assert_eq!(
        attempt.renew(&mut ledger, Some(LEDGER_UID)),
        Renewal::WrittenBack
    );
    assert_eq!(read(&json!(ledger)).owed().count(), 1);

    stored["nodes"][TARGET]["owed"]["lease"]["driver"] = json!("a later version");
    let mut ledger = read(&stored);
    let renewal = attempt.renew(&mut ledger, Some(LEDGER_UID));
    assert_eq!(renewal, Renewal::Failed);
    assert_eq!(json!(ledger), stored);
}

#[test]
fn any_number_of_odd_values_is_set_aside() {
    let mut stored = at_rest();
    stored["history"] = json!(vec![7; 1000]);
    stored["nodes"][PEER]["cuts"] = json!(vec![7; 1000]);
    assert_eq!(json!(read(&stored)), stored);
    assert_eq!(read(&stored).unreadable_debt(PEER), None);
}
