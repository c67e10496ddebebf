#!/bin/sh
# Installs the missing system packages of the named groups on Debian or Ubuntu; elsewhere it says what is needed.
# usage: install-packages.sh [build] [test] [deb] [ci] [arm64] [fuzz] [texts]
set -eu

# Each entry is PACKAGE:PROBE, where the probe is a command or, after "@", a pkg-config name. "-" has no probe.
entries_of() {
    case $1 in
    build) echo gcc:cc libc6-dev:- pkg-config:pkg-config libcjson-dev:@libcjson libpcre2-dev:@libpcre2-8 \
        libssl-dev:@libcrypto libutf8proc-dev:@libutf8proc libxxhash-dev:@libxxhash libyaml-dev:@yaml-0.1 \
        zlib1g-dev:@zlib ;;
    test) echo libcmocka-dev:@cmocka bats:bats jq:jq parallel:parallel time:time ;;
    deb) echo dpkg-dev:dpkg-shlibdeps ;;
    ci) echo g++:c++ groff-base:groff zsh:zsh clang:clang clang-format:clang-format clang-tidy:clang-tidy libomp-dev:- shellcheck:shellcheck \
        python3-venv:- ;;
    fuzz) echo clang:clang libomp-dev:- libclang-rt-dev:- ;;
    texts)
        echo fortunes:- fortunes-de:- fortunes-es:- python3.11-doc:- libpython3.11-stdlib:- git-doc:-
        echo debian-reference-de:- debian-reference-fr:- debian-reference-ja:- golang-github-klauspost-compress-dev:-
        ;;
    arm64) echo gcc-aarch64-linux-gnu:aarch64-linux-gnu-gcc libc6-dev-arm64-cross:- qemu-user:qemu-aarch64 libgomp1:arm64:-
        for entry in $(entries_of build) $(entries_of test); do
            case $entry in *@*) echo "${entry%:*}:arm64:-" ;; esac
        done ;;
    *) echo "unknown group $1" >&2 && exit 2 ;;
    esac
}

is_present() {
    case $2 in
    @*) pkg-config --exists "${2#@}" 2>/dev/null ;;
    -) ! command -v dpkg-query >/dev/null || dpkg-query -W -f '${Status}\n' "$1" 2>/dev/null | grep -q 'ok installed' ;;
    *) env "$2" --version >/dev/null 2>&1 ;;
    esac
}

missing=
for group in "$@"; do
    entries=$(entries_of "$group")
    for entry in $entries; do
        is_present "${entry%:*}" "${entry##*:}" || missing="$missing ${entry%:*}"
    done
done
[ -n "$missing" ] || exit 0

as_root=
[ "$(id -u)" = 0 ] || as_root=sudo
if ! command -v apt-get >/dev/null || ! command -v "${as_root:-apt-get}" >/dev/null; then
    echo "Please install these packages, or your system's equivalents:$missing" >&2
    exit 1
fi
echo "Installing$missing"
case $missing in *:arm64*) $as_root dpkg --add-architecture arm64 ;; esac
$as_root apt-get update -qq
# shellcheck disable=SC2086 # one word for each package
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
