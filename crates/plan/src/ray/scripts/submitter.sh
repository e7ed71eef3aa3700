# shellcheck shell=bash disable=SC2154
# The operator sets host, port, job_id, job_path and patience, and adds the command that submits.

# Sets state to the job's status in Ray, to MISSING, or to nothing if Ray does not answer.
read_state() {
  local reply
  reply=$(http_get "$host" "$port" "$job_path") || true
  state=
  if [[ $reply == HTTP/1.?\ 404* ]]; then
    state=MISSING
  elif [[ $reply =~ \"status\":\ ?\"([A-Z]+)\" ]]; then
    state=${BASH_REMATCH[1]}
  fi
}

wait_for_dashboard() {
  read_state
  [[ $state ]] || echo "Waiting for the Ray dashboard at $host:$port"
  until [[ $state ]]; do sleep 1; read_state; done
}

# Never fails: a retry of this pod could submit again, to a head that has forgotten the job.
follow_job() {
  local heard
  while :; do
    ray job logs --address "http://$host:$port" --follow "$job_id" || true
    heard=$SECONDS
    read_state
    until [[ $state ]] || ((SECONDS - heard > patience)); do sleep 1; read_state; done
    case $state in
      PENDING | RUNNING) sleep 1 ;;
      "" | MISSING) echo "The Ray head was lost, and job $job_id with it"; return ;;
      *) return ;;
    esac
  done
}

# The pod's status keeps the result, should the head be gone before the operator has asked it.
record_result() {
  read_state
  case $state in SUCCEEDED | FAILED | STOPPED) printf %s "$state" 2>/dev/null >/dev/termination-log || true ;; esac
}

trap record_result EXIT
