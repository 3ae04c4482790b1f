#include "ui/prompt.h"

#include "base/unicode.h"
#include "ui/app.h"

#include <glob.h>

enum { LONGEST_INPUT = 4096 };

void prompt_open(Screen *screen, const PromptOps *ops, const char *text) {
    Prompt *prompt = &screen->app->prompt;
    prompt_close(prompt);
    *prompt = (Prompt){.ops = ops, .screen = screen, .at = strlen(text)};
    text_add(&prompt->text, text);
}

void prompt_close(Prompt *prompt) {
    text_free(&prompt->text);
    prompt->ops = NULL;
    prompt->screen = NULL;
}

void prompt_abandon(Prompt *prompt, const char *why) {
    if (prompt->ops)
        prompt->refusal = why;
    prompt->screen = NULL;
}

void prompt_refuse(Screen *screen, const char *why) {
    static const PromptOps ops = {.label = "> "};
    prompt_open(screen, &ops, "");
    prompt_abandon(&screen->app->prompt, why);
}

static bool continues_character(char byte) {
    return (byte & 0xc0) == 0x80;
}

/* The start of the character before or after the cursor. */
static size_t neighbour(const Prompt *prompt, int direction) {
    size_t limit = direction < 0 ? 0 : prompt->text.length;
    size_t at = prompt->at;
    while (at != limit) {
        at += direction;
        if (!continues_character(prompt->text.data[at]))
            break;
    }
    return at;
}

/* Replaces [from, to) with the character, or with nothing for 0. */
static void replace(Prompt *prompt, size_t from, size_t to, uint32_t character) {
    Text edited = {0};
    text_append(&edited, text_string(&prompt->text), from);
    if (character && prompt->text.length < LONGEST_INPUT)
        unicode_append(&edited, character);
    prompt->at = edited.length;
    text_add(&edited, text_string(&prompt->text) + to);
    text_free(&prompt->text);
    prompt->text = edited;
    *prompt->complaint.text = '\0';
    if (prompt->ops->edited && !prompt->refusal)
        prompt->ops->edited(prompt->screen, text_string(&edited));
}

/* The start of the word, or the part of a path, that the cursor ends. */
static size_t word_start(const Prompt *prompt) {
    if (!prompt->at)
        return 0;
    size_t at = prompt->at - 1;
    while (at > 0 && !strchr(" /", prompt->text.data[at - 1]))
        at--;
    return at;
}

/* The bytes, of whole characters, that all the paths start with. */
static size_t common_length(const glob_t *found) {
    const char *first = found->gl_pathv[0];
    size_t common = strlen(first);
    for (size_t i = 1; i < found->gl_pathc; i++)
        while (strncmp(first, found->gl_pathv[i], common) != 0)
            common--;
    while (common && continues_character(first[common]))
        common--;
    return common;
}

/* Grows the text to what all paths that match it and `ending` start with, and lists the rest. */
static void complete_path(Prompt *prompt, const char *ending) {
    Text pattern = {0};
    for (const char *at = text_string(&prompt->text); *at; at++) {
        if (strchr("*?[\\", *at))
            text_add(&pattern, "\\");
        text_append(&pattern, at, 1);
    }
    text_add(&pattern, ending);
    Text choices = {0};
    glob_t found = {0};
    if (glob(text_string(&pattern), GLOB_TILDE | GLOB_MARK, NULL, &found) == 0) {
        prompt->at = common_length(&found);
        text_clear(&prompt->text);
        text_append(&prompt->text, found.gl_pathv[0], prompt->at);
        const char *typed = text_string(&prompt->text);
        size_t folder = text_after_last(typed, '/') - typed;
        for (size_t i = 0; found.gl_pathc > 1 && i < found.gl_pathc; i++)
            text_addf(&choices, "%s  ", found.gl_pathv[i] + folder);
    }
    error_set(&prompt->complaint, "%s", text_string(&choices));
    prompt->lists_choices = true;
    globfree(&found);
    text_free(&pattern);
    text_free(&choices);
}

