"""What Ansible's fork server imports. The collection is left out, so that each run loads it as usual."""

import atexit

import ansible.cli.playbook  # noqa: F401
import jmespath  # noqa: F401
import kubernetes.client.rest
import kubernetes.config  # noqa: F401
import websocket  # noqa: F401
from ansible.utils.path import cleanup_tmp_file

# The import made a temporary folder, which all runs share. The first to end would remove it.
atexit.unregister(cleanup_tmp_file)
