#!/bin/sh
# embed.sh NAME FILE...: print the files as the table NAME of src/io/embedded.h.
set -eu
name=$1
shift
echo '#include "io/embedded.h"'
echo "const Embedded $name[] = {"
for file; do
    case $file in src/agent/*) known_as=${file#src/agent/} ;; *) known_as=${file##*/} ;; esac
    printf '{"%s", %d, ""\n' "$known_as" $(($(wc -c <"$file")))
    od -An -v -to1 "$file" | sed -e 's/ *$//' -e 's/  */\\/g' -e 's/.*/"&"/'
    echo '},'
done
echo '{0}};'
