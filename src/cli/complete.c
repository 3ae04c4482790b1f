#include "base/unicode.h"
#include "cli/help.h"
#include "io/local.h"
#include "source/ollama/store.h"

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
    if (text_starts(word, "--"))
        return command_find_option(command, word + 2);
    for (const Option *option = command->options; option && option->name; option++)
        if (strlen(word) == 2 && word[1] == option->letter)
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
    while (*choices) {
        size_t length = strcspn(choices, "|");
        offer(typed, "", choices, length);
        choices += length;
        if (*choices == '|')
            choices++;
    }
}

static void offer_tensors(const char *source, const char *typed) {
    Error ignored;
    Model *model = source_open(source, &(SourceOptions){0}, NULL, &ignored);
    if (!model)
        return;
    Text scratch = {0};
    for (int i = 0; i < model_tensor_count(model); i++) {
        const Tensor *tensor = model_tensor(model, model->order[i]);
        const char *name = tensor_peek_name(tensor, &scratch);
        if (!text_starts(name, typed))
            name = tensor_peek_path(tensor, &scratch);
        offer(typed, "", name, strlen(name));
    }
    text_free(&scratch);
    model_release(model);
}

static void offer_ollama(const char *typed) {
    Arena arena = {0};
    OllamaModels models;
    ollama_list(local_store_new(&arena), &models, &(Error){0});
    for (int i = 0; i < models.count; i++)
        offer(typed, OLLAMA, models.items[i].name, strlen(models.items[i].name));
    arena_free(&arena);
}

static bool takes_tensors(const Command *command, int argument) {
    const char *word = command_arguments_from(command, argument);
    bool is_past_last = argument && word == command_arguments_from(command, argument - 1);
    return text_starts(word, "[GLOB") || (text_starts(word, "TENSOR") && !is_past_last);
}

static bool takes_source(const Command *command, int argument) {
    const char *word = command_arguments_from(command, argument);
    return text_starts(word, "SOURCE") || text_starts(word, "[SOURCE");
}

/* Pressing Tab never reaches another machine: by a URL, or by live:HOST:PORT. */
static bool is_local(const char *source) {
    bool is_dialled = text_starts(source, "live:") && strchr(source + strlen("live:"), ':');
    return !source_is_remote(source) && (!is_dialled || local_has(source));
}

static void offer_commands(const char *typed) {
    for (int i = 0; commands[i]; i++)
        offer(typed, "", commands[i]->name, strlen(commands[i]->name));
}

void complete_print(int count, char **words) {
    const char *typed = count ? words[count - 1] : "";
    const Command *command = &command_explore;
    if (count <= 1)
        offer_commands(typed);
    else
        command = command_named(words[0]);
    const char *source = NULL;
    const Option *awaiting = NULL; /* the option whose value comes next */
    int argument = 0;
    int first = command == &command_explore ? 0 : 1;
    for (int i = first; i < count - 1; i++) {
        if (awaiting) {
            awaiting = NULL;
        } else if (words[i][0] == '-') {
            const Option *option = find_option(command, words[i]);
            if (option && option->value)
                awaiting = option;
        } else {
            if (argument == 0)
                source = words[i];
            argument++;
        }
    }
    if (awaiting) {
        offer_choices(awaiting->value, typed);
    } else if (*typed == '-') {
        offer_options(command->options, typed);
        if (command_count_sources(command))
            offer_options(source_options, typed);
        offer_options(common_options, typed);
    } else if (text_starts(typed, OLLAMA) && takes_source(command, argument)) {
        offer_ollama(typed);
    } else if (source && is_local(source) && takes_tensors(command, argument)) {
        offer_tensors(source, typed);
    }
}
