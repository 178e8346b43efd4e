//! What Pacemaker reports, in the forms in which it reaches Kubernetes.

mod view;

pub use view::{NodeView, View};
