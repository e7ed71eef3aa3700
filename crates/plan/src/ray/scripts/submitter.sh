# shellcheck shell=bash disable=SC2154
# The operator sets host, port, job_id, job_path, result_file, program, follower and patience, and calls these functions.

# Sets state to the job's status in Ray, to MISSING, or to nothing if Ray does not answer.
read_state() {
  local reply
  reply=$(http_get "$host" "$port" "$job_path") || true
  state=
  if [[ $reply == HTTP/1.?\ 404* ]]; then
    state=MISSING
  elif [[ $reply =~ \"status\":\ ?\"([A-Z]+)\" ]]; then
    state=${BASH_REMATCH[1]}
  elif [[ $reply == HTTP/1.?\ 40[13]* && ! ${was_refused:-} ]]; then
    was_refused=1
    echo "Ray refuses this pod (${reply:9:3}); RAY_AUTH_TOKEN must hold the cluster's token"
  fi
}

# Says what is in the way, in the words that diagnoses read. The subshell keeps the wait's trap to itself.
wait_for_network() {
  read_state
  [[ $state ]] || (wait_for_head "$host" "$port")
}

wait_for_dashboard() {
  read_state
  [[ $state ]] || echo "Waiting for the Ray dashboard at $host:$port"
  until [[ $state ]]; do sleep 1; read_state; done
}

# A later session has forgotten whether the job ran, so submitting to it could run the job twice.
is_first_session() {
  local reply=
  [[ ${HELIOSTAT_RAY_SESSION:-} ]] || return 0
  until reply=$(http_get "$host" "$port" /api/version) && [[ $reply == HTTP/1.?\ 200* ]]; do sleep 1; done
  [[ $reply == *\""$HELIOSTAT_RAY_SESSION"\"* ]]
}

submit() {
  python3 -c "$program" "$host:$port" "$result_file"
}

# A later call goes on after the characters that have been copied.
copy_log() {
  { copied=$(python3 -c "$follower" "http://$host:$port$job_path" "${copied:-}" 3>&1 >&4); } 4>&1
}

# Never fails: a retry of this pod could submit again, to a head that has forgotten the job.
follow_job() {
  local heard saw_end='' pause=1
  while :; do
    if copy_log; then saw_end=1; fi
    heard=$SECONDS
    read_state
    until [[ $state ]] || ((SECONDS - heard > patience)); do sleep 1; read_state; done
    case $state in
      # Ray sends the whole log again to each new stream.
      PENDING | RUNNING) sleep "$pause"; pause=$((pause < 16 ? 2 * pause : pause)) ;;
      MISSING) echo "The Ray head was lost, and job $job_id with it"; return ;;
      "") echo "Ray has not answered for $patience s; the RayJob's status will have the result"; record UNANSWERED; return ;;
      *) [[ $saw_end ]] || copy_log || true; return ;;
    esac
  done
}

# WORD: the pod's status keeps it for the operator.
record() {
  printf %s "$1" 2>/dev/null >"$result_file" || true
}

# The head may be gone before the operator has asked it.
record_result() {
  case $state in MISSING | PENDING | RUNNING) read_state ;; esac
  case $state in SUCCEEDED | FAILED | STOPPED) record "$state" ;; esac
}

if [[ ! ${RAY_AUTH_TOKEN:-} && -r ${RAY_AUTH_TOKEN_PATH:-} ]]; then
  RAY_AUTH_TOKEN=$(<"$RAY_AUTH_TOKEN_PATH") && export RAY_AUTH_TOKEN
fi
trap record_result EXIT
