#!/bin/sh
# embed.sh FILE...: print the agent's sources as the table that src/source/record/agent.h declares.
set -eu
LC_ALL=C
export LC_ALL
echo '#include "source/record/agent.h"'
echo 'const AgentFile agent_files[] = {'
for file; do
    printf '{"%s", ""\n' "${file#src/agent/}"
    # Question marks are escaped, since two of them could start a trigraph.
    sed -e 's/[\\"?]/\\&/g' -e 's/^/"/' -e 's/$/\\n"/' "$file"
    echo '},'
done
echo '{0}};'
