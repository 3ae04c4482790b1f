#include "base/unicode.h"
#include "cli/help.h"

/* Shells would run, or be confused by, a name with control characters. */
static void offer(const char *typed, const char *prefix, const char *word, size_t length) {
    Text text = {0};
    text_add(&text, prefix);
    unicode_append_safe(&text, word, length);
    bool unchanged = text.length == strlen(prefix) + length;
    if (unchanged && text_starts(text_string(&text), typed))
        puts(text_string(&text));
    text_free(&text);
}

static const Option *find_option(const Command *command, const char *word) {
    const Option *lists[] = {command->options, common_options};
    for (int i = 0; i < COUNT_OF(lists) && word[0] == '-'; i++)
        for (const Option *option = lists[i]; option && option->name; option++)
            if (word[1] == '-' ? text_equal(word + 2, option->name)
                               : word[1] && word[1] == option->letter && !word[2])
                return option;
    return NULL;
}

static void offer_options(const Option *option, const char *typed) {
    for (; option && option->name; option++)
        offer(typed, "--", option->name, strlen(option->name));
}

static void offer_choices(const char *choices, const char *typed) {
    if (!strchr(choices, '|'))
        return;
    for (size_t length; *choices; choices += length + (choices[length] == '|'))
        offer(typed, "", choices, length = strcspn(choices, "|"));
}

static void offer_tensors(const char *source, const char *typed) {
    Error ignored;
    Model *model = source_open(source, &(SourceOptions){0}, NULL, &ignored);
    for (int i = 0; model && i < model_tensor_count(model); i++) {
        const char *path = tensor_path(model_tensor(model, model->order[i]));
        offer(typed, "", path, strlen(path));
    }
    model_release(model);
}

static bool takes_tensors(const Command *command, int argument) {
    const char *word = command->arguments;
    for (; argument > 0 && strchr(word, ' '); argument--)
        word = strchr(word, ' ') + 1;
    return text_starts(word, "[GLOB") || (text_starts(word, "TENSOR") && !argument);
}

void complete_print(int count, char **words) {
    const char *typed = count ? words[count - 1] : "", *source = NULL;
    const Command *command = &command_explore;
    for (int i = 0; commands[i]; i++)
        if (count <= 1)
            offer(typed, "", commands[i]->name, strlen(commands[i]->name));
        else if (text_equal(words[0], commands[i]->name))
            command = commands[i];
    const Option *awaiting = NULL; /* the option whose value comes next */
    int argument = 0;
    for (int i = command != &command_explore; i < count - 1; i++) {
        const Option *option = awaiting ? NULL : find_option(command, words[i]);
        if (!awaiting && words[i][0] != '-' && !argument++)
            source = words[i];
        awaiting = option && option->value ? option : NULL;
    }
    if (awaiting) {
        offer_choices(awaiting->value, typed);
    } else if (*typed == '-') {
        offer_options(command->options, typed);
        offer_options(common_options, typed);
    } else if (source && takes_tensors(command, argument)) {
        offer_tensors(source, typed);
    }
}
