---
# Written by `make specs` from plugins/modules/gpu_metrics.py, which holds the defaults.
argument_specs:
  main:
    short_description: Collect GPU metrics as one set of series for both vendors
    description:
      - Gives the cluster's Prometheus Operator, VictoriaMetrics or OpenShift user-workload monitoring a scrape
        for each GPU exporter, recording rules and alerts, labelled and placed so that its selectors take them up.
      - Where there is no monitoring it says so and goes on, unless asked to install kube-prometheus-stack. The
        version, namespace and values are that chart's.
    options:
      gpu_metrics_version:
        description: Exact version. Without it, a first install takes our pin and an installed version stays.
        type: str
      gpu_metrics_namespace:
        description: Namespace for a first install. The default is upstream's usual one.
        type: str
      gpu_metrics_values:
        description:
          - Chart values, merged over ours.
          - Once it was set, a run without it is refused. V({}) removes what it made.
        type: dict
      gpu_metrics_enabled:
        description: With V(false), our scrapes and rules are removed.
        type: bool
        default: true
      gpu_metrics_install:
        description: Install kube-prometheus-stack where the cluster has no monitoring.
        type: bool
        default: false
      gpu_metrics_interval:
        description: Seconds between scrapes, and between evaluations of the rules.
        type: int
        default: 30
      gpu_metrics_alerts:
        description: Add alerts for ECC errors, XIDs, overheating, an unhealthy GPU and a silent exporter.
        type: bool
        default: true
      gpu_metrics_wait:
        description: Wait until the series arrive, and name the broken hop if they do not.
        type: bool
        default: true
