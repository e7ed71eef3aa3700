# shellcheck shell=bash disable=SC2016

# PROTOCOL HOST PORT: prints ok, timeout, or the error. Opening UDP sends nothing, so it tests DNS alone.
try_open() {
  LC_ALL=C timeout 5 bash -pc ': <"/dev/$0/$1/$2"' "$@" 2>&1
  case $? in 0) echo ok ;; 124) echo timeout ;; esac
}

# HOST PORT [AGENT_PORT]: prints a word for what is in the way, then the same for people.
head_state() {
  case $(try_open udp "$1" "$2") in
    *ok) ;;
    *timeout | *Temporary*) echo "dns-timeout: no answer from DNS for $1"; return ;;
    *) echo "no-such-name: DNS does not know $1"; return ;;
  esac
  case $(try_open tcp "$1" "$2") in
    *ok) ;;
    *refused*) echo "port-closed: $1 refuses port $2"; return ;;
    *) echo "port-timeout: $1 resolves, but port $2 does not answer"; return ;;
  esac
  # The port opens well before the head registers, and a worker that starts too early exits.
  if [[ $3 ]] && ! is_healthy "$1" "$3" /api/local_raylet_healthz; then
    echo "unregistered: $1 is starting"
  else
    echo "ready: $1 is up"
  fi
}

# HOST PORT [AGENT_PORT]: prints a line whenever the state changes.
wait_for_head() {
  local state last since
  trap 'exit 143' TERM
  while :; do
    state=$(head_state "$@")
    [[ $state == "$last" ]] || { echo "wait-for-head: $state"; last=$state since=$SECONDS; }
    [[ $state != ready:* ]] || return 0
    # A firewall may hide the agent's port, which Ray itself does not need.
    [[ $state != unregistered:* ]] || ((SECONDS - since < 120)) || return 0
    sleep 1
  done
}
