/* The table of keys as the help screen, and as the manual's page. */
#include "ui/keys.h"
#include "ui/ui.h"

enum { KEY_COLUMNS = 15 };

static const char *const scope_titles[SCOPE_COUNT] = {
    [SCOPE_ALL] = "Everywhere",
    [SCOPE_PROCESS] = "On a live process",
    [SCOPE_GGML] = "On a running llama.cpp",
    [SCOPE_JAX] = "On a JAX process",
    [SCOPE_SAVED] = "On a saved run",
    [SCOPE_OPTIMIZER] = "On a checkpoint with an optimizer's state",
    [SCOPE_REMOTE] = "On a remote source",
    [SCOPE_LIST] = "Lists",
    [SCOPE_OUTLINE] = "Lists that collapse",
    [SCOPE_SORTED] = "Tables",
    [SCOPE_TREE] = "Tree",
    [SCOPE_SUMMARY] = "Summary",
    [SCOPE_OPS] = "Graph, trace and plan",
    [SCOPE_GRAPH] = "Graph",
    [SCOPE_BOXES] = "Boxes",
    [SCOPE_PLAN] = "Plan",
    [SCOPE_HEALTH] = "Health",
    [SCOPE_DIFF] = "Diff",
    [SCOPE_RUN] = "Run",
    [SCOPE_LIVE] = "Live",
    [SCOPE_CHART] = "A run's chart, above its modules",
    [SCOPE_MAP] = "Map",
    [SCOPE_TENSOR] = "A tensor",
    [SCOPE_PRINTED] = "Text and grid",
    [SCOPE_TEXT] = "Text",
    [SCOPE_PLANE] = "Grid and heatmap",
    [SCOPE_HEATMAP] = "Heatmap and histogram",
    [SCOPE_HISTOGRAM] = "Histogram",
    [SCOPE_PROFILE] = "Profile",
    [SCOPE_START] = "The start screen, where characters are text",
};

/* Each has the actions from its first up to the next one's. */
static const struct {
    Action first;
    const char *title;
} purposes[] = {
    {ACTION_SORT, "Change what is shown"},
    {ACTION_SEARCH, "Find"},
    {ACTION_OPEN, "Look closer"},
    {ACTION_PAUSE, "Control the process"},
    {ACTION_COMPARE, "Compare"},
    {ACTION_COPY_NAME, "Copy and save"},
    {ACTION_TOGGLE, "Expand and collapse"},
    {ACTION_UP, "Move"},
    {ACTION_TAB, "Go elsewhere"},
    {ACTION_COUNT, NULL},
};

/* Adds the title before the first row under it, and then forgets it. */
static void add_row(Page *page, const char **title, const char *keys, const char *help) {
    if (*title && page->entries.count)
        page_add(page);
    if (*title)
        line_add(page_add(page), STYLE_BOLD, *title);
    *title = NULL;
    Line *line = page_add(page);
    if (strlen(keys) < KEY_COLUMNS)
        line_addf(line, STYLE_ACCENT, "  %s", keys);
    else /* the digits */
        line_addf(line, STYLE_ACCENT, "  %c to %c", keys[0], keys[strlen(keys) - 1]);
    line_pad(line, 1 + KEY_COLUMNS);
    line_add(line, STYLE_PLAIN, help);
}

/* Those of its keys that no later binding with a meaning of its own has taken. */
static void add_own_keys(Text *own, const KeyBinding *binding, unsigned scopes) {
    for (const char *at = binding->keys; *at; at += strspn(at, " ")) {
        char key[16];
        snprintf(key, sizeof key, "%.*s", (int)strcspn(at, " "), at);
        at += strlen(key);
        const KeyBinding *winner = keys_binding_of(scopes, key);
        if (winner == binding || (!winner->help && winner->action == binding->action))
            text_addf(own, "%s%s", own->length ? " " : "", key);
    }
}

static void add_purpose(Page *page, int purpose, unsigned scopes) {
    const char *title = purposes[purpose].title;
    const KeyBinding *binding;
    for (Action action = purposes[purpose].first; action < purposes[purpose + 1].first; action++)
        for (int i = 0; (binding = keys_binding(i)); i++) {
            if (binding->action != action || !binding->help || !keys_are_offered(binding, scopes))
                continue;
            Text own = {0};
            add_own_keys(&own, binding, scopes);
            if (own.length)
                add_row(page, &title, own.data, binding->help);
            text_free(&own);
        }
}

static void add_other_scope(Page *page, KeyScope scope) {
    char heading[96];
    const char *title = heading;
    const KeyBinding *binding;
    for (int i = 0; (binding = keys_binding(i)); i++)
        if (binding->scope == scope && binding->help) {
            snprintf(heading, sizeof heading, "Elsewhere: %s", scope_titles[scope]);
            add_row(page, &title, binding->keys, binding->help);
        }
}

Page *keys_help(unsigned scopes) {
    Page *page = page_new(NULL);
    for (int purpose = 0; purposes[purpose].title; purpose++)
        add_purpose(page, purpose, scopes);
    for (KeyScope scope = SCOPE_ALL + 1; scope < SCOPE_COUNT; scope++)
        if (!(scopes & 1U << scope))
            add_other_scope(page, scope);
    outline_refresh(&page->outline);
    return page;
}

static void print_row(const KeyBinding *binding) {
    printf("| `");
    for (const char *at = binding->keys; *at; at++)
        if (*at == ' ')
            printf("` `");
        else
            putchar(*at);
    printf("` | %s |\n", binding->help);
}

void ui_print_keys(void) {
    printf("# Keys\n\n`?` in the explorer shows the keys of the screen in front, grouped by what "
           "they are for.\n`tenscope --keys` prints this page. Where two sections have a key, the "
           "later one holds.\n");
    for (KeyScope scope = 0; scope < SCOPE_COUNT; scope++) {
        const KeyBinding *binding;
        int rows = 0;
        for (int i = 0; (binding = keys_binding(i)); i++) {
            if (binding->scope != scope || !binding->help)
                continue;
            if (rows++ == 0)
                printf("\n## %s\n\n| Keys | Action |\n|---|---|\n", scope_titles[scope]);
            print_row(binding);
        }
    }
}
