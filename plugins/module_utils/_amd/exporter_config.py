"""Checking the exporter's config.json.

The exporter ignores a misspelt key or field in silence, and falls back to its defaults for one value of a wrong type.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from .._base.data import dig, merged
from .._base.task import Error, Json
from .._base.text import did_you_mean, release_number
from . import exporter_names
from .exporter_names import NEWEST, OLDEST, RELEASES


class Key(NamedTuple):
    """`shape` is a type, a pattern for a string, a dict of keys, or one shape in a list or in {str: ...}."""

    shape: Any
    since: str = OLDEST


class Pattern(NamedTuple):
    regex: str
    wanted: str


_NAME = Pattern(r"[a-zA-Z_][a-zA-Z0-9_]*", "letters, digits and underscores, not starting with a digit")
_PREFIX = _NAME._replace(regex=f"({_NAME.regex})?")
_SELECTOR = Pattern(r"(\d+(-\d+)?(,\d+(-\d+)?)*)?", "GPU numbers such as 0,2-3")
_DURATION = Pattern(r"0?|(\d+(\.\d+)?(ns|us|ms|s|m|h))+", "a duration such as 30s or 1h")
_ECC_BLOCKS = "SDMA GFX MMHUB ATHUB BIF HDP XGMI_WAFL DF SMN SEM MP0 MP1 FUSE UMC MCA VCN JPEG IH MPIO"
_METRICS = {"Fields": Key([str]), "Labels": Key([str]), "CustomLabels": Key({str: str})}
_GPU = {
    **_METRICS,
    "Selector": Key(_SELECTOR),
    "HealthThresholds": Key(
        {
            **{f"GPU_ECC_UNCORRECT_{block}": Key(int) for block in _ECC_BLOCKS.split()},
            "GPU_CPER_MAX_AGE": Key(_DURATION, "v1.5.1"),
        }
    ),
    "ExtraPodLabels": Key({str: str}),
    "ProfilerMetrics": Key({str: bool}),
    "ProfilerConfig": Key({"SamplingInterval": Key(int), "PtlDelay": Key(int)}, "v1.5.0"),
}
_LOGGING = {
    "Level": Key(str),
    "LogRotationDisable": Key(bool),
    **{name: Key(int) for name in ("MaxFileSizeMB", "MaxBackups", "MaxAgeDays")},
}
_COMMON = {
    "MetricsFieldPrefix": Key(_PREFIX),
    "HealthService": Key({"Enable": Key(bool), "PollingRate": Key(_DURATION, "v1.5.0")}, "v1.3.1"),
    "Logging": Key(_LOGGING, "v1.4.2"),
}
_NIC = {
    **_METRICS,
    "HealthCheckConfig": Key({"InterfaceAdminDownAsUnhealthy": Key(bool)}, "v1.4.2"),
    "ExtraPodLabels": Key({str: str}, "v1.4.2"),
}
_CONFIG = {
    "ServerPort": Key(int),
    "CommonConfig": Key(_COMMON),
    "GPUConfig": Key(_GPU),
    "NICConfig": Key(_NIC, "v1.4.0"),
    "IFOEConfig": Key({**_METRICS, "ExtraPodLabels": Key({str: str})}, "v1.4.2"),
}
# Keys that upstream's own examples have, and no release.
_ONLY_IN_EXAMPLES = ("CommonConfig.Debug",)
_WANTED = {
    int: "a whole number from 0 to 4294967295, without quotes",
    str: "text",
    bool: "true or false, without quotes",
}
_MOST_LABELS = {"CustomLabels": 10, "ExtraPodLabels": 20}
_CLUSTER_NAME = ("CustomLabels", "CLUSTER_NAME")
_MOST_PROBLEMS = 20


def parse(text: str, source: str) -> Any:
    def unique(pairs: list[tuple[str, Any]]) -> Json:
        found: Json = {}
        for key, value in pairs:
            if key in found:
                raise Error(f"{source} has the key {key} twice. Keep one.")
            found[key] = value
        return found

    try:
        return json.loads(text, object_pairs_hook=unique)
    except (ValueError, RecursionError) as error:
        raise Error(f"{source} is not valid JSON: {error}.") from None


def build(
    version: str, layers: dict[str, Any], from_defaults: bool, warn: Callable[[str], None] = lambda message: None
) -> Json:
    """The config for that exporter, from `layers` by their names. Later layers win."""
    # Up to v1.3.0 the pod's labels are left out unless they are listed. Profiler crashes have filled disks.
    defaults = {
        "CommonConfig": {"MetricsFieldPrefix": "amd_"},
        "GPUConfig": {"Labels": exporter_names.labels(OLDEST), "ProfilerMetrics": {"all": False}},
    }
    checked = [_Checker(version, warn).check(source, layer) for source, layer in layers.items()]
    config = merged(defaults if from_defaults else {}, *checked)
    if "HealthService" in config.get("CommonConfig", {}):
        # The exporter reads a missing Enable as false.
        config["CommonConfig"]["HealthService"].setdefault("Enable", True)
    return config


def profiles(config: Json) -> bool:
    return any(dig(config, "GPUConfig", "ProfilerMetrics", default={}).values())


class _Checker:
    def __init__(self, version: str, warn: Callable[[str], None]) -> None:
        self.version, self._warn = version, warn
        self._newer_than_our_lists = release_number(version) > release_number(NEWEST)
        self._doubts: list[str] = []
        self.problems: list[str] = []

    def check(self, source: str, data: Any) -> Json:
        config = self._value("", data, _CONFIG) or {}
        gpu = config.get("GPUConfig", {})
        for key, known in (("Fields", exporter_names.fields), ("Labels", exporter_names.labels)):
            if key in gpu:
                names = dict.fromkeys(name.strip().upper() for name in gpu[key] if name.strip())
                gpu[key] = list(names)
                for name in names:
                    self._check_name(f"GPUConfig.{key}", name, known)
        for key in _MOST_LABELS:
            self._own_labels(key, gpu.get(key, {}))
        if any(int(low) > int(high) for low, high in re.findall(r"(\d+)-(\d+)", gpu.get("Selector", ""))):
            self._note("GPUConfig.Selector has a range that runs backwards.")
        if config.get("ServerPort", 0) > 65535:
            self._note("ServerPort must be at most 65535.")
        if self.problems:
            raise Error("\n  ".join([f"{source} does not suit exporter {self.version}:", *self.problems]))
        if self._doubts:
            self._warn(f"{source}, for exporter {self.version}: {' '.join(self._doubts[:_MOST_PROBLEMS])}")
        return config

    def _note(self, problem: str, word: str = "", known: Iterable[str] = ()) -> None:
        if len(self.problems) < _MOST_PROBLEMS:
            self.problems.append(problem + did_you_mean(word, known))

    def _check_name(self, path: str, name: str, known: Callable[[str], list[str]]) -> None:
        if name in known(self.version):
            return
        hint = (
            did_you_mean(name, known(self.version)) if len(self._doubts) + len(self.problems) < _MOST_PROBLEMS else ""
        )
        if self._newer_than_our_lists:
            self._doubts.append(f"{path} has {name}, which our lists up to {NEWEST} lack.{hint}")
        elif name in exporter_names.ONLY_IN_EXAMPLES or any(name in known(release) for release in RELEASES):
            self._doubts.append(f"{path} has {name}, which this release lacks and passes over.{hint}")
        else:
            self._note(f"{path} has the unknown name {name}.{hint}")

    def _own_labels(self, key: str, labels: Json) -> None:
        if len(labels) > _MOST_LABELS[key]:
            self._note(f"GPUConfig.{key} has {len(labels)} labels; the exporter takes {_MOST_LABELS[key]}.")
        for name in labels:
            if not re.fullmatch(_NAME.regex, name):
                self._note(f"GPUConfig.{key}.{name} must be named with {_NAME.wanted}.")
            elif name.upper() in exporter_names.labels(self.version) and (key, name.upper()) != _CLUSTER_NAME:
                self._note(f"GPUConfig.{key}.{name} has the name of a built-in label. Choose another.")

    def _value(self, path: str, value: Any, shape: Any) -> Any:
        """The value with its keys spelt as the exporter's docs do, or None where it is wrong."""
        if isinstance(shape, Pattern):
            fits, wanted = isinstance(value, str) and bool(re.fullmatch(shape.regex, value)), shape.wanted
        elif isinstance(shape, list):
            if isinstance(value, list):
                items = [self._value(f"{path}[{index}]", item, shape[0]) for index, item in enumerate(value)]
                return [item for item in items if item is not None]
            fits, wanted = False, "a list"
        elif isinstance(shape, dict):
            if isinstance(value, dict):
                return self._object(path, value, shape)
            fits, wanted = False, "an object with keys"
        else:
            fits, wanted = isinstance(value, shape), _WANTED[shape]
            fits = fits and (shape is not int or (not isinstance(value, bool) and 0 <= value < 2**32))
        if not fits:
            self._note(f"{path or 'The whole'} must be {wanted}, not {json.dumps(value, default=str)[:60]}.")
        return value if fits else None

    def _object(self, path: str, data: Json, shape: dict[Any, Any]) -> Json:
        result = {}
        spellings = {} if str in shape else {key.lower(): key for key in shape}
        for written, value in data.items():
            key = str(written) if str in shape else spellings.get(str(written).lower())
            where = f"{path}.{key or written}".lstrip(".")
            if key is None and (self._newer_than_our_lists or where in _ONLY_IN_EXAMPLES):
                self._doubts.append(f"{where} is not a key that we know.")
                result[written] = value
            elif key is None:
                self._note(f"{where} is not a key of the exporter.", str(written), shape)
            elif key in result:
                self._note(f"{where} is given twice.")
            elif key in shape and release_number(shape[key].since) > release_number(self.version):
                self._doubts.append(f"{where} needs exporter {shape[key].since} or later, and is passed over.")
                result[key] = value
            elif value is not None:
                result[key] = self._value(where, value, shape[str] if str in shape else shape[key].shape)
        return {key: value for key, value in result.items() if value is not None}
