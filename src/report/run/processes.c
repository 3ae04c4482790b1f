#include "report/run/processes.h"

#include "base/number.h"
#include "report/describe.h"
#include "report/run/ranks.h"

#include <math.h>

typedef struct {
    Table table;
    const LiveOffers *offers;
} Processes;

static const LiveOffer *offer_at(const Table *table, int item) {
    return &((const Processes *)table)->offers->items[item];
}

static bool starts_job(const Table *table, int item) {
    return live_starts_job(((const Processes *)table)->offers, item);
}

static const char *address_text(const Table *table, int item, Cell *cell) {
    cell_set(cell, starts_job(table, item) ? "" : "  ");
    return cell_set(cell, offer_at(table, item)->process.address);
}

static const char *rank_text(const Table *table, int item, Cell *cell) {
    const LiveProcess *process = &offer_at(table, item)->process;
    if (process->world > 1)
        text_addf(&cell->scratch, "%d of %d", process->rank, process->world);
    return text_string(&cell->scratch);
}

static Style style_of(LivePhase phase) {
    if (phase == LIVE_RUNNING)
        return STYLE_GOOD;
    if (phase == LIVE_IDLE)
        return STYLE_DIM;
    return phase == LIVE_PAUSED ? STYLE_WARNING : STYLE_ERROR;
}

static const char *state_text(const Table *table, int item, Cell *cell) {
    const LiveOffer *offer = offer_at(table, item);
    LivePhase phase = offer->process.status.phase;
    cell->style = style_of(phase);
    cell_set(cell, phase == LIVE_LOST ? "refuses" : live_phase_word(phase));
    bool armed = offer->process.status.armed || *offer->process.status.break_on;
    return cell_set(cell, armed ? ", armed" : "");
}

static double step_number(const Table *table, int item) {
    return (double)offer_at(table, item)->process.status.step;
}

static const char *step_text(const Table *table, int item, Cell *cell) {
    int64_t step = offer_at(table, item)->process.status.step;
    return step ? cell_set(cell, number_grouped(step).text) : "-";
}

static double rate_number(const Table *table, int item) {
    const LiveStatus *status = &offer_at(table, item)->process.status;
    return status->phase == LIVE_RUNNING ? 1 / status->seconds : NAN;
}

static const char *rate_text(const Table *table, int item, Cell *cell) {
    double rate = rate_number(table, item);
    return isfinite(rate) ? cell_set(cell, number_rounded(rate, rate < 1000 ? 3 : 6).text) : "-";
}

static const char *model_text(const Table *table, int item, Cell *cell) {
    const LiveOffer *offer = offer_at(table, item);
    if (!offer->model_count && !*offer->trouble.text && starts_job(table, item)) {
        cell->style = STYLE_DIM;
        return offer->models_unknown ? "not known yet" : "none yet";
    }
    for (int i = 0; i < offer->model_count && starts_job(table, item); i++) {
        if (i)
            text_addf(&cell->scratch, ", #%d ", i);
        text_addf(&cell->scratch, "%s (%s)", offer->models[i].name,
                  number_scaled((double)offer->models[i].params).text);
    }
    return text_string(&cell->scratch);
}

static const char *command_text(const Table *table, int item, Cell *cell) {
    const LiveOffer *offer = offer_at(table, item);
    if (!*offer->trouble.text)
        return starts_job(table, item) ? offer->process.command : "";
    cell->style = STYLE_ERROR;
    return offer->trouble.text;
}

Table *processes_table_new(const LiveOffers *offers) {
    static const OutlineOps ops = {.line = table_line, .head = table_head, .done = table_done};
    static const Column columns[] = {
        {"process", address_text, NULL, STYLE_BOLD, 0, 0},
        {"rank", rank_text, NULL, STYLE_PLAIN, 0, 0},
        {"state", state_text, NULL, STYLE_PLAIN, 0, 0},
        {"step", step_text, step_number, STYLE_PLAIN, 0, 1},
        {"steps/s", rate_text, rate_number, STYLE_PLAIN, 0, 4},
        {"model", model_text, NULL, STYLE_TYPE, 0, 2},
        {"command", command_text, NULL, STYLE_DIM, 0, 3},
    };
    Processes *processes = outline_new(sizeof *processes, &ops, NULL);
    processes->offers = offers;
    IntVec items = {0};
    bool ranked = false;
    for (int i = 0; i < offers->count; i++) {
        vec_push(&items, i);
        ranked |= offers->items[i].process.world > 1;
    }
    for (int i = 0; i < COUNT_OF(columns); i++)
        if (ranked || columns[i].text != rank_text)
            table_add_columns(&processes->table, &columns[i], 1);
    table_set_items(&processes->table, &items, NONE, false);
    vec_free(&items);
    return &processes->table;
}

static cJSON *offer_to_json(const LiveOffer *offer, const Holdup *holdup) {
    const LiveProcess *process = &offer->process;
    const LiveStatus *status = &process->status;
    cJSON *json = cJSON_CreateObject();
    json_add_text(json, "address", process->address);
    json_add_text(json, "state", live_phase_names[status->phase]);
    if (*offer->trouble.text) {
        json_add_text(json, "error", offer->trouble.text);
        return json;
    }
    json_add_int(json, "pid", process->pid);
    json_add_text(json, "command", process->command);
    json_add(json, "job", text_or_null(process->job));
    json_add_int(json, "rank", process->rank);
    json_add_int(json, "world", process->world);
    json_add_int(json, "step", status->step);
    json_add_text(json, "counts", status->counts);
    json_add(json, "seconds",
             isnan(status->seconds) ? cJSON_CreateNull() : json_new_real(status->seconds, true));
    json_add(json, "place", text_or_null(status->place));
    json_add_bool(json, "armed", status->armed);
    json_add(json, "break_on", text_or_null(status->break_on));
    json_add(json, "fault", text_or_null(status->fault.text));
    ranks_add_to_json(json, process, holdup);
    cJSON *models = json_add(json, "models", cJSON_CreateArray());
    for (int i = 0; i < offer->model_count; i++) {
        cJSON *model = cJSON_CreateObject();
        json_add_text(model, "name", offer->models[i].name);
        json_add_int(model, "params", offer->models[i].params);
        cJSON_AddItemToArray(models, model);
    }
    return json;
}

void processes_to_json(JsonWriter *writer, const LiveOffers *offers) {
    json_begin_object(writer, NULL);
    json_begin_array(writer, "processes");
    for (int start = 0; start < offers->count;) {
        LiveRanks ranks = live_ranks_of(offers, start);
        Holdup *holdups = live_find_holdups(ranks.items, ranks.count);
        for (int i = 0; i < ranks.count; i++)
            json_write(writer, NULL, offer_to_json(&offers->items[start++], &holdups[i]));
        free(holdups);
        vec_free(&ranks);
    }
    json_end(writer);
    json_end(writer);
}
