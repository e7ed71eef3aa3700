#!/usr/bin/env bash
# Usage: conda.sh ROOT PACKAGE...
# Replaces the Python environment that debian.sh made in ROOT with one from conda-forge.
set -euo pipefail

root=$1
shift

rm -r "$root/opt/venv"
micromamba create --quiet --yes --always-copy --override-channels --channel conda-forge \
  --prefix "$root/opt/venv" --relocate-prefix /opt/venv "$@" >/dev/null </dev/null
