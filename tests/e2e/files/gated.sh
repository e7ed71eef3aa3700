#!/bin/bash
# Usage: gated GATE CODE
echo "$HOSTNAME" >>"/shared/$1.runs"
until [[ -e /shared/$1.open ]]; do sleep 0.2; done
echo "$1 exits with $2"
exit "$2"
