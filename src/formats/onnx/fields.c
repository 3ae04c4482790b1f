/* Strings, and the other small things that every kind of message has. */
#include "formats/onnx/reading.h"

enum { MOST_UNKNOWN_FIELDS = 100 };

const char *onnx_string(Reading *reading, Span span) {
    size_t length;
    const char *text = wire_view(reading->wire, span, &length);
    return length ? arena_substring(reading->arena, text, length) : "";
}

ValueName onnx_value_name(Reading *reading, int block, Span span) {
    size_t length;
    const char *text = wire_view(reading->wire, span, &length);
    ValueName name = graph_prepare_name(reading->model->graph, block, text, length);
    name.text = length ? arena_substring(reading->arena, text, length) : "";
    return name;
}

/* A few op types and attribute names make up nearly all words, and are found without a hash. */
const char *onnx_keep_word(Reading *reading, const char *text, size_t length) {
    if (!length)
        return "";
    size_t slot = length + 3 * (size_t)text[0] + 7 * (size_t)text[length - 1];
    Word *recent = &reading->recent_words[slot % COUNT_OF(reading->recent_words)];
    if (recent->length != length || memcmp(recent->text, text, length) != 0)
        *recent = (Word){map_intern(&reading->words, reading->arena, text, length), length};
    return recent->text;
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
    bool is_ignored = number < 32 && (ignored & (1U << number));
    if (is_ignored || reading->unknown_fields.keys.count >= MOST_UNKNOWN_FIELDS)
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
