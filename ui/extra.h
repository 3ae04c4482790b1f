/* The prompt of `@`: a weight's gradient or optimizer state, or a module's input or output. */
#pragma once

#include "ui/prompt.h"

/* All zeros before its first use. */
typedef struct {
    PromptOps ops;
    Text name;    /* so far, which is the label */
    Text choices; /* the example */
    Text first;   /* what Enter alone opens */
} ExtraPrompt;

void extra_prompt_open(App *app);
void extra_prompt_free(ExtraPrompt *prompt);
