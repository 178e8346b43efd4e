//! Guards on the BMC: does it answer, and is it the power switch of the target alone?

use super::{GuardContext, Objection};
use crate::api::ledger::Cut;
use crate::plan::BmcReading;

/// Holds while the BMC gives no power state, or cannot do what a drill needs.
pub(super) fn unavailable(context: &GuardContext) -> Option<Objection> {
    let message = match context.snapshot.reading() {
        Some(BmcReading::Unavailable { why, .. } | BmcReading::NoCredentials(why)) => why.clone(),
        None | Some(BmcReading::Busy) => "The BMC has not been read yet.".into(),
        // For a member `LiveMember` has said this already.
        Some(BmcReading::Read { .. })
            if context.cuts()
                && context.cut() == Cut::GracefulShutdown
                && !context.offers_graceful()
                && !context.is_member() =>
        {
            "The BMC does not offer GracefulShutdown, and a drill never cuts the power.".into()
        }
        Some(BmcReading::Read { .. }) => return None,
    };
    Some(message.into())
}

/// Holds while the BMC is known to control another system than the Node's.
pub(super) fn wrong_machine(context: &GuardContext) -> Option<Objection> {
    let BmcReading::Read {
        other_uuid: Some(uuid),
        ..
    } = context.snapshot.reading()?
    else {
        return None;
    };
    Some(context.target.wrong_machine_message(uuid).into())
}
