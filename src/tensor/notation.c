#include "tensor/notation.h"

#include <math.h>
#include <stdio.h>

const PrintOptions print_presets[PRESET_COUNT] = {
    [PRESET_DEFAULT] = {4, 1000, 3, 80, SCI_AUTO},
    [PRESET_SHORT] = {2, 1000, 2, 80, SCI_AUTO},
    [PRESET_FULL] = {4, THRESHOLD_NONE, 3, 80, SCI_AUTO},
};
const char *const preset_names[] = {"default", "short", "full", NULL};
const char *const sci_mode_names[] = {"auto", "on", "off", NULL};

static inline void survey_real(struct SurveyPart *part, double value) {
    double size = fabs(value);
    if (!(size > 0 && size < INFINITY))
        return;
    int negative = value < 0;
    if (size > part->largest[negative])
        part->largest[negative] = size;
    if (size < part->smallest[negative] || part->smallest[negative] == 0)
        part->smallest[negative] = size;
    if (!part->fractions)
        part->fractions = size != ceil(size);
}

static void survey_widths(Survey *survey, Repr repr, const void *values, int64_t count) {
    Text text = {0};
    for (int64_t i = 0; i < count; i++) {
        text_clear(&text);
        repr_add_exact(&text, repr, values, i);
        survey->widest = MAX(survey->widest, (int)MIN(text.length, 64));
    }
    text_free(&text);
}

void survey_add(Survey *survey, Repr repr, const void *values, int64_t count) {
    if (repr == REPR_F32)
        for (int64_t i = 0; i < count; i++)
            survey_real(&survey->parts[0], ((const float *)values)[i]);
    else if (repr == REPR_F64)
        for (int64_t i = 0; i < count; i++)
            survey_real(&survey->parts[0], ((const double *)values)[i]);
    else if (repr == REPR_C128)
        for (int64_t i = 0; i < 2 * count; i++)
            survey_real(&survey->parts[i % 2], ((const double *)values)[i]);
    else
        survey_widths(survey, repr, values, count);
}

typedef struct {
    char text[400]; /* the largest double, written out at the highest precision */
} Written;

static int write_real(Written *out, const struct NotationPart *part, int precision, double value) {
    if (isnan(value))
        return snprintf(out->text, sizeof out->text, "nan");
    if (isinf(value))
        return snprintf(out->text, sizeof out->text, "%sinf", value < 0 ? "-" : "");
    if (part->scientific)
        return snprintf(out->text, sizeof out->text, "%.*e", precision, value);
    if (part->whole)
        return snprintf(out->text, sizeof out->text, "%.0f.", value);
    return snprintf(out->text, sizeof out->text, "%.*f", precision, value);
}

static struct NotationPart choose_part(const struct SurveyPart *seen, const PrintOptions *options) {
    struct NotationPart part = {.whole = !seen->fractions, .width = 1};
    double extremes[] = {seen->smallest[0], seen->largest[0], -seen->smallest[1],
                         -seen->largest[1]};
    double smallest = INFINITY;
    double largest = fmax(seen->largest[0], seen->largest[1]);
    if (largest == 0)
        return part;
    for (int i = 0; i < COUNT_OF(extremes); i++)
        if (extremes[i] != 0)
            smallest = fmin(smallest, fabs(extremes[i]));
    part.scientific = options->sci == SCI_AUTO
                          ? largest / smallest > 1000 || largest > 1e8 || smallest < 1e-4
                          : options->sci == SCI_ON;
    /* The widest value is one of the extremes: it has the most digits, or the longest exponent. */
    for (int i = 0; i < COUNT_OF(extremes); i++) {
        Written written;
        int width = write_real(&written, &part, (int)options->precision, extremes[i]);
        if (extremes[i] != 0)
            part.width = MAX(part.width, width);
    }
    return part;
}

Notation notation_choose(const Survey *survey, Repr repr, const PrintOptions *options) {
    Notation notation = {.repr = repr, .precision = (int)options->precision};
    for (int i = 0; i < 2; i++)
        notation.parts[i] = choose_part(&survey->parts[i], options);
    if (!repr_is_floating(repr))
        notation.parts[0].width = MAX(survey->widest, 1);
    return notation;
}

int notation_width(const Notation *notation) {
    return notation->parts[0].width +
           (notation->repr == REPR_C128 ? notation->parts[1].width + 1 : 0);
}

static void add_exact_padded(Text *text, const Notation *notation, const void *values,
                             int64_t index) {
    size_t start = text->length;
    repr_add_exact(text, notation->repr, values, index);
    size_t length = text->length - start;
    size_t width = notation->parts[0].width;
    if (length < width) {
        text_repeat(text, ' ', (int)(width - length));
        memmove(text->data + start + width - length, text->data + start, length);
        memset(text->data + start, ' ', width - length);
    }
}

void notation_add(Text *text, const Notation *notation, const void *values, int64_t index) {
    if (!repr_is_floating(notation->repr)) {
        add_exact_padded(text, notation, values, index);
        return;
    }
    const double *pair = notation->repr == REPR_C128 ? (const double *)values + 2 * index : NULL;
    Written written;
    int length = write_real(&written, &notation->parts[0], notation->precision,
                            pair ? pair[0] : repr_real(notation->repr, values, index));
    text_repeat(text, ' ', notation->parts[0].width - length);
    text_append(text, written.text, length);
    if (pair) {
        write_real(&written, &notation->parts[1], notation->precision, pair[1]);
        text_addf(text, "%s%sj", written.text[0] == '-' ? "" : "+", written.text);
    }
}
