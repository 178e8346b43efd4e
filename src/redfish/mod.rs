//! Power control over Redfish. Knows nothing of Kubernetes.
