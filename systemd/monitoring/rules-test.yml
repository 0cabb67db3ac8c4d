# For `promtool test rules`: the alerts that join two metrics fire when they should, and only then.
rule_files: [rules.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'fangate_clients{instance="full"}', values: 950x10}
      - {series: 'fangate_clients{instance="calm"}', values: 500x10}
      - {series: 'fangate_max_clients{instance="full"}', values: 1000x10}
      - {series: 'fangate_max_clients{instance="calm"}', values: 1000x10}
      - {series: 'fangate_client_closes_total{instance="full",reason="too_slow"}', values: 0+10x10}
      - {series: 'fangate_client_closes_total{instance="calm",reason="too_slow"}', values: 0+1x10}
      - {series: 'fangate_client_closes_total{instance="calm",reason="normal"}', values: 0+900x10}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="FangateNearlyFull",instance="full"}', value: 1}
          - {labels: '{alertname="FangateClosingClients",instance="full"}', value: 1}
