"""prometheus-adapter. It evaluates the rules that its chart was given, against the Prometheus that it was told of."""

import http.server
import json
import re
import ssl
import traceback
from urllib.parse import parse_qs, unquote, urlencode, urlsplit

import urllib3

from ..layout import HUB, STATE
from .cluster import now

VERSION = "custom.metrics.k8s.io/v1beta1"


def serve(api):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            try:
                status, body = _answer(api, urlsplit(self.path))
            except Exception:
                traceback.print_exc()
                status, body = 422, "unable to fetch metrics"
            if status != 200:
                body = {"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": status, "message": body}
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *__):
            pass

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(STATE / "api.crt", STATE / "api.key")
    server = http.server.ThreadingHTTPServer((HUB, 8443), Handler)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    server.serve_forever()


def _running(api, selector, namespace=None):
    query = urlencode({"labelSelector": selector, "fieldSelector": "status.phase=Running"})
    return api.items(f"/api/v1/{f'namespaces/{namespace}/' if namespace else ''}pods?{query}")


def _answer(api, url):
    pods = _running(api, "app.kubernetes.io/name=prometheus-adapter")
    if not pods:
        return 503, "the adapter is not running"
    metadata = pods[0]["metadata"]
    config = api.get(
        f"/api/v1/namespaces/{metadata['namespace']}/configmaps/{metadata['labels']['app.kubernetes.io/instance']}"
    )["data"]
    rules = {rule["name"]["as"]: rule for rule in json.loads(config["rules"])}
    if url.path == f"/apis/{VERSION}":
        resources = [
            {"name": f"pods/{name}", "namespaced": True, "kind": "MetricValueList", "verbs": ["get"]} for name in rules
        ]
        return 200, {"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": VERSION, "resources": resources}
    asked = re.fullmatch(rf"/apis/{VERSION}/namespaces/([^/]+)/pods/\*/(.+)", unquote(url.path))
    rule = asked and rules.get(asked[2])
    series = rule and _query(api, config["url"], rule["seriesQuery"])
    if not series:
        return 404, "the server could not find the metric"
    label = {target["resource"]: name for name, target in rule["resources"]["overrides"].items()}
    names = [
        pod["metadata"]["name"] for pod in _running(api, parse_qs(url.query).get("labelSelector", [""])[0], asked[1])
    ]
    fills = {
        "Series": series[0]["metric"]["__name__"],
        "LabelMatchers": f'{label["namespace"]}="{asked[1]}",{label["pod"]}=~"{"|".join(names)}"',
        "GroupBy": label["pod"],
    }
    # As in the real one, a pod without a series is left out, so the list may be empty.
    items = [
        {
            "describedObject": {
                "kind": "Pod",
                "namespace": asked[1],
                "name": item["metric"][label["pod"]],
                "apiVersion": "/v1",
            },
            "metricName": asked[2],
            "timestamp": now(),
            "value": f"{round(float(item['value'][1]) * 1000)}m",
        }
        for item in _query(
            api, config["url"], re.sub(r"<<\.(\w+)>>", lambda field: fills[field[1]], rule["metricsQuery"])
        )
    ]
    return 200, {"kind": "MetricValueList", "apiVersion": VERSION, "metadata": {}, "items": items}


def _query(api, address, expression):
    """The lab has no DNS, so the Service's name is looked up here."""
    url = urlsplit(address)
    name, namespace, __ = url.hostname.split(".", 2)
    service = api.get(f"/api/v1/namespaces/{namespace}/services/{name}")["spec"]
    port = next(item["targetPort"] for item in service["ports"] if item["port"] == url.port)
    pod = _running(api, ",".join(f"{key}={value}" for key, value in service["selector"].items()), namespace)[0]
    target = f"http://{pod['status']['podIP']}:{port}{url.path}/api/v1/query"
    answer = urllib3.PoolManager().request("GET", target, fields={"query": expression}, timeout=5)
    return json.loads(answer.data)["data"]["result"]
