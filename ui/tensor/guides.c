#include "ui/tensor/guides.h"

#include "report/tensor/labels.h"

#include <stdio.h>

enum { NARROW_TOKENS = 14, WIDE_TOKENS = 22 };

static bool is_named(const Meanings *meanings, int axis) {
    const Meaning *meaning = meanings_at(meanings, axis);
    if (meaning && meaning->kind == AXIS_TOKENS)
        return labels_vocabulary(meanings);
    return meaning && meaning->kind == AXIS_HEADS;
}

static int width_of_names(const Meaning *meaning, int width) {
    if (meaning->kind == AXIS_TOKENS)
        return MIN(CLAMP(width / 6, NARROW_TOKENS, WIDE_TOKENS), width / 3);
    const Heads *most = &meaning->projections[0];
    return snprintf(NULL, 0, "%s%lld ", most->name ? most->name : "head ",
                    (long long)most->count - 1);
}

Guides guides_of(const Meanings *meanings, Axes axes, int width) {
    if (axes.of[DOWN] == NONE)
        axes = (Axes){{axes.of[ACROSS], NONE}};
    Guides guides = {meanings, {NONE, NONE}, 0, 0};
    for (int i = DOWN; i <= ACROSS; i++) {
        if (!is_named(meanings, axes.of[i]))
            continue;
        guides.axes[i] = axes.of[i];
        const Meaning *meaning = meanings_at(meanings, axes.of[i]);
        if (i == DOWN)
            guides.name_width = width_of_names(meaning, width);
        for (int j = 0; j < meaning->projection_count; j++)
            if (!j || meaning->projections[j].size < guides.head_size)
                guides.head_size = meaning->projections[j].size;
    }
    return guides;
}

const Meaning *guides_heads(const Guides *guides, int direction) {
    const Meaning *meaning = meanings_at(guides->meanings, guides->axes[direction]);
    return meaning && meaning->kind == AXIS_HEADS ? meaning : NULL;
}

void guides_add_name(Line *line, Style style, const Guides *guides, int direction, int64_t index,
                     int width) {
    Text text = {0};
    Line name = {0};
    if (width > 0 && labels_add(&text, guides->meanings, guides->axes[direction], index)) {
        line_add(&name, style, text_string(&text));
        line_truncate(&name, width);
        line_add_line(line, &name);
    }
    line_free(&name);
    text_free(&text);
}
