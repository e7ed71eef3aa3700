# templates/monitoring.yaml fills in $JOB, $OWN and $NAMESPACE. This is no template, since Prometheus has its own.
groups:
  - name: heliostat
    rules:
      - alert: HeliostatWorkloadError
        # The code of a workload that keeps restarting comes and goes, and must not reset the wait.
        expr: >-
          max by (kind, $NAMESPACE) (
          max_over_time(heliostat_diagnoses{$JOB, ended="", severity="error"}[3m])
          or max_over_time(heliostat_diagnoses{$JOB, ended="", code="restart-loop"}[3m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: A {{ $labels.kind }} in {{ $labels.$NAMESPACE }} is stuck or keeps restarting
          description: Run `heliostat doctor -n {{ $labels.$NAMESPACE }}`.
      - alert: HeliostatDown
        expr: absent(leader_election_master_status{$OWN} == 1)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No Heliostat operator leads, or none can be scraped
          description: Pods keep running, but none is created or replaced. Run `heliostat doctor`.
      - alert: HeliostatWatchDown
        expr: min by (resource) (heliostat_watch_up{$OWN}) == 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Heliostat cannot watch {{ $labels.resource }}
          description: The API server fails the watch, or a CRD or a permission is missing. Run `heliostat doctor`.
      - alert: HeliostatApiFailing
        expr: >-
          sum(rate(rest_client_requests_total{$OWN, code=~"0|429|5.."}[5m]))
          / sum(rate(rest_client_requests_total{$OWN}[5m])) > 0.2
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Over a fifth of Heliostat's API requests fail
          description: The API server, or an admission webhook, is overloaded or unreachable.
      - alert: HeliostatAcceleratorTimeWasted
        # An attempt counts when it ends. 28,800 s are 8 accelerator-hours.
        expr: >-
          sum by ($NAMESPACE) (increase(heliostat_accelerator_seconds_total{$JOB, activity=~"stalled|lost"}[1d])) > 28800
          and sum by ($NAMESPACE) (increase(heliostat_accelerator_seconds_total{$JOB, activity=~"stalled|lost"}[1d]))
          / sum by ($NAMESPACE) (increase(heliostat_accelerator_seconds_total{$JOB}[1d])) > 0.2
        for: 15m
        labels: { severity: info }
        annotations:
          summary: Stalls and restarts took over a fifth of the accelerator time in {{ $labels.$NAMESPACE }}
          description: Run `heliostat history -n {{ $labels.$NAMESPACE }} --since 1d`.
      - alert: HeliostatHistoryFailing
        expr: sum by (step) (increase(heliostat_history_failures_total{$OWN, step!="logs"}[10m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Heliostat cannot save the history of runs, at the step {{ $labels.step }}
          description: Workloads are not affected. The operator's log has the error.
