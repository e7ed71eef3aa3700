#!/usr/bin/env bash
# Usage: apt.sh ROOT PACKAGE...
# Adds Debian packages to what debian.sh made in ROOT.
set -euo pipefail

root=$1
shift

export DEBIAN_FRONTEND=noninteractive
chroot "$root" apt-get update -qq
chroot "$root" apt-get install -qq --no-install-recommends "$@" >/dev/null
chroot "$root" apt-get clean
