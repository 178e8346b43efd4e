//! The demo: three remediations by the real `tnr`, against a real API server and a simulated site.

#[path = "../harness/mod.rs"]
pub mod harness;

mod cases;
mod timeline;

use std::process::ExitCode;

use harness::{NAMESPACE, Site};
use timeline::Timeline;

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let keep = arguments == ["--keep"];
    if !keep && !arguments.is_empty() {
        eprintln!("usage: cargo test --test demo [-- --keep]");
        return ExitCode::FAILURE;
    }

    println!("Starting etcd, kube-apiserver, two simulated hosts with BMCs, and tnr on node-a.");
    println!("Timeouts are seconds here; by default they are minutes.");
    let site = Site::start();
    site.b.bmc.equip();
    site.b.bmc.write_log("Critical", "Fan 2 has stopped");
    let _tnr = site.tnr().start();
    for case in [
        cases::hung_after_fencing,
        cases::peer_is_no_voter,
        cases::never_returns,
    ] {
        // A case that goes wrong panics, which gives a non-zero exit status.
        case(&site, &mut Timeline::new(&site));
    }
    println!("\nAll three stories went as they should.\n");
    print!(
        "{}",
        site.cluster
            .kubectl(&["get", "tnr,powerledgers", "-n", NAMESPACE])
    );

    if keep {
        let kubectl = harness::tools::tool("kubectl");
        println!("\nThe cluster is still running. In another terminal:\n");
        println!(
            "  export KUBECONFIG={}",
            site.cluster.kubeconfig().display()
        );
        println!(
            "  {} -n {NAMESPACE} describe tnr,powerledgers",
            kubectl.display()
        );
        println!("\nCtrl-C stops and removes everything.");
        loop {
            std::thread::park();
        }
    }
    ExitCode::SUCCESS
}
