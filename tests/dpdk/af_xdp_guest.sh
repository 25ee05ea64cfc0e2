#!/bin/busybox sh
# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=dash
# Process 1 of the virtual machine of scripts/test-af-xdp, whose two network cards share a wire.
# Its argument is "all" if this DPDK registers all of a pool with the kernel.
[ $$ = 1 ] || exit 1
trap 'poweroff -f' EXIT
set -e
/bin/busybox --install -s /bin
export PATH=/bin LD_LIBRARY_PATH=/lib LIBXDP_OBJECT_PATH=/lib
for mount in devtmpfs:/dev proc:/proc sysfs:/sys bpf:/sys/fs/bpf; do
    mkdir -p "${mount#*:}"
    mount -t "${mount%:*}" none "${mount#*:}"
done
for module in failover net_failover virtio_net; do
    insmod /lib/$module.ko
done
ip link set eth0 up
ip link set eth1 up

# Takes every other hugepage, so that few of those left are physical neighbours.
echo 128 >/proc/sys/vm/nr_hugepages
mkdir /held
mount -t hugetlbfs none /held
for page in $(seq 128); do fallocate -l 2M "/held/$((page % 2)).$page"; done
rm /held/0.*

# lost MEMORY DRIVER PLACE: fails unless the port ran in zero-copy mode.
# With busy polling the kernel would poll virtio-net's receive queue alone, and send nothing.
lost() {
    # shellcheck disable=SC2086 # several options
    xdp_send -l0 --no-pci --iova-mode=va --no-telemetry $1 --mbuf-pool-ops-name="$2" \
        -d librte_net_af_xdp.so -d librte_mempool_ring.so -d librte_mempool_hugeslab.so \
        --vdev=net_af_xdp0,iface=eth0,busy_budget=0 -- eth1 "$3" >/log 2>&1 || { cat /log >&2 && return 1; }
    echo "$1, $3: $(grep ': lost' /log)" >&2
    sed -n "s/^zero-copy, $2: lost \([0-9]*\) .*/\1/p" /log | grep .
}

for memory in --in-memory '--no-huge --no-shconf -m128'; do
    for place in eal heap; do
        ring=$(lost "$memory" ring_mp_mc $place)
        ours=$(lost "$memory" hugeslab $place)
        case $1:$place in
        all:*) allowed=0 ;;
        *:heap) allowed=$ring ;;
        # Where in a page EAL happens to start a pool moves the limit by one mbuf.
        *) allowed=$((ring + 1)) ;;
        esac
        [ "$ours" -le "$allowed" ]
    done
done
echo 'guest: all passed'
