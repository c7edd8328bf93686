---
# ansible-playbook site.yml -e @examples/rdma.yml
# Each training pod gets its node's adapters whole. Never name the management interface here.
rdma_network_mode: host_device
rdma_network_interfaces: [ens1f0np0, ens2f0np0]
rdma_network_subnet: 192.168.240.0/22
