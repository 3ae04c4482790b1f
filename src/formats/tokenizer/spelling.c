/* From a token as it is stored to the bytes that it stands for. */
#include "base/unicode.h"
#include "formats/tokenizer/reading.h"

#include <ctype.h>

#define METASPACE "▁"

Token *tokens_put(Vocabulary *vocabulary, int64_t id, const char *piece, size_t length,
                  Error *error) {
    Token *token = vocabulary_place(vocabulary, id, error);
    if (token)
        *token = (Token){.piece = arena_substring(&vocabulary->arena, piece, length)};
    return token;
}

/* True for <0x0A> and its like. */
static bool piece_is_byte(const char *piece) {
    return text_starts(piece, "<0x") && isxdigit((unsigned char)piece[3]) &&
           isxdigit((unsigned char)piece[4]) && text_equal(piece + 5, ">");
}

/* The bytes that Latin-1 prints stand for themselves. The other 68 follow U+00FF, in order. */
static int byte_of(uint32_t character) {
    enum { MOVED = 0x100, LOW = 0x21, DELETE = 0x7f, HIGH = 0xa1 - DELETE, SOFT_HYPHEN = 0xad };
    if (character < MOVED) {
        bool is_moved = character < LOW || (character >= DELETE && character < DELETE + HIGH) ||
                        character == SOFT_HYPHEN;
        return is_moved ? NONE : (int)character;
    }
    uint32_t place = character - MOVED;
    if (place < LOW)
        return (int)place;
    if (place < LOW + HIGH)
        return (int)(DELETE + place - LOW);
    return place == LOW + HIGH ? SOFT_HYPHEN : NONE;
}

/* A piece with any other character is plain text, as it is to the tokenizers library. */
static void add_byte_level(Text *text, const char *piece) {
    for (const char *at = piece, *end = piece + strlen(piece); at < end;) {
        int byte = byte_of(unicode_next(&at, end));
        if (byte == NONE) {
            text_clear(text);
            text_add(text, piece);
            return;
        }
        *text_extend(text, 1) = (char)byte;
    }
}

static void add_metaspace(Text *text, const char *piece) {
    for (const char *mark; (mark = strstr(piece, METASPACE)); piece = mark + strlen(METASPACE)) {
        text_append(text, piece, mark - piece);
        text_add(text, " ");
    }
    text_add(text, piece);
}

/* As vocab.txt has it, so that a folder and its GGUF agree. */
static void add_word_piece(Text *text, const char *piece) {
    if (text_starts(piece, METASPACE))
        piece += strlen(METASPACE);
    else if (*piece != '[' || !text_ends(piece, "]"))
        text_add(text, "##");
    text_add(text, piece);
}

static void add_text(Text *text, const Token *token, Spelling spelling) {
    if (token->is_byte)
        *text_extend(text, 1) = (char)strtol(token->piece + strlen("<0x"), NULL, 16);
    else if (spelling == SPELLING_BYTE_LEVEL && !token->is_added)
        add_byte_level(text, token->piece);
    else if (spelling == SPELLING_METASPACE && !token->is_special)
        add_metaspace(text, token->piece);
    else if (spelling == SPELLING_WORD_STARTS && !token->is_special)
        add_word_piece(text, token->piece);
    else
        text_add(text, token->piece);
}

void tokenizer_spell(Vocabulary *vocabulary, Spelling spelling) {
    Text text = {0};
    for (int id = 0; id < vocabulary_count(vocabulary); id++) {
        Token *token = &vocabulary->tokens.items[id];
        if (!token->piece)
            continue;
        token->is_byte = token->is_byte && piece_is_byte(token->piece);
        text_clear(&text);
        add_text(&text, token, spelling);
        token->length = (int)text.length;
        token->text = token->piece;
        if (!text_is(&text, token->piece))
            token->text = arena_substring(&vocabulary->arena, text_string(&text), text.length);
    }
    text_free(&text);
}
