# shellcheck shell=bash

# FOLDER: has Serve's proxies load the middleware in that folder, and then the user's own.
enable_middleware() {
  [[ -r $1/heliostat_serve.py ]] || return 0
  # In these modes replicas load it too, and an application's runtime_env may replace PYTHONPATH.
  local modes=${RAY_SERVE_ENABLE_HA_PROXY-}${RAY_SERVE_ENABLE_DIRECT_INGRESS-}${RAY_SERVE_THROUGHPUT_OPTIMIZED-}
  [[ $modes != *1* ]] || return 0
  # drain.sh leaves this mark, and it outlasts a restart of the container.
  rm -f "/dev/shm/$RAY_CLOUD_INSTANCE_ID.draining"
  export HELIOSTAT_USER_PROXY_CALLBACK=${RAY_SERVE_HTTP_PROXY_CALLBACK_IMPORT_PATH-}
  export RAY_SERVE_HTTP_PROXY_CALLBACK_IMPORT_PATH=heliostat_serve:middlewares
  export PYTHONPATH=${PYTHONPATH:+$PYTHONPATH:}$1
}
