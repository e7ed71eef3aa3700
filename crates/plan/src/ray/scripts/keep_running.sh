# shellcheck shell=bash

# COMMAND...: starts it again when it ends, in a pod whose containers the kubelet does not restart.
# After three short runs in a row the container ends with it, so that the failure shows in the pod's status.
keep_running() {
  local began code short_runs=0
  trap 'exit 143' TERM
  while :; do
    began=$SECONDS
    "$@" &
    wait $!
    code=$?
    if ((SECONDS - began < 120)); then ((++short_runs < 3)) || return "$code"; else short_runs=0; fi
    sleep 1
  done
}
