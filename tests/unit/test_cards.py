"""What a node reads from its cards, and which card is which GPU."""

import json
import re
from types import SimpleNamespace

import pytest
from unit.builders import on_the_node, report_of
from unit.simulation import Cluster

from lab import cards as standins

nvidia, amd, devices = map(on_the_node, ("nvidia_cards", "amd_cards", "devices"))
RECORDED = standins.RECORDING.read_text()


def judged(cards, backend="gloo"):
    return report_of(Cluster(1, facts={"n0": {"gpus": [], "cards": cards}}), backend=backend)


def causes(report, key="findings"):
    return [item["cause"] for item in report[key]]


def program(folder, monkeypatch, name, script):
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:/usr/bin:/bin")


def test_the_recorded_h100_is_read_and_is_healthy():
    (card,) = nvidia.parse(RECORDED)
    assert (card["bus"], card["serial"], card["vbios"]) == ("00000000:00:06.0", "1650000000001", "96.00.DA.00.0C")
    assert {name: value for name, value in card["state"].items() if value != 0} == {
        "pcie_width": 16,
        "pcie_generation": 5,
        "best_pcie_generation": 5,
        "temperature": 41,
        "clock": 345,
        "power": 73.95,
        "power_limit": 700,
        "default_power_limit": 700,
        "fabric_failed": None,
    }
    report = judged([card])
    assert (report["verdict"], report["hints"], report["gpus"][0]["unread"]) == ("pass", [], ["fabric_failed"])


@pytest.mark.parametrize(
    ("fields", "findings", "hints"),
    [
        ({"sram_uncorrectable_parity": 1}, ["ecc-errors"], []),
        ({"sram_threshold_exceeded": "Yes"}, ["memory-failed"], []),
        ({"pending_retirement": "Yes"}, ["reset-needed"], []),
        ({"gpu_recovery_action": "Drain and Reset"}, ["reset-needed"], []),
        ({"gpu_temp": "GPU requires reset"}, ["reset-needed"], []),
        ({"clocks_event_reason_hw_power_brake_slowdown": "Active"}, ["gpu-slowdown"], []),
        ({"state": "In Progress"}, ["gpu-fabric"], []),
        ({"state": "Completed", "status": "Insufficient Resources"}, ["gpu-fabric"], []),
        ({"state": "Completed", "status": "Success"}, [], []),
        ({"gpu_recovery_action": "Insufficient Permissions"}, [], []),
        ({"clocks_event_reason_sw_power_cap": "Active", "dram_correctable": 9, "replay_counter": 5000}, [], []),
        ({"clocks_event_reason_sw_thermal_slowdown": "Active"}, [], ["gpu-hot"]),
        ({"current_power_limit": "500.00 W"}, [], ["power-limited"]),
        ({"current_link_gen": 1}, [], ["pcie-generation"]),
    ],
)
def test_each_field_is_a_finding_a_hint_or_nothing(fields, findings, hints):
    report = judged(nvidia.parse(standins.nvidia_answer("n0", [{}, fields])))
    assert (causes(report), causes(report, "hints")) == (findings, hints)
    for item in report["findings"] + report["hints"]:
        assert item["scope"] == "gpu"
        assert "GPU 1 (bus 00000000:42:00.0, serial n0-card-1)" in item["evidence"]


@pytest.mark.parametrize(
    "output",
    [
        re.sub(r">[^<\s][^<]*</", ">N/A</", RECORDED),
        re.sub(r">[^<\s][^<]*</", ">[Insufficient Permissions]</", RECORDED),
        re.sub(r"(<gpu id=[^>]*>).*</gpu>", r"\1</gpu>", RECORDED, flags=re.DOTALL),
    ],
)
def test_what_an_older_driver_lacks_is_listed_and_blames_nobody(output):
    report = judged(nvidia.parse(output))
    assert (report["verdict"], report["hints"]) == ("pass", [])
    assert {"uncorrected_errors", "reset_needed", "pcie_width"} <= set(report["gpus"][0]["unread"])
    assert "uncorrected_errors" not in report["gpus"][0]["figures"]
    assert any("could not be read" in note and "memory_failed" in note for note in report["notes"])


def test_an_older_drivers_names_are_known():
    (card,) = nvidia.parse("""<?xml version="1.0" ?><nvidia_smi_log><gpu id="00000000:3B:00.0">
        <clocks_throttle_reasons>
        <clocks_throttle_reason_hw_thermal_slowdown>Active</clocks_throttle_reason_hw_thermal_slowdown>
        </clocks_throttle_reasons>
        <ecc_errors><volatile><single_bit><total>7</total></single_bit><double_bit><total>3</total></double_bit></volatile>
        <aggregate><double_bit><total>50</total></double_bit></aggregate></ecc_errors>
        <power_readings><enforced_power_limit>250.00 W</enforced_power_limit></power_readings>
        </gpu></nvidia_smi_log>""")
    assert [card["state"][name] for name in ("hardware_slowdown", "uncorrected_errors", "power_limit")] == [1, 3, 250]


def test_a_lost_card_is_blamed_and_a_broken_tool_is_not():
    assert nvidia.parse("Failed to initialize NVML: Unknown Error\n") == nvidia.parse(RECORDED[:900]) == []
    lost = "Unable to determine the device handle for GPU2: 0000:8A:00.0: Unknown Error\n"
    report = judged(nvidia.parse(lost + RECORDED))
    assert (causes(report), [gpu["verdict"] for gpu in report["gpus"]]) == (["gpu-lost"], ["untested", "faulty"])
    assert "bus 0000:8A:00.0" in report["findings"][0]["evidence"]


