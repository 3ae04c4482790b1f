/* The format of ~/.aws/config and ~/.aws/credentials. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

typedef struct {
    const char *section; /* such as "profile dev", with one space and no quotes */
    const char *key;     /* in small letters, and "s3.endpoint_url" for one under another */
    const char *value;
} IniSetting;

typedef struct {
    const IniSetting *items;
    int count;
} Ini;

/* An error names a line by its number only, since it may hold a secret. */
bool ini_parse(Arena *arena, const char *text, Ini *ini, Error *error);

/* NULL if it is absent or empty. */
const char *ini_get(Ini ini, const char *section, const char *key);

bool ini_has_section(Ini ini, const char *section);
