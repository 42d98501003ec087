# Alerts for kdqn-daemon. They expect its scrape job to be named kdqn.
# None of these stops a boot: without a ranking, Nova places servers by its own weighers.
groups:
  - name: kdqn
    rules:
      - alert: KdqnDaemonDown
        expr: up{job="kdqn"} == 0 or kdqn_serving == 0 or absent(up{job="kdqn"})
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: kdqn-daemon or its worker is down. Without the daemon, Nova uses its stock order.
          action: Run kdqn status, which says whether it is only the worker. See the daemon's log.

      # The worker serves the metrics, so one that dies and returns between scrapes shows only here.
      - alert: KdqnWorkerRestarted
        expr: increase(kdqn_worker_restarts_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: The daemon's worker ended, and was started again. Ranking went on.
          action: See the daemon's log and standard error, and the kernel's log for a lack of memory.

      - alert: KdqnConfigurationProblem
        expr: kdqn_configuration_problems > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The daemon does not run as its configuration file says.
          action: kdqn status names the options under configuration_problems.

      - alert: KdqnNovaFellBack
        expr: increase(kdqn_fallbacks_total[15m]) > 5
        labels:
          severity: warning
        annotations:
          summary: Nova gave up on the daemon, and placed servers by its stock order.
          action: See nova-scheduler's log. For timeouts, raise [kdqn] timeout_ms.

      # From Nova's own outcomes, so it also fires when Nova never reaches a healthy daemon.
      - alert: KdqnBootsUnranked
        expr: >-
          max(kdqn_recent_unranked_boots) >= 5
          and max(kdqn_recent_unranked_boots) > 0.2 * max(kdqn_recent_boots)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Nova is placing servers without a ranking.
          action: Run kdqn doctor on each controller. Forced hosts and bare metal count here too.

      - alert: KdqnBadRequests
        expr: increase(kdqn_bad_requests_total[15m]) > 5
        labels:
          severity: warning
        annotations:
          summary: The daemon cannot read Nova's requests.
          action: Run kdqn doctor, which compares the plugin's version with the daemon's.

      - alert: KdqnJobFailing
        expr: kdqn_job_healthy == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The daemon's {{ $labels.name }} job keeps failing. Ranking goes on.
          action: kdqn status shows the cause under notes.

      - alert: KdqnGroupsUnwell
        expr: max(kdqn_unwell_groups) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: An autoscaled group has no data, or Heat fails to resize it.
          action: kdqn scale status names the group and the cause.

      - alert: KdqnGroupShort
        expr: max by (group) (kdqn_group_unmet_demand) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The group {{ $labels.group }} has too few members for its demand.
          action: kdqn scale status says why. Raise max_size, in the groups file or the template.

      - alert: KdqnRebalancerStopped
        expr: max(kdqn_rebalancer_stopped) > 0
        labels:
          severity: warning
        annotations:
          summary: Live migrations keep failing, or one ended badly, so the daemon moves nothing.
          action: kdqn rebalance history gives the causes. Mend them, and run kdqn rebalance resume.

      - alert: KdqnHostFailedToWake
        expr: max(kdqn_power_hosts{state="failed"}) > 0
        labels:
          severity: warning
        annotations:
          summary: A sleeping host did not come back. Another is woken in its place, if there is one.
          action: kdqn power history gives the cause. Mend it, and run kdqn power wake HOST.

      - alert: KdqnHostsCannotWake
        expr: >-
          max(kdqn_power_hosts{state="asleep"}) > 0
          and (max(kdqn_power_managed) == 0 or min(kdqn_job_healthy{name=~"power|switching"}) == 0)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Hosts are asleep, and the daemon would not wake them if they were needed.
          action: kdqn power status gives the cause. kdqn power wake --all wakes them.

      - alert: KdqnSleepCostsBoots
        expr: max(kdqn_power_allowance_used) > 1
        labels:
          severity: info
        annotations:
          summary: In the last four weeks, sleeping hosts may have cost more boots than you allow.
          action: The daemon now keeps more room awake. For still more, raise [power] spare_hosts.

      - alert: KdqnNoSingleLeader
        expr: sum(kdqn_leader) != 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Not exactly one daemon polls, trains, publishes and scales.
          action: Give all daemons the same [database] connection and [coordination] backend_url.

      - alert: KdqnHostsBuried
        expr: max(kdqn_buried_hosts) > 0
        for: 1h
        labels:
          severity: info
        annotations:
          summary: Nova keeps ranking hosts last because of an old failed build.
          action: kdqn status names them, and kdqn doctor prints the fix.

  # These are about the cloud, and not about the daemon.
  - name: kdqn-capacity
    rules:
      - alert: KdqnBootsRejected
        expr: max(kdqn_recent_rejections{request="boot"}) >= 3
        labels:
          severity: warning
        annotations:
          summary: Nova found no host for {{ $value }} servers in 15 minutes.
          action: Run kdqn explain on a server in the ERROR state.

      - alert: KdqnHostDown
        expr: max(kdqn_down_hosts) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The compute services of {{ $value }} hosts are down.
          action: kdqn_down_host_servers names them. Mend each, or fence it and see kdqn failover HOST.

      - alert: KdqnHostsExposed
        expr: max(kdqn_exposed_hosts) > 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: The loss of any of {{ $value }} hosts would leave a server with nowhere to go.
          action: kdqn failover names them, and kdqn rebalance plan --failover makes room.

      - alert: KdqnModelRolledBack
        expr: max(kdqn_model_rolled_back) > 0
        labels:
          severity: warning
        annotations:
          summary: A promoted model lost on later boots, so the one before it serves again.
          action: Nothing is needed. If it recurs, set promote = false under [learning].

      - alert: KdqnMaintenanceStopped
        expr: max(kdqn_maintenance_stopped) > 0
        labels:
          severity: warning
        annotations:
          summary: A failure has stopped the maintenance round.
          action: kdqn maintenance status says why. Mend the host, then kdqn maintenance resume.

      - alert: KdqnNoHeadroom
        expr: max by (zone, flavor) (kdqn_headroom_servers) == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: No more servers of the flavor {{ $labels.flavor }} fit in {{ $labels.zone }}.
          action: kdqn capacity shows what is stranded, and what more hosts would give.

      - alert: KdqnLowHeadroom
        expr: max by (zone, resource) (kdqn_free_ratio{resource=~"VCPU|PCPU|MEMORY_MB|DISK_GB"}) < 0.1
        for: 1h
        labels:
          severity: info
        annotations:
          summary: Under a tenth of {{ $labels.resource }} is free in {{ $labels.zone }}.
          action: kdqn capacity says when each flavor will run out.

      - alert: KdqnHostsEmpty
        expr: >-
          max by (zone) (kdqn_empty_hosts) >= 2
          and max by (zone) (kdqn_empty_hosts / kdqn_zone_hosts) > 0.2
        for: 1d
        labels:
          severity: info
        annotations:
          summary: Over a fifth of the hosts in {{ $labels.zone }} have been empty for a day.
          action: kdqn hosts names them. kdqn capacity --without shows the room that is left without them.

      - alert: KdqnWattsNearPeak
        expr: max by (zone) (kdqn_watts / kdqn_peak_watts) > 0.9
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: The hosts in {{ $labels.zone }} draw an estimated nine tenths of their peak power.
          action: kdqn hosts shows each one's load. Check the zone's power budget and cooling.
