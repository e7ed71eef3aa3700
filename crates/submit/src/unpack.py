"""Unpacks a job's code in its pod, and installs its requirements.

Usage: unpack.py SHA256 [REQUIREMENTS]. It runs in the user's image, on any Python from 3.6 on, and
writes only under /heliostat.
"""

import hashlib
import io
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

ROOT = Path("/heliostat")
CODE, VENV, PACKAGES, SCRATCH, START = (ROOT / name for name in ("code", "venv", "packages", "scratch", "start"))


def unpack(digest: str) -> None:
    archive = b"".join(part.read_bytes() for part in sorted(Path(__file__).parent.glob("part-*")))
    if hashlib.sha256(archive).hexdigest() != digest:
        sys.exit("The Secrets with the job's code have been changed. Delete them, and run the job again.")
    CODE.mkdir(exist_ok=True)
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        # The default filter of newer Pythons changes modes. The digest vouches for the archive.
        tar.extraction_filter = lambda member, _: member
        tar.extractall(str(CODE))


def install(requirements: str) -> None:
    """A virtual environment lets pip use the image's packages, and replace them without removing them."""
    SCRATCH.mkdir()
    subprocess.check_call([sys.executable, "-m", "venv", "--without-pip", str(VENV)])
    site = next(VENV.glob("lib/python*/site-packages"))
    inherited = site / "image.pth"
    inherited.write_text("\n".join(sys.path[1:]))
    pip = [str(VENV / "bin/python"), "-m", "pip", "install", "--no-cache-dir", "--disable-pip-version-check"]
    subprocess.check_call([*pip, "--requirement", requirements], cwd=str(CODE), env={**os.environ, "TMPDIR": str(SCRATCH)})
    shutil.rmtree(str(SCRATCH))
    PACKAGES.symlink_to(site)
    # The job's PYTHONPATH becomes PACKAGES, which must also lead to what the variable named before.
    for folder in filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)):
        for entry in (CODE / folder).glob("*"):
            if not os.path.lexists(site / entry.name):
                (site / entry.name).symlink_to(entry)
    # Python reads .pth files, such as those of `-e .`, only in a site folder.
    if not os.path.lexists(site / "sitecustomize.py"):
        (site / "sitecustomize.py").write_text(f"import site\nsite.addsitedir({str(PACKAGES)!r})\n")


def main(digest: str, requirements: str = "") -> None:
    # A container that restarts finds the work done, or half done.
    if START.exists():
        return
    for folder in (VENV, SCRATCH):
        shutil.rmtree(str(folder), ignore_errors=True)
    unpack(digest)
    script = f"cd {CODE}\n"
    if requirements:
        try:
            install(requirements)
        except subprocess.CalledProcessError:
            Path("/dev/termination-log").write_text("pip install failed")
            sys.exit(1)
        script += f'export PATH="{VENV}/bin:$PATH" PYTHONPATH={PACKAGES}\n'
    START.write_text(script + 'exec "$@"\n')


main(*sys.argv[1:])
