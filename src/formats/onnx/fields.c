/* Strings, and the other small things that every kind of message has. */
#include "formats/onnx/reading.h"

enum { MOST_UNKNOWN_FIELDS = 100 };

const char *onnx_string(Reading *reading, Span span) {
    size_t length;
    const char *text = wire_view(reading->wire, span, &length);
    return length ? arena_substring(reading->arena, text, length) : "";
}

const char *onnx_keep_word(Reading *reading, const char *text, size_t length) {
    int index = map_find(&reading->word_indices, 0, text, length);
    if (index != NONE)
        return reading->words.items[index];
    const char *kept = arena_substring(reading->arena, text, length);
    *map_entry(&reading->word_indices, 0, kept, length) = reading->words.count;
    vec_push(&reading->words, kept);
    return kept;
}

const char *onnx_word(Reading *reading, Span span) {
    size_t length;
    const char *text = wire_view(reading->wire, span, &length);
    return onnx_keep_word(reading, text, length);
}

const char *onnx_domain(Reading *reading, Span span) {
    const char *domain = onnx_word(reading, span);
    return !*domain || text_equal(domain, "ai.onnx") ? NULL : domain;
}

void onnx_read_entry(Reading *reading, Span entry, Span *key, Span *value) {
    *key = *value = (Span){0};
    for (Field field; wire_next(reading->wire, &entry, &field);)
        if (field.tag == TAG(1, BYTES))
            *key = field.span;
        else if (field.tag == TAG(2, BYTES))
            *value = field.span;
}

int64_t onnx_read_opset(Reading *reading, Span span, const char **domain) {
    int64_t version = 0;
    *domain = NULL;
    for (Field field; wire_next(reading->wire, &span, &field);)
        if (field.tag == TAG(1, BYTES))
            *domain = onnx_domain(reading, field.span);
        else if (field.tag == TAG(2, VARINT))
            version = (int64_t)field.number;
    return version;
}

void onnx_skip(Reading *reading, const char *message, const Field *field, uint32_t ignored) {
    int number = (int)field_number(field);
    if ((number < 32 && ignored >> number & 1) ||
        reading->unknown_fields.keys.count >= MOST_UNKNOWN_FIELDS)
        return;
    int *seen = map_entry(&reading->unknown_fields, number, message, strlen(message));
    if (*seen != NONE)
        return;
    *seen = 1;
    Arena *arena = reading->arena;
    meta_add(arena, meta_group(arena, reading->metadata, "unknown_fields"),
             arena_printf(arena, "%s.%d", message, number), META_TEXT,
             arena_printf(arena, "first at byte %lld", (long long)field->span.at));
}

void onnx_problem(Reading *reading, const char *format, ...) {
    Text text = {0};
    va_list arguments;
    va_start(arguments, format);
    text_vaddf(&text, format, arguments);
    va_end(arguments);
    model_add_problem(reading->model, "%s: %s", reading->load->bytes->name, text_string(&text));
    text_free(&text);
}
