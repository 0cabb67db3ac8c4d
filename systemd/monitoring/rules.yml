# Prometheus alert rules for Fangate. They expect scrape jobs whose names start with "fangate".
groups:
  - name: fangate
    rules:
      - alert: FangateDown
        expr: up{job=~"fangate.*"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer. See systemctl status and the journal."
      - alert: FangateNotReady
        expr: fangate_ready == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot take players. Its /readyz says why."
      - alert: FangateNearlyFull
        expr: fangate_clients / fangate_max_clients > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is above 90% of max_clients."
      - alert: FangateMemoryBudgetLow
        expr: fangate_client_queue_bytes / fangate_memory_budget_bytes > 0.75
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} holds much for slow clients. See fangate ctl clients."
      - alert: FangateWorkerSaturated
        expr: rate(fangate_thread_cpu_seconds_total[5m]) > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.thread }} on {{ $labels.instance }} fills its core. See fangate ctl channels."
      - alert: FangateLongTurns
        expr: fangate_longest_turn_seconds > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.thread }} on {{ $labels.instance }} keeps stalling for over 100 ms."
      - alert: FangateClosingClients
        expr: >-
          sum without (reason) (increase(fangate_client_closes_total{reason=~"too_slow|out_of_memory|gateway_full"}[5m]))
          > 10 + 0.01 * fangate_clients
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} closes many clients for lack of room."
      - alert: FangateBackendStalled
        expr: increase(fangate_stalled_routes_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A backend of {{ $labels.instance }} does not read its messages."
      - alert: FangateAcceptErrors
        expr: increase(fangate_accept_errors_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot accept connections. Run fangate doctor."
      - alert: FangateChangeFailed
        expr: fangate_last_change_failed == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The last reload or upgrade of {{ $labels.instance }} failed, so a restart may fail too."
      - alert: FangateKeySetFailing
        expr: fangate_failing_key_sets > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot refresh an identity provider's keys. Run fangate ctl status."
      - alert: FangateMapBehind
        expr: rate(fangate_map_ticks_lost_total[2m]) > 0.6
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} leaves out over 1% of its ticks. Give it more cores."
      - alert: FangateStoreDown
        expr: fangate_map_store_down == 1
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach its store, so logins wait and trades are refused."
      - alert: FangateStoreBehind
        expr: fangate_map_store_queue_age_seconds > 10
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has writes that have waited for the store for over 10 s."
      - alert: FangateStoreFailing
        expr: increase(fangate_map_store_failures_total[10m]) > 5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps failing to write to its store. Its log says why."
      - alert: FangateUnusableRecord
        expr: increase(fangate_map_unusable_records_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} turned a player away whose record it cannot read. See fangate store show."
      - alert: FangateHookPanics
        expr: increase(fangate_map_hook_panics_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} lost a creature to a panic in the rules. Its log has the message."
      - alert: FangateNatsDown
        expr: fangate_nats_down == 1 or fangate_map_nats_down == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} plays on without NATS. See fangate ctl status."
      - alert: FangateDroppingCommands
        expr: increase(fangate_nats_dropped_commands_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} gets commands from NATS faster than it can carry them out."
