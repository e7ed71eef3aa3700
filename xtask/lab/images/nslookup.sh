#!/usr/bin/env bash
# Usage: nslookup.sh ROOT
# Adds an nslookup that succeeds if the name resolves. Debian's busybox fails unless every search domain has it.
set -euo pipefail

cat >"$1/usr/local/bin/nslookup" <<'SCRIPT'
#!/bin/sh
exec getent hosts "$1"
SCRIPT
chmod +x "$1/usr/local/bin/nslookup"
