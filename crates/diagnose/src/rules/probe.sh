# shellcheck shell=bash disable=SC2016,SC2154
# The caller sets name, service_ip, pod_ip and port. Opening a UDP socket sends nothing, so it tests DNS alone.

# LABEL PROTOCOL HOST PORT
attempt() {
  local said
  [[ $3 ]] || return 0
  said=$(LC_ALL=C timeout 5 bash -pc ': <"/dev/$0/$1/$2"' "$2" "$3" "$4" 2>&1)
  case $?:$said in
    0:*) echo "$1 ok" ;;
    124:* | *Temporary*) echo "$1 timeout" ;;
    *refused*) echo "$1 refused" ;;
    *) echo "$1 failed" ;;
  esac
}

while read -r key value _; do
  [[ $key == nameserver ]] && resolver=${resolver:-$value}
done </etc/resolv.conf

attempt name udp "${FQ_RAY_IP:-$name}" "$port" &
attempt resolver tcp "$resolver" 53 &
attempt service tcp "$service_ip" "$port" &
attempt pod tcp "$pod_ip" "$port" &
wait
