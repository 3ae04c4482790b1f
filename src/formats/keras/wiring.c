#include "formats/keras/wiring.h"

static void free_wiring(void *data) {
    Wiring *wiring = data;
    vec_free(&wiring->calls);
    vec_free(&wiring->sources);
}

static void add_source(Wiring *wiring, int call, const cJSON *recorded) {
    vec_push(&wiring->sources, {wiring->calls.items[call].layer, call, .recorded = recorded});
}

/* Each layer takes from the one before. Without an InputLayer, the first stands for the input too.
 */
static void wire_in_a_row(Wiring *wiring, Layer *model) {
    for (Layer *layer = model->first; layer && layer->entry; layer = layer->next) {
        if (!wiring->calls.count)
            vec_push(&wiring->calls, {layer, .results = 1, .is_input = true});
        if (layer->sort == SORT_INPUT)
            continue;
        int source = wiring->sources.count;
        add_source(wiring, wiring->calls.count - 1, NULL);
        vec_push(&wiring->calls, {layer, source, source + 1, .results = 1});
    }
    wiring->first_input = wiring->first_output = wiring->sources.count;
    if (!wiring->calls.count)
        return;
    add_source(wiring, 0, NULL);
    wiring->first_output++;
    add_source(wiring, wiring->calls.count - 1, NULL);
}

/* The calls of one layer, and the numbers that they are referred to by. */
typedef struct {
    int first, count;
    int64_t least[2], most[2]; /* by other layers, and as an output of the model */
    bool is_used[2];
} Numbering;

static bool offsets_fit(const Numbering *numbering, const int *offsets) {
    int64_t least = INT64_MAX;
    int64_t most = NONE;
    for (int i = 0; i < 2; i++) {
        if (numbering->is_used[i]) {
            least = MIN(least, numbering->least[i] - offsets[i]);
            most = MAX(most, numbering->most[i] - offsets[i]);
        }
    }
    return least == 0 && most == numbering->count - 1;
}

/* The calls of a nested model count from 1 in Keras 2. In Keras 3 they do so only where they are an
 * output. Every call is used, so the numbers tell which it is. */
static int offset_of(const Numbering *numbering, const Source *source) {
    static const int offsets[][2] = {{0, 0}, {0, 1}, {1, 1}, {0, 0}};
    bool is_functional = json_get(source->layer->config, "input_layers");
    for (int i = is_functional ? 1 : 0; i < COUNT_OF(offsets); i++)
        if (offsets_fit(numbering, offsets[i]))
            return offsets[i][source->is_output];
    return 0;
}

static Numbering *numbering_of(Numbering *numberings, const Layer *layer) {
    return &numberings[layer->place];
}

static void note_number(Numbering *numbering, const Source *source) {
    int use = source->is_output;
    bool is_first = !numbering->is_used[use];
    numbering->least[use] = is_first ? source->node : MIN(numbering->least[use], source->node);
    numbering->most[use] = MAX(numbering->most[use], source->node);
    numbering->is_used[use] = true;
}

static bool resolve(Wiring *wiring, Numbering *numberings, Error *error) {
    for (int i = 0; i < wiring->sources.count; i++) {
        Source *source = &wiring->sources.items[i];
        source->is_output = i >= wiring->first_output;
        note_number(numbering_of(numberings, source->layer), source);
    }
    for (Source *source = wiring->sources.items; source < vec_end(&wiring->sources); source++) {
        const Numbering *numbering = numbering_of(numberings, source->layer);
        int64_t number = source->node - offset_of(numbering, source);
        if (number < 0 || number >= numbering->count)
            return fail_damaged(error, "the layer '%s' has no call %lld", source->layer->path,
                                (long long)source->node);
        source->call = numbering->first + (int)number;
        LayerCall *call = &wiring->calls.items[source->call];
        call->results = MAX(call->results, source->result + 1);
    }
    return true;
}

static bool wire_by_calls(Keras *keras, Wiring *wiring, Layer *model, Error *error) {
    Numbering *numberings = arena_array(&keras->arena, Numbering, model->inner_count);
    for (Layer *layer = model->first; layer; layer = layer->next) {
        Numbering *numbering = numbering_of(numberings, layer);
        numbering->first = wiring->calls.count;
        if (layer->sort == SORT_INPUT)
            vec_push(&wiring->calls, {layer, .results = 1, .is_input = true});
        else if (!calls_read(keras, wiring, layer, error))
            return false;
        numbering->count = wiring->calls.count - numbering->first;
    }
    wiring->first_input = wiring->sources.count;
    if (!calls_read_ends(keras, wiring, model, "input_layers", error))
        return false;
    wiring->first_output = wiring->sources.count;
    return calls_read_ends(keras, wiring, model, "output_layers", error) &&
           resolve(wiring, numberings, error);
}

/* A shared layer lists all its calls together, so some come before what they take. */
static bool put_in_order(Keras *keras, Wiring *wiring, Error *error) {
    enum { WAITING, OPEN, PLACED };
    int count = wiring->calls.count;
    char *states = arena_array(&keras->arena, char, count);
    int *taken = arena_array(&keras->arena, int, count);
    int *stack = arena_array(&keras->arena, int, count);
    wiring->order = arena_array(&keras->arena, int, count);
    int placed = 0;
    for (int start = 0; start < count; start++) {
        int height = 0;
        if (states[start] == WAITING)
            stack[height++] = start;
        while (height) {
            int at = stack[height - 1];
            const LayerCall *call = &wiring->calls.items[at];
            states[at] = OPEN;
            if (call->first_source + taken[at] == call->end_source) {
                states[at] = PLACED;
                wiring->order[placed++] = stack[--height];
                continue;
            }
            int before = wiring->sources.items[call->first_source + taken[at]++].call;
            if (states[before] == OPEN)
                return fail_damaged(error, "the layer '%s' takes its own result",
                                    call->layer->path);
            if (states[before] == WAITING)
                stack[height++] = before;
        }
    }
    return true;
}

const Wiring *wiring_of(Keras *keras, Layer *model, Error *error) {
    if (model->wiring)
        return model->wiring;
    Wiring *wiring = arena_new(&keras->arena, Wiring);
    arena_defer(&keras->arena, free_wiring, wiring);
    if (!json_get(model->config, "input_layers"))
        wire_in_a_row(wiring, model);
    else if (!wire_by_calls(keras, wiring, model, error))
        return NULL;
    if (!put_in_order(keras, wiring, error))
        return NULL;
    model->wiring = wiring;
    return wiring;
}
