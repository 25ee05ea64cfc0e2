#!/bin/busybox sh
# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=dash
# Process 1 of the virtual machine of scripts/test-numa. Its arguments are the programs to run.
[ $$ = 1 ] || exit 1
trap 'poweroff -f' EXIT
set -e
/bin/busybox --install -s /bin
export PATH=/bin LD_LIBRARY_PATH=/lib HUGESLAB_GUEST=1
mkdir -p /proc /sys /dev
mount -t devtmpfs devtmpfs /dev
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t cgroup2 cgroup2 /sys/fs/cgroup
echo '+hugetlb +cpuset +memory' >/sys/fs/cgroup/cgroup.subtree_control
for node in 0 1; do
    echo 32 >/sys/devices/system/node/node$node/hugepages/hugepages-2048kB/nr_hugepages
done

for program in "$@"; do
    "$program"
done

pools() { cat /sys/devices/system/node/*/hugepages/*/*_hugepages; }

# The scripts give each node its hugepages back, however they end.
before=$(pools)
for ending in 'exit 1' 'kill -KILL $$'; do
    # The pipe stays open until the pages' keeper has ended too.
    bash -c "source /scripts/common.sh; reserve_hugepages 80 0; $ending" 2>&1 | cat >/report
    grep '80 of 2 MiB and 0 of 1 GiB (16 and 0 reserved' /report
    [ "$(pools)" = "$before" ]
done

# The doctor finds node 2's shortage and then a limit, and its commands cure both.
mkdir /sys/fs/cgroup/doctor
echo 20M >/sys/fs/cgroup/doctor/hugetlb.2MB.max
echo $$ >/sys/fs/cgroup/doctor/cgroup.procs
hugeslab doctor --need 8M >/report && exit 1
[ "$(pools)" = "$before" ]
cat /report
grep -q '^3 .* 6-7 (no usable memory: served by node 1)' /report
grep -q '^hugetlb cgroup limit, 2 MiB  *20 MiB' /report
grep '^  echo ' /report | sh
hugeslab doctor --need 8M >/report
[ "$(grep -c '^heap on node [012]: 8 MiB of 2 MiB pages (hugetlb), bound; 0 page' /report)" = 3 ]
echo 'guest: all passed'
