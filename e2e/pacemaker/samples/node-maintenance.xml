<pacemaker-result api-version="2.25" request="crm_mon --output-as=xml --inactive --fence-history=3">
  <pacemakerd sys_from="pacemakerd" state="running" last_updated="2026-12-25 02:37:35Z"/>
  <summary>
    <stack type="corosync"/>
    <current_dc present="true" version="2.1.5-a3f44794f94" name="node-b" id="2" with_quorum="true" mixed_version="false"/>
    <last_update time="Fri Dec 25 02:37:36 2026"/>
    <last_change time="Fri Dec 25 02:37:35 2026" user="root" client="crm_attribute" origin="node-a"/>
    <nodes_configured number="2"/>
    <resources_configured number="6" disabled="0" blocked="0"/>
    <cluster_options stonith-enabled="true" symmetric-cluster="true" no-quorum-policy="stop" maintenance-mode="false" stop-all-resources="false" stonith-timeout-ms="60000" priority-fencing-delay-ms="0"/>
  </summary>
  <nodes>
    <node name="node-a" id="1" online="true" standby="false" standby_onfail="false" maintenance="false" pending="false" unclean="false" health="green" feature_set="3.16.1" shutdown="false" expected_up="true" is_dc="false" resources_running="2" type="member"/>
    <node name="node-b" id="2" online="true" standby="false" standby_onfail="false" maintenance="true" pending="false" unclean="false" health="green" feature_set="3.16.1" shutdown="false" expected_up="true" is_dc="true" resources_running="2" type="member"/>
  </nodes>
  <resources>
    <resource id="node-a_redfish" resource_agent="stonith:fence_redfish" role="Started" active="true" orphaned="false" blocked="false" managed="true" failed="false" failure_ignored="false" nodes_running_on="1">
      <node name="node-a" id="1" cached="true"/>
    </resource>
    <resource id="node-b_redfish" resource_agent="stonith:fence_redfish" role="Started" active="true" orphaned="false" blocked="false" managed="false" failed="false" failure_ignored="false" nodes_running_on="1">
      <node name="node-b" id="2" cached="true"/>
    </resource>
    <clone id="kubelet-clone" multi_state="false" unique="false" managed="true" disabled="false" failed="false" failure_ignored="false">
      <resource id="kubelet" resource_agent="ocf:pacemaker:Dummy" role="Started" active="true" orphaned="false" blocked="false" managed="true" failed="false" failure_ignored="false" nodes_running_on="1">
        <node name="node-a" id="1" cached="true"/>
      </resource>
      <resource id="kubelet" resource_agent="ocf:pacemaker:Dummy" role="Started" active="true" orphaned="false" blocked="false" managed="false" failed="false" failure_ignored="false" nodes_running_on="1">
        <node name="node-b" id="2" cached="true"/>
      </resource>
    </clone>
    <clone id="etcd-clone" multi_state="false" unique="false" managed="true" disabled="false" failed="false" failure_ignored="false">
      <resource id="etcd" resource_agent="ocf:pacemaker:Dummy" role="Started" active="true" orphaned="false" blocked="false" managed="true" failed="false" failure_ignored="false" nodes_running_on="1">
        <node name="node-a" id="1" cached="true"/>
      </resource>
      <resource id="etcd" resource_agent="ocf:pacemaker:Dummy" role="Started" active="true" orphaned="false" blocked="false" managed="false" failed="false" failure_ignored="false" nodes_running_on="1">
        <node name="node-b" id="2" cached="true"/>
      </resource>
    </clone>
  </resources>
  <node_attributes>
    <node name="node-b">
      <attribute name="maintenance" value="true"/>
    </node>
  </node_attributes>
  <status code="0" message="OK"/>
</pacemaker-result>
