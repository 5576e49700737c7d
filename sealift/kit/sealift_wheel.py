"""Packs the installed sealift package as a wheel, so that the kit runs the code that wrote the bundle."""

import base64
import hashlib
import io
import zipfile
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

import sealift
from sealift.kit.versions import REQUIRES_PYTHON

_PACKAGED_SUFFIXES = (".py", ".sh", ".typed")


def build_sealift_wheel() -> tuple[str, bytes]:
    """Return the wheel's file name and content, which are equal for an editable, a wheel and a git install."""
    version = metadata.version("sealift")
    dist_info = f"sealift-{version}.dist-info"
    files = _collect_package_files(Path(sealift.__file__).parent, "sealift")
    files[f"{dist_info}/METADATA"] = _encode_metadata(version)
    files[f"{dist_info}/WHEEL"] = b"Wheel-Version: 1.0\nGenerator: sealift\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    files[f"{dist_info}/entry_points.txt"] = b"[console_scripts]\nsealift = sealift.cli:main\n"
    record_name = f"{dist_info}/RECORD"
    files[record_name] = _encode_record(files, record_name)

    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as wheel:  # Not compressed, because zlib's output differs between builds.
        for name, content in files.items():
            wheel.writestr(zipfile.ZipInfo(name), content)
    return f"sealift-{version}-py3-none-any.whl", buffer.getvalue()


def _collect_package_files(directory: Path, member_prefix: str) -> dict[str, bytes]:
    """Return the files below `directory` by member name. Links are followed, as `components` is one in a checkout."""
    files: dict[str, bytes] = {}
    for path in sorted(directory.iterdir()):
        member_name = f"{member_prefix}/{path.name}"
        if path.is_dir() and path.name != "__pycache__":
            files |= _collect_package_files(path, member_name)
        elif path.is_file() and (path.suffix in _PACKAGED_SUFFIXES or directory.name == "templates"):
            files[member_name] = path.read_bytes()
    return files


def _encode_metadata(version: str) -> bytes:
    # Build backends format requirements differently, so they are normalized.
    requirements = sorted(str(Requirement(line)) for line in metadata.requires("sealift") or ())
    lines = ["Metadata-Version: 2.1", "Name: sealift", f"Version: {version}", f"Requires-Python: {REQUIRES_PYTHON}"]
    lines += [f"Requires-Dist: {requirement}" for requirement in requirements]
    return "".join(f"{line}\n" for line in lines).encode()


def _encode_record(files: dict[str, bytes], record_name: str) -> bytes:
    rows = []
    for name, content in files.items():
        encoded_hash = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
        rows.append(f"{name},sha256={encoded_hash},{len(content)}\n")
    rows.append(f"{record_name},,\n")
    return "".join(rows).encode()
