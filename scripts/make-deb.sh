#!/bin/sh
# Packs an installed tree as a Debian package, with the dependencies that its programs really link.
# usage: make-deb.sh WORK_FOLDER VERSION OUT_FOLDER, where the tree is WORK_FOLDER/debian/ggufkit
set -eu
out=$(realpath "$3")
cd "$1"
tree=debian/ggufkit
mkdir -p $tree/DEBIAN
echo 'Source: ggufkit' >debian/control
depends=$(dpkg-shlibdeps -O $tree/usr/bin/* $tree/usr/lib/*/libggufkit.so.0)
cp $tree/usr/share/doc/ggufkit/LICENSE $tree/usr/share/doc/ggufkit/copyright
gzip -9n $tree/usr/share/man/man1/*
echo 'activate-noawait ldconfig' >$tree/DEBIAN/triggers
cat >$tree/DEBIAN/control <<CONTROL
Package: ggufkit
Version: $2
Architecture: $(dpkg --print-architecture)
Maintainer: The ggufkit developers
Section: science
Priority: optional
Installed-Size: $(du -sk $tree/usr | cut -f1)
Depends: ${depends#shlibs:Depends=}
Description: toolkit for GGUF models
 Converts, quantizes, calibrates, evaluates, splits, edits and LoRA-merges
 GGUF models. Includes the C library and its headers.
CONTROL
dpkg-deb --root-owner-group --build $tree "$out"
