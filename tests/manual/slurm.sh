#!/usr/bin/env bash
# Runs a study on a one-node SLURM cluster, and compares its metrics with a local run's. With no arguments it runs
# the demo. Example:  tests/manual/slurm.sh pose_tuned --config preset=subset seeds=1
# It starts daemons and writes /etc/slurm/slurm.conf, so run it as root in a disposable machine or container that has
# Debian's slurmctld, slurmd, slurm-client and munge, after `make run`.
set -euo pipefail
cd "$(dirname "$0")/../.."

if [[ -e /etc/slurm/slurm.conf ]]; then
  echo "This machine already has /etc/slurm/slurm.conf. Use one that does not." >&2
  exit 1
fi
[[ $# -gt 0 ]] || set -- --config preset=demo
PATH=$PWD/.venv/bin:$PATH
state_directory=$(mktemp -d)
trap 'kill $(jobs -p); wait; rm -rf /etc/slurm/slurm.conf "$state_directory"' EXIT
host=$(hostname -s)

# The executor plugin clears SLURM_CONF, so the file has to be at its default path.
cat >/etc/slurm/slurm.conf <<CONF
ClusterName=test
SlurmctldHost=$host(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0
MinJobAge=43200
SlurmUser=root
StateSaveLocation=$state_directory/controller
SlurmdSpoolDir=$state_directory/node
SlurmctldPidFile=$state_directory/controller.pid
SlurmdPidFile=$state_directory/node.pid
SlurmdParameters=config_overrides
NodeName=$host NodeAddr=127.0.0.1 CPUs=$(nproc) RealMemory=$(awk '/MemTotal/ {print int($2 / 1100)}' /proc/meminfo)
PartitionName=main Nodes=ALL Default=YES State=UP
CONF
install -d -o munge -g munge /run/munge
setpriv --reuid munge --regid munge --clear-groups munged --foreground 2>"$state_directory/munge.log" &
sleep 1
slurmctld -D 2>"$state_directory/controller.log" &
slurmd -D 2>"$state_directory/node.log" &
timeout 60 bash -c 'until sinfo -h -o %t | grep -q idle; do sleep 1; done'

snakemake --cores "$(nproc)" "$@" results_dir="$state_directory/local"
snakemake --profile profiles/slurm --cores "$(nproc)" --local-cores 1 \
  --slurm-no-account --slurm-status-command squeue \
  --slurm-init-seconds-before-status-checks 2 --seconds-between-status-checks 2 \
  "$@" results_dir="$state_directory/cluster"
test -s "$state_directory/cluster/report.html"
diff -r "$state_directory/local/metrics" "$state_directory/cluster/metrics"
cat "$state_directory"/cluster/metrics/*.csv
echo "The metrics on SLURM equal the local ones."
