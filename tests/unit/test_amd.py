import pytest
from unit.builders import node, params

from plugins.module_utils._amd import versions
from plugins.module_utils._base.masking import masked
from plugins.module_utils._base.task import Error
from plugins.module_utils._inventory.cards import AMD
from plugins.module_utils._ready.gpus import missing_gpus
from plugins.modules import amd_gpu

MI50, MI300X = "1002:66a1:0380", "1002:74a1:1200"


@pytest.mark.parametrize(
    ("cards", "operator", "exporter"),
    [
        (["66a1"], "v1.3.0", "v1.3.0"),
        (["74a1"], "v1.5.1", "v1.5.1"),
        (["66a1", "74a1"], "v1.5.1", "v1.3.0"),
        ([], "v1.5.1", "v1.5.1"),
    ],
)
def test_a_first_install_suits_the_cards(cards, operator, exporter):
    assert versions.first_operator(cards) == operator
    assert versions.pins(operator, cards, None, None, None).exporter == exporter


def test_new_cards_and_new_pins_move_no_installed_version():
    recorded = '{"operator": "v1.5.1", "exporter": "v1.5.1", "device_plugin": "1.31.0.8"}'
    live = {"metadata": {"annotations": {versions.PINS: recorded}}}
    assert versions.pins("v1.5.1", ["66a1"], live, None, None) == ("v1.5.1", "v1.5.1", "1.31.0.8")
    assert versions.pins("v1.5.1", ["66a1"], live, "1.3.0", None).exporter == "v1.3.0"


def test_only_real_gpus_make_a_gpu_node():
    assert not node(devices=["1002:515e:0300", "1002:1638:0300", "1002:ab28:0403"]).vendors
    assert node(devices=["1002:1638:0300"]).unknown_cards() == ["1638"]
    assert node(devices=["1002:1638:0300", MI50, "1002:7fff:1200"]).models(AMD) == ["MI50", "1002:7fff"]


@pytest.mark.parametrize(
    ("machine", "cause"),
    [
        (node(devices=[MI300X] * 8, resources={"amd.com/gpu": 8}), None),
        (node(devices=[MI300X] * 8, resources={"amd.com/cpx_nps4": 64}), None),
        (node(devices=[MI300X] * 8, resources={"amd.com/gpu": 7}), "gpus-missing"),
        (node(devices=[MI300X] * 8, modules=()), "driver-missing"),
        (node(devices=[MI300X], labels={"metricsexporter.amd.com.gpu.0.state": "unhealthy"}), "gpu-unhealthy"),
    ],
)
def test_gpus_that_are_not_allocatable_are_a_finding(machine, cause):
    assert getattr(missing_gpus(machine), "cause", None) == cause


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"version": "latest"}, "not an exact version"),
        ({"version": "v1.2.0"}, "oldest that is supported"),
        ({"driver_enabled": True}, "needs amd_gpu_driver_version"),
        ({"extra_pci_ids": "73ff, nope"}, "'nope'"),
        ({"pools": [{"name": "My Pool"}]}, "lower-case"),
        ({"tolerations": [{"operator": "Exists", "value": "x"}]}, "no value"),
    ],
)
def test_bad_settings_are_named(given, message):
    with pytest.raises(Error) as error:
        amd_gpu.parse(params(amd_gpu, **given))
    assert message in str(error.value)


def test_secrets_in_values_never_reach_a_diff():
    values = {
        "auth": {"password": "s3cret"},
        "env": [{"name": "API_TOKEN", "value": "s3cret"}],
        "url": "http://u:s3cret@p",
    }
    visible = {"tolerations": [{"key": "gpu"}], "imagePullSecrets": ["registry"]}
    assert "s3cret" not in str(masked(values))
    assert masked(visible) == visible
