"""The charts and images that a site without internet must mirror."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from .._amd import objects as amd_objects
from .._amd import settings as amd_settings
from .._amd import versions
from .._base.data import merged
from .._base.task import Json
from .._install import components, nfd
from .._install.components import Component
from .._install.helm_program import Helm, helm_for
from .._install.provider import Request
from .._install.releases import parse_yaml
from .._install.site import Site
from .._metrics import autoscaling
from .._metrics import stack as metrics
from .._nvidia import objects as nvidia_objects
from .._nvidia import settings as nvidia_settings
from .._nvidia.platforms import Found, quirks
from .._probe.launch.images import IMAGES
from .._rdma import objects as rdma_objects
from .._rdma import settings as rdma_settings

_IMAGE = re.compile(r"[\w.-]+(:\d+)?(/[\w.-]+)+(:[\w.-]+|@sha256:\w+)")


class Need(NamedTuple):
    """A chart, and the objects of ours that name images too."""

    component: Component
    version: str
    values: Json
    objects: Sequence[Json] = ()


def _need(component: Component, request: Request, values: Json, objects: Sequence[Json] = ()) -> Need:
    return Need(component, request.version or component.pin, merged(values, request.values), objects)


def _amd(params: Json) -> Iterator[Need]:
    settings = amd_settings.parse(params)
    # Without a cluster the cards are unknown, so this covers MI50 as well as the rest.
    for cards in (["66a1"], []):
        version = settings.operator.version or versions.first_operator(cards)
        kmm, built = amd_objects.needs_kmm(version, settings), []
        # The configuration names no image, and may suit only one of the two exporters.
        bare = replace(settings, exporter_layers={})
        for pool in settings.pools or [amd_settings.DEFAULT_POOL]:
            pins = versions.pins(
                version, cards, None, settings.asked(pool, "exporter_version"), params["device_plugin_version"]
            )
            built += amd_objects.pool_objects(bare, pool, "any", pins, openshift=False)
        request = replace(settings.operator, version=version)
        yield _need(components.AMD_OPERATOR, request, amd_objects.chart_values(version, settings, kmm, kmm), built)
        if kmm:
            wanted = params["cert_manager_version"]
            yield _need(components.CERT_MANAGER, Request(wanted and components.CERT_MANAGER.spell(wanted)), {})


def _nvidia(params: Json) -> Iterator[Need]:
    settings = nvidia_settings.parse(params)
    spec, __ = nvidia_objects.plan(settings, quirks("kubernetes", Found("", host_driver=False)), "any")
    yield _need(components.NVIDIA_OPERATOR, settings.operator, merged(nvidia_objects.CHART_VALUES, spec))


def _rdma(params: Json) -> Iterator[Need]:
    settings, mode = rdma_settings.parse(params), params["mode"]
    if mode == "efa":
        yield _need(components.EFA_PLUGIN, settings.request(mode), {})
    elif mode != "none":
        need = _need(components.NETWORK_OPERATOR, settings.request(mode), rdma_objects.chart_values("kubernetes"))
        yield need._replace(objects=[rdma_objects.policy(settings, mode, f"v{need.version}", False, True, None)])


def listing(site: Site, vendors: Sequence[str], roles: Json) -> Json:
    needs = [_need(components.NFD, Request.from_params(roles["nfd"], components.NFD, "nfd"), nfd.VALUES)]
    for vendor in vendors:
        needs += {"amd": _amd, "nvidia": _nvidia}[vendor](roles[f"{vendor}_gpu"])
    needs += _rdma(roles["rdma_network"])
    if roles["gpu_metrics"]["install"]:
        needs.append(_need(components.PROMETHEUS_STACK, metrics.parse(roles["gpu_metrics"]).stack, {}))
    if roles["gpu_autoscale"]["workloads"]:
        needs.append(_need(components.ADAPTER, autoscaling.parse(roles["gpu_autoscale"]).adapter, {}))
    images = {
        image
        for group, image in IMAGES.items()
        if group.partition("-")[0] in vendors and not roles["ddp_probe"]["image"]
    }
    with helm_for(None, site.proxy_env()) as helm:
        for need in needs:
            images |= {*_chart_images(helm, site, need), *images_in(list(need.objects))}
    charts = dict.fromkeys((need.component.repository, need.component.chart, need.version) for need in needs)
    return {
        "charts": [dict(zip(("repository", "name", "version"), chart)) for chart in charts],
        "images": [{"source": image, "target": site.images.at(image)} for image in sorted(images)],
    }


def _chart_images(helm: Helm, site: Site, need: Need) -> set[str]:
    """By rendering the chart, so that the list is right for any version."""
    component, version, values, __ = need
    chart = helm.pull(site.chart_repository or component.repository, component.chart, version)
    rendered = helm.run(
        "template", component.release, chart, "--values", "-", "--kube-version", "1.34.0", stdin=json.dumps(values)
    )
    return set(images_in([item for item in parse_yaml(rendered) if item["kind"] != "CustomResourceDefinition"]))


def images_in(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from images_in(item)
    elif isinstance(value, dict) and value.get("enabled") is not False:
        parts = [value.get(key) for key in ("repository", "image", "version")]
        if all(isinstance(part, str) and part for part in parts):
            yield "{}/{}:{}".format(*parts)
        for key, item in value.items():
            # Operators are told their operands' images in variables and flags too.
            named = "image" in key.lower() or (key == "value" and "IMAGE" in str(value.get("name")))
            flags = [word.partition("=")[2] for word in item or () if isinstance(word, str)] if key == "args" else []
            yield from (
                text for text in ([item] if named else flags) if isinstance(text, str) and _IMAGE.fullmatch(text)
            )
            yield from images_in(item)
