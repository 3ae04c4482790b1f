"""Builds the wheel, for `make wheel` and, as the backend of pyproject.toml, for pip."""

from __future__ import annotations

import base64
import hashlib
import io
import os
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

from carry import FOLDER, MARK, Carrier

ROOT = Path(__file__).resolve().parent.parent
AGENT = ROOT / "src/agent"
CONDA = ROOT / "build/conda"
# The caller's settings are for another build. pip's PYTHONPATH would break conda.
LEFT_OUT = {"BUILD", "CFLAGS", "MAKEFLAGS", "MAKELEVEL", "PYTHONPATH"}
ENVIRONMENT = {name: value for name, value in os.environ.items() if name not in LEFT_OUT}


def agent_setting(name: str) -> str:
    return str(re.findall(rf'(?m)^{name} = "(.*)"', (AGENT / "pyproject.toml").read_text())[0])


NAME = f"tenscope-{agent_setting('version')}"
METADATA = f"""Metadata-Version: 2.1
Name: tenscope
Version: {agent_setting("version")}
Summary: A terminal explorer for machine-learning models, and its agent
License: MIT
Requires-Python: {agent_setting("requires-python")}
""".encode()


def run(*command: str | Path) -> None:
    status = subprocess.call(command, cwd=ROOT, env=ENVIRONMENT)
    if status:
        sys.exit(status)


def has(*question: str) -> bool:
    command = [str(ROOT / "scripts/deps.sh"), *question]
    return subprocess.run(command, capture_output=True, env=ENVIRONMENT).returncode == 0


def lacks_everything() -> bool:
    return not has("conda") and not (has("check", "build") and shutil.which("make"))


def fetch_micromamba() -> None:
    import asyncio

    import rattler

    async def install(prefix: Path) -> None:
        system = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], ["micromamba"], virtual_packages=system)
        await rattler.install(records, prefix, show_progress=False)

    prefix = ROOT / "build/micromamba"
    asyncio.run(install(prefix))
    ENVIRONMENT["MAMBA_EXE"] = str(prefix / "bin/micromamba")
    ENVIRONMENT["MAMBA_ROOT_PREFIX"] = str(prefix / "root")


def find_toolchain() -> Path | None:
    """conda-forge's, or None for the system's."""
    if lacks_everything():
        fetch_micromamba()
    if not has("conda"):
        return None
    run("scripts/conda.sh", CONDA)
    return CONDA


def build_program(conda: Path | None) -> Path:
    """The folder of the build. Its `stage` has what `make install` installs."""
    build = Path("build/wheel", "conda" if conda else "system")
    shutil.rmtree(ROOT / build / "stage", ignore_errors=True)
    make = conda / "bin/make" if conda else "make"
    toolchain = conda / "toolchain.mk" if conda else ""
    settings = [f"BUILD={build}", f"TOOLCHAIN={toolchain}", f"CARRIED={MARK}", "CFLAGS=-O2"]
    settings += [f"DESTDIR={build}/stage", "PREFIX="]
    jobs = len(os.sched_getaffinity(0))
    run(make, "-s", f"-j{jobs}", *settings, "install", build / "loaded.so")
    return ROOT / build


def files_under(folder: Path, name: str) -> dict[str, bytes]:
    paths = [path for path in sorted(folder.rglob("*")) if path.is_file()]
    paths = [path for path in paths if path.parent.name != "__pycache__"]
    return {f"{name}/{path.relative_to(folder)}": path.read_bytes() for path in paths}


def write_wheel(folder: Path, tag: str, files: dict[str, bytes]) -> str:
    info = f"{NAME}.dist-info"
    about = f"Wheel-Version: 1.0\nGenerator: tenscope\nRoot-Is-Purelib: false\nTag: {tag}\n"
    files = {**files, f"{info}/METADATA": METADATA, f"{info}/WHEEL": about.encode()}
    record = ""
    for name, data in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
        record += f"{name},sha256={digest},{len(data)}\n"
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()
    for older in folder.glob(f"{NAME}-*.whl"):
        older.unlink()
    path = folder / f"{NAME}-{tag}.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for name, data in files.items():
            member = zipfile.ZipInfo(name)  # with a fixed date, so that a build can be repeated
            member.external_attr = (0o100755 if data.startswith(b"\x7fELF") else 0o100644) << 16
            wheel.writestr(member, data, zipfile.ZIP_DEFLATED)
    return path.name


def get_requires_for_build_wheel(config_settings: object = None) -> list[str]:
    if lacks_everything():
        return ["py-rattler>=0.30,<1"]
    return [] if has("conda") or shutil.which("patchelf") else ["patchelf"]


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    if sys.platform != "linux":
        sys.exit("The wheel is for Linux. Use make install, and pip install ./src/agent")
    conda = find_toolchain()
    build = build_program(conda)
    stage, carrier = build / "stage", Carrier(conda)
    libraries = carrier.libraries(build / "tenscope", build / "loaded.so")
    carrier.carry(stage, libraries)
    binaries = [stage / "bin/tenscope", build / "ggml-agent.so", *(stage / FOLDER).iterdir()]

    files = files_under(AGENT / "tenscope", "tenscope")
    # pip puts scripts on PATH as they are, so no Python starts before the program.
    files |= files_under(stage / "bin", f"{NAME}.data/scripts")
    for folder in ("lib", "share"):
        files |= files_under(stage / folder, f"{NAME}.data/data/{folder}")
    files[f"{NAME}.dist-info/licenses/LICENSE"] = (ROOT / "LICENSE").read_bytes()
    for name, library in libraries.items():
        for licence in carrier.licences(library):
            files[f"{NAME}.dist-info/licenses/{name}/{licence.name}"] = licence.read_bytes()
    return write_wheel(Path(wheel_directory), f"py3-none-{carrier.platform_tag(binaries)}", files)


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    """The tarball of `make dist`, with the metadata that an index asks for."""
    archive = ["git", "archive", f"--prefix={NAME}/", "HEAD"]
    commit = tarfile.TarFile(fileobj=io.BytesIO(subprocess.check_output(archive, cwd=ROOT)))
    with commit, tarfile.open(Path(sdist_directory, f"{NAME}.tar.gz"), "w:gz") as sdist:
        for member in commit:
            sdist.addfile(member, commit.extractfile(member))
        about = tarfile.TarInfo(f"{NAME}/PKG-INFO")
        about.size = len(METADATA)
        sdist.addfile(about, io.BytesIO(METADATA))
    return f"{NAME}.tar.gz"


if __name__ == "__main__":
    print("Wrote build/" + build_wheel(str(ROOT / "build")))
