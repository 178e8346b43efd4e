#!/bin/bash
# OCF agent in place of the kubelet. It keeps a kube-apiserver running, as a static pod would be, and never waits for it.
set -u
readonly UNIMPLEMENTED=3 STOPPED=7 PID_FILE=/run/kubelet.pid

etcd_serves() {
  local status
  status=$(curl --silent --max-time 3 --data '{}' http://127.0.0.1:2379/v3/maintenance/status)
  [[ $status == *'"leader"'* && $status != *isLearner* ]]
}

keep_api_server() {
  cd /etc/corosync || exit
  while :; do
    # A start that fails for want of etcd would waste seconds of CPU time, and so does frequent garbage collection.
    until etcd_serves; do sleep 0.5; done
    GOGC=400 kube-apiserver --etcd-servers=http://127.0.0.1:2379 --feature-gates=WatchList=false \
      --advertise-address=10.77.0.1 --endpoint-reconciler-type=none --service-cluster-ip-range=10.96.0.0/24 \
      --enable-priority-and-fairness=false --disable-admission-plugins=TaintNodesByCondition \
      --tls-cert-file=tls.crt --tls-private-key-file=tls.key --token-auth-file=tokens.csv --authorization-mode=RBAC \
      --service-account-issuer=https://localhost --service-account-key-file=accounts.pub \
      --service-account-signing-key-file=accounts.key
    sleep 1
  done
}

case $1 in
  start)
    [ ! -e $PID_FILE ] || exit 0
    setsid "$0" keep-api-server </dev/null >>/run/disk/kube-apiserver.log 2>&1 &
    echo $! >$PID_FILE
    ;;
  stop)
    [ ! -e $PID_FILE ] || kill -s KILL -- "-$(<$PID_FILE)"
    rm -f $PID_FILE
    ;;
  monitor) [ -e $PID_FILE ] || exit $STOPPED ;;
  keep-api-server) keep_api_server ;;
  meta-data) echo '<resource-agent name="kubelet"><version>1.1</version><parameters/><actions/></resource-agent>' ;;
  *) exit $UNIMPLEMENTED ;;
esac
