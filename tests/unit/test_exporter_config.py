import json

import pytest

from plugins.module_utils._amd import exporter_config, exporter_names
from plugins.module_utils._base.task import Error


def build(config, version="v1.3.0"):
    return exporter_config.build(version, {"config.json": config}, from_defaults=False)


def warning_for(config, version):
    warnings = []
    assert exporter_config.build(version, {"config.json": config}, False, warnings.append) == config
    return " ".join(warnings)


@pytest.mark.parametrize(
    ("config", "version", "message"),
    [
        ({"GPUConfig": {"Labels": ["POD_UUID"]}}, "v1.3.0", "POD_UUID, which this release lacks"),
        ({"GPUConfig": {"Fields": ["GPU_TOTAL_MEMORY"]}}, "v1.5.1", "GPU_TOTAL_MEMORY, which this release lacks"),
        ({"CommonConfig": {"Logging": {"Level": "INFO"}}}, "v1.3.0", "needs exporter v1.4.2"),
        ({"CommonConfig": {"Debug": {"EnableAPI": False}}}, "v1.5.1", "CommonConfig.Debug is not a key"),
        ({"GPUConfig": {"Fields": ["GPU_NEW"], "Later": 1}}, "v1.6.0", "GPU_NEW, which our lists up to v1.5.1 lack"),
    ],
)
def test_what_another_release_or_upstreams_examples_have_is_a_warning(config, version, message):
    assert message in warning_for(config, version)


def test_names_match_upstreams_enums(shared):
    for version, names in json.loads((shared / "facts/amd-exporter-enums.json").read_text())["versions"].items():
        assert sorted(exporter_names.fields(version)) == sorted(names["fields"])
        assert sorted(exporter_names.labels(version)) == sorted(names["labels"])


def test_the_how_tos_file_suits_mi50_and_not_a_later_exporter(shared):
    text = (shared / "originals/amd-mi50-howto.txt").read_text().partition("config.json: |-")[2]
    config = exporter_config.parse(text, "config.json")
    assert build(config) == config
    assert exporter_config.profiles(config)
    assert "Did you mean PCIE_NACK_RECEIVED_COUNT" in warning_for(config, "v1.5.1")


def test_letter_case_blank_names_and_repeats_make_no_difference():
    given = {"gpuCONFIG": {"fields": ["gpu_health", " GPU_Clock", "", "GPU_HEALTH"], "labels": None}}
    assert build(given) == {"GPUConfig": {"Fields": ["GPU_HEALTH", "GPU_CLOCK"]}}


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ([], "must be an object"),
        ({"GPUConfg": {}}, "GPUConfg is not a key of the exporter. Did you mean GPUConfig?"),
        ({"ServerPort": "5000"}, "ServerPort must be a whole number"),
        ({"ServerPort": True}, "ServerPort must be a whole number"),
        ({"ServerPort": 70000}, "at most 65535"),
        ({"ServerPort": 1, "serverport": 2}, "given twice"),
        ({"CommonConfig": {"MetricsFieldPrefix": "amd-"}}, "MetricsFieldPrefix must be letters"),
        ({"GPUConfig": {"Fields": "GPU_HEALTH"}}, "Fields must be a list"),
        ({"GPUConfig": {"Fields": [3]}}, "Fields[0] must be text"),
        ({"GPUConfig": {"Labels": ["POD_UID"]}}, "unknown name POD_UID"),
        ({"GPUConfig": {"Selector": "3-1"}}, "runs backwards"),
        ({"GPUConfig": {"HealthThresholds": {"GPU_ECC_UNCORRECT_GFX": -1}}}, "GPU_ECC_UNCORRECT_GFX must be"),
        ({"GPUConfig": {"HealthThresholds": {"GPU_ECC_UNCORECT_UMC": 0}}}, "Did you mean GPU_ECC_UNCORRECT_UMC?"),
        ({"GPUConfig": {"CustomLabels": {"pod": "x"}}}, "built-in label"),
        ({"GPUConfig": {"CustomLabels": {f"l{n}": "x" for n in range(11)}}}, "takes 10"),
        ({"GPUConfig": {"ProfilerMetrics": {"all": "false"}}}, "true or false"),
    ],
)
def test_what_the_exporter_would_ignore_is_refused(config, message):
    with pytest.raises(Error) as error:
        build(config)
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("text", "message"), [('{"a": 1,}', "line 1 column [89]"), ('{"a": 1, "a": 2}', "key a twice")]
)
def test_bad_json_is_located(text, message):
    with pytest.raises(Error, match=message):
        exporter_config.parse(text, "config.json")


def test_a_polling_rate_does_not_switch_the_health_service_off():
    config = build({"CommonConfig": {"HealthService": {"PollingRate": "1m"}}}, "v1.5.1")
    assert config["CommonConfig"]["HealthService"] == {"PollingRate": "1m", "Enable": True}
