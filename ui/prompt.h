/* A line of input in the footer. */
#pragma once

#include "ui/screen.h"
#include "ui/term/input.h"

/* Only `accept` is required. */
typedef struct {
    const char *label;
    const char *example; /* shown while nothing is typed */
    /* On Enter. If it fails, the prompt stays and shows why. */
    bool (*accept)(Screen *screen, const char *text, Error *error);
    /* After each edit. It may set the prompt's `complaint`, then or later. */
    void (*edited)(Screen *screen, const char *text);
    void (*cancelled)(Screen *screen);
    bool takes_path; /* Tab completes it, and a leading ~ is the home folder */
} PromptOps;

typedef struct {
    const PromptOps *ops; /* NULL while there is no prompt */
    Screen *screen;
    Text text;
    size_t at; /* the cursor, in bytes */
    Error complaint;
    bool lists_choices;  /* in place of a complaint */
    const char *refusal; /* why what is typed will be thrown away, or NULL */
} Prompt;

void prompt_open(Screen *screen, const PromptOps *ops, const char *text);
void prompt_close(Prompt *prompt);

/* For a prompt whose owner can no longer answer. It stays open and says why, since the rest of what
 * is being typed must not run as commands. Does nothing if there is no prompt. */
void prompt_abandon(Prompt *prompt, const char *why);

/* For a key that asks for text and cannot be used. What follows it is still text. */
void prompt_refuse(Screen *screen, const char *why);

void prompt_input(Prompt *prompt, const Input *input);

/* What was typed, as the words that spaces or commas separate. Takes NULL. */
char **prompt_words(Arena *arena, const char *text, int *count);

/* Replaces a setting that is kept as typed. Takes NULL. */
void prompt_keep(char **setting, const char *text);

/* Returns the column of the cursor. What it says goes at the bottom of `above`, if that has rows
 * and the row is too short. */
int prompt_draw(const Prompt *prompt, Rect row, Rect above);
