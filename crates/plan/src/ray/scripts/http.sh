# shellcheck shell=bash disable=SC2016
# With -p, bash does not run the image's BASH_ENV, which would use up the time.

# HOST PORT PATH: prints the whole reply, or fails within 5 seconds.
http_get() {
  timeout 5 bash -pc 'exec 3<>"/dev/tcp/$0/$1" &&
    printf "GET %s HTTP/1.1\r\nHost: %s:%s\r\nConnection: close\r\n%s\r\n" "$2" "$0" "$1" \
      "${RAY_AUTH_TOKEN:+X-Ray-Authorization: Bearer ${RAY_AUTH_TOKEN//[[:space:]]/}$3}" >&3 &&
    cat <&3' "$@" $'\r\n' 2>/dev/null
}

# HOST PORT PATH
is_healthy() {
  [[ $(http_get "$@") == HTTP/1.?\ 200*success* ]]
}
