/* The keys that change how values print. The options hold for every tensor until changed. */
#pragma once

#include "ui/app.h"

/* Applies the keys of SCOPE_PRINTED and SCOPE_TEXT to `app->print`. False for other actions. */
bool print_options_act(App *app, Action action);

bool print_options_equal(const PrintOptions *a, const PrintOptions *b);
void print_options_add_footer(const PrintOptions *options, Line *line, int width);
void print_options_add_flags(const PrintOptions *options, Text *text); /* as `show` takes them */
