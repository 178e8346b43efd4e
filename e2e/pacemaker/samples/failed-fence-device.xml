<pacemaker-result api-version="2.25" request="crm_mon --output-as=xml --inactive --fence-history=3">
  <pacemakerd sys_from="pacemakerd" state="running" last_updated="2026-12-25 02:40:46Z"/>
  <summary>
    <stack type="corosync"/>
    <current_dc present="true" version="2.1.5-a3f44794f94" name="node-a" id="1" with_quorum="true" mixed_version="false"/>
    <last_update time="Fri Dec 25 02:40:46 2026"/>
    <last_change time="Fri Dec 25 02:40:39 2026" user="hacluster" client="crmd" origin="node-a"/>
    <nodes_configured number="2"/>
    <resources_configured number="6" disabled="0" blocked="0"/>
    <cluster_options stonith-enabled="true" symmetric-cluster="true" no-quorum-policy="stop" maintenance-mode="false" stop-all-resources="false" stonith-timeout-ms="60000" priority-fencing-delay-ms="0"/>
  </summary>
  <nodes>
    <node name="node-a" id="1" online="true" standby="false" standby_onfail="false" maintenance="false" pending="false" unclean="false" health="green" feature_set="3.16.1" shutdown="false" expected_up="true" is_dc="true" resources_running="2" type="member"/>
    <node name="node-b" id="2" online="true" standby="false" standby_onfail="false" maintenance="false" pending="false" unclean="false" health="green" feature_set="3.16.1" shutdown="false" expected_up="true" is_dc="false" resources_running="1" type="member"/>
  </nodes>
  <resources>
    <resource id="node-a_redfish" resource_agent="stonith:fence_redfish" role="Started" active="true" orphaned="false" blocked="false" managed="true" failed="false" failure_ignored="false" nodes_running_on="1">
      <node name="node-a" id="1" cached="true"/>
    </resource>
    <resource id="node-b_redfish" resource_agent="stonith:fence_redfish" role="Stopped" active="false" orphaned="false" blocked="false" managed="true" failed="false" failure_ignored="false" nodes_running_on="0"/>
    <clone id="kubelet-clone" multi_state="false" unique="false" managed="true" disabled="false" failed="false" failure_ignored="false">
      <resource id="kubelet" resource_agent="ocf:pacemaker:Dummy" role="Started" active="true" orphaned="false" blocked="false" managed="true" failed="false" failure_ignored="false" nodes_running_on="1">
        <node name="node-a" id="1" cached="true"/>
      </resource>
      <resource id="kubelet" resource_agent="ocf:pacemaker:Dummy" role="Started" active="true" orphaned="false" blocked="false" managed="true" failed="false" failure_ignored="false" nodes_running_on="1">
        <node name="node-b" id="2" cached="true"/>
      </resource>
    </clone>
    <clone id="etcd-clone" multi_state="false" unique="false" managed="true" disabled="false" failed="false" failure_ignored="false">
      <resource id="etcd" resource_agent="ocf:pacemaker:Dummy" role="Started" active="true" orphaned="false" blocked="false" managed="true" failed="false" failure_ignored="false" nodes_running_on="1">
        <node name="node-a" id="1" cached="true"/>
      </resource>
      <resource id="etcd" resource_agent="ocf:pacemaker:Dummy" role="Started" active="true" orphaned="false" blocked="false" managed="true" failed="false" failure_ignored="false" nodes_running_on="1">
        <node name="node-b" id="2" cached="true"/>
      </resource>
    </clone>
  </resources>
  <failures>
    <failure op_key="node-b_redfish_start_0" node="node-a" exitstatus="error" exitreason="" exitcode="1" call="60" status="complete" last-rc-change="2026-12-25 02:40:42Z" queued="0" exec="1914" interval="0" task="start"/>
    <failure op_key="node-b_redfish_start_0" node="node-b" exitstatus="error" exitreason="" exitcode="1" call="25" status="complete" last-rc-change="2026-12-25 02:40:40Z" queued="0" exec="1646" interval="0" task="start"/>
  </failures>
  <status code="0" message="OK"/>
</pacemaker-result>
