#!/usr/bin/env bash
# Usage: busybox.sh ROOT
# Fills ROOT with the statically linked busybox that xtask puts first on PATH.
set -euo pipefail

mkdir -p "$1"/{bin,etc,tmp}
chmod 1777 "$1/tmp"
cp "$(command -v busybox)" "$1/bin/"
chroot "$1" /bin/busybox --install -s /bin
