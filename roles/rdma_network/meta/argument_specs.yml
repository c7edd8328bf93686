---
# Written by `make specs` from plugins/modules/rdma_network.py, which holds the defaults.
argument_specs:
  main:
    short_description: Offer RDMA adapters to pods
    description:
      - Installs NVIDIA's Network Operator with a device plugin and, given a subnet, Multus, an IP pool and the
        networks. On AWS it installs the EFA plugin.
      - Nothing that can take a node's management link down happens unless it is asked for.
      - A NicClusterPolicy or RDMA plugin that someone else installed is used as it is.
    options:
      rdma_network_version:
        description: Exact version. Without it, a first install takes our pin and an installed version stays.
        type: str
      rdma_network_namespace:
        description: Namespace for a first install. The default is upstream's usual one.
        type: str
      rdma_network_values:
        description:
          - Chart values, merged over ours.
          - Once it was set, a run without it is refused. V({}) removes what it made.
        type: dict
      rdma_network_tolerations:
        description: Tolerations for every operand. The default tolerates every C(NoSchedule) taint.
        type: list
        elements: dict
        default:
          - operator: Exists
            effect: NoSchedule
        options:
          key:
            description: The taint's key.
            type: str
          operator:
            description: How to compare the value.
            type: str
            choices:
              - Exists
              - Equal
          value:
            description: The taint's value.
            type: raw
          effect:
            description: The taint's effect.
            type: str
            choices:
              - NoSchedule
              - PreferNoSchedule
              - NoExecute
          tolerationSeconds:
            description: How long to tolerate C(NoExecute).
            type: int
      rdma_network_wait:
        description: Wait until the result is usable, and fail if it is not on some node.
        type: bool
        default: true
      rdma_network_mode:
        description:
          - V(shared) lets pods share the adapters. V(host_device) moves whole adapters into pods. V(none) removes
            ours.
          - V(auto) is V(efa) with EFA adapters, and V(shared) with InfiniBand adapters or where interfaces are
            named.
          - The default is V(auto).
        type: str
        choices:
          - auto
          - shared
          - host_device
          - efa
          - none
      rdma_network_interfaces:
        description:
          - Names of the RDMA interfaces on the nodes. Never name the management interface.
          - Once it was set, a run without it is refused. V([]) removes what it made.
        type: list
        elements: str
      rdma_network_subnet:
        description:
          - Addresses for the pods' RDMA interfaces, such as V(192.168.240.0/22). RoCE needs them.
          - Once it was set, a run without it is refused. V(none) removes what it made.
        type: str
      rdma_network_addresses_per_node:
        description: Addresses that each node takes from the subnet. The default, one for each interface, suits
          one pod.
        type: int
      rdma_network_mtu:
        description: MTU of the shared networks. The default is the interface's.
        type: int
      rdma_network_network_namespace:
        description:
          - Namespace of the NetworkAttachmentDefinitions.
          - The default is V(default).
        type: str
      rdma_network_driver_enabled:
        description:
          - Let the operator replace the adapters' driver. That takes every Mellanox link of a node down.
          - Once it was set, a run without it is refused. V(false) removes what it made.
        type: bool
      rdma_network_driver_version:
        description: Tag of the DOCA driver. Without it, a first install takes our pin and an installed version
          stays.
        type: str
      rdma_network_spec:
        description:
          - Merged into the NicClusterPolicy's spec, for fields that have no option here.
          - Once it was set, a run without it is refused. V({}) removes what it made.
        type: dict
