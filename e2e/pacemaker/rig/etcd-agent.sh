#!/bin/bash
# OCF agent for a two-member etcd, after OpenShift's podman-etcd: a member leaves when it is stopped, the survivor goes on
# alone once its peer is fenced, and the peer comes back as a learner. The cluster property standalone_node names the node
# that has gone on alone, whose data is therefore the newer.
set -u
readonly FAILED=1 UNIMPLEMENTED=3 STOPPED=7 PID_FILE=/run/etcd.pid DATA=/run/disk/etcd
declare -rA IP=([node-a]=10.77.0.11 [node-b]=10.77.0.12)
me=$HOSTNAME
if [ "$me" = node-a ]; then peer=node-b; else peer=node-a; fi

log() { echo "$(date +%T) $*" >>/run/disk/etcd-agent.log; }
peer_url() { echo "http://${IP[$1]}:2380"; }
standalone() { crm_attribute --quiet --name standalone_node "$@" 2>/dev/null; }
is_running() { [ -e $PID_FILE ] && grep -qs etcd "/proc/$(<$PID_FILE)/cmdline"; }

# call NODE PATH [BODY]: asks that node's etcd, through its HTTP gateway.
call() { curl --silent --fail --max-time 3 --data "${3:-"{}"}" "http://${IP[$1]}:2379/v3/$2"; }
has_leader() { [[ $(call "$1" maintenance/status) == *'"leader"'* ]]; }

# member ASKED NODE: prints NODE's entry in the member list of ASKED.
member() { call "$1" cluster/member/list | grep -o '{"ID"[^}]*}' | grep -F "$(peer_url "$2")"; }
# change_member ASKED VERB ENTRY
change_member() { call "$1" "cluster/member/$2" "${3%%,*}}" >/dev/null; }

# peer_is LIST: whether the peer is among the nodes that this transition has as active, start or stop.
peer_is() {
  local list=OCF_RESKEY_CRM_meta_notify_$1_uname
  [[ ${!list:-} == *"$peer"* ]]
}

launch() {
  setsid etcd --name "$me" --data-dir $DATA --logger=zap --unsafe-no-fsync \
    --listen-client-urls=http://0.0.0.0:2379 --advertise-client-urls="http://${IP[$me]}:2379" \
    --listen-peer-urls="$(peer_url "$me")" --initial-advertise-peer-urls="$(peer_url "$me")" \
    --heartbeat-interval=250 --election-timeout=2500 "$@" </dev/null >>/run/disk/etcd.log 2>&1 &
  echo $! >$PID_FILE
}

wait_for_leader() {
  until has_leader "$me"; do
    sleep 0.3
    is_running || return $FAILED
  done
}

add_self_as_learner() {
  local old
  has_leader "$peer" || return
  if old=$(member "$peer" "$me"); then change_member "$peer" remove "$old" || return; fi
  call "$peer" cluster/member/add "{\"peerURLs\": [\"$(peer_url "$me")\"], \"isLearner\": true}" >/dev/null
}

start() {
  local alone both
  is_running && return
  alone=$(standalone --query)
  both="--initial-cluster=$me=$(peer_url "$me"),$peer=$(peer_url "$peer")"
  if [ "$alone" = "$peer" ]; then
    log "joining as a learner"
    until add_self_as_learner; do
      # While this start runs, Pacemaker cannot restart the peer's etcd.
      [ $SECONDS -lt 30 ] || return $FAILED
      sleep 0.5
    done
    rm -rf $DATA
    launch "$both" --initial-cluster-state=existing
    wait_for_leader
  elif [ -z "$alone" ] && { peer_is start || peer_is active; }; then
    # No wait for a leader: Pacemaker may run the two starts one after the other.
    log "starting with the peer"
    launch "$both"
    sleep 0.5
  else
    log "starting alone"
    standalone --update "$me"
    launch "--initial-cluster=$me=$(peer_url "$me")" --force-new-cluster
    wait_for_leader
  fi
}

monitor() {
  local status entry
  is_running || return $STOPPED
  # An etcd that has yet to see its first leader does not answer.
  status=$(call "$me" maintenance/status) || return 0
  [[ $status != *isLearner* ]] || return 0
  if [[ $status == *"no leader"* ]]; then
    call "$peer" maintenance/status >/dev/null && return
    # Pacemaker restarts a failed resource only once the peer is fenced or back.
    log "lost the peer"
    standalone --update "$me"
    return $FAILED
  fi
  entry=$(member "$me" "$peer")
  if [[ $entry == *'"name"'*isLearner* ]] && change_member "$me" promote "$entry"; then
    log "promoted the peer"
    standalone --delete
  fi
  return 0
}

stop() {
  local entry
  is_running || return 0
  if peer_is active && ! peer_is stop && [ "$(standalone --query)" != "$me" ] && entry=$(member "$me" "$me"); then
    log "leaving"
    standalone --update "$peer"
    change_member "$peer" remove "$entry"
  fi
  # An etcd without a leader is slow to obey SIGTERM.
  kill -s KILL "$(<$PID_FILE)"
  while is_running; do sleep 0.1; done
  log "stopped"
}

case $1 in
  start) start ;;
  stop) stop ;;
  monitor) monitor ;;
  # Only a clone with notifications is told what its peer does.
  notify) ;;
  meta-data) echo '<resource-agent name="etcd"><version>1.1</version><parameters/><actions/></resource-agent>' ;;
  *) exit $UNIMPLEMENTED ;;
esac
