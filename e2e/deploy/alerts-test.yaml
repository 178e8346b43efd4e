# Each alert fires once for two replicas, and stays quiet for its nearest harmless case.
rule_files: [../../deploy/chart/alerts.yaml]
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

  - name: only the Exhausted phase counts
    interval: 1m
    input_series:
      - {series: 'tnr_remediations{pod="1",phase="Booting"}', values: 1x5 0x5}
      - {series: 'tnr_remediations{pod="1",phase="Exhausted"}', values: 0x5 1x5}
      - {series: 'tnr_remediations{pod="2",phase="Exhausted"}', values: 0x5 1x5}
    alert_rule_test:
      - {alertname: TnrRetriesExhausted, eval_time: 5m}
      - alertname: TnrRetriesExhausted
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Power cycles did not bring a node back.
              description: 1 remediation(s) reached maxAttempts. No further cycle will be tried.
              runbook: docs/runbooks.md#tnrretriesexhausted

  - name: a hold keeps its timer when the reason changes
    interval: 1m
    input_series:
      - {series: 'tnr_holds{pod="1",reason="StillBooting"}', values: 1x20 0x40}
      - {series: 'tnr_holds{pod="1",reason="PeerNotVoter"}', values: 0x20 1x40}
    alert_rule_test:
      - {alertname: TnrLongHold, eval_time: 44m}
      - alertname: TnrLongHold
        eval_time: 46m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A guard has held a remediation for 45 minutes.
              description: A node needs remediation and is not getting it. `kubectl get tnr -A` shows the reason.
              runbook: docs/runbooks.md#tnrlonghold

  - name: a hold that somebody asked for is not an alert
    interval: 1m
    input_series:
      - {series: 'tnr_holds{pod="1",reason="Paused"}', values: 1x60}
      - {series: 'tnr_holds{pod="1",reason="DryRun"}', values: 1x60}
    alert_rule_test:
      - {alertname: TnrLongHold, eval_time: 60m}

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

  - name: the sample is stale only when every replica says so
    interval: 1m
    input_series:
      - {series: 'tnr_pacemaker_sample_age_seconds{pod="1"}', values: 30x14 60+60x20}
      - {series: 'tnr_pacemaker_sample_age_seconds{pod="2"}', values: 60+60x35}
    alert_rule_test:
      - {alertname: TnrPacemakerDataStale, eval_time: 14m}
      - alertname: TnrPacemakerDataStale
        eval_time: 26m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Pacemaker's status is not being published, so no attempt can start.
              description: The latest PacemakerCluster sample is 12m 0s old.
              runbook: docs/runbooks.md#tnrpacemakerdatastale

  - name: one replica is enough
    interval: 1m
    input_series:
      - {series: 'tnr_build_info{pod="1"}', values: 1 stale}
      - {series: 'tnr_build_info{pod="2"}', values: 1x10 stale}
    alert_rule_test:
      - {alertname: TnrNoReplicaRunning, eval_time: 10m}
      - alertname: TnrNoReplicaRunning
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No tnr replica is running, or none is scraped.
              description: A failed node would not be remediated, and an owed power-on would not be sent.
              runbook: docs/runbooks.md#tnrnoreplicarunning
