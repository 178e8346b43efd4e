#!/bin/sh
# Stands in for systemctl on a host that is only a directory. It starts nothing.
# If the file /on-restart exists, its commands decide how a restart ends.
echo "$*" >>/calls
case $* in
restart*)
    # shellcheck source=/dev/null
    [ ! -e /on-restart ] || . /on-restart
    ;;
*MainPID*) echo 4242 ;;
*ActiveState*) echo active ;;
esac
