#!/bin/sh
# embed-bytes.sh NAME FILE: print the file's bytes as the C array NAME, and their number as NAME_size.
set -eu
echo '#include <stddef.h>'
echo "const unsigned char $1[] = {"
od -An -v -tu1 "$2" | sed 's/[0-9][0-9]*/&,/g'
echo '};'
echo "const size_t $1_size = sizeof $1;"
