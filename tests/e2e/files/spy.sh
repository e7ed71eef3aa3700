#!/bin/bash
# Stands in for the program of its name, and notes each call.
program=${0##*/}
echo "$program $1" >>/shared/calls
case $program in
  ray) exec /opt/venv/bin/python /shared/slow_ray.py "$@" ;;
  python*) exec /opt/venv/bin/python "$@" ;;
  *) exit 127 ;;
esac
