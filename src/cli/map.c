#include "cli/follow.h"
#include "cli/meter.h"
#include "cli/output.h"
#include "model/select.h"
#include "report/doubts.h"
#include "report/map/figures.h"
#include "report/map/sheet.h"
#include "report/stamp.h"

enum { PIPED_COLUMNS = 300, WORST_COLUMNS = 72 };
enum { PATIENCE_SECONDS = 30 }; /* with a process that takes no step */

typedef struct {
    Follower follower;
    MapReadings *readings;
    int idle; /* its status comes once a second while it is */
} Sampler;

static void take_sample(Follower *follower, LiveEvent event) {
    Sampler *sampler = (Sampler *)follower;
    if (event == LIVE_CONNECTED)
        live_watch_sample(follower->watch, true);
    if (event == LIVE_STEPPED)
        sampler->idle = 0;
    if (event == LIVE_SAMPLED) {
        map_read_sample(sampler->readings, &follower->state->history);
        follower_finish(follower, STATUS_FINE);
    } else if (live_watch_is_paused(follower->watch) || sampler->idle++ > PATIENCE_SECONDS) {
        follower_fail(follower, "an update is measured over a step, and the process takes none");
    }
}

static bool read_cells(const Request *request, MapReadings *readings, Error *error) {
    if (readings->pass == MAP_PASS_SAMPLE) {
        Sampler sampler = {.follower.react = take_sample, .readings = readings};
        return follower_run(&sampler.follower, request, error) == STATUS_FINE;
    }
    Work work = {.doing = readings->pass == MAP_PASS_DIFF ? "comparing" : "reading",
                 .download = map_readings_download(readings),
                 .cheaper = "take --metric bits or params"};
    Meter meter;
    if (!meter_start(&meter, work, error))
        return false;
    bool ok = map_read(readings, &meter.progress, error);
    meter_stop(&meter);
    return ok;
}

/* Tiles lie in the gaps of the labels: after a layer's number, or before a name. */
static void add_band(const Sheet *sheet, int band, Tiles *tiles, Line *line) {
    const MapScores *scores = sheet->scores;
    Line labels = {0};
    sheet_add_labels(sheet, &sheet->bands.items[band], &labels);
    sheet_tiles(sheet, band, NONE, tiles);
    bool is_name = tiles->count && labels.width > tiles->items[0].x;
    if (!is_name)
        line_add_line(line, &labels);
    for (const Tile *tile = tiles->items; tile < vec_end(tiles); tile++) {
        const MapScore *score = &scores->cells[tile->cell];
        Digits figure = map_figure(scores, tile->cell, tile->width - 1);
        line_add_right(line, map_style(score), tile->has_figure ? figure.text : map_glyph(score),
                       tile->x + tile->width);
    }
    if (is_name)
        line_add(line, STYLE_PLAIN, text_string(&labels.text) + line->width);
    line_free(&labels);
}

static void print_worst(const MapScores *scores, int width) {
    if (!scores->worst_count)
        return;
    Line line = {0};
    output_line(&line);
    line_add(&line, STYLE_BOLD, map_worst_title(scores->metric));
    output_line(&line);
    for (int i = 0; i < scores->worst_count; i++) {
        line_space(&line, 1);
        map_add_worst(&line, scores, scores->worst[i], MIN(width - 1, WORST_COLUMNS));
        output_line(&line);
    }
    line_free(&line);
}

static void print_map(const MapScores *scores, bool by_experts) {
    int width = output_columns(PIPED_COLUMNS);
    Sheet *sheet = sheet_new(
        scores, (SheetOptions){.by_experts = by_experts, .width = width, .height = INT32_MAX});
    Line line = {0};
    Tiles tiles = {0};
    line_add(&line, STYLE_BOLD, map_metric_title(scores->metric));
    sheet_describe_sharing(&line, sheet);
    map_describe_gaps(&line, scores);
    map_describe_losses(&line, scores);
    const ModelMap *map = scores->readings->map;
    bool is_compared = scores->readings->pass == MAP_PASS_DIFF;
    describe_doubts_of_verdict(&line, is_compared ? &map->diff->doubts : &map->model->doubts);
    if (scores->readings->step != NONE)
        line_add_fact(&line, STYLE_DIM, "step %s", number_grouped(scores->readings->step).text);
    stamp_describe(&line, map->model);
    bool ok = output_line(&line);
    for (int band = 0; ok && band < sheet->bands.count; band++) {
        add_band(sheet, band, &tiles, &line);
        ok = output_line(&line);
    }
    if (!map->cells.count) {
        line_add(&line, STYLE_PLAIN, "The model has no tensors.");
        output_line(&line);
    }
    print_worst(scores, width);
    vec_free(&tiles);
    line_free(&line);
    sheet_free(sheet);
}

