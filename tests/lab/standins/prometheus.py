"""The Prometheus Operator. It runs the real Prometheus, with a configuration made from the monitors and rules."""

import json

import urllib3

from ..crds import PROMETHEUS, PROMETHEUS_RULE, SERVICE_MONITOR
from ..layout import DEBIAN, STATE
from .cluster import DEPLOYMENT, SERVICE, Workload, labels_of, matches

OPERATOR = {"app.kubernetes.io/component": "prometheus-operator"}
PROGRAM = DEBIAN / "usr/bin"
FOLDER = STATE / "prometheus"


def selects(selector, item):
    labels = labels_of(item)
    expressions = (labels.get(term["key"]) in term["values"] for term in (selector or {}).get("matchExpressions", []))
    return selector is not None and matches(labels, selector.get("matchLabels", {})) and all(expressions)


def reconcile(cluster, _operator):
    for server in cluster.items(PROMETHEUS):
        name, spec = server["metadata"]["name"], server["spec"]
        monitors = [
            item for item in cluster.items(SERVICE_MONITOR) if selects(spec.get("serviceMonitorSelector"), item)
        ]
        rules = [item for item in cluster.items(PROMETHEUS_RULE) if selects(spec.get("ruleSelector"), item)]
        jobs = [job for monitor in monitors for job in _jobs(cluster, monitor)]
        files = {
            "prometheus.yml": json.dumps({"scrape_configs": jobs, "rule_files": ["rules.yml"]}),
            "rules.yml": json.dumps({"groups": [group for item in rules for group in item["spec"]["groups"]]}),
        }
        FOLDER.mkdir(exist_ok=True)
        for file, text in files.items():
            (FOLDER / file).write_text(text)
        labels = {"app.kubernetes.io/name": "prometheus", "operator.prometheus.io/name": name}
        command = (
            str(PROGRAM / "prometheus"),
            f"--config.file={FOLDER}/prometheus.yml",
            "--storage.tsdb.path=/tmp/data",
            "--web.enable-lifecycle",
        )
        workload = Workload(
            f"prometheus-{name}",
            "quay.io/prometheus/prometheus:lab",
            labels=labels,
            kind=DEPLOYMENT,
            command=command,
            folders=(PROGRAM, FOLDER),
        )
        cluster.run(server, server["metadata"]["namespace"], [workload])
        for pod in cluster.running(labels):
            _reload(pod, str(files))


def _reload(pod, wanted):
    loaded = FOLDER / f"loaded-{pod['metadata']['uid']}"
    if not loaded.exists() or loaded.read_text() != wanted:
        answer = urllib3.PoolManager().request(
            "POST", f"http://{pod['status']['podIP']}:9090/-/reload", retries=False, timeout=5
        )
        assert answer.status == 200, answer.data
        loaded.write_text(wanted)


def _jobs(cluster, monitor):
    metadata, spec = monitor["metadata"], monitor["spec"]
    namespaces = spec.get("namespaceSelector", {}).get("matchNames", [metadata["namespace"]])
    services = [
        item
        for item in cluster.items(SERVICE)
        if item["metadata"]["namespace"] in namespaces and selects(spec["selector"], item)
    ]
    for number, endpoint in enumerate(spec["endpoints"]):
        targets = [
            {
                "targets": [f"{pod['status']['podIP']}:{port['port']}"],
                "labels": {
                    "job": service["metadata"]["name"],
                    "namespace": pod["metadata"]["namespace"],
                    "pod": pod["metadata"]["name"],
                    "container": "main",
                },
            }
            for service in services
            for port in service["spec"]["ports"]
            if port["name"] == endpoint["port"]
            for pod in cluster.running(service["spec"]["selector"])
        ]
        yield {
            "job_name": f"{metadata['namespace']}/{metadata['name']}/{number}",
            "scrape_interval": endpoint.get("interval", "30s"),
            "honor_labels": endpoint.get("honorLabels", False),
            "metrics_path": endpoint.get("path", "/metrics"),
            "static_configs": targets,
        }
