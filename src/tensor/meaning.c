#include "tensor/meaning.h"

int meanings_find(const Meanings *meanings, AxisKind kind) {
    for (int axis = 0; meanings && axis < LIMIT_RANK; axis++)
        if (meanings->axes[axis].kind == kind)
            return axis;
    return NONE;
}

const Meaning *meanings_at(const Meanings *meanings, int axis) {
    if (!meanings || axis < 0 || meanings->axes[axis].kind == AXIS_PLAIN)
        return NULL;
    return &meanings->axes[axis];
}

int64_t meaning_source(const Meaning *meaning, int64_t index) {
    for (int i = 0; i < meaning->run_count; i++) {
        Range run = meaning->runs[i];
        if (index < run.count)
            return run.start + index * run.step;
        index -= run.count;
    }
    return meaning->run_count ? NONE : index;
}

int64_t meaning_index(const Meaning *meaning, int64_t source) {
    int64_t before = 0;
    for (int i = 0; i < meaning->run_count; i++) {
        Range run = meaning->runs[i];
        int64_t steps = (source - run.start) / run.step;
        if (steps >= 0 && steps < run.count && run.start + steps * run.step == source)
            return before + steps;
        before += run.count;
    }
    return meaning->run_count ? NONE : source;
}

Range heads_range(const Heads *heads, int64_t head) {
    int64_t group_start = heads->start + head / heads->group * heads->stride;
    return (Range){group_start + head % heads->group * heads->size, heads->size, 1};
}

HeadPlace meaning_head(const Meaning *meaning, int64_t index) {
    for (int i = 0; meaning && i < meaning->projection_count; i++) {
        const Heads *heads = &meaning->projections[i];
        int64_t offset = meaning_source(meaning, index) - heads->start;
        int64_t in_group = offset % heads->stride / heads->size;
        int64_t head = offset / heads->stride * heads->group + in_group;
        if (offset >= 0 && in_group < heads->group && head < heads->count)
            return (HeadPlace){heads, head};
    }
    return (HeadPlace){NULL, NONE};
}

bool meaning_divides(const Meaning *meaning, int64_t index, int64_t other) {
    HeadPlace first = meaning_head(meaning, index);
    HeadPlace second = meaning_head(meaning, other);
    return first.of != second.of || first.head != second.head;
}
