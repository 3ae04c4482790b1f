/* The Python agent's sources, which the build embeds with scripts/embed.sh. */
#pragma once

typedef struct {
    const char *name; /* as in "tenscope/pytorch/ops.py" */
    const char *source;
} AgentFile;

extern const AgentFile agent_files[]; /* ends with {0} */
