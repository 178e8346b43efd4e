//! The Events that the services on a host write. They use the core API, as OpenShift's collector does.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

/// A warning from this service about something that happened once. The caller says which object it concerns.
pub fn warning(service: &str, name: String, reason: &str, message: &str, at: Timestamp) -> Event {
    let mut event = Event {
        reason: Some(reason.into()),
        type_: Some("Warning".into()),
        message: Some(message.into()),
        first_timestamp: Some(Time(at)),
        last_timestamp: Some(Time(at)),
        ..Event::default()
    };
    event.metadata.name = Some(name);
    event.source.get_or_insert_default().component = Some(service.into());
    event
}
