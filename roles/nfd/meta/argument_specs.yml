---
# Written by `make specs` from plugins/modules/nfd.py, which holds the defaults.
argument_specs:
  main:
    short_description: Install Node Feature Discovery once for the whole cluster
    description:
      - Installs NFD with the settings that AMD's and NVIDIA's operators need, and waits until it has scanned the
        nodes.
      - An NFD that someone else installed is used as it is.
    options:
      nfd_version:
        description: Exact version. Without it, a first install takes our pin and an installed version stays.
        type: str
      nfd_namespace:
        description: Namespace for a first install. The default is upstream's usual one.
        type: str
      nfd_values:
        description:
          - Chart values, merged over ours.
          - Once it was set, a run without it is refused. V({}) removes what it made.
        type: dict
      nfd_wait:
        description: Wait until the nodes are scanned. Detection depends on that.
        type: bool
        default: true
