/* What the code of a TorchScript archive declares about its modules. The code is not run. */
#pragma once

#include "io/zip.h"
#include "model/model.h"

typedef struct Script Script;

/* NULL when the archive is not TorchScript, or `zip` is NULL. */
Script *script_open(Zip *zip);
void script_close(Script *script);

/* Why some of its code could not be read, or NULL. Takes NULL. */
const char *script_gap(const Script *script);

/* The module class with this qualified name, or NONE. */
int script_find_class(Script *script, const char *name);

/* KIND_UNRECORDED for an attribute that is neither a parameter nor a buffer. */
Kind script_attribute_kind(const Script *script, int class, const char *name);

typedef struct {
    const char *name, *value;
} ScriptConstant;

/* The class's constants, in the order of their names. */
const ScriptConstant *script_constants(const Script *script, int class, int *count);
