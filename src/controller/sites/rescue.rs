//! Powering on a host of a remote site whose API is down.

use std::collections::BTreeMap;

use super::prober::Prober;
use crate::api::TwoNodeRemediation;

use crate::bmc::PowerOnSession;
use crate::clock;
use crate::controller::context::Context;
use crate::kubernetes::Error;
use crate::observe::survey::{SiteVisit, Subject};
use crate::plan::facts::{ActivePause, NodeSurvey, PausePlace};
use crate::plan::ledger::login::Login;
use crate::plan::rescue::remote_site::{HostRescuer, RescueSettings};
use crate::platform::pause;

/// The hosts of one site that are off while its API is down, by node.
pub type Rescuers = BTreeMap<String, HostRescuer>;

/// Reads every hold again, since the BMCs may have been slow. Then it records what `plan` decides,
/// and only after that sends any `On`.
pub async fn rescue(
    prober: &Prober,
    visit: &SiteVisit<'_>,
    subject: &Subject,
    mut session: PowerOnSession,
    rescuer: &mut HostRescuer,
) -> Result<(), Error> {
    let context = &prober.context;
    let Some(observed) = prober.observe(visit, subject).await? else {
        return Ok(());
    };
    let node = visit.node_survey(subject, &observed, Some(session.reading()));
    let mut store = observed.store;
    let site = RescueSettings {
        is_wanted: visit.wants_rescue(),
        dry_run: context.flags.dry_run,
        after: context.flags.rescue_after.0,
        remediation_pause: remediation_pause(context, &node).await?,
    };
    let plan = rescuer.step(&node, &site);
    if context.is_stopping() {
        return Ok(());
    }
    store.write(plan.ledger).await?;
    *rescuer = plan.next;
    let Some(request) = plan.power_on else {
        return Ok(());
    };
    tracing::warn!(
        node = node.name,
        "the site's API is down and the host is off, so it is powered on"
    );
    let send_by = clock::deadline(request.send_by);
    let (reply, login) = session.power_on(request.kind, send_by).await;
    let now = clock::now();
    rescuer.replied(&node, &reply, now);
    let recorded = store.update(|ledger, _| {
        request.record_reply(ledger, &node.name, &reply, now.wall);
        if let Some(login) = &login {
            let record = &mut ledger.node_mut(&node.name).login;
            Login::new(&session.login_key()).count(record, login, now.wall);
        }
    });
    recorded.await
}

/// A pause on one of the node's remediations.
async fn remediation_pause(
    context: &Context,
    node: &NodeSurvey,
) -> Result<Option<ActivePause>, Error> {
    for summary in &node.snapshot.related {
        let name = &summary.name;
        let api = context.management().namespaced(&name.namespace);
        let found: Option<TwoNodeRemediation> = api.get(&name.name).await?;
        let (place, pause) = (
            PausePlace::Remediation(name.clone()),
            found.as_ref().and_then(pause::of),
        );
        if let Some(active) = ActivePause::at(place, pause.as_ref(), clock::wall()) {
            return Ok(Some(active));
        }
    }
    Ok(None)
}
