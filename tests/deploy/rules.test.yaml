# For `promtool test rules`. Each series has a point a minute.
rule_files: [../../deploy/prometheus/rules.yaml]
group_eval_order: [nodeagent.records, nodeagent.alerts]
tests:
  - name: cost adds up over nodes, for one strategy, across a restart
    interval: 1m
    input_series:
      - series: nodeagent_cost_microcents_total{node="a",strategy="UsagePricingStrategy",namespace="shop"}
        values: 0+5000000x10
      - series: nodeagent_cost_microcents_total{node="b",strategy="UsagePricingStrategy",namespace="shop"}
        values: 0+2500000x7 2500000+2500000x2
      - series: nodeagent_cost_microcents_total{node="a",strategy="CPUPricingStrategy",namespace="shop"}
        values: 0+9000000x10
      - series: nodeagent_cost_waste_microcents_total{node="a",namespace="shop"}
        values: 0+2500000x10
    promql_expr_test:
      - expr: round(namespace:nodeagent_cost_dollars_per_hour:rate5m * 100)
        eval_time: 10m
        exp_samples: [{labels: '{namespace="shop"}', value: 450}]
      - expr: round(namespace:nodeagent_cost_waste_dollars_per_hour:rate5m * 100)
        eval_time: 10m
        exp_samples: [{labels: '{namespace="shop"}', value: 150}]

  - name: slow starts on one node miss the objective, and no starts give no percentile
    interval: 1m
    input_series:
      - {series: 'nodeagent_pod_start_sli_duration_seconds_bucket{node="a",le="5.0"}', values: 0+8x40}
      - {series: 'nodeagent_pod_start_sli_duration_seconds_bucket{node="a",le="10.0"}', values: 0+10x40}
      - {series: 'nodeagent_pod_start_sli_duration_seconds_bucket{node="a",le="+Inf"}', values: 0+10x40}
      - {series: 'nodeagent_pod_start_sli_duration_seconds_count{node="a"}', values: 0+10x40}
      - {series: 'nodeagent_pod_start_sli_duration_seconds_bucket{node="b",le="5.0"}', values: 0+10x40}
      - {series: 'nodeagent_pod_start_sli_duration_seconds_bucket{node="b",le="10.0"}', values: 0+10x40}
      - {series: 'nodeagent_pod_start_sli_duration_seconds_bucket{node="b",le="+Inf"}', values: 0+10x40}
      - {series: 'nodeagent_pod_start_sli_duration_seconds_bucket{node="idle",le="5.0"}', values: 0+0x40}
      - {series: 'nodeagent_pod_start_sli_duration_seconds_bucket{node="idle",le="+Inf"}', values: 0+0x40}
    promql_expr_test:
      - expr: round(cluster:nodeagent_pod_start_sli_duration_seconds:p99_5m * 100)
        eval_time: 10m
        exp_samples: [{labels: '{}', value: 950}]
      - expr: round(node:nodeagent_pod_start_sli_duration_seconds:p99_5m * 100)
        eval_time: 10m
        exp_samples: [{labels: '{node="a"}', value: 975}, {labels: '{node="b"}', value: 495}]
    alert_rule_test:
      - {alertname: NodeAgentStartupObjectiveMissed, eval_time: 10m}
      - alertname: NodeAgentStartupObjectiveMissed
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: >-
                The 99th percentile of pod startup is 9.5s, against an objective of 5s.
                `nodeagent startup -A` shows the slow phase.

  - name: one slow pod in a quiet cluster is no alert
    interval: 1m
    input_series:
      - {series: 'nodeagent_pod_start_sli_duration_seconds_bucket{le="5.0"}', values: 0+0x40}
      - {series: 'nodeagent_pod_start_sli_duration_seconds_bucket{le="10.0"}', values: 0+0x5 1+0x34}
      - {series: 'nodeagent_pod_start_sli_duration_seconds_bucket{le="+Inf"}', values: 0+0x5 1+0x34}
      - {series: nodeagent_pod_start_sli_duration_seconds_count, values: 0+0x5 1+0x34}
    alert_rule_test:
      - {alertname: NodeAgentStartupObjectiveMissed, eval_time: 30m}

  - name: each kind of storage limit
    interval: 1m
    input_series:
      - {series: 'nodeagent_pod_ephemeral_storage_used_bytes{namespace="n",pod="a"}', values: 90+0x5}
      - {series: 'nodeagent_pod_ephemeral_storage_limit_bytes{namespace="n",pod="a"}', values: 100+0x5}
      - {series: 'nodeagent_pod_ephemeral_storage_used_bytes{namespace="n",pod="roomy"}', values: 80+0x5}
      - {series: 'nodeagent_pod_ephemeral_storage_limit_bytes{namespace="n",pod="roomy"}', values: 100+0x5}
      - {series: 'nodeagent_pod_ephemeral_storage_used_bytes{namespace="n",pod="unlimited"}', values: 999+0x5}
      - {series: 'nodeagent_container_ephemeral_storage_used_bytes{namespace="n",pod="b",container="app"}', values: 95+0x5}
      - {series: 'nodeagent_container_ephemeral_storage_limit_bytes{namespace="n",pod="b",container="app"}', values: 100+0x5}
      - {series: 'nodeagent_pod_disk_used_bytes{namespace="n",pod="c",kind="emptydir",name="tmp"}', values: 99+0x5}
      - {series: 'nodeagent_pod_disk_limit_bytes{namespace="n",pod="c",kind="emptydir",name="tmp"}', values: 100+0x5}
    alert_rule_test:
      - alertname: NodeAgentEphemeralStorageNearLimit
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: "n", pod: a}
            exp_annotations: {summary: n/a uses 90% of its ephemeral-storage limit. `nodeagent disk n/a` names the files.}
          - exp_labels: {severity: warning, namespace: "n", pod: b, container: app}
            exp_annotations: {summary: n/b uses 95% of the ephemeral-storage limit of app. `nodeagent disk n/b` names the files.}
          - exp_labels: {severity: warning, namespace: "n", pod: c, kind: emptydir, name: tmp}
            exp_annotations: {summary: n/c uses 99% of the sizeLimit of tmp. `nodeagent disk n/c` names the files.}

  - name: a disk that keeps filling or is full, but not one burst
    interval: 1m
    input_series:
      - {series: 'nodeagent_filesystem_capacity_bytes{node="filling",mountpoint="/"}', values: 100+0x15}
      - {series: 'nodeagent_filesystem_available_bytes{node="filling",mountpoint="/"}', values: 32-1x15}
      - {series: 'nodeagent_filesystem_full_in_seconds{node="filling",mountpoint="/"}', values: 1920-60x15}
      - {series: 'nodeagent_filesystem_capacity_bytes{node="full",mountpoint="/"}', values: 100+0x15}
      - {series: 'nodeagent_filesystem_available_bytes{node="full",mountpoint="/"}', values: 0+0x15}
      - {series: 'nodeagent_filesystem_capacity_bytes{node="burst",mountpoint="/"}', values: 100+0x15}
      - {series: 'nodeagent_filesystem_available_bytes{node="burst",mountpoint="/"}', values: 20+0x15}
      - {series: 'nodeagent_filesystem_full_in_seconds{node="burst",mountpoint="/"}', values: 600+0x5 stale}
    alert_rule_test:
      - alertname: NodeAgentDiskFullSoon
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, node: filling, mountpoint: /}
            exp_annotations:
              summary: / on filling has 20% left, and is full or will be within four hours. `nodeagent disk --node filling` shows who fills it.
          - exp_labels: {severity: critical, node: full, mountpoint: /}
            exp_annotations:
              summary: / on full has 0% left, and is full or will be within four hours. `nodeagent disk --node full` shows who fills it.

  - name: deleted files add up over a pod's containers
    interval: 1m
    input_series:
      - {series: 'nodeagent_pod_disk_used_bytes{node="a",namespace="n",pod="p",kind="deleted_open",name="x"}', values: 805306368+0x20}
      - {series: 'nodeagent_pod_disk_used_bytes{node="a",namespace="n",pod="p",kind="deleted_open",name="y"}', values: 805306368+0x20}
      - {series: 'nodeagent_pod_disk_used_bytes{node="a",namespace="n",pod="q",kind="emptydir",name="x"}', values: 9000000000+0x20}
    alert_rule_test:
      - alertname: NodeAgentDeletedFilesHeldOpen
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, node: a, namespace: "n", pod: p}
            exp_annotations:
              summary: n/p holds 1.5GiB of deleted files open on a. `nodeagent disk n/p` names the process.

  - name: recent OOM kills, those before a pod's first scrape included
    interval: 1m
    input_series:
      - {series: 'nodeagent_info{node="a",instance="a"}', values: 1+0x40}
      - {series: 'nodeagent_pod_oom_kills_total{node="a",instance="a",namespace="n",pod="seen"}', values: 0+0x20 1+0x19}
      - {series: 'nodeagent_pod_oom_kills_total{node="a",instance="a",namespace="n",pod="young"}', values: _x21 2+0x19}
      - {series: 'nodeagent_pod_oom_kills_total{node="a",instance="a",namespace="n",pod="long-ago"}', values: 3+0x40}
      - {series: 'nodeagent_pod_oom_kills_total{node="a",instance="a",namespace="n",pod="gap"}', values: 3+0x11 stale _x5 3+0x20}
      - {series: 'nodeagent_pod_oom_kills_total{node="a",instance="a",namespace="n",pod="never"}', values: _x21 0+0x19}
      - {series: 'nodeagent_info{node="new",instance="new"}', values: _x21 1+0x19}
      - {series: 'nodeagent_pod_oom_kills_total{node="new",instance="new",namespace="n",pod="old"}', values: _x21 5+0x19}
    promql_expr_test:
      - expr: sum by (pod) (pod:nodeagent_pod_oom_kills:increase10m)
        eval_time: 25m
        exp_samples: [{labels: '{pod="seen"}', value: 1}, {labels: '{pod="young"}', value: 2}]
    alert_rule_test:
      - alertname: NodeAgentPodOOMKilled
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, node: a, namespace: "n", pod: seen}
            exp_annotations: {summary: n/seen had an OOM kill on a in the last ten minutes. `nodeagent events n/seen` says what grew.}
          - exp_labels: {severity: warning, node: a, namespace: "n", pod: young}
            exp_annotations: {summary: n/young had an OOM kill on a in the last ten minutes. `nodeagent events n/young` says what grew.}
      - {alertname: NodeAgentPodOOMKilled, eval_time: 35m}

  - name: the agent's own health
    interval: 1m
    input_series:
      - {series: 'nodeagent_source_age_seconds{node="stuck",source="sampler"}', values: 0+60x20}
      - {series: 'nodeagent_source_age_seconds{node="fine",source="sampler"}', values: 3+0x20}
      - {series: 'nodeagent_source_age_seconds{node="fine",source="tls"}', values: 0+60x20}
      - {series: 'nodeagent_source_up{node="fine",source="cri"}', values: 0+0x20}
      - {series: 'nodeagent_source_up{node="fine",source="api"}', values: 1+0x20}
      - {series: 'up{job="nodeagent",node="gone"}', values: 0+0x20}
      - {series: 'up{job="nodeagent",node="fine"}', values: 1+0x20}
    alert_rule_test:
      - alertname: NodeAgentStale
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, node: stuck, source: sampler}
            exp_annotations: {summary: The agent on stuck serves figures that are 6m 0s old. `nodeagent check --node stuck` says why.}
      - alertname: NodeAgentDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, node: gone, job: nodeagent}
            exp_annotations: {summary: Prometheus can't scrape the agent on gone. `nodeagent check -A` says why.}
      - alertname: NodeAgentDown
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job: nodeagent}
            exp_annotations: {summary: Prometheus finds no agent. `nodeagent check -A` says why.}
      - alertname: NodeAgentSourceFailing
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, node: fine, source: cri}
            exp_annotations: {summary: The source cri fails on fine. `nodeagent check --node fine` gives the cause.}

  # It works from second 3 to second 8 of every 45, so no scrape follows a busy sample. Five minutes hold
  # six bursts or seven, so the rate is the true mean to within one burst.
  - name: a pod that works 5 s in every 45 shows its CPU at a 30 s scrape
    interval: 30s
    input_series:
      - {series: 'nodeagent_pod_cpu_usage_cores{node="a",namespace="n",pod="bursts"}', values: 0+0x24}
      - series: nodeagent_pod_cpu_usage_seconds_total{node="a",namespace="n",pod="bursts"}
        values: 0 5 10 10 15 20 20 25 30 30 35 40 40 45 50 50 55 60 60 65 70 70 75 80 80
    promql_expr_test:
      - expr: max(max_over_time(nodeagent_pod_cpu_usage_cores[12m]))
        eval_time: 12m
        exp_samples: [{labels: '{}', value: 0}]
      - expr: sum by (node, namespace, pod) (abs(pod:nodeagent_pod_cpu_usage_seconds:rate5m - 5 / 45) < bool 5 / 300)
        eval_time: 12m
        exp_samples: [{labels: '{node="a",namespace="n",pod="bursts"}', value: 1}]

  - name: throttling is a share of the periods, across a restart, and an idle container has none
    interval: 1m
    input_series:
      - {series: 'nodeagent_container_cpu_periods_total{pod="p",container="busy"}', values: 0+600x7 600+600x2}
      - {series: 'nodeagent_container_cpu_throttled_periods_total{pod="p",container="busy"}', values: 0+150x7 150+150x2}
      - {series: 'nodeagent_container_cpu_periods_total{pod="p",container="idle"}', values: 9+0x10}
      - {series: 'nodeagent_container_cpu_throttled_periods_total{pod="p",container="idle"}', values: 3+0x10}
    promql_expr_test:
      - expr: round(container:nodeagent_container_cpu_throttled_periods:ratio_rate5m * 100)
        eval_time: 10m
        exp_samples: [{labels: '{pod="p",container="busy"}', value: 25}]
