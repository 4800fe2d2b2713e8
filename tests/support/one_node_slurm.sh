#!/usr/bin/env bash
# Run a command beside a one-node Slurm on loopback: one_node_slurm.sh STATE_FOLDER COMMAND...
# Start it under `unshare --net --uts --mount`, since it changes the host name and /etc/slurm.
set -eu
state=$1
shift
ip link set lo up
ip addr add 127.0.0.2/8 dev lo
hostname localhost
mkdir -p "$state"/{etc,state,spool}
cat >"$state/etc/slurm.conf" <<CONF
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$state/munge.sock
StateSaveLocation=$state/state
SlurmdSpoolDir=$state/spool
SlurmctldPidFile=$state/ctld.pid
SlurmdPidFile=$state/d.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
MinJobAge=43200
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=16000
PartitionName=main Nodes=localhost Default=YES State=UP
CONF
# The executor plugin hides SLURM_CONF from srun.
mount --bind "$state/etc" /etc/slurm
trap 'kill $(jobs -p); wait' EXIT

wait_for() { for _ in $(seq 200); do "$@" && return; sleep 0.1; done; return 1; }
is_idle() { sinfo --noheader 2>/dev/null | grep -q 'idle '; }

mungekey --create --keyfile "$state/munge.key"
munged --foreground --force --key-file="$state/munge.key" --socket="$state/munge.sock" \
    --pid-file="$state/munge.pid" --seed-file="$state/seed" >"$state/munged.log" 2>&1 &
wait_for test -S "$state/munge.sock"
slurmctld -D >"$state/slurmctld.log" 2>&1 &
slurmd -D -N localhost >"$state/slurmd.log" 2>&1 &
wait_for is_idle
"$@"
squeue --noheader --states=all --format='job %T'
