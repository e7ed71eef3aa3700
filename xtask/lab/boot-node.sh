#!/usr/bin/env bash
# Runs as PID 1 of a further node's namespaces. Killing it stops the node.
set -euo pipefail
shopt -s nullglob
# shellcheck source-path=SCRIPTDIR source=common.sh
source "${0%/*}/common.sh"

SNAPSHOTTER=io.containerd.snapshotter.v1.overlayfs
DATABASES=(io.containerd.metadata.v1.bolt/meta.db "$SNAPSHOTTER/metadata.db")

# Copies the databases of node1's containerd, and links to its layers. Fails if a database changed meanwhile.
link_store() {
  local database blobs=io.containerd.content.v1.content/blobs
  rm -rf "$NODE_STORE"
  mkdir -p "$NODE_STORE/$SNAPSHOTTER/snapshots"
  (cd "$IMAGE_STORE" && cp --parents "${DATABASES[@]}" "$NODE_STORE" && cp -al --parents "$blobs" "$NODE_STORE") || return
  ln -s "$IMAGE_STORE/$SNAPSHOTTER"/snapshots/* "$NODE_STORE/$SNAPSHOTTER/snapshots" || return
  for database in "${DATABASES[@]}"; do cmp "$IMAGE_STORE/$database" "$NODE_STORE/$database" || return; done
}

# The copied databases also list node1's containers. Removing their snapshots removes only the links.
forget_containers() {
  printf 'version = 2\ndisabled_plugins = ["%s", "%s"]\n' io.containerd.{grpc.v1.cri,internal.v1.opt} >/run/bare.toml
  daemon containerd --config /run/bare.toml --root "$NODE_STORE"
  await 60 containerd ctr version
  ctr --namespace k8s.io containers list --quiet | xargs --no-run-if-empty ctr --namespace k8s.io containers delete
  kill $!
  wait $! || true
}

become_init
if [[ ! -e $NODE_DIR/has-images ]]; then
  await 60 "node1's images" link_store
  forget_containers
  touch "$NODE_DIR/has-images"
fi

await 60 "the link to node1" ip link set eth0 up
ip addr add "$NODE_IP/24" dev eth0
ip route add default via "$GATEWAY_IP"

bash "${0%/*}/node.sh"
touch "$NODE_DIR/ready"
reap_orphans
