# shellcheck shell=sh disable=SC2016

# HOST PORT: prints a word for what is in the way. Opening UDP sends nothing, so it tests DNS alone.
probe_with_bash() {
  case $(LC_ALL=C timeout 5 bash -c ': <"/dev/udp/$0/$1"' "$@" 2>&1; echo "=$?") in
    *=0) ;;
    *=124 | *=143 | *Temporary*) echo dns-timeout; return ;;
    *) echo no-such-name; return ;;
  esac
  case $(LC_ALL=C timeout 5 bash -c ': <"/dev/tcp/$0/$1"' "$@" 2>&1; echo "=$?") in
    *=124 | *=143) echo port-timeout ;;
    *) echo ready ;;
  esac
}

# The same. Only ping's lookup matters: nslookup does not resolve as programs do, and nc's timeout hides where it was.
probe_with_busybox() {
  case $(busybox timeout 5 busybox ping -c 1 -W 1 "$1" 2>&1; echo "=$?") in
    *=143) echo dns-timeout; return ;;
    *'bad address'*) echo no-such-name; return ;;
  esac
  case $(busybox nc -w 4 "$@" -e true 2>&1) in
    *'timed out'*) echo port-timeout ;;
    *) echo ready ;;
  esac
}

# HOST PORT: prints a line whenever the state changes. A port that refuses is ready: the peer may open it only later.
wait_for_peer() {
  trap 'exit 143' TERM
  # Each probe's bash would run that file first. NVIDIA's images set one that takes seconds.
  unset BASH_ENV
  if command -v bash >/dev/null && command -v timeout >/dev/null; then
    probe=probe_with_bash
  elif command -v busybox >/dev/null; then
    probe=probe_with_busybox
  else
    echo "wait-for-peer: ready: this image has neither bash nor busybox to look for $1 with"
    return 0
  fi
  last='' timeouts=0
  while :; do
    state=$($probe "$@")
    case $state in
      dns-timeout) words="no answer from DNS for $1" ;;
      no-such-name) words="DNS does not know $1" ;;
      port-timeout) words="$1 resolves, but port $2 does not answer" timeouts=$((timeouts + 1)) ;;
      *) words="$1 is up" ;;
    esac
    [ "$state" = "$last" ] || echo "wait-for-peer: $state: $words"
    # A firewall may hide this port from a job that uses another.
    if [ "$state" = ready ] || [ "$timeouts" -ge 50 ]; then return 0; fi
    last=$state
    sleep 1
  done
}
