#include "ui/prompt.h"

#include "base/unicode.h"
#include "ui/app.h"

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

/* The start of the character before or after the cursor. */
static size_t neighbour(const Prompt *prompt, int direction) {
    size_t at = prompt->at;
    while (direction < 0 ? at > 0 : at < prompt->text.length) {
        at += direction;
        if ((prompt->text.data[at] & 0xc0) != 0x80)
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
    if (prompt->ops->edited &&
        !prompt->ops->edited(prompt->screen, text_string(&edited), &prompt->complaint))
        return;
    *prompt->complaint.text = '\0';
}

/* The prompt is out of the way while its owner acts, which may open another. */
static void finish(Prompt *prompt, bool accepted) {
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
    else if (text_equal(key, "Ctrl-U") || text_equal(key, "Ctrl-W"))
        replace(prompt, 0, at, 0);
    else if (text_equal(key, "Left") || text_equal(key, "Right"))
        prompt->at = neighbour(prompt, *key == 'L' ? -1 : 1);
    else if (text_equal(key, "Home") || text_equal(key, "Ctrl-A"))
        prompt->at = 0;
    else if (text_equal(key, "End") || text_equal(key, "Ctrl-E"))
        prompt->at = prompt->text.length;
}

int prompt_draw(const Prompt *prompt, Rect row) {
    Line line = {0};
    const char *text = text_string(&prompt->text);
    line_add(&line, STYLE_ACCENT, prompt->ops->label);
    line_append(&line, STYLE_PLAIN, text, prompt->at);
    int cursor = line.width, skip = MAX(cursor - row.width + 2, 0);
    line_add(&line, STYLE_PLAIN, text + prompt->at);
    if (*prompt->complaint.text)
        line_addf(&line, STYLE_ERROR, "   %s", prompt->complaint.text);
    else if (!*text && prompt->ops->example)
        line_addf(&line, STYLE_DIM, "  %s", prompt->ops->example);
    terminal_put_from(row, 0, &line, skip, LOOK_NORMAL);
    line_free(&line);
    return row.x + cursor - skip;
}
