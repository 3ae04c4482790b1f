#include "cli/help.h"

#include "cli/run.h"
#include "lines/page.h"

#include <ctype.h>

static const char about[] =
    "Explore a machine-learning model in the terminal: a checkpoint of any size, or a\n"
    "running process.";

static const char *const terms[][2] = {
    {"SOURCE",
     "a file, a folder, ORG/NAME in the Hugging Face cache, hf://ORG/NAME, an https:// or s3:// URL, ollama:NAME, live:PID for a running process, or - for standard input"},
    {"TENSOR", "a path with an optional NumPy slice, as in 'layers.0.weight[2, :8]'"},
    {"GLOB", "a path, a module, or a pattern such as '*.q_proj.*' or layers.0-3"},
    {"KEY-GLOB", "a key of the metadata, or a pattern for some"},
    {"PART", "one of several models in a source, such as unet"},
    {"PID", "a process that tenscope ps lists; it may be left out if there is only one"},
};

static const char *const topics[TOPIC_COUNT] = {
    [TOPIC_MODEL] = "Get to know a model",
    [TOPIC_VALUES] = "Look at its values",
    [TOPIC_CHECKING] = "Check and compare",
    [TOPIC_RUNS] = "Follow a run",
};

static const char statuses[] = "0 fine, 1 a finding (check, diff, plan), 2 an error";

static void add_option_name(Text *text, const Option *option) {
    if (option->letter)
        text_addf(text, "-%c, ", option->letter);
    text_addf(text, "--%s", option->name);
    if (option->value)
        text_addf(text, " %s", option->value);
}

/* The first line is indented already. */
static void print_wrapped(const char *text, int indent) {
    enum { WIDTH = 80 };
    Page *page = page_new(NULL);
    page_add_wrapped(page, STYLE_PLAIN, text, WIDTH - indent);
    for (int i = 0; i < page->entries.count; i++) {
        Line *line = &page->entries.items[i].line;
        line_trim(line);
        printf("%*s%s\n", i ? indent : 0, "", text_string(&line->text));
    }
    outline_free(&page->outline);
}

static void print_entry(const char *name, const char *help) {
    enum { MARGIN = 2, COLUMN = 20 };
    if (strlen(name) < COLUMN)
        printf("%*s%-*s", MARGIN, "", COLUMN, name);
    else
        printf("%*s%s\n%*s", MARGIN, "", name, MARGIN + COLUMN, "");
    print_wrapped(help, MARGIN + COLUMN);
}

static void print_term(const char *name, const char *meaning) {
    print_wrapped(meaning, printf("  %-10s", name));
}

static void print_options(const Option *option, void (*print)(const char *, const char *)) {
    Text name = {0};
    for (; option && option->name; option++) {
        text_clear(&name);
        add_option_name(&name, option);
        print(name.data, option->help);
    }
    text_free(&name);
}

static void print_usage(const Command *command) {
    if (command == &command_run)
        printf("Usage: tenscope %s [OPTION...] -- %s\n", command->name, command->arguments);
    else
        printf("Usage: tenscope %s%s%s [OPTION...]\n", command->name,
               *command->arguments ? " " : "", command->arguments);
}

static void print_commands(void) {
    for (Topic topic = 0; topic < TOPIC_COUNT; topic++) {
        printf("\n%s:\n", topics[topic]);
        for (int i = 0; commands[i]; i++)
            if (commands[i]->topic == topic)
                print_term(commands[i]->name, commands[i]->summary);
    }
}

/* The overview has the terms that most commands share, and a command has its own. */
static void print_terms(const Command *command) {
    const char *used = command == &command_explore ? "SOURCE TENSOR GLOB" : command->arguments;
    const char *heading = "\nArguments:\n";
    for (int i = 0; i < COUNT_OF(terms); i++) {
        const char *found = strstr(used, terms[i][0]);
        if (!found || (found > used && found[-1] == '-'))
            continue;
        fputs(heading, stdout);
        heading = "";
        print_term(terms[i][0], terms[i][1]);
    }
}

