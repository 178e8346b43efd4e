#!/bin/sh
# Runs the test's scripts in the guest. Each line of input is a script in base64. Each line of output is `booted`, or
# the exit status of a script and its output in base64.
stty raw -echo
echo booted
while read -r script; do
    output=$(sh -ec "$(echo "$script" | base64 -d)" </dev/null 2>&1)
    echo "$? $(printf %s "$output" | base64 -w 0)"
done
