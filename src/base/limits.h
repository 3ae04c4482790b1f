/* Every limit on untrusted input. Each sits well above real files; past one, the refusal names
 * it. docs/limits.md lists them for users. */
#pragma once

#include <stdint.h>

#define LIMIT_RANK 32                     /* axes of a tensor */
#define LIMIT_ELEMENTS (INT64_C(1) << 40) /* elements of a tensor */
#define LIMIT_TENSORS 4000000             /* tensors of a model */
#define LIMIT_MODULES 4000000             /* modules of a model; deeper names stay joined */
#define LIMIT_OPS 8000000                 /* ops of a graph */
#define LIMIT_FILES 100000                /* files of a model */
#define LIMIT_NESTING 256                 /* levels of modules, metadata or subgraphs */
#define LIMIT_HEADER_BYTES 100000000      /* a safetensors or NumPy header, a config, a string */
#define LIMIT_JSON_BYTES 1000000000       /* a shard index or a model document */
#define LIMIT_PRECISION 40                /* digits after the point */
#define LIMIT_LINE_WIDTH 1000000          /* columns of printed values */
#define LIMIT_OPEN_FILES 64               /* descriptors that a model holds; the rest reopen */
