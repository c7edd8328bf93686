"""An agent that measures nothing and answers at once, for timing the controller."""

import os
import sys

sys.path.insert(0, os.path.join(os.path.dirname(__file__), "../../probe"))
import wire

FACTS = {
    **dict.fromkeys(["cpu", "driver", "toolkit", "torch", "nccl", "memlock_bytes"]),
    "gpus": [],
    "cards": [],
    "devices": [],
    "switches": [],
    "imex_channel": False,
    "rdma_ports": [],
    "settings": {},
    "interfaces": {},
    "shm_bytes": 0,
    "gpu_processes": 0,
}
RESULT = {
    "status": "done",
    "stage": "timing",
    "gpu": 0,
    "rows": [{"collective": "all_reduce", "bytes": 1 << 22, "seconds": [0.001] * 5}],
}
name, decoder = sys.argv[1], wire.Decoder()
while data := os.read(0, 1 << 16):
    for _, message in decoder.feed(data):
        facts = {"facts": FACTS} if message.get("job", {}).get("work") == "inspect" else {}
        answers = {
            "ping": {"op": "pong"},
            "listen": {"op": "ports", "ports": [1]},
            "run": {"op": "result", "number": message.get("number"), "ranks": [{**RESULT, "node": name, **facts}]},
        }
        if message["op"] == "quit":
            os._exit(0)
        if message["op"] in answers:
            os.write(1, wire.encode(name, answers[message["op"]]))
