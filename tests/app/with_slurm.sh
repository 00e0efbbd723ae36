#!/usr/bin/env bash
# Start a one-node Slurm in the current directory, run a command, and wait for the jobs it submits.
# Call this in new network, host name and process namespaces: Slurm then has only a loopback to
# listen on, and ends with the script.
set -euo pipefail

ip link set lo up
ip address add 127.0.0.2/8 dev lo # with only 127.0.0.1, glibc takes IPv4 to be absent
hostname localhost
mkdir slurm
export SLURM_CONF=$PWD/slurm/slurm.conf
cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=localhost
SlurmUser=root
AuthInfo=socket=$PWD/slurm/munge.socket
StateSaveLocation=$PWD/slurm
SlurmdSpoolDir=$PWD/slurm/spool
SlurmctldPidFile=$PWD/slurm/controller.pid
SlurmdPidFile=$PWD/slurm/node.pid
SlurmctldLogFile=$PWD/slurm/controller.log
SlurmdLogFile=$PWD/slurm/node.log
ProctrackType=proctrack/linuxproc
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
NodeName=localhost CPUs=3
PartitionName=all Nodes=localhost Default=YES
END

mungekey --create --keyfile=slurm/munge.key
munged --force --key-file="$PWD/slurm/munge.key" --socket="$PWD/slurm/munge.socket" \
    --pid-file="$PWD/slurm/munge.pid" --log-file="$PWD/slurm/munge.log" \
    --seed-file="$PWD/slurm/munge.seed"
slurmctld
slurmd
while state=$(sinfo --noheader --format=%t) && [[ $state != idle ]]; do sleep 0.5; done

"$@"
while [[ $(squeue --noheader) ]]; do sleep 0.5; done
scontrol --oneliner show jobs
