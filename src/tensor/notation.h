/* How each value of a tensor is written: PyTorch's rules, which look at all values shown. */
#pragma once

#include "tensor/dtype.h"

typedef enum { SCI_AUTO, SCI_ON, SCI_OFF } SciMode;
typedef enum { PRESET_DEFAULT, PRESET_SHORT, PRESET_FULL, PRESET_COUNT } Preset;

#define THRESHOLD_NONE INT64_MAX

typedef struct {
    int64_t precision, threshold, edge_items, line_width;
    SciMode sci;
} PrintOptions;

extern const PrintOptions print_presets[PRESET_COUNT];
extern const char *const preset_names[], *const sci_mode_names[]; /* each ends with NULL */

/* What the rules need to know of some values, whatever the options. All zeros has seen none. */
typedef struct {
    struct SurveyPart {
        double smallest[2], largest[2]; /* magnitudes of finite values: positive, then negative */
        bool fractions;
    } parts[2]; /* real, imaginary */
    int widest; /* of values that are not floating */
} Survey;

void survey_add(Survey *survey, Repr repr, const void *values, int64_t count);

typedef struct {
    Repr repr;
    int precision;
    struct NotationPart {
        bool scientific, whole;
        int width;
    } parts[2];
} Notation;

Notation notation_choose(const Survey *survey, Repr repr, const PrintOptions *options);

/* The columns that one value is given. */
int notation_width(const Notation *notation);

/* Appends decoded value `index`, padded on the left. */
void notation_add(Text *text, const Notation *notation, const void *values, int64_t index);
