#include "formats/strings.h"

void strings_add_counted(Text *text, const char *bytes, size_t length) {
    const char *end = bytes + length;
    for (const char *nul; (nul = memchr(bytes, '\0', end - bytes)); bytes = nul + 1) {
        text_append(text, bytes, nul - bytes);
        text_add(text, "␀");
    }
    text_append(text, bytes, end - bytes);
}

bool strings_add_place(Text *text, const char *trace) {
    static const char opening[] = "File \"";
    static const char closing[] = "\", line ";
    const char *file = NULL;
    const char *file_end = NULL;
    while ((trace = strstr(trace, opening))) {
        const char *start = trace + strlen(opening);
        trace = text_find_or_end(start, '"');
        if (text_starts(trace, closing) && *start != '<' &&
            !memmem(start, trace - start, "/torch/", strlen("/torch/"))) {
            file = start;
            file_end = trace;
        }
    }
    if (!file)
        return false;
    const char *slash = text_find_last(file, '/', file_end - file);
    const char *name = slash ? slash + 1 : file;
    const char *line = file_end + strlen(closing);
    text_append(text, name, file_end - name);
    text_add(text, ":");
    text_append(text, line, strspn(line, "0123456789"));
    return true;
}

char *strings_replace(char *text, char from, char to) {
    for (char *at = text; (at = strchr(at, from));)
        *at = to;
    return text;
}

MetaKind strings_add_value(Text *text, Repr repr, const void *value) {
    if (repr == REPR_BOOL) {
        text_add(text, repr_real(repr, value, 0) ? "true" : "false");
        return META_BOOL;
    }
    repr_add_exact(text, repr, value, 0);
    return repr == REPR_C128 ? META_TEXT : META_NUMBER;
}
