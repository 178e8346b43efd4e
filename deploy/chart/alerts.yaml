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
        expr: max by (ledger, node) (tnr_remediation_exhausted) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Power cycles did not bring a node back.
          description: The remediation of {{ $labels.node }} (ledger {{ $labels.ledger }}) reached maxAttempts. No further cycle will be tried.
          runbook: docs/runbooks.md#tnrretriesexhausted
      - alert: TnrLongHold
        # The reason is left out, so that a hold that moves from one guard to the next keeps its timer.
        expr: max by (ledger, node) (tnr_remediation_held{reason!~"Paused|DryRun|ShutDownOnPurpose"}) > 0
        for: 45m
        labels: {severity: warning}
        annotations:
          summary: A guard has held a remediation for 45 minutes.
          description: Node {{ $labels.node }} (ledger {{ $labels.ledger }}) needs remediation and is not getting it. `kubectl get tnr -A` shows the reason.
          runbook: docs/runbooks.md#tnrlonghold
      - alert: TnrShutDownOnPurpose
        expr: max by (ledger, node) (tnr_remediation_held{reason="ShutDownOnPurpose"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A host was shut down on purpose, and is left off.
          description: Node {{ $labels.node }} (ledger {{ $labels.ledger }}) stays off until somebody powers it on, or runs `tnr remediate {{ $labels.node }} --now`.
          runbook: docs/runbooks.md#tnrshutdownonpurpose
      - alert: TnrNodeOffline
        expr: max by (ledger, node) (tnr_node_online) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A node is out of its Pacemaker cluster, so its site has no redundancy.
          description: Pacemaker has shown {{ $labels.node }} (ledger {{ $labels.ledger }}) as offline for 15 minutes.
          runbook: docs/runbooks.md#tnrnodeoffline
      - alert: TnrBmcNotReady
        expr: min by (ledger, node) (tnr_bmc_ready) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A BMC fails its probe, so its node could not be remediated.
          description: The BMC of {{ $labels.node }} (ledger {{ $labels.ledger }}) has not been usable for 15 minutes.
          runbook: docs/runbooks.md#tnrbmcnotready
      - alert: TnrHardwareCritical
        expr: max by (ledger, node) (tnr_hardware_health) == 2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A BMC grades its host's hardware as Critical.
          description: The hardware of {{ $labels.node }} (ledger {{ $labels.ledger }}) has been Critical for 15 minutes. `tnr check` names the part.
          runbook: docs/runbooks.md#tnrhardwarecritical
      - alert: TnrRepeatedFailures
        expr: max by (ledger, node) (tnr_recent_failures) >= 3
        labels: {severity: warning}
        annotations:
          summary: A node keeps failing.
          description: Node {{ $labels.node }} (ledger {{ $labels.ledger }}) has failed {{ $value }} times in a week. `tnr history` gives the likely causes.
          runbook: docs/runbooks.md#tnrrepeatedfailures
      - alert: TnrNodeNotCovered
        # The reasons that are left out have alerts of their own, or were asked for.
        expr: min by (ledger, node) (tnr_node_covered{reason!~"Paused|CheckerPaused|DryRun|ApiDown|ApiUnusable|BmcUnavailable"}) == 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: A failure of a node would not be remediated.
          description: Node {{ $labels.node }} (ledger {{ $labels.ledger }}) has not been covered for an hour. `tnr check` shows the obstacle.
          runbook: docs/runbooks.md#tnrnodenotcovered
      - alert: TnrHostServiceDown
        # A node that is offline has an alert of its own. A remote site must look so to two probes.
        expr: >-
          min by (ledger, node, service) (tnr_host_service_up == 0 and on (ledger) tnr_local_site_info
          or tnr_host_service_up == 0 and tnr_host_service_up offset 5m == 0)
          unless on (ledger, node) tnr_node_online == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A service on a host has fallen silent.
          description: tnr-{{ $labels.service }} on {{ $labels.node }} (ledger {{ $labels.ledger }}) has stopped renewing its Lease, so an outage may need a person.
          runbook: docs/runbooks.md#tnrhostservicedown
      - alert: TnrPauseLeftOn
        expr: max by (ledger, node) (tnr_paused or tnr_remediation_held{reason="Paused"}) > 0
        for: 8h
        labels: {severity: warning}
        annotations:
          summary: A pause has been on for eight hours.
          description: Node {{ $labels.node }} (ledger {{ $labels.ledger }}) is not remediated until its pause is removed.
          runbook: docs/runbooks.md#tnrpauselefton
      - alert: TnrDryRunLeftOn
        expr: max by (ledger) (tnr_dry_run) > 0
        for: 24h
        labels: {severity: warning}
        annotations:
          summary: The controller has run dry for a day.
          description: The controller of ledger {{ $labels.ledger }} remediates nothing until dryRun is turned off.
          runbook: docs/runbooks.md#tnrdryrunlefton
      - alert: TnrSiteDark
        expr: max by (ledger) (tnr_site_unreachable) > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: A site's API is down, or cannot be used.
          description: No probe has reached the site of ledger {{ $labels.ledger }} for 15 minutes. `kubectl get powerledgers -A -o wide` shows its hosts' power.
          runbook: docs/runbooks.md#tnrsitedark
      - alert: TnrPacemakerDataStale
        expr: (min(tnr_pacemaker_sample_age_seconds) > 300) * on () group_left (ledger) topk(1, max by (ledger) (tnr_local_site_info))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Pacemaker's status is not being published, so no attempt can start.
          description: The latest PacemakerCluster sample (ledger {{ $labels.ledger }}) is {{ $value | humanizeDuration }} old.
          runbook: docs/runbooks.md#tnrpacemakerdatastale
      - alert: TnrNoReplicaRunning
        # The ledger's name is remembered for a day.
        expr: (max by (ledger) (last_over_time(tnr_local_site_info[1d])) unless on () tnr_build_info) or on () absent(tnr_build_info)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No tnr replica is running, or none is scraped.
          description: A failed node{{ with $labels.ledger }} (ledger {{ . }}){{ end }} would not be remediated, and an owed power-on would not be sent.
          runbook: docs/runbooks.md#tnrnoreplicarunning
