#!/usr/bin/env bash
# Usage: debian.sh ROOT
# Fills ROOT with Debian 12, bash, wget, and an empty Python environment in /opt/venv.
set -euo pipefail

# The mirror that this machine already uses; without one, debootstrap has a default.
# shellcheck disable=SC2016
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | awk '/^https?:/ && !seen++')
debootstrap --variant=minbase --include=python3,python3-venv,wget,procps,libgomp1 bookworm "$1" ${mirror:+"$mirror"} \
  >/dev/null
rm -f "$1"/var/cache/apt/archives/*.deb

chroot "$1" /usr/bin/python3 -m venv /opt/venv
# Pods may run login shells, which reset PATH.
# shellcheck disable=SC2016
echo 'PATH=/opt/venv/bin:$PATH' >"$1/etc/profile.d/venv.sh"
