/* What the converters' names say of modules. A name lists the ops that were fused into one, with
 * ";" between them, and each of those has its scope:
 *
 *   TensorFlow   net/block1/dense/MatMul
 *   JAX          jit(main)/Block_0/Dense_0/dot_general
 *   PyTorch      my.Net/my.Block_0/torch.nn.modules.linear.Linear_fc1;
 */
#pragma once

#include "base/text.h"

typedef struct {
    const char *text;
    size_t length;
} NamePart;

typedef struct {
    NamePart label;
    NamePart type; /* empty unless the name has one */
} ScopeLevel;

enum { DEEPEST_SCOPE = 32 };

typedef struct {
    int depth;
    ScopeLevel levels[DEEPEST_SCOPE];
} Scope;

/* The scope of the first op in `name` that has one. With `words`, only an op whose own name starts
 * with one of them counts. False if there is none. */
bool scope_find(const char *name, const char *words, Scope *scope);
