//! Pacemaker's configuration, written before the first boot so that pcs is not needed.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::PACEMAKER;
use super::host::RigHost;
use crate::harness::bmc::PASSWORD;
use crate::harness::tools::stdout_of;

/// Writes the CIB of a two-node cluster to the file. `agent_options` go to both fence devices.
pub fn write(file: &Path, hosts: [&RigHost; 2], agent_options: &[(&str, &str)]) {
    let options = [
        ("dc-deadtime", "5s"),
        ("stonith-max-attempts", "2"),
        // Pacemaker would slow down for load that is not its own.
        ("load-threshold", "0%"),
    ];
    let options = pairs("options", &options);
    let devices = hosts.map(|host| fence_device(host, agent_options)).concat();
    let services = ["kubelet", "etcd"].map(service).concat();
    let configuration = format!(
        r#"<configuration>
          <crm_config><cluster_property_set id="cib-bootstrap-options">{options}</cluster_property_set></crm_config>
          <nodes><node id="1" uname="node-a"/><node id="2" uname="node-b"/></nodes>
          <resources>{devices}{services}</resources>
          <constraints><rsc_order id="order" first="kubelet-clone" then="etcd-clone"/></constraints>
        </configuration>"#
    );
    fs::write(file, stdout_of(Command::new("cibadmin").arg("--empty"))).unwrap();
    let replace = [
        "--replace",
        "--scope=configuration",
        "--xml-text",
        &configuration,
    ];
    stdout_of(Command::new("cibadmin").env("CIB_file", file).args(replace));
}

fn fence_device(host: &RigHost, options: &[(&str, &str)]) -> String {
    let name = host.name;
    let bmc = host.bmc.socket();
    let ip = bmc.ip().to_string();
    let port = bmc.port().to_string();
    let system = host.bmc.host().path();
    let own = [
        ("ip", ip.as_str()),
        ("ipport", &port),
        ("systems_uri", &system),
        ("username", PACEMAKER),
        ("password", PASSWORD),
        ("pcmk_host_list", name),
    ];
    let attributes = pairs(name, &[&own, options].concat());
    format!(
        r#"<primitive id="{name}_redfish" class="stonith" type="fence_redfish">
          <instance_attributes id="{name}-device">{attributes}</instance_attributes>
          <operations><op id="{name}-start" name="start" interval="0" timeout="60s"/></operations>
        </primitive>"#
    )
}

/// A stand-in that runs for as long as `/run/<name>.state` exists.
fn service(name: &str) -> String {
    let state = pairs(name, &[("state", &format!("/run/{name}.state"))]);
    let interleave = pairs(name, &[("interleave", "true")]);
    format!(
        r#"<clone id="{name}-clone">
          <meta_attributes id="{name}-meta">{interleave}</meta_attributes>
          <primitive id="{name}" class="ocf" provider="pacemaker" type="Dummy">
            <instance_attributes id="{name}-attributes">{state}</instance_attributes>
          </primitive>
        </clone>"#
    )
}

fn pairs(owner: &str, pairs: &[(&str, &str)]) -> String {
    let pair = |(name, value): &(&str, &str)| {
        format!(r#"<nvpair id="{owner}-{name}" name="{name}" value="{value}"/>"#)
    };
    pairs.iter().map(pair).collect()
}
