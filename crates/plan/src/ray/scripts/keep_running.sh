# shellcheck shell=bash

# COMMAND...: starts it again when it ends, in a pod whose containers the kubelet does not restart.
# If its first three runs are short, the container ends too, so that the failure shows in the pod's status.
# A command that has worked once is started again for ever: it may only have lost the API server.
keep_running() {
  local began code short_runs=0 has_worked=
  trap 'exit 143' TERM
  while :; do
    began=$SECONDS
    "$@" &
    wait $!
    code=$?
    if ((SECONDS - began >= 120)); then has_worked=1 short_runs=0; fi
    ((++short_runs < 3)) || [[ $has_worked ]] || return "$code"
    sleep $((short_runs < 10 ? short_runs : 10))
  done
}
