# shellcheck shell=bash disable=SC2016

raylet_runs() {
  grep -qs '(raylet) [^Z]' /proc/[0-9]*/stat
}

# HOST PORT: has Ray place no more work here, and waits for the raylet, which exits once it has none.
# The pod's grace period bounds the wait. If the head goes, the whole cluster does, and nothing is worth waiting for.
drain() {
  local request misses=0
  raylet_runs || return 0
  timeout 60 ray drain-node --reason DRAIN_NODE_REASON_PREEMPTION --reason-message "the pod is being deleted" &>/dev/null &
  request=$!
  while ((misses < 3)) && raylet_runs; do
    if [[ $request ]] && ! kill -0 "$request" 2>/dev/null; then
      wait "$request" || return 0
      request=
    fi
    if timeout 2 bash -c ': <"/dev/tcp/$0/$1"' "$1" "$2" 2>/dev/null; then misses=0; else misses=$((misses + 1)); fi
    sleep 0.5
  done
}
