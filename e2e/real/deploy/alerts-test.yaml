# Each alert fires once for two replicas, and stays quiet for its nearest harmless case.
rule_files: [../../../deploy/chart/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a power-on that is merely owed is not an alert, an overdue one is
    interval: 1m
    input_series:
      - {series: 'tnr_power_on_overdue{pod="1",ledger="n/cluster",node="a"}', values: 0x20}
      - {series: 'tnr_power_on_overdue{pod="1",ledger="n/cluster",node="b"}', values: 0x5 1x5 0x5}
      - {series: 'tnr_power_on_overdue{pod="2",ledger="n/cluster",node="b"}', values: 0x5 1x5 0x5}
      - {series: 'tnr_power_on_owed{pod="1",ledger="n/cluster",node="b"}', values: 1x11 0x5}
    alert_rule_test:
      - {alertname: TnrHostLeftOff, eval_time: 5m}
      - alertname: TnrHostLeftOff
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, ledger: n/cluster, node: b}
            exp_annotations:
              summary: A host that was told to go off has not come on again.
              description: The power-on owed to b (ledger n/cluster) has outlasted its timeout.
              runbook: docs/runbooks.md#tnrhostleftoff
      - {alertname: TnrHostLeftOff, eval_time: 13m}

  - name: a silent service is an alert, unless its host is away, it only restarts, or only one probe missed it
    interval: 1m
    input_series:
      - {series: 'tnr_host_service_up{pod="1",ledger="n/cluster",node="a",service="rescue"}', values: 1x4 0x10}
      - {series: 'tnr_host_service_up{pod="2",ledger="n/cluster",node="a",service="rescue"}', values: 1x4 0x10}
      - {series: 'tnr_host_service_up{pod="1",ledger="n/cluster",node="a",service="collect"}', values: 1x6 0 1x7}
      - {series: 'tnr_host_service_up{pod="1",ledger="n/cluster",node="b",service="rescue"}', values: 0x15}
      - {series: 'tnr_host_service_up{pod="1",ledger="s/once",node="a",service="rescue"}', values: 1x2 0x4 1x7}
      - {series: 'tnr_local_site_info{pod="1",ledger="n/cluster"}', values: 1x15}
      - {series: 'tnr_node_online{pod="1",ledger="n/cluster",node="a"}', values: 1x15}
      - {series: 'tnr_node_online{pod="1",ledger="n/cluster",node="b"}', values: 0x15}
    alert_rule_test:
      - {alertname: TnrHostServiceDown, eval_time: 6m}
      - alertname: TnrHostServiceDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, ledger: n/cluster, node: a, service: rescue}
            exp_annotations:
              summary: A service on a host has fallen silent.
              description: tnr-rescue on a (ledger n/cluster) has stopped renewing its Lease, so an outage may need a person.
              runbook: docs/runbooks.md#tnrhostservicedown

  - name: a remote site's service is an alert once two probes have found it silent
    interval: 1m
    input_series:
      - {series: 'tnr_host_service_up{pod="1",ledger="s/edge",node="a",service="collect"}', values: 1x2 0x12}
    alert_rule_test:
      - {alertname: TnrHostServiceDown, eval_time: 9m}
      - alertname: TnrHostServiceDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, ledger: s/edge, node: a, service: collect}
            exp_annotations:
              summary: A service on a host has fallen silent.
              description: tnr-collect on a (ledger s/edge) has stopped renewing its Lease, so an outage may need a person.
              runbook: docs/runbooks.md#tnrhostservicedown

  - name: an exhausted remediation names its site and node
    interval: 1m
    input_series:
      - {series: 'tnr_remediation_exhausted{pod="1",ledger="n/cluster",node="b"}', values: _x6 1x5}
      - {series: 'tnr_remediation_exhausted{pod="2",ledger="n/cluster",node="b"}', values: _x6 1x5}
    alert_rule_test:
      - {alertname: TnrRetriesExhausted, eval_time: 5m}
      - alertname: TnrRetriesExhausted
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, ledger: n/cluster, node: b}
            exp_annotations:
              summary: Power cycles did not bring a node back.
              description: The remediation of b (ledger n/cluster) reached maxAttempts. No further cycle will be tried.
              runbook: docs/runbooks.md#tnrretriesexhausted

  - name: a hold keeps its timer when the reason changes
    interval: 1m
    input_series:
      - {series: 'tnr_remediation_held{pod="1",ledger="n/cluster",node="b",reason="StillBooting"}', values: 1x20 0x40}
      - {series: 'tnr_remediation_held{pod="1",ledger="n/cluster",node="b",reason="PeerNotVoter"}', values: 0x20 1x40}
    alert_rule_test:
      - {alertname: TnrLongHold, eval_time: 44m}
      - alertname: TnrLongHold
        eval_time: 46m
        exp_alerts:
          - exp_labels: {severity: warning, ledger: n/cluster, node: b}
            exp_annotations:
              summary: A guard has held a remediation for 45 minutes.
              description: Node b (ledger n/cluster) needs remediation and is not getting it. `kubectl get tnr -A` shows the reason.
              runbook: docs/runbooks.md#tnrlonghold

  - name: a hold that somebody asked for is not an alert
    interval: 1m
    input_series:
      - {series: 'tnr_remediation_held{pod="1",ledger="n/cluster",node="b",reason="Paused"}', values: 1x60}
      - {series: 'tnr_remediation_held{pod="1",ledger="n/cluster",node="b",reason="DryRun"}', values: 1x60}
    alert_rule_test:
      - {alertname: TnrLongHold, eval_time: 60m}

  - name: a host that was shut down has an alert of its own, and a sooner one than other holds
    interval: 1m
    input_series:
      - {series: 'tnr_remediation_held{pod="1",ledger="n/cluster",node="b",reason="ShutDownOnPurpose"}', values: 1x60}
      - {series: 'tnr_remediation_held{pod="2",ledger="n/cluster",node="b",reason="ShutDownOnPurpose"}', values: 1x60}
      - {series: 'tnr_remediation_held{pod="1",ledger="n/edge",node="b",reason="StillBooting"}', values: 1x20}
    alert_rule_test:
      - {alertname: TnrShutDownOnPurpose, eval_time: 4m}
      - alertname: TnrShutDownOnPurpose
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, ledger: n/cluster, node: b}
            exp_annotations:
              summary: A host was shut down on purpose, and is left off.
              description: Node b (ledger n/cluster) stays off until somebody powers it on, or runs `tnr remediate b --now`.
              runbook: docs/runbooks.md#tnrshutdownonpurpose
      - {alertname: TnrLongHold, eval_time: 60m}

  - name: a reboot is not an alert, a node that stays offline is
    interval: 1m
    input_series:
      - {series: 'tnr_node_online{pod="1",ledger="n/cluster",node="a"}', values: 0x10 1x20}
      - {series: 'tnr_node_online{pod="1",ledger="n/edge",node="b"}', values: 0x20 1x10}
      - {series: 'tnr_node_online{pod="2",ledger="n/edge",node="b"}', values: 0x20 1x10}
    alert_rule_test:
      - {alertname: TnrNodeOffline, eval_time: 10m}
      - alertname: TnrNodeOffline
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, ledger: n/edge, node: b}
            exp_annotations:
              summary: A node is out of its Pacemaker cluster, so its site has no redundancy.
              description: Pacemaker has shown b (ledger n/edge) as offline for 15 minutes.
              runbook: docs/runbooks.md#tnrnodeoffline
      - {alertname: TnrNodeOffline, eval_time: 22m}

  - name: one failed probe is not an alert, a lasting failure is
    interval: 1m
    input_series:
      - {series: 'tnr_bmc_ready{pod="1",ledger="n/cluster",node="a"}', values: 0x6 1x20}
      - {series: 'tnr_bmc_ready{pod="1",ledger="n/cluster",node="b"}', values: 0x26}
      - {series: 'tnr_bmc_ready{pod="2",ledger="n/cluster",node="b"}', values: 0x26}
    alert_rule_test:
      - {alertname: TnrBmcNotReady, eval_time: 6m}
      - alertname: TnrBmcNotReady
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, ledger: n/cluster, node: b}
            exp_annotations:
              summary: A BMC fails its probe, so its node could not be remediated.
              description: The BMC of b (ledger n/cluster) has not been usable for 15 minutes.
              runbook: docs/runbooks.md#tnrbmcnotready

  - name: one kind of failure that is not covered is enough, unless another alert or a wish explains it
    interval: 1m
    input_series:
      - {series: 'tnr_node_covered{pod="1",ledger="s/one",node="a",failure="host_off",reason="Covered"}', values: 1x70}
      - {series: 'tnr_node_covered{pod="1",ledger="s/one",node="b",failure="host_off",reason="Covered"}', values: 1x70}
      - {series: 'tnr_node_covered{pod="1",ledger="s/one",node="b",failure="kubelet_dead",reason="PeerNotVoter"}', values: 0x70}
      - {series: 'tnr_node_covered{pod="2",ledger="s/one",node="b",failure="kubelet_dead",reason="PeerNotVoter"}', values: 0x70}
      - {series: 'tnr_node_covered{pod="1",ledger="s/two",node="a",failure="host_off",reason="Paused"}', values: 0x70}
      - {series: 'tnr_node_covered{pod="1",ledger="s/two",node="b",failure="host_off",reason="BmcUnavailable"}', values: 0x70}
    alert_rule_test:
      - {alertname: TnrNodeNotCovered, eval_time: 59m}
      - alertname: TnrNodeNotCovered
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: warning, ledger: s/one, node: b}
            exp_annotations:
              summary: A failure of a node would not be remediated.
              description: Node b (ledger s/one) has not been covered for an hour. `tnr check` shows the obstacle.
              runbook: docs/runbooks.md#tnrnodenotcovered

  - name: a pause for a morning is not an alert, a forgotten one is, even on a remediation alone
    interval: 1m
    input_series:
      - {series: 'tnr_paused{pod="1",ledger="s/one",node="a"}', values: 1x240 0x250}
      - {series: 'tnr_paused{pod="1",ledger="s/one",node="b"}', values: 1x490}
      - {series: 'tnr_paused{pod="2",ledger="s/one",node="b"}', values: 1x490}
      - {series: 'tnr_paused{pod="1",ledger="s/two",node="a"}', values: 0x490}
      - {series: 'tnr_remediation_held{pod="1",ledger="s/two",node="a",reason="Paused"}', values: 1x490}
    alert_rule_test:
      - {alertname: TnrPauseLeftOn, eval_time: 479m}
      - alertname: TnrPauseLeftOn
        eval_time: 481m
        exp_alerts:
          - exp_labels: {severity: warning, ledger: s/one, node: b}
            exp_annotations:
              summary: A pause has been on for eight hours.
              description: Node b (ledger s/one) is not remediated until its pause is removed.
              runbook: docs/runbooks.md#tnrpauselefton
          - exp_labels: {severity: warning, ledger: s/two, node: a}
            exp_annotations:
              summary: A pause has been on for eight hours.
              description: Node a (ledger s/two) is not remediated until its pause is removed.
              runbook: docs/runbooks.md#tnrpauselefton

  - name: a dry run for a working day is not an alert, a forgotten one is
    interval: 1m
    input_series:
      - {series: 'tnr_dry_run{pod="1",ledger="s/one"}', values: 1x1450}
      - {series: 'tnr_dry_run{pod="2",ledger="s/one"}', values: 1x1450}
      - {series: 'tnr_dry_run{pod="1",ledger="s/two"}', values: 1x480 0x970}
    alert_rule_test:
      - {alertname: TnrDryRunLeftOn, eval_time: 1439m}
      - alertname: TnrDryRunLeftOn
        eval_time: 1441m
        exp_alerts:
          - exp_labels: {severity: warning, ledger: s/one}
            exp_annotations:
              summary: The controller has run dry for a day.
              description: The controller of ledger s/one remediates nothing until dryRun is turned off.
              runbook: docs/runbooks.md#tnrdryrunlefton

  - name: a site that misses two probes is not dark yet
    interval: 1m
    input_series:
      - {series: 'tnr_site_unreachable{pod="1",ledger="s/one"}', values: 1x10 0x10}
      - {series: 'tnr_site_unreachable{pod="1",ledger="s/two"}', values: 1x20}
      - {series: 'tnr_site_unreachable{pod="2",ledger="s/two"}', values: 1x20}
    alert_rule_test:
      - {alertname: TnrSiteDark, eval_time: 10m}
      - alertname: TnrSiteDark
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical, ledger: s/two}
            exp_annotations:
              summary: A site's API is down, or cannot be used.
              description: No probe has reached the site of ledger s/two for 15 minutes. `kubectl get powerledgers -A -o wide` shows its hosts' power.
              runbook: docs/runbooks.md#tnrsitedark

  - name: the sample is stale only when every replica says so
    interval: 1m
    input_series:
      - {series: 'tnr_local_site_info{pod="1",ledger="n/cluster"}', values: 1x35}
      - {series: 'tnr_local_site_info{pod="2",ledger="n/cluster"}', values: 1x35}
      - {series: 'tnr_pacemaker_sample_age_seconds{pod="1"}', values: 30x14 60+60x20}
      - {series: 'tnr_pacemaker_sample_age_seconds{pod="2"}', values: 60+60x35}
    alert_rule_test:
      - {alertname: TnrPacemakerDataStale, eval_time: 14m}
      - alertname: TnrPacemakerDataStale
        eval_time: 26m
        exp_alerts:
          - exp_labels: {severity: warning, ledger: n/cluster}
            exp_annotations:
              summary: Pacemaker's status is not being published, so no attempt can start.
              description: The latest PacemakerCluster sample (ledger n/cluster) is 12m 0s old.
              runbook: docs/runbooks.md#tnrpacemakerdatastale

  - name: hardware that stays critical fires, and a warning does not
    interval: 1m
    input_series:
      - {series: 'tnr_hardware_health{pod="1",ledger="n/cluster",node="a"}', values: 1x30}
      - {series: 'tnr_hardware_health{pod="1",ledger="n/cluster",node="b"}', values: 0x4 2x25}
      - {series: 'tnr_hardware_health{pod="2",ledger="n/cluster",node="b"}', values: 0x4 2x25}
    alert_rule_test:
      - {alertname: TnrHardwareCritical, eval_time: 19m}
      - alertname: TnrHardwareCritical
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: warning, ledger: n/cluster, node: b}
            exp_annotations:
              summary: A BMC grades its host's hardware as Critical.
              description: The hardware of b (ledger n/cluster) has been Critical for 15 minutes. `tnr check` names the part.
              runbook: docs/runbooks.md#tnrhardwarecritical

  - name: the third failure of one node fires, however many replicas count it
    interval: 1m
    input_series:
      - {series: 'tnr_recent_failures{pod="1",ledger="n/cluster",node="a"}', values: 2x10}
      - {series: 'tnr_recent_failures{pod="1",ledger="n/cluster",node="b"}', values: 2x4 3x5}
      - {series: 'tnr_recent_failures{pod="2",ledger="n/cluster",node="b"}', values: 2x4 3x5}
    alert_rule_test:
      - {alertname: TnrRepeatedFailures, eval_time: 4m}
      - alertname: TnrRepeatedFailures
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, ledger: n/cluster, node: b}
            exp_annotations:
              summary: A node keeps failing.
              description: Node b (ledger n/cluster) has failed 3 times in a week. `tnr history` gives the likely causes.
              runbook: docs/runbooks.md#tnrrepeatedfailures

  - name: one replica is enough
    interval: 1m
    input_series:
      - {series: 'tnr_build_info{pod="1"}', values: 1 stale}
      - {series: 'tnr_build_info{pod="2"}', values: 1x10 stale}
      - {series: 'tnr_local_site_info{pod="2",ledger="n/cluster"}', values: 1x10 stale}
    alert_rule_test:
      - {alertname: TnrNoReplicaRunning, eval_time: 10m}
      - alertname: TnrNoReplicaRunning
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: critical, ledger: n/cluster}
            exp_annotations:
              summary: No tnr replica is running, or none is scraped.
              description: A failed node (ledger n/cluster) would not be remediated, and an owed power-on would not be sent.
              runbook: docs/runbooks.md#tnrnoreplicarunning

  - name: a controller that was never scraped has no site to name
    interval: 1m
    input_series: []
    alert_rule_test:
      - alertname: TnrNoReplicaRunning
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No tnr replica is running, or none is scraped.
              description: A failed node would not be remediated, and an owed power-on would not be sent.
              runbook: docs/runbooks.md#tnrnoreplicarunning
