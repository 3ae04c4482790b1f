/* What the agent takes of a process at most. docs/runs/llama-cpp.md and docs/runs/protocol.md list
 * these. */
#pragma once

enum {
    MOST_CONNECTIONS = 64, /* a set of them is one uint64_t */
    MOST_CONTEXTS = 256,
    MOST_NODES = 1 << 20,
    MOST_REQUEST_BYTES = 64 << 10,
    MOST_NAMES = 4096,  /* in one capture */
    MOST_GLOBS = 64,    /* among them */
    MOST_CAPTURES = 16, /* that one connection holds */
    MOST_COPY_BYTES = 1 << 30,
    MOST_KEPT_BYTES = 256 << 20, /* of those, for a pause */
    MOST_RECORDS = 1 << 16,
    MOST_KEY_ITEMS = 1024, /* of a list among the GGUF's keys */
    MOST_KEY_BYTES = 64 << 10,
};
