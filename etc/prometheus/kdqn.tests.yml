# promtool test rules etc/prometheus/kdqn.tests.yml
rule_files: [kdqn.rules.yml]
tests:
  - name: a healthy pair of daemons is silent
    interval: 1m
    input_series:
      - {series: 'up{job="kdqn", instance="a"}', values: 1x90}
      - {series: 'kdqn_serving{instance="a"}', values: 1x90}
      - {series: 'kdqn_fallbacks_total{instance="a"}', values: 40x90}
      - {series: 'kdqn_bad_requests_total{instance="a"}', values: 0x90}
      - {series: 'kdqn_recent_boots{instance="a"}', values: 100x90}
      - {series: 'kdqn_recent_unranked_boots{instance="a"}', values: 6x90}
      - {series: 'kdqn_job_healthy{instance="a", name="poll"}', values: 1x80 0x10}
      - {series: 'kdqn_leader{instance="a"}', values: 1x90}
      - {series: 'kdqn_leader{instance="b"}', values: 0x90}
      - {series: 'kdqn_buried_hosts{instance="a"}', values: 0x90}
      - {series: 'kdqn_worker_restarts_total{instance="a"}', values: 1x90}
      - {series: 'kdqn_configuration_problems{instance="a"}', values: 0x80 1x10}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 90m
        exp_samples: []

  - name: each fault fires its alert
    interval: 1m
    input_series:
      - {series: 'up{job="kdqn", instance="a"}', values: 1x80 0x10}
      - {series: 'kdqn_fallbacks_total{instance="b"}', values: 0+1x90}
      - {series: 'kdqn_bad_requests_total{instance="b"}', values: 0+1x90}
      - {series: 'kdqn_recent_boots{instance="b"}', values: 20x90}
      - {series: 'kdqn_recent_unranked_boots{instance="b"}', values: 6x90}
      - {series: 'kdqn_job_healthy{instance="b", name="poll"}', values: 0x90}
      - {series: 'kdqn_leader{instance="b"}', values: 0x90}
      - {series: 'kdqn_buried_hosts{instance="b"}', values: 1x90}
      - {series: 'kdqn_worker_restarts_total{instance="b"}', values: 0x85 1x5}
      - {series: 'kdqn_configuration_problems{instance="b"}', values: 1x90}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 90m
        exp_samples:
          - {labels: '{alertname="KdqnDaemonDown"}', value: 1}
          - {labels: '{alertname="KdqnNovaFellBack"}', value: 1}
          - {labels: '{alertname="KdqnBootsUnranked"}', value: 1}
          - {labels: '{alertname="KdqnBadRequests"}', value: 1}
          - {labels: '{alertname="KdqnJobFailing"}', value: 1}
          - {labels: '{alertname="KdqnNoSingleLeader"}', value: 1}
          - {labels: '{alertname="KdqnHostsBuried"}', value: 1}
          - {labels: '{alertname="KdqnWorkerRestarted"}', value: 1}
          - {labels: '{alertname="KdqnConfigurationProblem"}', value: 1}
