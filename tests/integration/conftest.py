"""Each test file gets a lab of its own, started with its `LAB` options.

Its tests run in order and share that cluster.
"""

import pytest

from lab import preload
from lab.driver import Ansible, playbook_environment, running_lab

pytest.register_assert_rewrite("integration.rollouts", "integration.platforms")


@pytest.fixture(scope="session")
def fork_servers():
    with preload.servers(playbook_environment()):
        yield


@pytest.fixture(scope="module")
def lab(request, fork_servers):
    with running_lab(*getattr(request.module, "LAB", "").split()) as started:
        if getattr(request.module, "PRELOAD", True):
            started.use_fork_servers()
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
