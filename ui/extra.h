/* `@` on a saved run: what a snapshot has of a module or a weight. On a checkpoint, it is the
 * optimizer's state. */
#pragma once

#include "ui/prompt.h"

/* All zeros before its first use. */
typedef struct {
    PromptOps ops;
    Text name;    /* so far, which is the label */
    Text choices; /* the example */
    Text first;   /* what Enter alone opens */
} SavedPrompt;

void saved_prompt_open(App *app);
void saved_prompt_free(SavedPrompt *prompt);
