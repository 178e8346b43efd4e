//! The CIB's levels and constraints on their way to the controller.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::fixture::{CollectorFixture, run_to_end, sample};
use crate::harness::process::scratch_dir;

const KDUMP: &str = r#"<primitive id="kdump" class="stonith" type="fence_kdump">
  <instance_attributes><nvpair name="pcmk_host_list" value="node-a node-b"/></instance_attributes>
</primitive></resources>"#;
const KDUMP_RUNS: &str = r#"<resource id="kdump" resource_agent="stonith:fence_kdump" role="Started"
  active="true" blocked="false" managed="true" failed="false"><node name="node-a"/></resource></resources>"#;
const KDUMP_ALONE: &str = r#"<fencing-topology>
  <fencing-level target="node-b" index="1" devices="kdump"/>
</fencing-topology>"#;
const KDUMP_THEN_BMC: &str = r#"<fencing-topology>
  <fencing-level target="node-b" index="1" devices="kdump"/>
  <fencing-level target="node-b" index="2" devices="node-b_redfish"/>
</fencing-topology>"#;
const MOVED: &str = r#"<constraints>
  <rsc_location id="cli-ban" rsc="node-b_redfish" role="Started" node="node-a" score="-INFINITY"/>
</constraints>"#;

#[test]
fn a_node_is_unfenceable_unless_its_levels_and_constraints_leave_a_working_bmc() {
    let fixture = CollectorFixture::shared();
    let folder = scratch_dir();
    let print = |program: &str, output: String| {
        let path = folder.path().join(program);
        fs::write(&path, format!("#!/bin/sh\necho '{output}'\n")).unwrap();
        fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
    };
    let read = |name| fs::read_to_string(sample(name)).unwrap();
    let cases = [
        ("a working BMC at level 2", "healthy", KDUMP_THEN_BMC),
        (
            "a failed BMC at level 2",
            "failed-fence-device",
            KDUMP_THEN_BMC,
        ),
        ("a BMC in no level", "healthy", KDUMP_ALONE),
        ("a BMC that is banned from node-a", "healthy", MOVED),
        ("a CIB that cannot be read", "healthy", "<"),
    ];
    let mut fenceable = Vec::new();
    for (name, state, section) in cases {
        print("crm_mon", read(state).replace("</resources>", KDUMP_RUNS));
        let addition = format!("{KDUMP}{section}");
        print(
            "cibadmin",
            read("power-loss.cib").replace("</resources>", &addition),
        );
        run_to_end(fixture.command().arg("--once").env("PATH", folder.path())).expect(name);
        if fixture.view().unwrap().nodes[1].fencing_available == Some(true) {
            fenceable.push(name);
        }
    }
    assert_eq!(fenceable, ["a working BMC at level 2"]);
}
