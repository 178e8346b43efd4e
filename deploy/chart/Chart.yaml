apiVersion: v2
name: two-node-remediation
description: Power-cycles a failed node of a two-node Pacemaker cluster through its BMC
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [pacemaker, redfish, remediation]
