/* What the ops' specifications say of their settings. */
#pragma once

typedef struct {
    const char *types; /* with a space between them; PyTorch's have no overload */
    const char *name;
    const char *usual; /* the default, or that of each item of a list; NULL if there is none */
    int input;         /* the input that holds it in some opsets, or 0 */
    int since, before; /* the opsets that have this default, where it has changed */
} SettingRule;

extern const SettingRule setting_rules[]; /* ends with zeros */
