//! Pacemaker's configuration, written before the first boot so that pcs is not needed.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::PACEMAKER;
use super::host::RigHost;
use crate::harness::bmc::PASSWORD;
use crate::harness::tools::stdout_of;

const KUBELET: &str = r#"<clone id="kubelet-clone">
  <meta_attributes id="kubelet-meta"><nvpair id="kubelet-interleave" name="interleave" value="true"/></meta_attributes>
  <primitive id="kubelet" class="ocf" provider="rig" type="kubelet"/>
</clone>"#;

const ETCD: &str = r#"<clone id="etcd-clone">
  <meta_attributes id="etcd-meta">
    <nvpair id="etcd-interleave" name="interleave" value="true"/>
    <nvpair id="etcd-notify" name="notify" value="true"/>
  </meta_attributes>
  <primitive id="etcd" class="ocf" provider="rig" type="etcd">
    <operations>
      <op id="etcd-start" name="start" interval="0" timeout="90s"/>
      <op id="etcd-stop" name="stop" interval="0" timeout="90s"/>
      <op id="etcd-monitor" name="monitor" interval="2s" timeout="60s"/>
    </operations>
  </primitive>
</clone>"#;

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
    let services = [KUBELET, ETCD].concat();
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
        ("ssl_insecure", "1"),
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

fn pairs(owner: &str, pairs: &[(&str, &str)]) -> String {
    let pair = |(name, value): &(&str, &str)| {
        format!(r#"<nvpair id="{owner}-{name}" name="{name}" value="{value}"/>"#)
    };
    pairs.iter().map(pair).collect()
}