@pytest.mark.parametrize(("later", "expected"), [({}, 0), ({"clocks_event_reason_hw_slowdown": "Active"}, 1)])
def test_a_slowdown_without_a_reason_counts_only_if_it_lasts(tmp_path, monkeypatch, later, expected):
    (tmp_path / "now").write_text(standins.nvidia_answer("n", [{"clocks_event_reason_hw_slowdown": "Active"}]))
    (tmp_path / "later").write_text(standins.nvidia_answer("n", [later]))
    program(tmp_path, monkeypatch, "nvidia-smi", f"cd {tmp_path}; cat now; cp later now")
    (card,) = nvidia.read(tmp_path, "00000000:41:00.0")
    assert (card["state"]["hardware_slowdown"], card["state"]["loaded_pcie_generation"]) == (expected, 5)


def test_links_are_counted_for_each_card_that_has_them():
    output = standins.nvlink_answer("n", [{}, {"links": 17}]) + (
        "GPU 2: NVIDIA L4 (UUID: GPU-none)\n"
        "GPU 3: NVIDIA A100 (UUID: GPU-down)\nNVML: Unable to retrieve NVLink information as all links are inActive\n"
    )
    assert nvidia.count_links(output) == {"GPU-n-card-0": 18, "GPU-n-card-1": 17, "GPU-down": 0}


@pytest.mark.parametrize(
    ("line", "counts"),
    [
        ("NVRM: Xid (PCI:0000:00:06): 79, pid='<unknown>', GPU has fallen off the bus.", True),
        ("NVRM: Xid (PCI:0000:00:07): 79, pid='<unknown>', GPU has fallen off the bus.", False),
        ("NVRM: Xid (PCI:0000:00:06): 31, pid=7, name=python, MMU Fault", False),
        ("NVRM: Xid (PCI:0000:00:06): 145, RLW_RXPIPE Nonfatal XC0", False),
    ],
)
def test_an_xid_counts_if_it_is_the_hardwares_and_this_cards(tmp_path, monkeypatch, line, counts):
    program(tmp_path, monkeypatch, "nvidia-smi", f"cat {standins.RECORDING}")
    assert nvidia.read(tmp_path)[0]["state"]["xids"] is None
    (tmp_path / "dev").mkdir()
    (tmp_path / "dev/kmsg").write_text(f"6,11,1,-;hello\n4,12,2,-;{line}\n")
    assert nvidia.read(tmp_path)[0]["state"]["xids"] == (12 if counts else 0)


@pytest.mark.parametrize(
    ("files", "findings"),
    [
        ({}, []),
        ({"ras/aca_umc": "ue: 2\nce: 0\nde: 0"}, ["ecc-errors"]),
        ({"ras/xgmi_wafl_err_count": "ue: 1\nce: 0"}, ["ecc-errors"]),
        ({"ras/aca_umc": "ue: 0\nce: 900\nde: 4"}, []),
        (standins.AMD_FAULTS["remap-failed"], ["memory-failed"]),
    ],
)
def test_amd_counts_are_read_under_both_names(tmp_path, files, findings):
    standins.amd_files(tmp_path, "n0", [{}, files])
    cards = amd.read(tmp_path)
    assert causes(judged(cards)) == findings
    assert [cards[0]["state"][name] for name in ("temperature", "power", "clock", "pcie_generation")] == [
        45,
        139,
        132,
        5,
    ]


def test_only_the_amd_cards_that_are_offered_are_read(tmp_path):
    standins.amd_files(tmp_path, "n0", [{}, {}])
    (tmp_path / "dev/dri/renderD129").mkdir(parents=True)
    assert [card["serial"] for card in amd.read(tmp_path)] == ["n0-card-1"]


def test_amd_smi_is_asked_for_the_counts_that_sys_hides(tmp_path, monkeypatch):
    standins.amd_files(tmp_path, "n0", [{"ras/aca_umc": ""}])
    assert amd.read(tmp_path)[0]["state"]["uncorrected_errors"] is None
    listed = json.dumps([{"gpu": 0, "bdf": standins.bus(0)}])
    counted = json.dumps({"gpu_data": [{"gpu": 0, "ecc": {"total_uncorrectable_count": 3}}]})
    program(tmp_path, monkeypatch, "amd-smi", f"[ $1 = list ] && echo '{listed}' || echo '{counted}'")
    assert amd.read(tmp_path)[0]["state"]["uncorrected_errors"] == 3


def test_a_gpu_gets_a_card_only_where_that_is_certain(monkeypatch):
    cards = nvidia.parse(standins.nvidia_answer("n", [{}, {}]))
    first, second = (card["bus"] for card in cards)

    def buses(*each):
        properties = [SimpleNamespace(name="H100", multi_processor_count=132, total_memory=1, **own) for own in each]
        return [device["bus"] for device in devices.describe(properties, cards)]

    assert buses({"uuid": "n-card-1"}) == [second]
    assert buses({"pci_domain_id": 0, "pci_bus_id": 0x42, "pci_device_id": 0}) == [second]
    assert (buses({}, {}), buses({})) == ([first, second], [None])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1,0")
    assert buses({}, {}) == [None, None]
