# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
tests:
  - name: a system that works raises nothing, even with one of two gateways down
    interval: 1m
    input_series:
      - {series: 'up{job="disthealth", instance="a"}', values: 1x60}
      - {series: 'up{job="disthealth", instance="b"}', values: 0x60}
      - {series: 'disthealth_healthy{instance="a"}', values: 1x20 0x3 1x40}
      - {series: 'disthealth_warning{topic="disk"}', values: 0x60}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[1h])
        eval_time: 1h
        exp_samples: []

  - name: a full store
    interval: 1m
    input_series:
      - {series: 'up{job="disthealth"}', values: 1x60}
      - {series: 'disthealth_healthy', values: 1x30 0x30}
      - {series: 'disthealth_warning{topic="store"}', values: 1x60}
    alert_rule_test:
      - {eval_time: 20m, alertname: DisthealthNotWorking, exp_alerts: []}
      - eval_time: 20m
        alertname: DisthealthSpaceLow
        exp_alerts:
          - exp_labels: {severity: warning, topic: store}
            exp_annotations:
              summary: The store of disthealth is nearly full.
              description: Monitoring stops when it is full. Free some space, or raise the limit.
      - eval_time: 40m
        alertname: DisthealthNotWorking
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: disthealth is not monitoring, so its answers are getting old.
              description: /healthz names the cause.

  - name: no gateway answers
    interval: 1m
    input_series:
      - {series: 'up{job="disthealth"}', values: 0x10}
    alert_rule_test:
      - eval_time: 10m
        alertname: DisthealthDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No disthealth gateway answers.}

  - name: a disk that fills steadily
    interval: 2m
    input_series:
      - {series: 'disthealth_space_used_bytes{of="disk"}', values: 0+1x300}
      - {series: 'disthealth_space_limit_bytes{of="disk"}', values: 5000x300}
    alert_rule_test:
      - eval_time: 8h
        alertname: DisthealthSpaceRunsOut
        exp_alerts:
          - exp_labels: {severity: warning, of: disk}
            exp_annotations: {summary: "At its present growth, the disk of disthealth is full within two weeks."}
