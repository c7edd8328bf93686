"""What the controller and the agents say to each other. Both ends run this file; probe/contracts.py links to it.

These cross the wire as JSON, so they are typed dictionaries.
"""

from __future__ import annotations

from typing import Literal, TypedDict, get_args

Backend = Literal["nccl", "gloo"]
# `cards` reads the cards and ports again. `speed` times one size, `reach` runs every collective on small sizes, and
# `full` is the sweep and the DDP step.
Work = Literal["inspect", "cards", "compute", "speed", "reach", "full"]
# In the order that a rank passes them.
Stage = Literal["start", "compute", "store", "init", "small", "large", "timing", "import", "ddp"]
STAGES: tuple[Stage, ...] = get_args(Stage)
# A rank that is still `running` when its result is sent has hung.
Status = Literal["running", "done", "error"]
# The name of a check, to what was measured for it.
Figures = dict[str, float]


class Card(TypedDict):
    bus: str
    driver: str
    model: str
    serial: str
    uuid: str
    vbios: str
    # The NVLink domain that spans nodes, where it is in one.
    domain: str
    # By name. None is what could not be read, and what this vendor does not have is left out.
    state: dict[str, float | None]
    # The card's own words for a reading.
    remarks: dict[str, str]


class Device(TypedDict):
    """A GPU as torch sees it: a card, or a part of one."""

    # Its card's, where that is known.
    bus: str | None
    # Equal where two agents see one GPU.
    identity: str
    processors: int
    memory: int


class Interface(TypedDict):
    address: str
    mtu: int | None


class RdmaPort(TypedDict):
    name: str
    active: bool
    # Whether its device is there to be opened. A pod sees all of the host's ports in /sys.
    usable: bool
    gbit: float | None
    link_layer: str
    gids: dict[str, str]
    # It carries the host's default route, or is a cloud's own adapter for that.
    management: bool
    virtual: bool
    # The error counters that could be read.
    counters: dict[str, float]


class Machine(TypedDict):
    python: str
    kernel: str
    cpu: str
    cpus: int
    driver: str | None
    cards: list[Card]
    gpu_processes: int
    shm_bytes: int
    memlock_bytes: int | None
    settings: dict[str, str]
    interfaces: dict[str, Interface]
    rdma_ports: list[RdmaPort]
    # As Slurm tells each task: from the spine down to the leaf.
    switches: list[str]
    # Whether it may use NVLink to other nodes.
    imex_channel: bool


class Facts(Machine):
    """What a node says about itself. Nothing changes these afterwards."""

    torch: str
    toolkit: str | None
    nccl: str | None
    gpus: list[str]
    devices: list[Device]


class Exercise(TypedDict):
    """The collectives that a group of ranks runs."""

    collectives: list[str]
    sizes: list[int]
    # Warm-up calls, timed calls, and the most seconds for one call.
    timing: tuple[int, int, float]
    largest_only: bool
    ddp: bool


class Meeting(TypedDict):
    # Where rank 0 listens.
    address: str
    port: int
    world: int
    # Another rank's address, which shows the interface to use.
    peer: str
    exercise: Exercise
    # Whether NCCL may use NVLink between nodes, and so leave the NICs idle.
    nvlink: bool


class Load(TypedDict):
    """How to examine one GPU."""

    # How long to wait first, so that a building's GPUs do not all reach full power in one moment.
    delay: float
    seconds: float
    # Other jobs may need its memory.
    shared: bool
    # The card to read under load.
    bus: str | None


class Digest(TypedDict):
    """Of the burn's product. Like GPUs must agree on it where their method is the same."""

    value: int
    method: str


class Job(TypedDict):
    """One agent's share in a trial."""

    work: Work
    backend: Backend
    timeout: float
    # Each rank's GPU, and its number in the group.
    ranks: list[tuple[int, int]]
    # None where each rank works alone.
    meeting: Meeting | None
    load: Load | None
    # How many ranks to prepare meanwhile for the DDP step.
    spares: int


class Row(TypedDict):
    """One size of a sweep, with the seconds per call in each block."""

    collective: str
    bytes: int
    wrong: int
    seconds: list[float]


class Progress(TypedDict, total=False):
    """What a rank reports as it goes. Later reports are laid over earlier ones."""

    stage: Stage
    status: Status
    error: str
    wrong: int
    facts: Facts
    figures: Figures
    cards: list[Card]
    ports: list[RdmaPort]
    digest: Digest
    free_memory: int
    rows: list[Row]


class RankResult(Progress):
    node: str
    gpu: int
    log: list[str]


class Message(TypedDict, total=False):
    """`op` is always there, and says which other keys are."""

    op: Literal["ping", "pong", "listen", "ports", "run", "result", "hurry", "clear", "quit"]
    count: int
    ports: list[int]
    number: int
    job: Job
    ranks: list[RankResult]
