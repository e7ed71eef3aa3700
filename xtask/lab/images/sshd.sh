#!/usr/bin/env bash
# Usage: sshd.sh ROOT
# Sets up OpenSSH as images for MPI do: no prompts, and port 2222 so that the user mpiuser can run sshd too.
set -euo pipefail

root=$1
bash "$(dirname "$0")/apt.sh" "$root" openssh-server
chroot "$root" useradd --create-home --uid 1000 mpiuser
mkdir -p "$root/run/sshd"

printf '%s\n' 'Port 2222' 'StrictHostKeyChecking no' 'UserKnownHostsFile /dev/null' >"$root/etc/ssh/ssh_config"
# A Secret's folder is writable by all, which StrictModes refuses.
printf '%s\n' 'Port 2222' 'StrictModes no' 'SetEnv PATH=/opt/venv/bin:/usr/bin:/bin' >"$root/etc/ssh/sshd_config"
{
  cat "$root/etc/ssh/sshd_config"
  printf '%s\n' 'PidFile none' 'HostKey /home/mpiuser/.ssh/id_rsa'
} >"$root/home/mpiuser/.sshd_config"
