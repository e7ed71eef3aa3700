#!/usr/bin/env bash
# Usage: python.sh ROOT REQUIREMENT...
# Adds wheels to the Python environment that debian.sh made in ROOT.
set -euo pipefail

root=$1 packages=/opt/venv/lib/python3.11/site-packages
shift

# Use the host's pip, which is configured with the host's index and certificates.
python3 -m pip install --quiet --disable-pip-version-check --root-user-action=ignore --no-warn-conflicts \
  --python-version 3.11 --only-binary :all: --no-compile --target "$root$packages" "$@"
for script in "$root$packages"/bin/*; do
  [[ -f $script ]] || continue
  sed '1s|^#!.*python.*|#!/opt/venv/bin/python|' "$script" >"$root/opt/venv/bin/${script##*/}"
  chmod +x "$root/opt/venv/bin/${script##*/}"
done

# Precompile, or every pod would compile Ray again. Use the image's Python, since the host's may be
# another version.
chroot "$root" /opt/venv/bin/python -m compileall -q "$packages"
