#include "cli/command.h"
#include "cli/run.h"

extern const Command command_tree, command_summary, command_info, command_show, command_export,
    command_stats, command_check, command_diff, command_graph, command_trace, command_plan,
    command_map, command_dump, command_ps, command_pause, command_step, command_resume,
    command_watch, command_history, command_save;

const Command *const commands[] = {
    &command_demo,   &command_info,   &command_tree,    &command_summary,
    &command_plan,   &command_graph,  &command_trace,   &command_dump,
    &command_show,   &command_stats,  &command_export,  &command_check,
    &command_diff,   &command_map,    &command_history, &command_run,
    &command_attach, &command_ps,     &command_watch,   &command_pause,
    &command_step,   &command_resume, &command_save,    NULL,
};

const Option source_options[] = {
    {"variant", "NAME", "open this variant of the weights, such as fp16 or Q4_K_M", 0},
    {"step", "N", "open a run's checkpoint of this step; twice for two runs", 0},
    {"adapter", "PATH", "apply this LoRA to the first source", 0},
    {"config", "FILE", "take the model's config from this file", 0},
    {"alone", NULL, "open only the shard that is named", 0},
    {"stored", NULL, "list packed weights as they are stored, not decoded", 0},
    {"max-download", "SIZE", "the most to download (default: 1GiB; the explorer asks above 64MiB)",
     0},
    {0},
};

const Option common_options[] = {
    {"ascii", NULL, "draw with ASCII only", 0},
    {"help", NULL, "print help", 'h'},
    {"version", NULL, "print the version", 'V'},
    {0},
};

static const Example jobs[] = {
    {"what is this model?", "info model"},
    {"does it fit my GPU? No weights are downloaded",
     "plan hf://Qwen/Qwen3-8B --context 32k --capacity 24GiB"},
    {"was the LoRA merged rightly?", "diff base merged --adapter lora"},
    {"which layers did quantization hurt most?", "map model model.gguf"},
    {"where does an export diverge? (runs from save and python -m tenscope.onnx)",
     "diff torch-run onnx-run '*@output'"},
    {"which is the last sound checkpoint, and what broke?", "check output_dir"},
    {"when did the loss spike, and why are steps slow?", "history output_dir"},
    {0},
};

static const Option explorer_options[] = {{"json", NULL, "print the tree as JSON instead", 0}, {0}};

const Command command_explore = {
    .name = "",
    .arguments = "[SOURCE] [SOURCE]",
    .options = explorer_options,
    .examples = jobs,
};

static const Example demo_examples[] = {
    {"try the explorer; ? lists the keys", "demo"},
    {0},
};

const Command command_demo = {
    .name = "demo",
    .arguments = "",
    .topic = TOPIC_MODEL,
    .summary = "open the explorer on a small sample model",
    .options = explorer_options,
    .examples = demo_examples,
};

static const Option attach_options[] = {
    {"inject", NULL,
     "first load the agent into a process that was started without it (Python 3.14 and later)", 0},
    {"json", NULL, "print the tree as JSON instead", 0},
    {0},
};

static const Example attach_examples[] = {
    {"the process that tenscope run started", "attach"},
    {"one that was started without it", "attach --inject 4242"},
    {0},
};

const Command command_attach = {
    .name = "attach",
    .arguments = "[PID|ADDRESS]",
    .topic = TOPIC_RUNS,
    .summary = "open the explorer on a running process",
    .options = attach_options,
    .examples = attach_examples,
};

const Command *command_named(const char *word) {
    for (int i = 0; commands[i]; i++)
        if (text_equal(word, commands[i]->name))
            return commands[i];
    return &command_explore;
}

int command_count_sources(const Command *command) {
    int count = 0;
    for (const char *at = command->arguments; (at = strstr(at, "SOURCE")); at++)
        count++;
    return count;
}

const char *command_arguments_from(const Command *command, int argument) {
    const char *word = command->arguments;
    for (; argument > 0 && strchr(word, ' '); argument--)
        word = strchr(word, ' ') + 1;
    return word;
}

static const Option *find_option(const Option *option, const char *name) {
    for (; option && option->name; option++)
        if (text_equal(option->name, name))
            return option;
    return NULL;
}

const Option *command_find_option(const Command *command, const char *name) {
    const Option *option = find_option(command->options, name);
    if (!option && command_count_sources(command))
        option = find_option(source_options, name);
    return option ? option : find_option(common_options, name);
}
