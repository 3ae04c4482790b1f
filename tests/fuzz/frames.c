/* What a live process sends. The input is frames; one that starts with a brace is a line of JSON,
 * which is given its lengths here. */
#include "live/frame.h"
#include "model/document.h"
#include "report/live.h"
#include "tests/fuzz/targets.h"

enum { WIDTH = 100, HEIGHT = 30, RANKS = 2 };

typedef struct {
    LiveState state;
    Model *model;
} Viewer;

static Text frame_lines(Input input) {
    Text bytes = {0};
    while (input.size && *input.data == '{') {
        Input line = input_take(&input, "\n", 1);
        text_append(&bytes, (const char *)&(uint64_t){line.size}, sizeof(uint64_t));
        text_append(&bytes, line.data, line.size);
    }
    text_append(&bytes, input.data, input.size);
    return bytes;
}

static void receive(Viewer *viewer, const cJSON *json, bool own) {
    Error error;
    if (json_get(json, "process"))
        live_process_read(&viewer->state.process, json_get(json, "process"));
    if (json_get(json, "status"))
        live_status_read(&viewer->state.process.status, json_get(json, "status"));
    history_add_step(&viewer->state.history, json);
    history_add_sample(&viewer->state.history, json, own, RANKS);
    if (!json_get(json, "document") || viewer->model)
        return;
    viewer->model = model_new("live:1");
    if (document_read(viewer->model, json_get(json, "document"), &error)) {
        model_finish(viewer->model);
    } else {
        model_release(viewer->model);
        viewer->model = NULL;
    }
}

static void show(Viewer *viewer) {
    Line line = {0};
    live_add_badge(&line, &viewer->state.process.status, WIDTH);
    live_status_describe(&line.text, &viewer->state.process.status);
    line_free(&line);
    use_outline(&live_overview_new(&viewer->state, WIDTH, HEIGHT)->outline);
    if (!viewer->model)
        return;
    Subject subject = {.model = viewer->model};
    Outline *modules = live_modules_new(&subject, NULL);
    live_modules_update(modules, &viewer->state.history);
    use_outline(modules);
}

void fuzz_frames(const char *folder, Input input) {
    (void)folder;
    Text bytes = frame_lines(input);
    Viewer viewer = {0};
    Arena arena = {0};
    Frame frame;
    Error error;
    size_t at = 0;
    for (int i = 0;
         frame_parse(text_string(&bytes) + at, bytes.length - at, &arena, &frame, &error) &&
         frame.size;
         i++) {
        receive(&viewer, frame.json, i % 3);
        at += frame.size;
    }
    arena_free(&arena);
    show(&viewer);
    model_release(viewer.model);
    history_free(&viewer.state.history);
    text_free(&bytes);
}
