"""Makes the program independent of the machine that built it: the libraries go beside it."""

from __future__ import annotations

import json
import platform
import re
import shutil
import subprocess
from pathlib import Path

# Under names of their own, they cannot be mixed up with those that the host's libcurl brings.
MARK = "tenscope-"
FOLDER = "lib/tenscope"
OF_THE_HOST = re.compile(r"(libc|libm|libdl|librt|libpthread|libutil|libcurl)\.|ld-")
OLDEST_GLIBC = 17  # the minor version of the first manylinux that has every processor


class Carrier:
    def __init__(self, conda: Path | None) -> None:
        self.conda = conda

    def tool(self, name: str, *arguments: str | Path) -> str:
        program = self.conda / "bin" / name if self.conda else name
        return subprocess.check_output([program, *arguments], text=True)

    def needs(self, file: Path) -> list[str]:
        names = self.tool("patchelf", "--print-needed", file).split()
        return [name for name in names if not OF_THE_HOST.match(name)]

    def libraries(self, *users: Path) -> dict[str, Path]:
        """All that these need, directly or not, by soname."""
        found: dict[str, Path] = {}
        for user in users:
            listing = subprocess.check_output(["ldd", user], text=True)
            paths = dict(re.findall(r"(\S+) => (/.*) \(", listing))
            waiting = self.needs(user)
            while waiting:
                name = waiting.pop()
                if name not in found:
                    found[name] = Path(paths[name]).resolve()
                    waiting += self.needs(found[name])
        return found

    def relocate(self, file: Path, search_path: str) -> None:
        self.tool("strip", "--strip-unneeded", file)
        for name in self.needs(file):
            self.tool("patchelf", "--replace-needed", name, MARK + name, file)
        self.tool("patchelf", "--set-rpath", search_path, file)
        if self.conda:
            file.write_bytes(with_prefix_of_system(file.read_bytes(), self.conda))

    def carry(self, stage: Path, libraries: dict[str, Path]) -> None:
        """Into a folder that `make install` has filled."""
        folder = stage / FOLDER
        folder.mkdir(parents=True)
        for name, path in libraries.items():
            copy = folder / (MARK + name)
            shutil.copyfile(path, copy)
            self.relocate(copy, "$ORIGIN")
            self.tool("patchelf", "--set-soname", copy.name, copy)
        self.relocate(stage / "bin/tenscope", f"$ORIGIN/../{FOLDER}")

    def platform_tag(self, files: list[Path]) -> str:
        """From the versions of glibc that the files ask for."""
        headers = self.tool("objdump", "-p", *files)
        minors = [int(minor) for minor in re.findall(r"GLIBC_2\.(\d+)", headers)]
        if "GLIBC_ABI" in headers:  # a feature of the loader, which has no number
            minors.append(int(platform.libc_ver()[1].split(".")[1]))
        system = f"manylinux_2_{max(OLDEST_GLIBC, *minors)}" if minors else "linux"
        return f"{system}_{platform.machine()}"

    def licences(self, library: Path) -> list[Path]:
        found = conda_licences(self.conda, library) if self.conda else system_licences(library)
        if not found:
            print(f"No licence was found for {library}; do not pass this wheel on")
        return found


def with_prefix_of_system(data: bytes, prefix: Path) -> bytes:
    """conda writes its folder into libraries, which would search it on every machine."""
    old = bytes(prefix)
    string = re.escape(old) + b"[^\0]*"
    return re.sub(string, lambda it: it[0].replace(old, b"/usr").ljust(len(it[0]), b"\0"), data)


def conda_licences(prefix: Path, library: Path) -> list[Path]:
    if library.name.startswith("libcjson"):
        return [prefix / "cjson/LICENSE"]
    for path in prefix.glob("conda-meta/*.json"):
        package = json.loads(path.read_text())
        if f"lib/{library.name}" in package["files"]:
            folder = Path(package["extracted_package_dir"], "info/licenses")
            return sorted(file for file in folder.rglob("*") if file.is_file())
    return []


def system_licences(library: Path) -> list[Path]:
    if shutil.which("dpkg"):
        owner = ask("dpkg", "-S", f"*/{library.name}").partition(":")[0]
        names = [f"/usr/share/doc/{owner}/copyright"]
    else:
        names = ask("rpm", "-qLf", str(library)).splitlines() if shutil.which("rpm") else []
    return [Path(name) for name in names if Path(name).is_file()]


def ask(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True).stdout
