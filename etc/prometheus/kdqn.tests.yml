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
      - {series: 'kdqn_group_unmet_demand{instance="a", group="web"}', values: 0x80 2x10}
      - {series: 'kdqn_rebalancer_stopped{instance="a"}', values: 0x90}
      - {series: 'kdqn_exposed_hosts{instance="a"}', values: 0x60 1x30}
      - {series: 'kdqn_maintenance_stopped{instance="a"}', values: 0x90}
      - {series: 'kdqn_power_hosts{instance="a", state="asleep"}', values: 5x90}
      - {series: 'kdqn_power_hosts{instance="a", state="failed"}', values: 0x90}
      - {series: 'kdqn_power_managed{instance="a"}', values: 1x90}
      - {series: 'kdqn_power_allowance_used{instance="a"}', values: 0.5x90}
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
      - {series: 'kdqn_group_unmet_demand{instance="b", group="web"}', values: 2x90}
      - {series: 'kdqn_rebalancer_stopped{instance="b"}', values: 1x90}
      - {series: 'kdqn_down_hosts{instance="b"}', values: 1x90}
      - {series: 'kdqn_exposed_hosts{instance="b"}', values: 2x90}
      - {series: 'kdqn_maintenance_stopped{instance="b"}', values: 1x90}
      - {series: 'kdqn_model_rolled_back{instance="b"}', values: 1x90}
      - {series: 'kdqn_power_hosts{instance="b", state="asleep"}', values: 5x90}
      - {series: 'kdqn_power_hosts{instance="b", state="failed"}', values: 1x90}
      - {series: 'kdqn_power_managed{instance="b"}', values: 0x90}
      - {series: 'kdqn_power_allowance_used{instance="b"}', values: 2x90}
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
          - {labels: '{alertname="KdqnHostDown"}', value: 1}
          - {labels: '{alertname="KdqnHostsExposed"}', value: 1}
          - {labels: '{alertname="KdqnModelRolledBack"}', value: 1}
          - {labels: '{alertname="KdqnMaintenanceStopped"}', value: 1}
          - {labels: '{alertname="KdqnGroupShort"}', value: 1}
          - {labels: '{alertname="KdqnRebalancerStopped"}', value: 1}
          - {labels: '{alertname="KdqnHostFailedToWake"}', value: 1}
          - {labels: '{alertname="KdqnHostsCannotWake"}', value: 1}
          - {labels: '{alertname="KdqnSleepCostsBoots"}', value: 1}
          - {labels: '{alertname="KdqnWorkerRestarted"}', value: 1}
          - {labels: '{alertname="KdqnConfigurationProblem"}', value: 1}

  - name: only the zones with too little room, too many empty hosts or high watts fire
    interval: 5m
    input_series:
      - {series: 'up{job="kdqn", instance="a"}', values: 1x300}
      - {series: 'kdqn_recent_rejections{request="boot"}', values: 0x295 3x5}
      - {series: 'kdqn_headroom_servers{zone="busy", flavor="large"}', values: 0x300}
      - {series: 'kdqn_headroom_servers{zone="idle", flavor="large"}', values: 9x300}
      - {series: 'kdqn_free_ratio{zone="busy", resource="VCPU"}', values: 0.05x300}
      - {series: 'kdqn_free_ratio{zone="idle", resource="VCPU"}', values: 0.7x300}
      - {series: 'kdqn_free_ratio{zone="idle", resource="VGPU"}', values: 0x300}
      - {series: 'kdqn_zone_hosts{zone="busy"}', values: 3x300}
      - {series: 'kdqn_zone_hosts{zone="idle"}', values: 10x300}
      - {series: 'kdqn_empty_hosts{zone="busy"}', values: 1x300}
      - {series: 'kdqn_empty_hosts{zone="idle"}', values: 4x300}
      - {series: 'kdqn_watts{zone="busy"}', values: 950x300}
      - {series: 'kdqn_watts{zone="idle"}', values: 1500x300}
      - {series: 'kdqn_peak_watts{zone="busy"}', values: 1000x300}
      - {series: 'kdqn_peak_watts{zone="idle"}', values: 4000x300}
    promql_expr_test:
      - expr: count by (alertname, zone) (ALERTS{alertstate="firing"})
        eval_time: 25h
        exp_samples:
          - {labels: '{alertname="KdqnBootsRejected"}', value: 1}
          - {labels: '{alertname="KdqnNoHeadroom", zone="busy"}', value: 1}
          - {labels: '{alertname="KdqnLowHeadroom", zone="busy"}', value: 1}
          - {labels: '{alertname="KdqnHostsEmpty", zone="idle"}', value: 1}
          - {labels: '{alertname="KdqnWattsNearPeak", zone="busy"}', value: 1}
