# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash disable=SC2034
# Set-up that the scripts share. Source it; it sets $root and $build.
set -euo pipefail

root=$(cd -- "$(dirname -- "${BASH_SOURCE[0]}")/.." && pwd -P)

say() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
}

die() {
    say "$@"
    exit 1
}

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

is_world_writable() {
    local directory=$1
    while [[ -n $directory ]]; do
        [[ -z $(find "$directory" -maxdepth 0 -perm -o+w) ]] || return 0
        directory=${directory%/*}
    done
    return 1
}

# Whether this user may write to the directory, or make it.
is_writable() {
    if [[ -e $1 ]]; then [[ -w $1 ]]; else is_writable "$(dirname -- "$1")"; fi
}

# DPDK loads no driver from below a directory that everybody may write to, such as /tmp.
cache=${XDG_CACHE_HOME:-~/.cache}/hugeslab
if [[ -n ${BUILD_DIR:-} ]]; then
    build=$(realpath -m -- "$BUILD_DIR")
elif { is_world_writable "$root" || ! is_writable "$root/build"; } && is_writable "$cache"; then
    build=$cache/build-$(cksum <<<"$root" | cut -d' ' -f1)
else
    build=$root/build
fi
umask go-w

is_installed() {
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$1" 2>/dev/null) =~ (^|$'\n')installed ]]
}

# install_packages GROUP...: installs what packages.txt lists for the groups and this host lacks.
install_packages() {
    local group package missing=()
    if ! command -v dpkg-query >/dev/null; then
        say "this is not Debian or Ubuntu, so nothing is installed; see scripts/packages.txt"
        return
    fi
    while read -r group package _; do
        if [[ -n $group && " $* " == *" $group "* ]] && ! is_installed "$package"; then
            missing+=("$package")
        fi
    done <"$root/scripts/packages.txt"
    ((${#missing[@]} > 0)) || return 0
    say "installing ${missing[*]}"
    # One unreachable source fails the update, though it may hold nothing that is needed.
    as_root apt-get update -qq || true
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null ||
        die "as root, run: apt-get install ${missing[*]}"
}

# quietly COMMAND...: shows the output only if the command fails.
quietly() {
    local output
    output=$("$@" 2>&1) || {
        printf '%s\n' "$output" >&2
        return 1
    }
}

# use_own_lists ARCHITECTURE: for the rest of a subshell, "${own_lists[@]}" points apt at fresh
# package lists of its own, which takes no root and changes no setting of this host.
use_own_lists() {
    apt_state=$(mktemp -d)
    trap 'rm -rf -- "$apt_state"' EXIT
    mkdir -p "$apt_state/lists/partial"
    own_lists=(-o "Dir::State::Lists=$apt_state/lists" -o "Dir::Cache=$apt_state"
        -o Dir::State::Status=/dev/null -o "APT::Architecture=$1" -o "APT::Architectures=$1"
        -o Acquire::Languages=none)
    apt-get "${own_lists[@]}" update &>/dev/null || true
}

# unpack_packages DIRECTORY PACKAGE...: after use_own_lists. Installs nothing.
unpack_packages() {
    local package
    (cd "$apt_state" && quietly apt-get "${own_lists[@]}" download "${@:2}") || return
    for package in "$apt_state"/*.deb; do
        dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink -C "$1" || return
    done
}

# configure DIRECTORY [MESON OPTION...]. WERROR=true makes warnings errors.
configure() {
    local directory=$1 again=()
    shift
    is_writable "$directory" || die "cannot write to $directory; set BUILD_DIR to another directory"
    [[ ! -e $directory/build.ninja ]] || again=(--reconfigure)
    quietly meson setup "${again[@]}" "-Dwerror=${WERROR:-false}" "$@" "$directory" "$root"
}

# The core alone, in $build-clang.
configure_clang() {
    install_packages build test clang
    CC=clang CXX=clang++ configure "$build-clang" -Ddebug=false -Dtests=enabled \
        -Ddpdk=disabled -During=disabled -Dprograms=disabled
}

give_back_hugepages() {
    local pipe=${keeper[1]:-}
    [[ -n $pipe ]] || return 0
    exec {pipe}>&-
    wait "$keeper_pid" || true
}

# reserve_hugepages 2MIB_PAGES 1GIB_PAGES: tries to have that many free until this script ends.
reserve_hugepages() {
    local sudo=() report
    if ((EUID != 0)) && sudo -n true 2>/dev/null; then
        sudo=(sudo -n)
    fi
    coproc keeper { exec "${sudo[@]}" bash "$root/scripts/hold-hugepages" "$@"; }
    keeper_pid=$!
    trap give_back_hugepages EXIT
    read -r report <&"${keeper[0]}"
    say "$report"
}

# run_tests DIRECTORY [ARGUMENT OF meson test...]: ends with the totals.
run_tests() {
    local directory=$1 status=0 log
    shift
    # A wrapper or a test setup changes the log's name.
    rm -f -- "$directory"/meson-logs/*.json
    # meson builds only what the chosen tests need.
    meson test -C "$directory" --print-errorlogs "$@" || status=$?
    for log in "$directory"/meson-logs/*.json; do
        [[ ! -e $log ]] || python3 "$root/scripts/count_tests.py" "$log"
    done
    return "$status"
}
