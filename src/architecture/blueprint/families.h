/* What is known of a family of models, and not written in its files. */
#pragma once

#include "base/memory.h"

typedef enum { FORM_UNKNOWN, FORM_DECODER, FORM_ENCODER, FORM_PAIR } Form;

typedef struct Family {
    const char *types; /* with spaces between */
    Form form;
    const char *defaults; /* "key=value ...", in the source's own keys; or NULL */
    const char *family;   /* of a GGUF architecture that transformers spells another way */
} Family;

/* By a config's model_type, or GGUF's architecture. NULL if there is no row. */
const Family *family_find(const char *type, bool is_gguf);
