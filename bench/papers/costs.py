"""The lung paper's table 10: parameters, and the time for one picture."""

from statistics import median
from time import perf_counter

import torch

from bench.papers import published
from bench.papers.results import Cost
from pleura.nets.architectures import SIZES, build, describe
from pleura.nets.network import Network

SIDE, REPEATS = 256, 7


def hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    threads = torch.get_num_threads()
    return f"{threads} thread{'s' * (threads > 1)} of an {torch.cpu.get_capabilities()['cpu_name']} CPU"


def parameters(network: Network) -> int:
    return sum(each.numel() for each in network.parameters())


def measure_costs(device: torch.device) -> list[Cost]:
    costs = []
    for size in SIZES:
        networks = {row: build(describe(size=size, **published.LUNG_ROWS[row])) for row in published.COSTS}
        # In turns, so that a busy moment slows both. The first turn warms up.
        turns = [{row: _milliseconds(each, device) for row, each in networks.items()} for _ in range(REPEATS + 1)]
        for row, network in networks.items():
            milliseconds = round(median(turn[row] for turn in turns[1:]), 1)
            costs.append(Cost(row, size, parameters(network), milliseconds, hardware(device)))
    return costs


@torch.no_grad()
def _milliseconds(network: Network, device: torch.device) -> float:
    network.eval().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    picture = torch.rand(1, 1, SIDE, SIDE, device=device)
    start = perf_counter()
    network(picture).cpu()  # which waits for a GPU
    return 1000 * (perf_counter() - start)
