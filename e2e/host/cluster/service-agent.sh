#!/bin/sh
# A resource agent that stands in for those of the kubelet and etcd, and runs nothing.
state=/run/$OCF_RESOURCE_INSTANCE.started
case $1 in
meta-data) echo '<resource-agent name="service"><version>1.1</version><parameters/><actions/></resource-agent>' ;;
start) echo >"$state" ;;
stop) rm -f "$state" ;;
monitor) [ -e "$state" ] || exit 7 ;;
*) exit 3 ;;
esac
