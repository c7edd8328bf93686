# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options: {}
author:
  - The gpuready.cluster maintainers (!UNKNOWN)
attributes:
  check_mode:
    description: Can run with C(--check), and then writes nothing.
    support: full
  diff_mode:
    description: Shows each change with C(--diff).
    support: full
  action:
    description: On a local connection it runs inside Ansible's worker. Elsewhere it is shipped like any module.
    support: full
"""

    CONNECTION = r"""
requirements:
  - kubernetes >= 28.1
notes:
  - Each connection option also reads C(K8S_AUTH_) plus its name or alias in capitals, as in C(kubernetes.core).
  - With no options it uses C(KUBECONFIG), then C(~/.kube/config), then the pod's service account.
options:
  kubeconfig:
    description: Path of a kubeconfig file. Falls back to the variable C(gpuready_kubeconfig).
    type: path
  context:
    description: The kubeconfig's context to use. Falls back to the variable C(gpuready_context).
    type: str
  host:
    description: URL of the API server.
    type: str
  api_key:
    description: Bearer token.
    type: str
  validate_certs:
    description: Whether to verify the API server's certificate.
    type: bool
    aliases: [verify_ssl]
  ca_cert:
    description: Path of the certificate authority's file.
    type: path
    aliases: [ssl_ca_cert]
  client_cert:
    description: Path of the client's certificate.
    type: path
    aliases: [cert_file]
  client_key:
    description: Path of the client's key.
    type: path
    aliases: [key_file]
  proxy:
    description: URL of an HTTP proxy on the way to the API server.
    type: str
  no_proxy:
    description: Hosts, separated by commas, that are reached without O(proxy).
    type: str
  impersonate_user:
    description: User to act as.
    type: str
  impersonate_groups:
    description: Groups to act as.
    type: list
    elements: str
"""

    TIMEOUT = r"""
options:
  timeout:
    description:
      - Seconds to wait for an install or for readiness. A fault that cannot heal ends the wait sooner.
      - Falls back to the variable C(gpuready_timeout).
    type: int
    default: 1200
"""

    SITE = r"""
requirements:
  - helm >= 3.14
options:
  chart_repository:
    description:
      - One HTTP or OCI repository that holds every chart, in place of the vendors' own.
      - Falls back to the variable C(gpuready_chart_repository).
    type: str
  distribution:
    description: Overrides detection. Falls back to the variable C(gpuready_distribution).
    type: str
    choices: [openshift, rke2, k3s, k0s, eks, gke, aks, microk8s, kubernetes]
  catalog:
    description:
      - On OpenShift, the one CatalogSource that holds every operator, as C(name) or C(namespace/name).
      - Falls back to the variable C(gpuready_catalog).
    type: str
  http_proxy:
    description:
      - Proxy for downloading charts, and for the containers that build drivers.
      - Falls back to the variable C(gpuready_http_proxy).
    type: str
  http_no_proxy:
    description:
      - Hosts and domains that are reached without that proxy, beside the cluster's own and the private networks.
      - For charts, C(NO_PROXY) counts too. Falls back to the variable C(gpuready_http_no_proxy).
    type: list
    elements: str
    default: []
"""

    IMAGES = r"""
options:
  image_registry:
    description:
      - A mirror that takes the place of every image's registry. The rest of each image's name stays.
      - Falls back to the variable C(gpuready_image_registry).
    type: str
  pull_secrets:
    description:
      - Names of pull secrets. One written as C(namespace/name) is copied into the namespaces that we install to.
      - Falls back to the variable C(gpuready_pull_secrets).
      - Once it was set, a run without it is refused. V([]) removes what it made.
    type: list
    elements: str
"""

    RELEASE = r"""
options:
  version:
    description: Exact version. Without it, a first install takes our pin and an installed version stays.
    type: str
  namespace:
    description: Namespace for a first install. The default is upstream's usual one.
    type: str
  values:
    description:
      - Chart values, merged over ours.
      - Once it was set, a run without it is refused. V({}) removes what it made.
    type: dict
"""

    OPERANDS = r"""
options:
  tolerations:
    description: Tolerations for every operand. The default tolerates every C(NoSchedule) taint.
    type: list
    elements: dict
    default: [{operator: Exists, effect: NoSchedule}]
    suboptions:
      key:
        description: The taint's key.
        type: str
      operator:
        description: How to compare the value.
        type: str
        choices: [Exists, Equal]
      value:
        description: The taint's value.
        type: raw
      effect:
        description: The taint's effect.
        type: str
        choices: [NoSchedule, PreferNoSchedule, NoExecute]
      tolerationSeconds:
        description: How long to tolerate C(NoExecute).
        type: int
  wait:
    description: Wait until the result is usable, and fail if it is not on some node.
    type: bool
    default: true
"""

    GUARD = r"""
options:
  allow_disruption:
    description:
      - Allow a change that takes GPUs, adapters, networks, pull secrets or metrics from something that uses them.
      - Falls back to the variable C(gpuready_allow_disruption).
    type: bool
    default: false
"""

    FILES = r"""
options:
  files:
    description: Internal. The action plugin passes the text of the controller's files here.
    type: dict
    default: {}
"""

    MONITORING = r"""
options:
  monitoring:
    description:
      - The Prometheus or VMAgent to use, as C(namespace/name), where the cluster has several.
      - Falls back to the variable C(gpuready_monitoring).
    type: str
"""

    SLURM = r"""
options:
  account:
    description: The Slurm account.
    type: str
  partition:
    description: The Slurm partition.
    type: str
  qos:
    description: The Slurm QOS.
    type: str
  constraint:
    description: Features that the Slurm nodes must have.
    type: str
  reservation:
    description: The Slurm reservation.
    type: str
  nodelist:
    description: The nodes to use, in Slurm's notation, such as C(gpu-[1-4]).
    type: str
  modules:
    description: Environment modules to load on the nodes, after a purge.
    type: list
    elements: str
    default: []
  venv:
    description: A virtual environment on the nodes, activated after the modules.
    type: str
  container_image:
    description: An image to run in, for Pyxis or Apptainer. It must have C(python3).
    type: str
  container_runtime:
    description: What runs the image. V(apptainer) passes NVIDIA GPUs in, and V(apptainer-rocm) AMD's.
    type: str
    choices: [pyxis, apptainer, apptainer-rocm]
    default: pyxis
  container_mounts:
    description: Folders for the container, each as C(source:target).
    type: list
    elements: str
    default: []
"""
