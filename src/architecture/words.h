/* Looks for words in names. */
#pragma once

#include "base/text.h"

static inline bool words_contain(const char *name, const char *word) {
    return strstr(name, word) != NULL;
}

static inline bool words_same_letter(char any_case, char lower) {
    bool upper = any_case >= 'A' && any_case <= 'Z';
    return lower == (upper ? any_case - 'A' + 'a' : any_case);
}

/* `word` is in lower case. Names are short, and strcasestr takes longer to start than this to end.
 */
static inline bool words_contain_any_case(const char *name, const char *word) {
    for (; *name; name++) {
        if ((*name | ' ') != (*word | ' ')) /* the cases of a letter differ in that bit */
            continue;
        size_t same = 0;
        while (word[same] && words_same_letter(name[same], word[same]))
            same++;
        if (!word[same])
            return true;
    }
    return false;
}

/* True when the first `length` bytes of `word` are one of `list`, which spaces separate. */
static inline bool words_list_has(const char *list, const char *word, size_t length) {
    while (*list) {
        size_t listed = strcspn(list, " ");
        if (listed == length && memcmp(list, word, length) == 0)
            return true;
        list += listed + strspn(list + listed, " ");
    }
    return false;
}

/* The same for a whole word, which may be NULL. */
static inline bool words_listed(const char *list, const char *word) {
    return word && words_list_has(list, word, strlen(word));
}

/* The next word of a list that spaces separate, which moves on; NULL at its end. */
static inline const char *words_next(const char **list, size_t *length) {
    const char *word = *list;
    if (!*word)
        return NULL;
    const char *end = text_find_or_end(word, ' ');
    *length = end - word;
    *list = *end ? end + 1 : end;
    return word;
}

typedef struct {
    char text[32]; /* in lower case; cut if it is longer */
    size_t length;
} Word;

static inline bool words_is_lower(char byte) {
    return byte >= 'a' && byte <= 'z';
}

static inline bool words_is_letter(char byte) {
    return words_is_lower((char)(byte | ' '));
}

/* Reads a name's next word, which is a run of letters. A capital after a small letter starts one,
 * as in "bestLoss". False at the end. */
static inline bool words_read(const char **name, Word *word) {
    const char *at = *name;
    while (*at && !words_is_letter(*at))
        at++;
    word->length = 0;
    while (words_is_letter(*at)) {
        if (word->length + 1 < sizeof word->text)
            word->text[word->length++] = (char)(*at | ' ');
        at++;
        if (words_is_lower(at[-1]) && !words_is_lower(*at))
            break;
    }
    word->text[word->length] = '\0';
    *name = at;
    return word->length > 0;
}

/* True when one of the name's words is in `list`. */
static inline bool words_has(const char *name, const char *list) {
    Word word;
    while (words_read(&name, &word))
        if (words_list_has(list, word.text, word.length))
            return true;
    return false;
}
