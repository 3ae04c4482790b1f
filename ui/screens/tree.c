#include "report/tree/tree.h"
#include "model/profile.h"
#include "ui/facts.h"
#include "ui/list/list.h"
#include "ui/screens/strip.h"

typedef struct {
    List list;
    TreeOptions options;
    Strip strip;
} TreeScreen;

static TreeSort sort_count(const App *app) {
    return model_is_profiled(app->subject.model) ? TREE_SORT_COUNT : TREE_BY_TIME;
}

static void rebuild(TreeScreen *tree) {
    App *app = tree->list.screen.app;
    if (tree->options.sort >= sort_count(app))
        tree->options.sort = TREE_BY_ORDER;
    Outline *outline = tree_new(&app->subject, &tree->options);
    strip_set_model(&tree->strip, app->subject.model);
    tree_open_to_fit(outline, list_room(app) - strip_rows(&tree->strip, list_room(app)));
    list_set_outline(&tree->list, outline);
}

static bool act(Screen *screen, Action action) {
    TreeScreen *tree = (TreeScreen *)screen;
    TreeOptions *options = &tree->options;
    if (action == ACTION_SORT) {
        options->sort = (options->sort + 1) % sort_count(screen->app);
        app_say(screen->app, STYLE_PLAIN, "sorted by %s", tree_sort_names[options->sort]);
    } else if (action == ACTION_MODALITIES) {
        options->modalities = !options->modalities;
        list_set_notice(&tree->list, STYLE_PLAIN, NULL);
        tree->list.cursor = 0;
    } else if (action == ACTION_FOLD) {
        options->unfolded = !options->unfolded;
    } else if (action == ACTION_TABLE) {
        app_seek(screen->app, TAB_SUMMARY, list_target(screen));
        return true;
    } else {
        return list_act(screen, action);
    }
    rebuild(tree);
    return true;
}

/* A list of layers has no row of its own: its first layer stands for it. */
static bool seek(Screen *screen, Target target) {
    if (list_seek(screen, target))
        return true;
    if (target.kind != TARGET_MODULE)
        return false;
    if (target.run)
        return seek(screen, TARGET(MODULE, target.index));
    const Module *module = model_module(screen->app->subject.model, target.index);
    return module->child_count && seek(screen, TARGET(MODULE, module->children[0]));
}

static void changed(Screen *screen, Change change) {
    if (change == CHANGE_MODEL)
        rebuild((TreeScreen *)screen);
}

static void command(Screen *screen, Text *text) {
    const TreeOptions *options = &((TreeScreen *)screen)->options;
    app_add_command(screen->app, "tree", text);
    const Model *model = screen->app->subject.model;
    text_add(text, model_is_live(model) && model_is_profiled(model) ? " --profile" : "");
    text_add(text, options->modalities ? " --modalities" : "");
    text_add(text, options->unfolded ? " --no-fold" : "");
    if (options->sort != TREE_BY_ORDER)
        text_addf(text, " --sort %s", tree_sort_names[options->sort]);
}

static void draw(Screen *screen, Rect area) {
    strip_draw(&((TreeScreen *)screen)->strip, &area);
    list_draw(screen, area);
}

static void close_tree(Screen *screen) {
    strip_set_model(&((TreeScreen *)screen)->strip, NULL);
    list_close(screen);
}

Screen *tree_screen_open(App *app) {
    static const ScreenOps ops = {LIST_OPS,           .draw = draw,        .act = act,
                                  .changed = changed, .close = close_tree, .seek = seek,
                                  .command = command};
    TreeScreen *tree = screen_new(app, sizeof *tree, &ops, IN(LIST) | IN(OUTLINE) | IN(TREE));
    tree->options = (TreeOptions){.tensors = true, .complete = true};
    rebuild(tree);
    return &tree->list.screen;
}
