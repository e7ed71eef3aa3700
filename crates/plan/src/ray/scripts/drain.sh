# shellcheck shell=bash disable=SC2016

# Prints the /proc folder of this container's raylet. With hostPID, other pods' raylets are listed too.
own_raylet() {
  local stat
  while read -r stat; do
    if [[ $(<"${stat%/*}/mountinfo") == "$(</proc/self/mountinfo)" ]]; then
      echo "${stat%/*}"
      return 0
    fi
  done < <(grep -ls '(raylet) [^Z]' /proc/[0-9]*/stat)
  return 1
}

# RAYLET: prints its node's ID, which Ray before 2.44 must be given. The oldest raylets have no such flag.
node_id() {
  local flag
  while read -r -d '' flag; do
    if [[ $flag == --node_id=* ]]; then
      echo "${flag#*=}"
      return 0
    fi
  done <"$1/cmdline"
  timeout 60 python -c 'import ray; print(ray.get_runtime_context().get_node_id())' | tail -n 1
}

# HOST PORT GRACE: has Ray place no more work here, and waits for the raylet, which exits once it has none.
# The deletion's grace period bounds the wait. If the head goes, the whole cluster does, and nothing is worth waiting for.
#
# Serve stops its replicas gracefully ahead of the deadline. A hook cannot tell an eviction from a scale-down, so the
# deadline is the pod's own GRACE, which both give, less the time that Ray's command takes to start.
drain() {
  local raylet request misses=0
  raylet=$(own_raylet) || return 0
  # Serve's proxy reads this mark, and ends kept-alive connections.
  : >"/dev/shm/$RAY_CLOUD_INSTANCE_ID.draining"
  timeout 60 ray drain-node --node-id "$(node_id "$raylet")" --deadline-remaining-seconds $(($3 > 5 ? $3 - 5 : 0)) \
    --reason DRAIN_NODE_REASON_PREEMPTION --reason-message "the pod is being deleted" &>/dev/null &
  request=$!
  while ((misses < 3)) && grep -qs '(raylet) [^Z]' "$raylet/stat"; do
    if [[ $request ]] && ! kill -0 "$request" 2>/dev/null; then
      wait "$request" || return 0
      request=
    fi
    if timeout 2 bash -pc ': <"/dev/tcp/$0/$1"' "$1" "$2" 2>/dev/null; then misses=0; else misses=$((misses + 1)); fi
    sleep 0.5
  done
}
