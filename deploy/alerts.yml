# Prometheus alert rules for gatewarden.
groups:
  - name: gatewarden
    rules:
      - alert: GatewardenGuessing
        expr: sum by (instance, scope) (increase(gatewarden_failures_total{scope=~"shared-secret|webhook|device-token|bootstrap-token"}[15m])) > 25
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Someone keeps failing {{ $labels.scope }} at {{ $labels.instance }}. Run gatewarden status."
      - alert: GatewardenTableFull
        expr: gatewarden_table_size / gatewarden_table_capacity > 0.9
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.table }} is nearly full at {{ $labels.instance }}, so its oldest entries are about to go early."
      - alert: GatewardenLocksEvicted
        expr: increase(gatewarden_releases_total{cause="evicted"}[5m]) > 0
        labels:
          severity: critical
        annotations:
          summary: "A full table is ending locks early at {{ $labels.instance }}."
      - alert: GatewardenRedisDown
        expr: gatewarden_redis_up == 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} is counting alone."
      - alert: GatewardenUpstreamDown
        expr: gatewarden_upstream_up == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "The OpenClaw behind {{ $labels.instance }} does not answer."
