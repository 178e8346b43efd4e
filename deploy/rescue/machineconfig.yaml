# An alternative to docs/hosts.md, which needs no reboot and also upgrades the hosts. It has not been run on OpenShift.
# Applying it reboots the nodes, one at a time. The binary must be at /usr/local/bin/tnr on both hosts.
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata:
  name: 99-master-tnr-rescue
  labels:
    machineconfiguration.openshift.io/role: master
spec:
  config:
    ignition:
      version: 3.4.0
    systemd:
      units:
        - name: tnr-rescue.service
          enabled: true
          contents: |
            [Unit]
            Description=Retry a stalled fence, or power on the peer, while the Kubernetes API is down
            # Ordering only: starting this unit must never start the cluster.
            After=basic.target network.target pacemaker.service
            # The service must not act during a shutdown, and dbus-daemon does not let a dynamic user ask about one.
            # Without the default dependencies no target is ordered after this unit, so a shutdown stops it at once
            # instead of waiting for other units. Order no unit after this one.
            DefaultDependencies=no
            Requires=sysinit.target
            Conflicts=shutdown.target
            Before=shutdown.target
            StartLimitIntervalSec=0

            [Service]
            ExecStart=/usr/local/bin/tnr rescue $TNR_RESCUE_ARGS
            EnvironmentFile=-/etc/tnr/rescue.env
            StateDirectory=tnr
            Restart=always
            RestartSec=10s

            # Pacemaker answers the members of haclient, over a Unix socket and /dev/shm.
            DynamicUser=yes
            SupplementaryGroups=haclient
            CapabilityBoundingSet=
            # A core dump would hold the BMC's password.
            LimitCORE=0
            LockPersonality=yes
            MemoryDenyWriteExecute=yes
            PrivateDevices=yes
            ProtectClock=yes
            ProtectControlGroups=yes
            ProtectHome=yes
            ProtectHostname=yes
            ProtectKernelLogs=yes
            ProtectKernelModules=yes
            ProtectKernelTunables=yes
            RestrictAddressFamilies=AF_UNIX AF_INET AF_INET6 AF_NETLINK
            RestrictNamespaces=yes
            RestrictRealtime=yes
            SystemCallArchitectures=native
            SystemCallErrorNumber=EPERM
            SystemCallFilter=@system-service
            UMask=0077

            [Install]
            WantedBy=multi-user.target
