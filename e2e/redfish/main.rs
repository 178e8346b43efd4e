//! The redfish tests.
