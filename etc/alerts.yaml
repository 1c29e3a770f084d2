# Example alert rules for Prometheus: list this file under rule_files. See docs/how-to/monitor.md.
groups:
  - name: haizea
    rules:
      - alert: HaizeaNoLeader
        expr: count without (instance) (up{job="haizea"}) unless max without (instance) (haizea_leader) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No daemon leads the site, so no lease starts or ends.

      - alert: HaizeaUnreachable
        expr: up{job="haizea"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer."

      - alert: HaizeaFailing
        expr: haizea_healthy == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot use the store, or its scheduler keeps failing. Its log has the cause."

      - alert: HaizeaLeasesAtRisk
        expr: haizea_leases_at_risk > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} promised leases are short of hosts."

      - alert: HaizeaLateStarts
        expr: |
          increase(haizea_start_lateness_seconds_count[30m])
            - ignoring (le) increase(haizea_start_lateness_seconds_bucket{le="60.0"}[30m]) > 0.5
        labels: {severity: warning}
        annotations:
          summary: A promised lease started more than a minute late.

      - alert: HaizeaHostsSilent
        expr: haizea_hosts_silent > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} hosts do not answer. Their VMs wait until they do, or until you mark them down."

      - alert: HaizeaHostsDown
        expr: haizea_hosts{state="down"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} hosts are down."

      - alert: HaizeaDriverFailures
        expr: sum without (action) (increase(haizea_driver_failures_total[15m])) > 3
        labels: {severity: warning}
        annotations:
          summary: Actions on hosts keep failing. The daemon's log has the causes.

      - alert: HaizeaLongQueue
        expr: haizea_queue_longest_wait_seconds > 2 * 86400
        labels: {severity: info}
        annotations:
          summary: "A lease has been in the queue for {{ $value | humanizeDuration }}."

      - alert: HaizeaSlowBooking
        expr: histogram_quantile(0.99, rate(haizea_call_duration_seconds_bucket{method="create_lease"}[10m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One booking in a hundred takes more than a second.
