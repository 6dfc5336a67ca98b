"""The peers, in an environment of their own, since MONAI Deploy's dependencies clash with pleura's.

It sees pleura's packages behind its own, so both sides run on the very same torch, pydicom and highdicom. Each module
here is a program for that environment, which writes its figures as JSON to the file that is its last argument.
"""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from importlib.metadata import version
from pathlib import Path
from typing import Any

from bench.session import Session, check

MONAI = "monai==1.6.2"
REQUIREMENTS = (
    MONAI,
    "lungmask==0.2.22",
    "dcmqi==1.5.7",
    "monai-deploy-app-sdk==4.0.0",
    # As MONAI Deploy's instructions ask, also where there is no GPU.
    "holoscan-cu13<4.3",
    "holoscan-cli<4.3",
    "nvidia-cuda-runtime==13.*",
)
CHECKOUT = Path(__file__).parents[2]


def run_peer(session: Session, module: str, *arguments: object) -> Any:
    environment = installed(session)
    libraries = _packages(environment) / "nvidia" / "cu13" / "lib"
    variables = {"LD_LIBRARY_PATH": f"{libraries}:{os.environ.get('LD_LIBRARY_PATH', '')}".rstrip(":")}
    with session.scratch() as folder:
        figures = folder / "figures.json"
        command = [str(environment / "bin" / "python"), "-m", f"bench.peers.{module}", *map(str, (*arguments, figures))]
        done = subprocess.run(command, cwd=CHECKOUT, env=os.environ | variables, capture_output=True, text=True)
        check(done.returncode == 0, f"{module} failed:\n{done.stderr[-3000:]}")
        return json.loads(figures.read_text())


def program(session: Session, name: str) -> str:
    """pip leaves out a peer that pleura's tests have already installed."""
    return str(shutil.which(name, path=f"{installed(session) / 'bin'}:{Path(sys.executable).parent}"))


def installed(session: Session) -> Path:
    environment = session.folder / "peers"
    receipt, wanted = environment / "requirements.txt", "\n".join([*REQUIREMENTS, f"torch=={version('torch')}"])
    if not receipt.exists() or receipt.read_text() != wanted:
        print(f"Installing the peers into {environment}; this takes a few minutes, once.", file=sys.stderr)
        venv.create(environment, symlinks=True)
        # First by name, since holoscan's own start-up file imports from there.
        (_packages(environment) / "00_pleura.pth").write_text(
            f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})\n"
        )
        pip = [str(environment / "bin" / "python"), "-m", "pip", "install", "--quiet"]
        # The SDK lies inside MONAI's package, so that must be here even if pleura's environment has it.
        for arguments in (["--ignore-installed", "--no-deps", MONAI], wanted.splitlines()):
            subprocess.run([*pip, *arguments], check=True, stdout=sys.stderr)
        receipt.write_text(wanted)
    return environment


def _packages(environment: Path) -> Path:
    return Path(sysconfig.get_path("purelib", "venv", {"base": str(environment)}))