/* A damaged source has its own message, which says more. */
static bool check_all_read(const MapReadings *readings, Error *error) {
    const ModelMap *map = readings->map;
    for (int cell = 0; !map->model->problems.count && cell < map->cells.count; cell++) {
        if (!readings->cells[cell].failed)
            continue;
        error_set(error, "%s", readings->cells[cell].note);
        if (readings->pass == MAP_PASS_DIFF)
            return false;
        return select_blame(map->model, model_map_tensor(map, cell), error);
    }
    return true;
}

static bool check_request(const Request *request, const ModelMap *map, Metric metric,
                          Error *error) {
    const char *name = metric_names[metric];
    bool takes_two = metric_pass(metric) == MAP_PASS_DIFF;
    if (!metric_applies(metric, map))
        return fail(error, "--metric %s needs %s", name,
                    takes_two ? "a second SOURCE" : "a live process, as in live:PID");
    if (map->diff && !takes_two && metric != METRIC_BITS)
        return fail(error, "--metric %s is of one SOURCE; two have error, cosine and bits", name);
    if (request_has(request, "experts") && !map->has_experts)
        return fail(error, "%s: no layer has experts; leave out --experts", map->model->source);
    return true;
}

static bool report(const Request *request, const ModelMap *map, Metric metric, Error *error) {
    MapReadings *readings = map_readings_new(map, metric_pass(metric));
    bool ok = read_cells(request, readings, error);
    if (ok) {
        MapScores *scores = map_scores_new(readings, metric, false);
        if (request_has(request, "json"))
            map_to_json(&(JsonWriter){.file = stdout}, scores);
        else
            print_map(scores, request_has(request, "experts"));
        map_scores_free(scores);
        ok = check_all_read(readings, error);
    }
    map_readings_free(readings);
    return ok;
}

static Status run(const Request *request, Error *error) {
    bool has_two = request->argument_count > 1;
    int metric = has_two ? METRIC_ERROR : METRIC_RMS;
    if (!request_choice(request, "metric", metric_names, &metric, error))
        return STATUS_ERROR;
    Model *first = request_open(request, 0, error);
    Model *second = first && has_two ? request_open(request, 1, error) : NULL;
    if (!first || (has_two && !second))
        return request_close(first, STATUS_ERROR, error);
    DiffOptions pairing = {0};
    pairing.renames = request_all(request, "rename", &pairing.rename_count);
    ModelMap *map = model_map_new(first);
    bool ok = (!second || (request_check_steps_taken(request, first, second, error) &&
                           model_map_pair(map, second, &pairing, error))) &&
              check_request(request, map, metric, error) && report(request, map, metric, error);
    model_map_free(map);
    return request_conclude(second, request_conclude(first, status_of(ok), error), error);
}

static const Option options[] = {
    {"metric", "rms|absmax|kurtosis|zeros|bits|params|error|cosine|gradient|update",
     "what a cell shows (default: rms, or error for two sources)", 0},
    {"experts", NULL, "a column for each expert, not for each role", 0},
    {"rename", "OLD=NEW", "replace OLD in the first source's names; may be repeated", 0},
    OPTION_JSON,
    {0},
};

static const Example examples[] = {
    {"where the outliers are", "map model --metric absmax"},
    {"the layers that quantization hurt most", "map model model.gguf"},
    {0},
};

const Command command_map = {
    .name = "map",
    .arguments = "SOURCE [SOURCE]",
    .topic = TOPIC_CHECKING,
    .summary = "the whole model as a grid, with a figure for each tensor",
    .options = options,
    .examples = examples,
    .run = run,
};
