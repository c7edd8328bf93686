"""The charts and images that a site without internet must mirror."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .._base.task import Params, Result
from .._install.component import Download
from .._install.helm_program import Helm, helm_for
from .._install.releases import parse_yaml
from .._install.site import Site
from .._probe.launch.kubernetes.images import IMAGES
from .components import COMPONENTS

_IMAGE = re.compile(r"[\w.-]+(:\d+)?(/[\w.-]+)+(:[\w.-]+|@sha256:\w+)")


def mirror_list(site: Site, vendors: Sequence[str], roles: Mapping[str, Params]) -> Result:
    downloads = [
        download
        for component in COMPONENTS
        for download in component.downloads(component.parse(roles[component.role]), vendors)
    ]
    images = set()
    if not roles["ddp_probe"]["image"]:
        images = {image for group, image in IMAGES.items() if group.partition("-")[0] in vendors}
    with helm_for(None, site.helm_proxy_env()) as helm:
        for download in downloads:
            images |= {*_chart_images(helm, site, download), *images_in(list(download.objects))}
    charts = dict.fromkeys((item.addon.repository, item.addon.chart, item.version) for item in downloads)
    return {
        "charts": [dict(zip(("repository", "name", "version"), chart)) for chart in charts],
        "images": [{"source": image, "target": site.images.at(image)} for image in sorted(images)],
    }


def _chart_images(helm: Helm, site: Site, download: Download) -> set[str]:
    """By rendering the chart, so that the list is right for any version."""
    addon, version, values, __ = download
    chart = helm.pull(site.chart_repository or addon.repository, addon.chart, version)
    rendered = helm.run(
        "template", addon.release, chart, "--values", "-", "--kube-version", "1.34.0", stdin=json.dumps(values)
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
