#!/usr/bin/env bash
# Usage: python.sh ROOT REQUIREMENT...
# Adds wheels to the Python environment that debian.sh made in ROOT.
set -euo pipefail

root=$1 packages=/opt/venv/lib/python3.11/site-packages
shift

# The host's pip knows the host's index and certificates.
python3 -m pip install --quiet --disable-pip-version-check --root-user-action=ignore --no-warn-conflicts \
  --python-version 3.11 --only-binary :all: --no-compile --target "$root$packages" "$@"
for script in "$root$packages"/bin/*; do
  [[ -f $script ]] || continue
  sed '1s|^#!.*python.*|#!/opt/venv/bin/python|' "$script" >"$root/opt/venv/bin/${script##*/}"
  chmod +x "$root/opt/venv/bin/${script##*/}"
done

# Without byte code every pod would compile Ray anew. The host's Python may be another version, so use the image's.
chroot "$root" /opt/venv/bin/python -m compileall -q "$packages"
