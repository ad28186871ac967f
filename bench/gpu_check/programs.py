"""Starts the project's programs, from a build folder or from the unpacked archive."""

import os
import shlex
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from trainers import ROOT

MODULE = "libft_seq2seq_cuda.so"
PROGRAMS = {
    "ft-seq2seq": "ft-seq2seq",
    "test_ops": "tests/bin/test_ops",
    "time_attention": "time_attention",
}


def loader_complaints(binaries: Sequence[Path], folders: Sequence[Path]) -> str:
    variables = os.environ | {"LD_LIBRARY_PATH": search_path(folders)}
    listing = subprocess.run(
        ["ldd", *binaries], env=variables, capture_output=True, text=True, check=False
    )
    lines = (listing.stdout + listing.stderr).splitlines()
    return "\n".join(line for line in lines if "not found" in line)


def search_path(folders: Sequence[Path]) -> str:
    return ":".join(filter(None, [*map(str, folders), os.environ.get("LD_LIBRARY_PATH")]))


def cuda_homes() -> list[Path]:
    return [Path(home) for home in (os.environ.get("CUDA_HOME"), "/usr/local/cuda") if home]


def cuda_library_folders() -> list[Path]:
    """A toolkit's, and those that PyTorch's wheels bring."""
    wheels = [folder for site in sys.path for folder in sorted(Path(site).glob("nvidia/*/lib"))]
    return [home / "lib64" for home in cuda_homes()] + wheels


@dataclass
class Programs:
    build: Path
    variables: dict[str, str]  # not for Python, whose packages want their own libraries
    loader: list[str]  # empty if the host's C library will do

    def command(self, name: str, *arguments: object) -> list[str]:
        return [*self.loader, *map(str, [self.build / PROGRAMS[name], *arguments])]

    def run(self, command: list[str], **variables: str) -> tuple[int, str]:
        """The status and all the output, which also goes to the log as it comes."""
        lines = []
        with subprocess.Popen(
            command,
            env=os.environ | self.variables | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        ) as process:
            for line in process.stdout or ():
                print(line, end="", flush=True)
                lines.append(line)
        return process.returncode, "".join(lines)

    def serve_trainers(self, folder: Path) -> None:
        """Makes trainers.run_ours start ft-seq2seq in this way."""
        settings = [f"{name}={value}" for name, value in self.variables.items()]
        command = shlex.join(["env", *settings, *self.command("ft-seq2seq")])
        script = folder / "ft-seq2seq"
        script.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        script.chmod(0o755)
        os.environ["FT_BINARY"] = str(script)


def binaries_in(build: Path) -> list[Path]:
    return [build / name for name in (MODULE, *PROGRAMS.values())]


def find_programs(build: Path) -> Programs:
    packed, glibc = ROOT / "libraries", ROOT / "glibc"
    libraries = [packed] if packed.is_dir() else []
    complaints = loader_complaints(binaries_in(build) + sorted(packed.glob("*")), libraries)
    if "libcu" in complaints:
        libraries += cuda_library_folders()
    loader = []
    if "GLIBC_" in complaints and glibc.is_dir():
        path = search_path([glibc, *libraries])
        loader = [str(next(glibc.glob("ld-linux*"))), "--library-path", path]
    variables = {
        "LD_LIBRARY_PATH": search_path(libraries),
        "FT_CUDA_MODULE_PATH": str(build / MODULE),
    }
    return Programs(build, variables, loader)