/* The prompt is out of the way while its owner acts, which may open another. */
static void finish(Prompt *prompt, bool accepted) {
    if (prompt->refusal) {
        prompt_close(prompt);
        return;
    }
    if (accepted && prompt->ops->takes_path && *text_string(&prompt->text) == '~')
        complete_path(prompt, "");
    prompt->lists_choices = false;
    Prompt ending = *prompt;
    *prompt = (Prompt){0};
    if (accepted &&
        !ending.ops->accept(ending.screen, text_string(&ending.text), &ending.complaint)) {
        *prompt = ending;
        return;
    }
    if (!accepted && ending.ops->cancelled)
        ending.ops->cancelled(ending.screen);
    prompt_close(&ending);
}

void prompt_input(Prompt *prompt, const Input *input) {
    const char *key = input->key;
    size_t at = prompt->at;
    if (input->character)
        replace(prompt, at, at, input->character);
    else if (text_equal(key, "Enter") || text_equal(key, "Esc"))
        finish(prompt, text_equal(key, "Enter"));
    else if (text_equal(key, "Backspace"))
        replace(prompt, neighbour(prompt, -1), at, 0);
    else if (text_equal(key, "Delete"))
        replace(prompt, at, neighbour(prompt, 1), 0);
    else if (text_equal(key, "Ctrl-U"))
        replace(prompt, 0, at, 0);
    else if (text_equal(key, "Ctrl-W"))
        replace(prompt, word_start(prompt), at, 0);
    else if (text_equal(key, "Tab") && prompt->ops->takes_path)
        complete_path(prompt, "*");
    else if (text_equal(key, "Left"))
        prompt->at = neighbour(prompt, -1);
    else if (text_equal(key, "Right"))
        prompt->at = neighbour(prompt, 1);
    else if (text_equal(key, "Home") || text_equal(key, "Ctrl-A"))
        prompt->at = 0;
    else if (text_equal(key, "End") || text_equal(key, "Ctrl-E"))
        prompt->at = prompt->text.length;
}

char **prompt_words(Arena *arena, const char *text, int *count) {
    char *rest = arena_string(arena, text ? text : "");
    char **words = arena_array(arena, char *, strlen(rest) + 1);
    *count = 0;
    while (rest) {
        char *word = strsep(&rest, " ,");
        if (*word)
            words[(*count)++] = word;
    }
    return words;
}

void prompt_keep(char **setting, const char *text) {
    char *copy = text ? mem_string(text) : NULL; /* the text may be the setting itself */
    free(*setting);
    *setting = copy;
}

/* What the prompt says beside the text, if anything. */
static const char *remark_of(const Prompt *prompt, Style *style) {
    *style = STYLE_DIM;
    if (prompt->refusal) {
        *style = STYLE_WARNING;
        return prompt->refusal;
    }
    if (*prompt->complaint.text) {
        *style = prompt->lists_choices ? STYLE_DIM : STYLE_ERROR;
        return prompt->complaint.text;
    }
    return prompt->text.length ? NULL : prompt->ops->example;
}

int prompt_draw(const Prompt *prompt, Rect row, Rect above) {
    Line line = {0};
    const char *text = text_string(&prompt->text);
    line_add(&line, STYLE_ACCENT, prompt->ops->label);
    line_append(&line, STYLE_PLAIN, text, prompt->at);
    int cursor = line.width;
    int skip = MAX(cursor - row.width + 2, 0);
    line_add(&line, STYLE_PLAIN, text + prompt->at);
    Style style;
    const char *remark = remark_of(prompt, &style);
    int gap = remark == prompt->ops->example ? 2 : 3;
    if (remark && above.height && line.width + gap + text_columns(remark) > row.width)
        screen_draw_message(above, style, remark);
    else if (remark)
        line_addf(&line, style, "%*s%s", gap, "", remark);
    terminal_put_from(row, 0, &line, skip, LOOK_NORMAL);
    line_free(&line);
    return row.x + cursor - skip;
}
