#!/bin/sh
# deb.sh BUILD VERSION: make a Debian package in build/ of what is installed under BUILD/deb.
set -eu
umask 022
top=$PWD build=$(cd "$1" && pwd) version=$2
maintainer="${DEBFULLNAME:-The tenscope authors} <${DEBEMAIL:-tenscope@example.org}>"
architecture=$(dpkg --print-architecture)
cd "$build/deb"

agent=usr/lib/python3/dist-packages docs=usr/share/doc/tenscope
mkdir -p DEBIAN debian $agent $docs
tar -C "$top/src/agent" --exclude __pycache__ -c tenscope | tar -C $agent -x
cp "$top/LICENSE" $docs/copyright
printf 'tenscope (%s) unstable; urgency=medium\n\n  * Built from source.\n\n -- %s  %s\n' \
    "$version" "$maintainer" "$(date -R -r "$top/LICENSE")" >$docs/changelog
gzip -9n $docs/changelog usr/share/man/man1/tenscope.1
mv usr/share/zsh/site-functions usr/share/zsh/vendor-completions
strip -R .comment -R .note usr/bin/tenscope

# The second file stands for the libraries that the program loads when it needs them.
: >debian/control
depends=$(dpkg-shlibdeps -O --warnings=0 usr/bin/tenscope "$build/loaded.so")
rm -r debian

cat >DEBIAN/control <<CONTROL
Package: tenscope
Version: $version
Architecture: $architecture
Maintainer: $maintainer
Installed-Size: $(du -sk usr | cut -f 1)
Depends: ${depends#*=}
Recommends: ca-certificates
Suggests: python3
Section: science
Priority: optional
Description: terminal explorer for machine-learning models
 It opens a checkpoint of any size, on disk, on the Hugging Face Hub or in S3,
 or attaches to a running process, and shows its modules, tensors and graph.
 Only the agent that watches a training script needs Python.
CONTROL
# Python leaves compiled files beside the agent when root runs it.
printf '#!/bin/sh\nset -e\nfind /%s/tenscope -name __pycache__ -prune -exec rm -r {} +\n' $agent \
    >DEBIAN/prerm
find usr -type f -exec md5sum {} + >DEBIAN/md5sums
chmod -R u=rwX,go=rX . && chmod 755 DEBIAN/prerm
dpkg-deb --root-owner-group --build . "$top/build/tenscope_${version}_$architecture.deb"
