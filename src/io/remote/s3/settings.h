/* What AWS's variables and its two files say. No program is run, and no service is asked. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

typedef enum { ADDRESS_AUTO, ADDRESS_BY_PATH, ADDRESS_BY_HOST } Addressing;

/* A string that is not set is NULL. */
typedef struct {
    const char *keys; /* "ID:SECRET"; NULL for anonymous access */
    const char *token;
    const char *whose;  /* for messages: where the keys are from, or else why there are none */
    const char *remedy; /* how to get keys, if there are none */

    const char *region;   /* always set */
    const char *endpoint; /* without a slash at its end */
    const char *ca_file;
    Addressing addressing;
    bool is_fips, is_dual_stack;
} AwsSettings;

bool aws_read_settings(Arena *arena, AwsSettings *settings, Error *error);

/* True for a word that is safe in a host's name and a signature's scope. */
bool aws_is_word(const char *word);
