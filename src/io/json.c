#include "io/json.h"

#include "base/limits.h"
#include "base/number.h"
#include "base/unicode.h"

#include <math.h>

/* cJSON's hooks take no context, so the arena of the parse in progress is kept by thread. */
static _Thread_local Arena *parse_arena;

static void *allocate(size_t size) {
    return parse_arena ? arena_alloc(parse_arena, size, 1) : mem_resize(NULL, size, 1);
}

static void release(void *block) {
    if (!parse_arena)
        free(block);
}

void json_init(void) {
    cJSON_InitHooks(&(cJSON_Hooks){allocate, release});
}

/* Rewrites what Python writes and cJSON cannot hold. */
static void rewrite_for_cjson(Text *out, const char *at, const char *end) {
    static const char *const words[] = {"NaN", "Infinity", "-Infinity"};
    for (bool in_string = false; at < end;) {
        size_t length = in_string && *at == '\\' && at + 1 < end ? 2 : 1;
        const char *word = NULL;
        for (int i = 0; i < COUNT_OF(words) && !in_string; i++)
            if (text_starts(at, words[i]))
                word = words[i];
        if (word) {
            text_addf(out, "\"%s\"", word);
            length = strlen(word);
        } else if (length == 2 && text_starts(at, "\\u0000")) {
            text_add(out, "\\u2400");
            length = 6;
        } else {
            if (*at == '"')
                in_string = !in_string;
            text_append(out, at, length);
        }
        at += length;
    }
}

/* A text that is being parsed. It may turn into `rewritten` on the way. */
typedef struct {
    const char *start, *at, *end;
    Text rewritten;
} Parser;

static void rewrite(Parser *parser, const char *from) {
    text_reserve(&parser->rewritten, parser->end - parser->start);
    text_append(&parser->rewritten, parser->start, from - parser->start);
    rewrite_for_cjson(&parser->rewritten, from, parser->end);
    parser->at = parser->rewritten.data + (from - parser->start);
    parser->start = parser->rewritten.data;
    parser->end = parser->start + parser->rewritten.length;
}

/* On failure `at` is the fault. */
static cJSON *parse_value(Parser *parser, Arena *arena) {
    const char *from = parser->at;
    parse_arena = arena;
    cJSON *value = cJSON_ParseWithLengthOpts(from, parser->end - from + 1, &parser->at, true);
    parse_arena = NULL;
    if (value || parser->rewritten.data || from == parser->end)
        return value;
    rewrite(parser, from);
    return parse_value(parser, arena);
}

/* The slip that starts here, outside any string, or NULL. */
static const char *slip_at(const char *at, bool is_past_value) {
    static const struct {
        const char *start, *cause;
    } slips[] = {
        {"//", "a comment, which JSON does not allow; remove it"},
        {"/*", "a comment, which JSON does not allow; remove it"},
        {"#", "a comment, which JSON does not allow; remove it"},
        {"'", "single quotes; JSON needs double ones"},
        {"True", "Python's True; JSON has true"},
        {"False", "Python's False; JSON has false"},
        {"None", "Python's None; JSON has null"},
        {"<<<<<<<", "the marks of a merge conflict; resolve it"},
    };
    if (*at == ',') {
        char next = at[1 + strspn(at + 1, " \t\r\n")];
        return next == '}' || next == ']' ? JSON_TRAILING_COMMA : NULL;
    }
    if (is_past_value && *at == '{')
        return "a second value, as in JSON Lines; a file holds one";
    for (int i = 0; i < COUNT_OF(slips); i++)
        if (*at == *slips[i].start && text_starts(at, slips[i].start))
            return slips[i].cause;
    return NULL;
}

/* cJSON may stop a byte past the slip, and at the end that would look like a file cut short. */
static const char *find_slip(const Parser *parser) {
    int64_t depth = 0;
    bool in_string = false;
    bool is_past_value = false;
    for (const char *at = parser->start; at <= parser->at && at < parser->end; at++) {
        const char *cause = in_string ? NULL : slip_at(at, is_past_value);
        if (cause)
            return cause;
        if (*at == '"')
            in_string = !in_string;
        else if (in_string && *at == '\\')
            at++;
        else if (!in_string && (*at == '{' || *at == '['))
            depth++;
        else if (!in_string && (*at == '}' || *at == ']'))
            is_past_value = !--depth;
    }
    return NULL;
}

const cJSON *json_parse_quietly(Arena *arena, const char *text, size_t length, JsonFault *fault) {
    Parser parser = {.start = text, .at = text, .end = text + length};
    if (strstr(text, "\\u0000"))
        rewrite(&parser, text);
    const cJSON *root = parse_value(&parser, arena);
    *fault = (JsonFault){parser.at - parser.start, 1, parser.at >= parser.end, NULL};
    if (!root)
        fault->cause = find_slip(&parser);
    for (const char *at = parser.start; !root && at < parser.at; at++)
        if (*at == '\n')
            fault->line++;
    text_free(&parser.rewritten);
    return root;
}

void json_fail_at(JsonFault fault, Error *error) {
    if (fault.at_end && !fault.cause) {
        error_set_as(error, ERROR_DAMAGED, "the JSON ends early; the file may be cut short");
        return;
    }
    error_set_as(error, ERROR_DAMAGED, "bad JSON at byte %s, on line %s",
                 number_grouped(fault.byte).text, number_grouped(fault.line).text);
    if (fault.cause)
        error_append(error, ": %s", fault.cause);
}

const cJSON *json_parse(Arena *arena, const char *text, size_t length, Error *error) {
    JsonFault fault;
    const cJSON *root = json_parse_quietly(arena, text, length, &fault);
    if (!root)
        json_fail_at(fault, error);
    return root;
}

