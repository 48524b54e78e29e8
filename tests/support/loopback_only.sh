#!/bin/sh
# Runs a command in a new network namespace that has only loopback.
exec unshare --map-root-user --net sh -c 'PATH="$PATH:/usr/sbin" ip link set lo up && exec "$@"' sh "$@"
