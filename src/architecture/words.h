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

/* The next word of a list that spaces separate, which moves on; NULL at its end. */
static inline const char *words_next(const char **list, size_t *length) {
    const char *word = *list;
    if (!*word)
        return NULL;
    const char *end = strchrnul(word, ' ');
    *length = end - word;
    *list = *end ? end + 1 : end;
    return word;
}

/* True when one of the path's words, which are runs of letters, is in `list`. Case is ignored, but
 * starts a word, as in "bestLoss". */
static inline bool words_has(const char *path, const char *list) {
    char word[32];
    size_t length = 0;
    for (const char *at = path;; at++) {
        bool lower = *at >= 'a' && *at <= 'z';
        bool upper = *at >= 'A' && *at <= 'Z';
        bool follows_lower = at > path && at[-1] >= 'a' && at[-1] <= 'z';
        if (!lower && (!upper || follows_lower)) {
            if (length && words_list_has(list, word, length))
                return true;
            length = 0;
        }
        if (!*at)
            return false;
        if ((lower || upper) && length < sizeof word)
            word[length++] = (char)(*at | ' ');
    }
}
