<cib validate-with="pacemaker-4.0" admin_epoch="0" epoch="1" num_updates="0">
  <configuration>
    <crm_config>
      <cluster_property_set id="cib-bootstrap-options">
        <nvpair id="dc-deadtime" name="dc-deadtime" value="5s"/>
        <nvpair id="load-threshold" name="load-threshold" value="0%"/>
      </cluster_property_set>
    </crm_config>
    <nodes>
      <node id="1" uname="node-a"/>
      <node id="2" uname="node-b"/>
    </nodes>
    <resources>
      <primitive id="node-a_redfish" class="stonith" type="fence_redfish">
        <instance_attributes id="node-a-device">
          <nvpair id="node-a-ip" name="ip" value="192.0.2.21"/>
          <nvpair id="node-a-systems_uri" name="systems_uri" value="/redfish/v1/Systems/1"/>
          <nvpair id="node-a-username" name="username" value="admin"/>
          <nvpair id="node-a-password" name="password" value="correct:horse-battery"/>
          <nvpair id="node-a-ssl_insecure" name="ssl_insecure" value="1"/>
          <nvpair id="node-a-pcmk_host_list" name="pcmk_host_list" value="node-a"/>
        </instance_attributes>
      </primitive>
      <primitive id="node-b_redfish" class="stonith" type="fence_redfish">
        <instance_attributes id="node-b-device">
          <nvpair id="node-b-ip" name="ip" value="192.0.2.22"/>
          <nvpair id="node-b-systems_uri" name="systems_uri" value="/redfish/v1/Systems/1"/>
          <nvpair id="node-b-username" name="username" value="admin"/>
          <nvpair id="node-b-password" name="password" value="correct:horse-battery"/>
          <nvpair id="node-b-ssl_insecure" name="ssl_insecure" value="1"/>
          <nvpair id="node-b-pcmk_host_list" name="pcmk_host_list" value="node-b"/>
        </instance_attributes>
      </primitive>
      <clone id="kubelet-clone">
        <primitive id="kubelet" class="ocf" provider="test" type="service"/>
      </clone>
      <clone id="etcd-clone">
        <primitive id="etcd" class="ocf" provider="test" type="service"/>
      </clone>
    </resources>
    <constraints/>
    <op_defaults>
      <meta_attributes id="op-defaults">
        <nvpair id="op-timeout" name="timeout" value="5min"/>
      </meta_attributes>
    </op_defaults>
  </configuration>
  <status/>
</cib>
