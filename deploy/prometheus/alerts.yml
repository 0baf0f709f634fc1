# Alerting rules for Prometheus. They expect the gateways to be scraped as the job "disthealth".
# Every gateway reports the same system, so the rules take the minimum or maximum over them.
groups:
  - name: disthealth
    rules:
      - alert: DisthealthDown
        expr: absent(up{job="disthealth"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No disthealth gateway answers.

      - alert: DisthealthNotWorking
        expr: max(disthealth_healthy) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: disthealth is not monitoring, so its answers are getting old.
          description: /healthz names the cause.

      - alert: DisthealthSpaceLow
        expr: max by (topic) (disthealth_warning{topic=~"disk|store"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.topic }} of disthealth is nearly full.
          description: Monitoring stops when it is full. Free some space, or raise the limit.

      - alert: DisthealthSpaceRunsOut
        expr: |
          max by (of) (predict_linear(disthealth_space_used_bytes[3d], 14 * 86400) - disthealth_space_limit_bytes) > 0
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: At its present growth, the {{ $labels.of }} of disthealth is full within two weeks.

      - alert: DisthealthNodeDown
        expr: max(disthealth_warning{topic="replicas"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A node of the broker is down or behind. Losing another would stop disthealth.

      - alert: DisthealthFallingBehind
        expr: max by (service) (min_over_time(disthealth_backlog[1d])) > 0
        for: 1d
        labels: {severity: warning}
        annotations:
          summary: Work for the {{ $labels.service }} service has been waiting without a break for a day.
          description: Add instances of it, or raise --concurrency, --imports, --per-host or --interval.

      - alert: DisthealthRollupLags
        expr: min(disthealth_rollup_lag_events) > 10000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The rollup does not keep up with the log, so answers and changes come late.

      - alert: DisthealthSourceFailing
        expr: max(disthealth_failing_sources) > 0
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: A catalogue cannot be read. `disthealth sources` says which, and why.

      - alert: DisthealthNoticesUndelivered
        expr: max by (channel) (disthealth_undelivered) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: A {{ $labels.channel }} of disthealth is waiting for a service that does not take it.

      - alert: DisthealthWebhookFailing
        expr: max(disthealth_failing_webhooks) > 0
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: A webhook's receiver does not take its changes.
