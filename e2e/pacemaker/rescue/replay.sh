#!/bin/sh
# Stands in for the tool under whose name it is run: logs the call, and prints the file of that name.
tool=${0##*/}
PATH=/usr/bin:/bin
echo "$tool $*" >>"$REPLAY/calls"
if [ -e "$REPLAY/status" ]; then
    exit "$(cat "$REPLAY/status")"
fi
exec cat "$REPLAY/$tool"
