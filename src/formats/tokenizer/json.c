/* tokenizer.json and vocab.json. They reach 30 MB, so their lists are scanned without a tree. */
#include "formats/tokenizer/reading.h"
#include "io/json_scan.h"

typedef struct {
    JsonScan scan;
    Vocabulary *vocabulary;
    Arena scratch;
    Text key, piece;
    const cJSON *added;
    bool is_byte_level, has_metaspace, has_byte_fallback;
    bool refused; /* a token, for the reason in `error` */
    Error *error;
} Reading;

static void put(Reading *reading, int64_t id) {
    const Text *piece = &reading->piece;
    if (reading->scan.failed ||
        tokens_put(reading->vocabulary, id, text_string(piece), piece->length, reading->error))
        return;
    reading->refused = true;
    json_scan_refuse(&reading->scan);
}

/* {"piece": id, ...}, after its brace. */
static void read_ids(Reading *reading) {
    JsonScan *scan = &reading->scan;
    for (int64_t i = 0, id; json_scan_member(scan, i, &reading->piece); i++) {
        if (json_scan_int(scan, &id))
            put(reading, id);
        else
            json_scan_refuse(scan);
    }
}

/* Unigram's [["piece", score], ...], after its bracket. */
static void read_scored(Reading *reading) {
    JsonScan *scan = &reading->scan;
    for (int64_t id = 0; json_scan_item(scan, id); id++) {
        if (!json_scan_list(scan) || !json_scan_item(scan, 0) ||
            !json_scan_string(scan, &reading->piece))
            json_scan_refuse(scan);
        put(reading, id);
        for (int64_t i = 1; json_scan_item(scan, i); i++)
            json_scan_pass(scan);
    }
}

static void read_model(Reading *reading) {
    JsonScan *scan = &reading->scan;
    for (int64_t i = 0; json_scan_member(scan, i, &reading->key); i++) {
        bool is_vocab = text_is(&reading->key, "vocab");
        if (is_vocab && json_scan_object(scan))
            read_ids(reading);
        else if (is_vocab && json_scan_list(scan))
            read_scored(reading);
        else if (text_is(&reading->key, "byte_fallback"))
            reading->has_byte_fallback |= cJSON_IsTrue(json_scan_tree(scan, &reading->scratch));
        else
            json_scan_pass(scan);
    }
}

/* A decoder or a pre-tokenizer: one step, or a sequence of them. cJSON bounds the depth. */
static void note_steps(Reading *reading, const cJSON *step) {
    const char *type = json_string(step, "type");
    reading->is_byte_level |= text_equal(type, "ByteLevel");
    reading->has_byte_fallback |= text_equal(type, "ByteFallback");
    reading->has_metaspace |= text_equal(type, "Metaspace") ||
                              text_equal(json_string(json_get(step, "pattern"), "String"), "▁");
    for (const cJSON *inner = step ? step->child : NULL; inner; inner = inner->next)
        note_steps(reading, inner);
}

static void read_top(Reading *reading) {
    JsonScan *scan = &reading->scan;
    const Text *key = &reading->key;
    for (int64_t i = 0; json_scan_member(scan, i, &reading->key); i++) {
        if (text_is(key, "model") && json_scan_object(scan))
            read_model(reading);
        else if (text_is(key, "added_tokens"))
            reading->added = json_scan_tree(scan, &reading->scratch);
        else if (text_is(key, "decoder") || text_is(key, "pre_tokenizer"))
            note_steps(reading, json_scan_tree(scan, &reading->scratch));
        else
            json_scan_pass(scan);
    }
}

static bool put_added(const Reading *reading, Error *error) {
    const cJSON *first = cJSON_IsArray(reading->added) ? reading->added->child : NULL;
    for (const cJSON *item = first; item; item = item->next) {
        const char *content = json_string(item, "content");
        int64_t id;
        if (!content || !json_to_int(json_get(item, "id"), &id))
            return fail_damaged(error, "an added token lacks its id or its content");
        Token *token = tokens_put(reading->vocabulary, id, content, strlen(content), error);
        if (!token)
            return false;
        token->is_added = true;
        token->is_special = cJSON_IsTrue(json_get(item, "special"));
    }
    return true;
}

static bool scan_file(Reading *reading, Bytes *bytes, void (*read_members)(Reading *)) {
    json_scan_start(&reading->scan, bytes, 0, bytes->size);
    if (json_scan_object(&reading->scan))
        read_members(reading);
    else
        json_scan_refuse(&reading->scan);
    Error fault;
    bool ok = json_scan_end(&reading->scan, &fault);
    if (!ok && !reading->refused)
        *reading->error = fault;
    ok = ok && put_added(reading, reading->error);
    text_free(&reading->key);
    text_free(&reading->piece);
    arena_free(&reading->scratch);
    return ok;
}

bool tokens_from_tokenizer_json(Bytes *bytes, Vocabulary *vocabulary, Spelling *spelling,
                                Error *error) {
    Reading reading = {.vocabulary = vocabulary, .error = error};
    if (!scan_file(&reading, bytes, read_top))
        return false;
    for (int id = 0; id < vocabulary_count(vocabulary); id++)
        vocabulary->tokens.items[id].is_byte = reading.has_byte_fallback;
    if (reading.is_byte_level)
        *spelling = SPELLING_BYTE_LEVEL;
    else if (reading.has_metaspace)
        *spelling = SPELLING_METASPACE;
    return true;
}

/* The file does not say how it is spelled. A byte-level one has a token for every byte, and no
 * language has all of these capitals. */
static Spelling guess_spelling(const Vocabulary *vocabulary) {
    static const char *const signs[] = {"Ġ", "Ċ", "ĉ", "Ģ", NULL};
    int found = 0;
    int metaspaces = 0;
    for (int id = 0; id < vocabulary_count(vocabulary); id++) {
        const char *piece = vocabulary->tokens.items[id].piece;
        if (piece && text_index(piece, signs) != NONE)
            found++;
        if (piece && text_starts(piece, "▁"))
            metaspaces++;
    }
    if (metaspaces)
        return SPELLING_METASPACE;
    return found == COUNT_OF(signs) - 1 ? SPELLING_BYTE_LEVEL : SPELLING_PLAIN;
}

bool tokens_from_vocab_json(Bytes *bytes, Vocabulary *vocabulary, Spelling *spelling,
                            Error *error) {
    Reading reading = {.vocabulary = vocabulary, .error = error};
    if (!scan_file(&reading, bytes, read_ids))
        return false;
    *spelling = guess_spelling(vocabulary);
    return true;
}
