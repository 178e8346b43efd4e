//! A real ledger with one value replaced at random, under the running binary.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::faults::ledger;
use crate::faults::run::Run;
use crate::harness::bmc::Power;
use crate::harness::json::{condition, text};
use crate::harness::{NODE_B, Site, wait_until};

const SEED: u64 = 1;
const CASES: usize = 36;
/// With `TNR_VERIFY=1`.
const ALL_CASES: usize = 300;
const DEBT: &str = "/nodes/node-b/owed";

/// The keys whose values `tnr` replaces with what it sees, does or is started with.
const REWRITTEN: &[&str] = &[
    "attempt",
    "bmcsReady",
    "readiness",
    "probedAt",
    "watchNamespaces",
    "systemUuid",
    "bmcSystem",
    "lastAttempt",
    "lastPowerRequest",
    "remediation",
    "seen",
    "probe",
    "login",
    "hardware",
    "inquiry",
    "baseline",
    "cause",
];

/// One value of the ledger that was replaced or added.
struct Damage {
    pointer: String,
    /// The whole status, as the API server stored it.
    status: Value,
}

impl Damage {
    /// Writes a damaged copy of `sound` to the ledger, drawing until the schema accepts one.
    fn write(site: &Site, sound: &Value, rng: &mut Rng) -> Self {
        let values = [
            json!(null),
            json!(true),
            json!(-1),
            json!(0.5),
            json!(1_u64 << 40),
            json!(""),
            json!("Draining"),
            json!([]),
            json!([7]),
            json!({}),
            json!({"later": [1]}),
        ];
        loop {
            let mut pointer = rng.choice(ledger::pointers(sound)).unwrap();
            if sound.pointer(&pointer).is_some_and(Value::is_object) && rng.bool() {
                pointer += "/later";
            }
            let value = rng.choice(&values).unwrap();
            let mut status = sound.clone();
            ledger::set(&mut status, &pointer, value.clone());
            match ledger::try_replace(site, &status) {
                Ok(status) => {
                    println!("{pointer} = {value}");
                    return Self { pointer, status };
                }
                Err(error) => assert_eq!(error.code, 422, "{}", error.message),
            }
        }
    }

    fn spares_the_debt(&self) -> bool {
        let is_new_field = self.pointer.ends_with("/later");
        is_new_field || !(self.pointer.starts_with(DEBT) || DEBT.starts_with(&self.pointer))
    }

    /// Whether `tnr` has a reason to overwrite the value or, with a paid debt, to remove it.
    fn may_be_overwritten(&self) -> bool {
        let is_record_of_no_node = self.pointer == "/nodes/later";
        let is_rewritten = self.pointer.split('/').any(|it| REWRITTEN.contains(&it));
        is_record_of_no_node || is_rewritten || self.pointer.starts_with(DEBT)
    }

    #[track_caller]
    fn assert_kept(&self, site: &Site) {
        let [written, stored] = [self.status.clone(), site.ledger()]
            .map(|status| status.pointer(&self.pointer).cloned().unwrap_or_default());
        assert!(includes(&stored, &written), "{written} became {stored}");
    }
}

/// Whether `whole` is `part`, but for fields and items that were added.
fn includes(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (_, Value::Null) => true,
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter().all(|(key, it)| includes(&whole[key], it))
        }
        (Value::Array(all), Value::Array(items)) => items.iter().all(|it| all.contains(it)),
        _ => whole == part,
    }
}

/// Deletes the remediation while no `tnr` runs to remove its finalizer.
fn remove_remediation(run: &Run) {
    let remediation = run.remediation();
    let patch = json!({"metadata": {"finalizers": null}});
    run.site.api.patch(&remediation.path, &patch);
    remediation.delete();
}

/// Starts `tnr` on the damaged ledger, with node-b off.
fn check(run: &Run, damage: &Damage) {
    let site = &run.site;
    let tnr = site.tnr().start();
    // There is no remediation yet, so only the debt can bring the power back.
    if damage.spares_the_debt() {
        run.wait_for_power(Power::On);
        wait_until("the debt to be settled", || run.debt().is_null());
    }
    run.remediate();
    let remediation = run.remediation().wait_until("a status", &|it| {
        !text(&condition(it, "Processing")["message"]).is_empty()
    });
    let permitted = condition(&remediation, "Permitted");
    if permitted["status"] == "True" {
        run.wait_for_power(Power::On);
    }
    let is_unreadable = permitted["reason"] == "LedgerUnreadable";
    if is_unreadable {
        let keys: Vec<_> = damage.pointer.split('/').skip(1).take(3).collect();
        let message = text(&permitted["message"]);
        assert!(message.contains(&keys.join(".")), "{message}");
    }
    if is_unreadable && site.b.power() == Power::Off || !damage.may_be_overwritten() {
        damage.assert_kept(site);
    }
    tnr.assert_running();
}

#[test]
fn tnr_acts_or_says_why_pays_a_readable_debt_and_keeps_the_rest() {
    let (run, pod) = Run::stuck_off();
    run.wait_for_stage("PoweringOn");
    run.wait_for_renewals();
    pod.kill();
    let site = &run.site;
    let mut sound = site.ledger();
    // A debt that was handed over is taken at once.
    sound["nodes"][NODE_B]["owed"]["lease"]["driver"] = "".into();
    // The length of the history depends on timing, and the draws must not.
    sound["history"].as_array_mut().unwrap().truncate(2);
    site.b.bmc.clear_faults();
    site.b.hang_on_boot(u32::MAX);

    let mut rng = Rng::with_seed(SEED);
    let is_long = std::env::var("TNR_VERIFY").is_ok_and(|it| it == "1");
    for _ in 0..if is_long { ALL_CASES } else { CASES } {
        remove_remediation(&run);
        site.b.bmc.host().set_power(Power::Off);
        check(&run, &Damage::write(site, &sound, &mut rng));
    }
    assert_eq!(site.a.resets(), [""; 0]);
}
