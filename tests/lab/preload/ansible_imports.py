"""What Ansible's fork server imports. The collection is only compiled, so that each run loads it as usual."""

import atexit
import functools
from pathlib import Path

import ansible.cli.playbook  # noqa: F401
import jmespath  # noqa: F401
import kubernetes.client.rest
import kubernetes.config  # noqa: F401
import websocket  # noqa: F401
from ansible.utils.collection_loader import _collection_finder
from ansible.utils.path import cleanup_tmp_file

# The import made a temporary folder, which all runs share. The first to end would remove it.
atexit.unregister(cleanup_tmp_file)

# Ansible keeps no bytecode of a collection. These are the arguments with which it compiles each file.
_collection_finder.compile = functools.cache(compile)
for path in Path("collections/ansible_collections/gpuready/cluster/plugins").absolute().rglob("*.py"):
    _collection_finder.compile(source=path.read_bytes(), filename=str(path), mode="exec", flags=0, dont_inherit=True)
