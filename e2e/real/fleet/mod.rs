//! What a fleet needs real servers for: other projects' schemas, the chart's rights, kubeconfigs, TLS
//! and connections. The rest is in `simulated/fleet`.

mod kubeconfig;
mod management;
mod probes;
mod relay;
mod versions;
