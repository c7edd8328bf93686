"""Each test file gets a lab of its own, started with its `LAB` options.

Its tests run in order and share that cluster.
"""

import pytest

from lab.driver import Ansible, running_lab

pytest.register_assert_rewrite("integration.rollouts", "integration.platforms")


@pytest.fixture(scope="module")
def lab(request):
    with running_lab(*getattr(request.module, "LAB", "").split()) as started:
        yield started


@pytest.fixture
def fault(lab):
    yield lab.fault
    lab.fault("clear")


@pytest.fixture
def ansible(tmp_path):
    """Ansible with no cluster and no inventory."""
    runner = Ansible(tmp_path)
    del runner.env["ANSIBLE_INVENTORY"], runner.env["KUBECONFIG"]
    return runner
