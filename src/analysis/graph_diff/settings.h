/* What an op is told, beside what it computes from: its attributes and its small constant inputs,
 * in a form that does not depend on how the file spells them. */
#pragma once

#include "model/graph.h"

typedef struct {
    const char *name;
    Attribute attribute;
    uint64_t digest; /* of its values */
    int value;       /* the constant that holds it, or NONE */
    int port;        /* the input that this is, or 0 */
    bool is_read;    /* else the digest says nothing */
    bool is_default; /* the op leaves it out */
} OpSetting;

typedef VEC(OpSetting) OpSettings;

/* An input that is the same on every run: a weight, a constant, or a value from outside. */
typedef struct {
    ValueType type;
    OpSetting setting; /* if it is one */
    bool is_setting;
} FixedInput;

/* Start it as {.model = model}. */
typedef struct {
    const Model *model;
    Map types;                /* each type of op that was met: its place in `rules` */
    VEC(Indices) rules;       /* the rows of the table that are about that type */
    const OpSetting **loaded; /* by value, so that each is read once */
    Arena arena;
} SettingsReader;

void settings_reader_free(SettingsReader *reader);

/* ONNX's Constant, which stands for its value as an initializer would. */
bool op_is_constant(const Op *op);
bool value_is_fixed(const Graph *graph, int value);
FixedInput fixed_input(SettingsReader *reader, int value);

/* Those of an op that are not at their default. Returns a bit for each input that is among them,
 * as a Reshape's shape is. */
uint32_t op_settings(SettingsReader *reader, const Op *op, OpSettings *settings);

/* What the op takes when `name` is left out, or NULL if that is not known. */
const char *op_default(SettingsReader *reader, const Op *op, const char *name);

/* Its values, of which a long list shows the start. */
void setting_add_text(Text *text, const OpSetting *setting);
