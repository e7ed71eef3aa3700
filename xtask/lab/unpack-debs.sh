#!/usr/bin/env bash
# Usage: unpack-debs.sh FOLDER PACKAGE...
# Unpacks Debian packages without installing them, so that no service starts and Docker's containerd
# is not replaced.
set -euo pipefail

folder=$1
shift
mkdir -p "$folder"
cd "$folder"
# apt's own user cannot write under root's home.
apt-get download -qq -o APT::Sandbox::User=root "$@"
for package in *.deb; do
  dpkg-deb --extract "$package" .
  rm "$package"
done
