# shellcheck shell=bash disable=SC2016
# HOST_PREFIX SUBDOMAIN NODES TASKS_PER_NODE [COMMAND...]: runs this pod's broker. Without a command, the brokers wait
# for users.
set -e
prefix=$1 subdomain=$2 nodes=$3 tasks=$4
shift 4
view=/mnt/flux/view home=/mnt/flux/config
range() { if [ "$1" = 1 ]; then echo 0; else echo "0-$(($1 - 1))"; fi; }
hosts="${prefix}[$(range "$nodes")]"

# Last, so that the image's own Python and MPI come first.
export PATH=$PATH:$view/bin
for packages in "$view"/lib/python3*/site-packages; do
  export PYTHONPATH=${PYTHONPATH:+$PYTHONPATH:}$packages
done
printf 'export PATH=%q PYTHONPATH=%q fluxsocket=%q\n' "$PATH" "$PYTHONPATH" "local://$home/run/flux/local" \
  >/mnt/flux/flux-view.sh

# A container that restarts finds the files of its last run.
rm -rf $home
mkdir -p $home/etc $home/run/flux
# Flux refuses a key that others may read.
install -m 600 /curve/curve.cert $home/curve.cert
flux R encode --hosts="$hosts" --cores="$(range "$tasks")" >$home/R
cat >$home/etc/broker.toml <<TOML
[resource]
path = "$home/R"
noverify = true
[bootstrap]
curve_cert = "$home/curve.cert"
default_port = 8050
default_bind = "tcp://${FLUX_NETWORK_DEVICE:-eth0}:%p"
default_connect = "tcp://%h.$subdomain:%p"
hosts = [{ host = "$hosts" }]
[sched-fluxion-qmanager]
queue-policy = "${FLUX_QUEUE_POLICY:-fcfs}"
TOML
broker=(flux broker --config-path="$home/etc" -Srundir="$home/run/flux" -Slocal-uri="local://$home/run/flux/local")

# The other brokers exit with 0 however the command ends. After a failure they must fail too, or the first pod would
# restart alone and wait for them for ever.
if [ "$JOB_COMPLETION_INDEX" != 0 ]; then
  "${broker[@]}" &
  trap 'kill $!' TERM
  wait $!
  [ ! -e $home/failed ]
  exit
fi
[ $# != 0 ] || exec "${broker[@]}"
run='flux run "$@" || { code=$?; flux exec -r all touch "$0"; exit $code; }'
# The pod's cgroup decides which cores and GPUs its tasks get.
exec "${broker[@]}" bash -c "$run" $home/failed -N "$nodes" -n $((nodes * tasks)) -o cpu-affinity=off \
  -o gpu-affinity=off "$@"
