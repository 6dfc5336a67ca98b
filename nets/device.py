"""Finds out whether a GPU works by computing on it, and says why it doesn't and what to install."""

import re
import warnings
from pathlib import Path

import torch
from torch.nn import functional as F

CPU = torch.device("cpu")
DRIVER_FILE = Path("/proc/driver/nvidia/version")
OLDEST_DRIVER = {12: 525, 13: 580}
"""For each major version of CUDA, from NVIDIA's "CUDA Compatibility"."""
OLDER_BUILD = "cu126"
OLDER_BUILD_CAPABILITIES = range(50, 100)
"""The compute capabilities, times ten, that torch's build for CUDA 12.6 runs on."""
FELL_BACK = "The CPU is used in place of the GPU."
OUT_OF_MEMORY = re.compile(r"CUDA.*out of memory|CU\w+_ALLOC(ATION)?_FAILED")


class DeviceError(Exception):
    """A GPU can't be used. The text gives the cause and the remedy."""


def choose_device(name: str | None = None) -> tuple[torch.device, str]:
    """Return a device that works, with a warning if the machine has a GPU that does not.

    Without `name` that is the GPU, or else the CPU. A named device that does not work raises `DeviceError`.
    """
    device = torch.device(name or "cuda")
    if device.type == "cpu":
        return device, ""
    with warnings.catch_warnings(action="ignore"):  # torch warns at length of what `_explain` says in a sentence.
        try:
            _compute_on(device)
        except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError) as error:
            if name:
                raise DeviceError(_explain(device, error)) from None
            has_gpu = _driver_version() or torch.cuda.is_available()
            return CPU, f"{FELL_BACK} {_explain(device, error)}" if has_gpu else ""
    return device, ""


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device computes in bfloat16 itself. A CPU that has to emulate it is faster in float32."""
    capabilities = torch.cpu.get_capabilities()
    return device.type == "cuda" or bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def is_out_of_gpu_memory(error: BaseException) -> bool:
    """Only torch's own allocator raises `OutOfMemoryError`. CUDA, cuBLAS and cuDNN report it in their own words."""
    return isinstance(error, torch.OutOfMemoryError) or bool(OUT_OF_MEMORY.search(str(error)))


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".")


def _compute_on(device: torch.device) -> None:
    """torch calls a card available even if it has no code for it, so run what the networks need."""
    ones = torch.ones(1, 8, 8, 8, device=device, dtype=torch.float16)
    (F.conv2d(ones, ones[:, :, :3, :3]).sum() + (ones @ ones).sum()).item()


def _explain(device: torch.device, error: Exception) -> str:
    if not torch.version.cuda:
        return f"This build of torch is for the CPU only; {_install('cu130')}, or {OLDER_BUILD} for an old card."
    if not torch.cuda.is_available():
        return _explain_driver(torch.version.cuda)
    if (device.index or 0) >= (count := torch.cuda.device_count()):
        return f"There is no {device}; choose a device from cuda:0 to cuda:{count - 1}."
    if is_out_of_gpu_memory(error):
        return f"The memory of {device} is full; `nvidia-smi` shows which programs hold it."
    return _explain_card(device) or f"Computing on {device} failed ({first_line(error)}); check it with `nvidia-smi`."


def _explain_driver(cuda: str) -> str:
    driver, needed = _driver_version(), OLDEST_DRIVER.get(int(cuda.partition(".")[0]), 0)
    if driver is None:
        return "NVIDIA's driver is not loaded; install it, or give the container a GPU."
    if driver < needed:
        otherwise = f", or {_install(OLDER_BUILD)}" if driver >= OLDEST_DRIVER[12] else ""
        return f"NVIDIA's driver {driver} is too old for CUDA {cuda}; install driver {needed} or later{otherwise}."
    return (
        f"NVIDIA's driver {driver} is loaded, but this process can't reach a GPU; check that the module nvidia-uvm "
        "is loaded, that the service or container may open /dev/nvidia*, and CUDA_VISIBLE_DEVICES."
    )


def _explain_card(device: torch.device) -> str | None:
    """Return the cause if this build of torch has no code for the card."""
    try:
        card, (major, minor) = torch.cuda.get_device_name(device), torch.cuda.get_device_capability(device)
    except (RuntimeError, torch.cuda.DeferredCudaCallError):
        return None
    built_for = [int(number) for number in re.findall(r"sm_(\d+)", " ".join(torch.cuda.get_arch_list()))]
    capability, card = 10 * major + minor, f"The {card} (compute capability {major}.{minor})"
    if built_for and capability < min(built_for):
        remedy = _install(OLDER_BUILD) if capability in OLDER_BUILD_CAPABILITIES else "use a newer card, or the CPU"
        return f"{card} is too old for this build of torch; {remedy}."
    if built_for and major > max(built_for) // 10:
        return f"{card} is too new for this build of torch; install a build for a later CUDA."
    return None


def _install(build: str) -> str:
    return f"install torch {torch.__version__.partition('+')[0]}+{build} from pytorch.org"


def _driver_version() -> int | None:
    """Return the major version of the NVIDIA driver that the kernel has loaded, if any."""
    try:
        found = re.search(r"\s(\d{3,})\.\d+", DRIVER_FILE.read_text())
    except OSError:
        return None
    return int(found[1]) if found else None
