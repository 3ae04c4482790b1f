#include "ui/screens/strip.h"

#include "report/info/architecture.h"

enum { ROWS_FOR_ONE_LINE = 10, ROWS_FOR_BOTH = 14, ROWS_FOR_GAP = 28 };

void strip_set_model(Strip *strip, const Model *model) {
    if (model == strip->model)
        return;
    blueprint_free(strip->blueprint);
    model_release(strip->model);
    *strip = (Strip){0};
    if (!model)
        return;
    strip->model = model_retain(model);
    strip->blueprint = blueprint_new(model, blueprint_main_part(model));
    if (!strip->blueprint->main && !strip->blueprint->convnet) {
        blueprint_free(strip->blueprint);
        strip->blueprint = NULL;
    }
}

int strip_rows(const Strip *strip, int rows) {
    if (!strip->blueprint || rows < ROWS_FOR_ONE_LINE)
        return 0;
    if (rows < ROWS_FOR_BOTH)
        return 1;
    return rows < ROWS_FOR_GAP ? ARCHITECTURE_LINES : ARCHITECTURE_LINES + 1;
}

void strip_draw(const Strip *strip, Rect *area) {
    Rect own = rect_take_top(area, strip_rows(strip, area->height - 1));
    if (!own.height)
        return;
    rect_take_left(&own, 1);
    Line lines[ARCHITECTURE_LINES] = {0};
    architecture_describe(strip->blueprint, lines, MAX(own.width, 1));
    for (int i = 0; i < ARCHITECTURE_LINES; i++) {
        if (i < own.height)
            terminal_put(own, i, &lines[i], LOOK_NORMAL);
        line_free(&lines[i]);
    }
}
