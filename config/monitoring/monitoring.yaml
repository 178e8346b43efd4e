# Generated from deploy/chart by deploy/generate.sh. Do not edit.
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: two-node-remediation
  namespace: "two-node-remediation"
  labels:
    app.kubernetes.io/name: two-node-remediation
spec:
  groups:
    - name: two-node-remediation
      # Every replica exports the same gauges, so each rule folds them into one alert.
      rules:
        - alert: TnrHostLeftOff
          expr: max by (ledger, node) (tnr_power_on_overdue) > 0
          for: 1m
          labels: {severity: critical}
          annotations:
            summary: A host that was told to go off has not come on again.
            description: The power-on owed to {{ $labels.node }} (ledger {{ $labels.ledger }}) has outlasted its timeout.
            runbook: docs/runbooks.md#tnrhostleftoff
        - alert: TnrRetriesExhausted
          expr: max(tnr_remediations{phase="Exhausted"}) > 0
          for: 1m
          labels: {severity: critical}
          annotations:
            summary: Power cycles did not bring a node back.
            description: "{{ $value }} remediation(s) reached maxAttempts. No further cycle will be tried."
            runbook: docs/runbooks.md#tnrretriesexhausted
        - alert: TnrLongHold
          # The reason is left out, so that a hold that moves from one guard to the next keeps its timer.
          expr: max(tnr_holds{reason!~"Paused|DryRun"}) > 0
          for: 45m
          labels: {severity: warning}
          annotations:
            summary: A guard has held a remediation for 45 minutes.
            description: A node needs remediation and is not getting it. `kubectl get tnr -A` shows the reason.
            runbook: docs/runbooks.md#tnrlonghold
        - alert: TnrBmcNotReady
          expr: min by (ledger, node) (tnr_bmc_ready) == 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: A BMC fails its probe, so its node could not be remediated.
            description: The BMC of {{ $labels.node }} (ledger {{ $labels.ledger }}) has not been usable for 15 minutes.
            runbook: docs/runbooks.md#tnrbmcnotready
        - alert: TnrPacemakerDataStale
          expr: min(tnr_pacemaker_sample_age_seconds) > 300
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: Pacemaker's status is not being published, so no attempt can start.
            description: The latest PacemakerCluster sample is {{ $value | humanizeDuration }} old.
            runbook: docs/runbooks.md#tnrpacemakerdatastale
        - alert: TnrNoReplicaRunning
          expr: absent(tnr_build_info)
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: No tnr replica is running, or none is scraped.
            description: A failed node would not be remediated, and an owed power-on would not be sent.
            runbook: docs/runbooks.md#tnrnoreplicarunning
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: two-node-remediation
  namespace: "two-node-remediation"
  labels:
    app.kubernetes.io/name: two-node-remediation
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: two-node-remediation
  endpoints:
    - {port: metrics, interval: 30s}