bool json_check_size(int64_t size, Error *error) {
    return size <= LIMIT_JSON_BYTES ||
           fail(error, "over the limit of %s bytes of JSON", number_grouped(LIMIT_JSON_BYTES).text);
}

const cJSON *json_read(Arena *arena, Bytes *bytes, int64_t offset, int64_t size, Error *error) {
    char *text = json_check_size(size, error) ? bytes_load(bytes, offset, size, error) : NULL;
    const cJSON *root = text ? json_parse(arena, text, size, error) : NULL;
    if (!root)
        error_prefix(error, "%s", bytes->name);
    free(text);
    return root;
}

const cJSON *json_get(const cJSON *object, const char *key) {
    return cJSON_IsObject(object) ? cJSON_GetObjectItemCaseSensitive(object, key) : NULL;
}

const char *json_string(const cJSON *object, const char *key) {
    const cJSON *item = json_get(object, key);
    return cJSON_IsString(item) ? item->valuestring : NULL;
}

bool json_to_int(const cJSON *item, int64_t *number) {
    if (!cJSON_IsNumber(item) || !(fabs(item->valuedouble) < 0x1p53))
        return false;
    *number = (int64_t)item->valuedouble;
    return (double)*number == item->valuedouble;
}

bool json_to_real(const cJSON *item, double *number) {
    static const char *const words[] = {"NaN", "Infinity", "-Infinity", NULL};
    static const double meanings[] = {NAN, INFINITY, -INFINITY};
    int word = cJSON_IsString(item) ? text_index(item->valuestring, words) : NONE;
    if (word == NONE && !cJSON_IsNumber(item))
        return false;
    *number = word == NONE ? item->valuedouble : meanings[word];
    return true;
}

int64_t json_int(const cJSON *object, const char *key, int64_t otherwise) {
    int64_t number;
    return json_to_int(json_get(object, key), &number) ? number : otherwise;
}

cJSON *json_new_int(int64_t number) {
    char digits[24];
    snprintf(digits, sizeof digits, "%lld", (long long)number);
    return cJSON_CreateRaw(digits);
}

cJSON *json_new_real(double number, bool single) {
    if (isfinite(number))
        return cJSON_CreateRaw(
            number == 0 && signbit(number) ? "-0.0" : number_shortest(number, single).text);
    if (isnan(number))
        return cJSON_CreateString("NaN");
    return cJSON_CreateString(number > 0 ? "Infinity" : "-Infinity");
}

cJSON *json_new_text(const char *text) {
    return text ? cJSON_CreateString(text) : cJSON_CreateNull();
}

cJSON *json_add(cJSON *object, const char *key, cJSON *item) {
    cJSON_AddItemToObjectCS(object, key, item);
    return item;
}

void json_add_int(cJSON *object, const char *key, int64_t number) {
    json_add(object, key, json_new_int(number));
}

void json_add_real(cJSON *object, const char *key, double number) {
    json_add(object, key, json_new_real(number, false));
}

void json_add_text(cJSON *object, const char *key, const char *text) {
    json_add(object, key, json_new_text(text));
}

void json_add_bool(cJSON *object, const char *key, bool truth) {
    json_add(object, key, cJSON_CreateBool(truth));
}

void json_print(Text *text, cJSON *item) {
    char *printed = cJSON_PrintUnformatted(item);
    const char *json = printed ? printed : "null";
    const char *end = json + strlen(json);
    const char *copied = json;
    for (const char *at = json; at < end;) {
        const char *start = at++;
        if (*start >= ' ' && *start <= '~')
            continue;
        at = start;
        uint32_t character = unicode_next(&at, end);
        if (character == UNICODE_INVALID || unicode_is_control(character)) {
            text_append(text, copied, start - copied);
            text_addf(text, "\\u%04x", character == UNICODE_INVALID ? 0xfffd : character);
            copied = at;
        }
    }
    text_append(text, copied, end - copied);
    cJSON_free(printed);
    cJSON_Delete(item);
}

static void new_line(JsonWriter *writer) {
    text_add(&writer->scratch, "\n");
    text_repeat(&writer->scratch, ' ', (int)MIN(writer->closers.length, 32));
}

static void start_item(JsonWriter *writer, const char *key) {
    text_add(&writer->scratch, writer->has_items ? "," : "");
    if (writer->closers.length)
        new_line(writer);
    if (key) {
        json_print(&writer->scratch, cJSON_CreateString(key));
        text_add(&writer->scratch, ": ");
    }
}

static void flush(JsonWriter *writer) {
    if (!writer->closers.length)
        text_add(&writer->scratch, "\n");
    fwrite(writer->scratch.data, 1, writer->scratch.length, writer->file);
    text_clear(&writer->scratch);
    writer->has_items = true;
    if (!writer->closers.length) {
        text_free(&writer->scratch);
        text_free(&writer->closers);
    }
}

static void begin(JsonWriter *writer, const char *key, const char *brackets) {
    start_item(writer, key);
    text_append(&writer->scratch, brackets, 1);
    text_add(&writer->closers, brackets + 1);
    writer->has_items = false;
}

void json_begin_object(JsonWriter *writer, const char *key) {
    begin(writer, key, "{}");
}

void json_begin_array(JsonWriter *writer, const char *key) {
    begin(writer, key, "[]");
}

void json_write(JsonWriter *writer, const char *key, cJSON *item) {
    start_item(writer, key);
    json_print(&writer->scratch, item);
    flush(writer);
}

void json_end(JsonWriter *writer) {
    char closer = writer->closers.data[writer->closers.length - 1];
    text_truncate(&writer->closers, writer->closers.length - 1);
    if (writer->has_items)
        new_line(writer);
    text_append(&writer->scratch, &closer, 1);
    flush(writer);
}
