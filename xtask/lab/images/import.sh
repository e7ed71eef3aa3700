#!/usr/bin/env bash
# Usage: import.sh ROOT MODULE...
# Imports Python modules once in ROOT to refresh their byte code. Copying leaves conda's byte code
# stale, and every pod would recompile it.
set -euo pipefail

root=$1
shift

mount -t proc proc "$root/proc"
chroot "$root" /opt/venv/bin/python -c "$(printf 'import %s\n' "$@")"
