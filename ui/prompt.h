/* A line of input in the footer. */
#pragma once

#include "ui/input.h"
#include "ui/screen.h"

/* Only `accept` is required. */
typedef struct {
    const char *label;
    const char *example; /* shown while nothing is typed */
    /* On Enter. If it fails, the prompt stays and shows why. */
    bool (*accept)(Screen *screen, const char *text, Error *error);
    /* After each edit. If it fails, the prompt shows why. */
    bool (*edited)(Screen *screen, const char *text, Error *error);
    void (*cancelled)(Screen *screen);
} PromptOps;

typedef struct {
    const PromptOps *ops; /* NULL while there is no prompt */
    Screen *screen;
    Text text;
    size_t at; /* the cursor, in bytes */
    Error complaint;
} Prompt;

void prompt_open(Screen *screen, const PromptOps *ops, const char *text);
void prompt_close(Prompt *prompt);
void prompt_input(Prompt *prompt, const Input *input);

/* Returns the column of the cursor. */
int prompt_draw(const Prompt *prompt, Rect row);
