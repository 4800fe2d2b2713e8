#!/usr/bin/env bash
# Run a Slurm of one-core nodes on loopback until stdin closes: slurm.sh STATE_FOLDER NODES PRIVATE_FOLDER
# Start it under `unshare --net --uts --mount`, since it changes the host name and system files.
# Each node has its own host name, process ids and PRIVATE_FOLDER. STATE_FOLDER/NODE.pid names a
# process whose death ends all of that node at once. The script prints `ready` when all are idle.
set -eu
state=$1 count=$2 private=$3
nodes=$(seq --format='node%g' "$count")
ip link set lo up
ip addr add 127.0.0.2/8 dev lo
hostname localhost
mkdir -p "$state"/{etc,state,spool} "$private"
echo 127.0.0.1 localhost $nodes >"$state/hosts"
# No timeout is short, since a slow machine would then lose healthy nodes. Slurm would hold a
# requeued job back for two minutes, so a lost job is left to Snakemake's retries.
cat >"$state/etc/slurm.conf" <<CONF
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$state/munge.sock
StateSaveLocation=$state/state
SlurmdSpoolDir=/var/spool/%n
SlurmctldPidFile=$state/ctld.pid
SlurmdPidFile=$state/spool/%n.pid
MessageTimeout=100
BatchStartTimeout=300
JobRequeue=0
SchedulerParameters=sched_interval=1,batch_sched_delay=0
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
MinJobAge=43200
SlurmdParameters=config_overrides
NodeName=DEFAULT CPUs=1 RealMemory=16000
$(for node in $nodes; do echo "NodeName=$node NodeAddr=127.0.0.1 Port=$((7000 + ${node#node}))"; done)
PartitionName=main Nodes=ALL Default=YES State=UP
CONF
# The executor plugin hides SLURM_CONF from srun.
mount --bind "$state/etc" /etc/slurm
mount --bind "$state/hosts" /etc/hosts
# Each job has a socket in the spool, and a socket's path may have only 107 bytes.
mount --bind "$state/spool" /var/spool
trap 'kill -KILL $(jobs -p); wait' EXIT

wait_for() { for _ in $(seq 600); do "$@" && return; sleep 0.1; done; return 1; }
are_idle() { [ "$(sinfo --noheader --format='%D %t' 2>&1)" = "$count idle" ]; }
# The first process of a namespace takes all the others with it.
in_own_namespaces() { exec unshare --pid --fork --kill-child --mount-proc --uts "$@"; }

mungekey --create --keyfile "$state/munge.key"
munged --foreground --force --key-file="$state/munge.key" --socket="$state/munge.sock" \
    --pid-file="$state/munge.pid" --seed-file="$state/seed" >"$state/munged.log" 2>&1 &
wait_for test -S "$state/munge.sock"
in_own_namespaces slurmctld -D >"$state/slurmctld.log" 2>&1 &
for node in $nodes; do
    in_own_namespaces bash -c 'hostname "$0" && mount -t tmpfs none "$1" && slurmd -D -N "$0"; exit' \
        "$node" "$private" >"$state/$node.log" 2>&1 &
    echo $! >"$state/$node.pid"
done
wait_for are_idle
echo ready
read -r || true
