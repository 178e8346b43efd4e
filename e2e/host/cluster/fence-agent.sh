#!/bin/sh
# Stands in for fence_redfish, whose Python starts more slowly on an emulated CPU than Pacemaker will wait.
# Nothing here needs a fence, so it switches nothing.
while read -r line || [ -n "$line" ]; do
    case $line in
    action=metadata) exec echo '<resource-agent name="fence_redfish"><parameters/><actions/></resource-agent>' ;;
    action=monitor) exit 0 ;;
    esac
done
exit 1
