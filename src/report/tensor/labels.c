#include "report/tensor/labels.h"

static const ModelPart *part_with_tokens(const Meanings *meanings) {
    if (meanings_find(meanings, AXIS_TOKENS) == NONE)
        return NULL;
    return vocabulary_part(meanings->model, meanings->path);
}

const Vocabulary *labels_vocabulary(const Meanings *meanings) {
    const ModelPart *part = part_with_tokens(meanings);
    const Vocabulary *vocabulary = part ? vocabulary_if_read(part) : NULL;
    return vocabulary && vocabulary_learned(vocabulary) <= meanings->tokens ? vocabulary : NULL;
}

bool labels_may_exist(const Meanings *meanings) {
    return labels_vocabulary(meanings) || labels_are_unread(meanings);
}

bool labels_are_unread(const Meanings *meanings) {
    const ModelPart *part = part_with_tokens(meanings);
    return part && vocabulary_may_exist(part) && !vocabulary_if_read(part);
}

int64_t labels_download(const Meanings *meanings) {
    if (!labels_are_unread(meanings))
        return 0;
    return vocabulary_download(meanings->model, part_with_tokens(meanings));
}

bool labels_read(const Meanings *meanings, Error *error) {
    return !labels_are_unread(meanings) ||
           vocabulary_of(meanings->model, part_with_tokens(meanings), error) ||
           error->kind == ERROR_MISSING;
}

static bool add_head(Text *text, HeadPlace place) {
    if (!place.of)
        return false;
    text_addf(text, "%s%lld", place.of->name ? place.of->name : "head ", (long long)place.head);
    return true;
}

bool labels_add(Text *text, const Meanings *meanings, int axis, int64_t index) {
    const Meaning *meaning = meanings_at(meanings, axis);
    if (!meaning)
        return false;
    if (meaning->kind == AXIS_HEADS)
        return add_head(text, meaning_head(meaning, index));
    int64_t source = meaning_source(meaning, index);
    if (meaning->kind == AXIS_TOKENS)
        return vocabulary_add_label(text, labels_vocabulary(meanings), source);
    text_addf(text, "expert %lld", (long long)source);
    return true;
}

bool labels_add_all(Text *text, const Meanings *meanings, const Array *array, int64_t position) {
    int64_t index[LIMIT_RANK];
    array_unravel(array, position, index);
    size_t start = text->length;
    for (int axis = 0; axis < array->rank; axis++) {
        size_t before = text->length;
        if (before > start)
            text_add(text, ", ");
        if (!labels_add(text, meanings, axis, index[axis]))
            text_truncate(text, before);
    }
    return text->length > start;
}