static void print_examples(const Example *example) {
    printf("\nExamples:\n");
    for (; example->line; example++)
        printf("  # %s\n  tenscope %s\n", example->purpose, example->line);
}

void help_print(const Command *command) {
    if (command == &command_explore) {
        printf("%s\n\nUsage:\n"
               "  tenscope                  choose among the models on this machine\n"
               "  tenscope SOURCE           open the explorer, where ? lists the keys\n"
               "  tenscope SOURCE SOURCE    open it on their difference\n"
               "  tenscope COMMAND ...      COMMAND --help has its options, and examples\n",
               about);
        print_commands();
    } else {
        print_usage(command);
        printf("\n%c%s.\n", toupper((unsigned char)*command->summary), command->summary + 1);
    }
    print_terms(command);
    printf("\nOptions:\n");
    print_options(command->options, print_entry);
    print_options(common_options, print_entry);
    if (command_count_sources(command)) {
        printf("\nOptions for opening a source:\n");
        print_options(source_options, print_entry);
    }
    if (command == &command_explore)
        printf("\nExit status: %s.\n", statuses);
    print_examples(command->examples);
}

static void print_roff(const char *text) {
    fputs("\\&", stdout);
    for (; *text; text++) {
        if (*text == '-')
            fputs("\\-", stdout);
        else if (*text == '\'')
            fputs("\\(aq", stdout);
        else
            putchar(*text);
    }
    putchar('\n');
}

static void print_roff_entry(const char *name, const char *help) {
    fputs(".TP\n.B\n", stdout);
    print_roff(name);
    print_roff(help);
}

static void print_roff_examples(const Example *example) {
    Text line = {0};
    for (; example->line; example++) {
        text_clear(&line);
        text_addf(&line, "tenscope %s", example->line);
        print_roff_entry(line.data, example->purpose);
    }
    text_free(&line);
}

void help_print_man_page(void) {
    printf(
        ".TH TENSCOPE 1 \"\" \"tenscope " VERSION "\"\n.SH NAME\n"
        "tenscope \\- explore machine-learning models in the terminal\n.SH SYNOPSIS\n"
        ".B tenscope\n.RI [ SOURCE ]\n.RI [ SOURCE ]\n.br\n.B tenscope\n.I COMMAND ...\n"
        ".SH DESCRIPTION\n%s\n.PP\nWith a source alone it opens the explorer, where ? lists the keys.\n"
        "Without one, on a terminal, it lists the models on this machine.\n"
        "It reads safetensors, PyTorch, GGUF, ONNX, TFLite, Keras, HDF5, Flax and NumPy files,\n"
        "Orbax checkpoints and Hugging Face folders, and runs nothing that is in them.\n",
        about);
    for (int i = 0; i < COUNT_OF(terms); i++)
        print_roff_entry(terms[i][0], terms[i][1]);
    printf(".SH COMMANDS\n");
    for (int i = 0; commands[i]; i++) {
        printf(".SS %s %s\n", commands[i]->name, commands[i]->arguments);
        print_roff(commands[i]->summary);
        print_options(commands[i]->options, print_roff_entry);
        print_roff_examples(commands[i]->examples);
    }
    printf(".SH OPTIONS\n");
    print_options(command_explore.options, print_roff_entry);
    print_options(source_options, print_roff_entry);
    print_options(common_options, print_roff_entry);
    printf(".SH EXAMPLES\n");
    print_roff_examples(command_explore.examples);
    printf(".SH ENVIRONMENT\n");
    print_roff_entry("NO_COLOR", "if set, no colour is used");
    print_roff_entry("HF_HUB_CACHE, HUGGINGFACE_HUB_CACHE, HF_HOME",
                     "where a SOURCE of the form ORG/NAME is looked for");
    print_roff_entry("HF_TOKEN", "the token for private and gated models on the Hub");
    print_roff_entry("OLLAMA_MODELS", "where a SOURCE of the form ollama:NAME is looked for");
    print_roff_entry("TMPDIR", "where compressed arrays are inflated");
    printf(".SH EXIT STATUS\n%s.\n", statuses);
}
