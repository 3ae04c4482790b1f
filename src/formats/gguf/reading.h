/* What the files of the GGUF reader share. */
#pragma once

#include "formats/format.h"
#include "io/cursor.h"

/* Reads the numbers, strings and lists of a header in its byte order. */
typedef struct {
    Cursor cursor;
    bool big_endian;
    bool has_seen_tokens;
    int64_t items; /* of lists, visited so far */
    Text text;     /* the latest string */
} GgufParser;

GgufParser *gguf_parser_new(Bytes *bytes, int64_t at, bool big_endian);
void gguf_parser_free(GgufParser *parser);

/* An unsigned number of 1 to 8 bytes. */
bool gguf_read_number(GgufParser *parser, size_t size, uint64_t *number, Error *error);

/* A key or a tensor's name, into parser->text. */
bool gguf_read_name(GgufParser *parser, Error *error);

/* Adds the next key and its value to `keys`. A large list is passed over, to be read on demand. */
bool gguf_read_key(GgufParser *parser, Arena *arena, Meta *keys, Error *error);

/* Reads the table of tensors, which the parser is at, and finds their data. `keys` are the
 * file's own. On failure the tensors so far are listed without values. */
bool gguf_read_tensors(Load *load, GgufParser *parser, uint64_t count, const Meta *keys,
                       Error *error);

/* Reports where a file's split.* keys disagree with its name, or with the parts before it. */
void gguf_check_split(Load *load, const Meta *keys);

/* Lets the load's part read its tokens from these keys, if they have any. */
void gguf_offer_tokens(const Load *load, const Meta *keys);
