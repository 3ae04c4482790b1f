/* The folded graph of random graphs with random modules, against answers worked out naively. */
#include "analysis/graph/edges.h"
#include "unit.h"

enum { ROUNDS = 1500, MOST_OPS = 28, INPUTS = 2, MOST_NODES = 4 * MOST_OPS };

typedef enum { COMPUTES, VIEW, SIZE } Role;

/* Value i is the result of op i; the inputs come after those. */
typedef struct {
    Model *model;
    int count;
    Role roles[MOST_OPS];
    int sources[MOST_OPS + INPUTS]; /* behind views; NONE for a size */
    bool needs[MOST_OPS][MOST_OPS]; /* through any ops at all */
    bool uses[MOST_OPS][MOST_OPS];  /* through plumbing only */
} Sample;

static uint64_t seed;

static int below(int limit) {
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return (int)((seed >> 33) % (uint64_t)limit);
}

static Indices list_of(Model *model, const int *items, int count) {
    return (Indices){arena_copy(&model->arena, items, count, sizeof *items), count};
}

static int earlier_value(const Sample *sample, int op) {
    if (!op || !below(6))
        return sample->count + below(INPUTS);
    return below(2) ? op - 1 - below(MIN(op, 3)) : below(op);
}

static void note_input(Sample *sample, int op, int value) {
    if (value >= sample->count)
        return;
    sample->needs[op][value] = true;
    sample->uses[op][value] = true;
    for (int i = 0; i < value; i++) {
        sample->needs[op][i] |= sample->needs[value][i];
        sample->uses[op][i] |= sample->roles[value] != COMPUTES && sample->uses[value][i];
    }
}

static void add_op(Sample *sample, int index, int module) {
    static const char *const types[] = {[COMPUTES] = "Max", [VIEW] = "Transpose", [SIZE] = "Shape"};
    int inputs[] = {earlier_value(sample, index), earlier_value(sample, index)};
    Role role = below(4) || index == sample->count - 1 ? COMPUTES : 1 + below(2);
    int count = role == COMPUTES ? 1 + below(2) : 1;
    if (sample->sources[inputs[0]] == NONE)
        inputs[0] = sample->count;
    sample->roles[index] = role;
    sample->sources[index] = role == VIEW ? sample->sources[inputs[0]] : index;
    if (role == SIZE)
        sample->sources[index] = NONE;
    for (int i = 0; i < count; i++)
        note_input(sample, index, inputs[i]);
    Op *op = graph_add_op(sample->model, MAIN_BLOCK, types[role], &(Error){0});
    op->inputs = list_of(sample->model, inputs, count);
    op->outputs = list_of(sample->model, &index, 1);
    op->module = module;
}

static void guess_no_kind(Tensor *tensor) {
    (void)tensor;
}

static void guess_no_type(const Model *model, Module *module) {
    (void)model, (void)module;
}

static void make_sample(Sample *sample) {
    static const char *const paths[] = {"a",   "b", "",    "c",   "a.x",
                                        "a.y", "d", "b.0", "b.1", "a.x.p"};
    Model *model = model_new("sample");
    *sample = (Sample){.model = model, .count = 2 + below(MOST_OPS - 1)};
    graph_begin(model);
    graph_add_block(model, NONE, "main", &(Error){0});
    for (int i = 0; i < sample->count + INPUTS; i++) {
        graph_define(model, MAIN_BLOCK, arena_printf(&model->arena, "v%d", i),
                     i < sample->count ? VALUE_RESULT : VALUE_INPUT);
        sample->sources[i] = i;
    }
    int kinds = 2 + below(COUNT_OF(paths) - 1);
    for (int i = 0; i < sample->count; i++)
        add_op(sample, i, model_add_module(model, paths[below(kinds)]));
    Block *block = &model->graph->blocks.items[MAIN_BLOCK];
    block->inputs = list_of(model, (int[]){sample->count, sample->count + 1}, INPUTS);
    block->outputs = list_of(model, (int[]){sample->count - 1}, 1);
    graph_end(model, model_whole(model));
    model_finish(model, &(Guesses){.kind = guess_no_kind, .module_type = guess_no_type});
}

static void for_samples(void (*check)(const Sample *, const Folded *)) {
    for (int round = 0; round < ROUNDS; round++) {
        seed = round;
        Sample sample;
        make_sample(&sample);
        Folded *folded = folded_new(sample.model, &(FoldOptions){0});
        assert_true(folded->nodes.count <= MOST_NODES);
        check(&sample, folded);
        folded_free(folded);
        model_release(sample.model);
    }
}

static void check_order(const Sample *sample, const Folded *folded) {
    int shown = 0;
    for (int op = 0; op < sample->count; op++) {
        assert_int_equal(folded->hidden[op], sample->roles[op] != COMPUTES);
        if (folded->hidden[op])
            continue;
        shown++;
        assert_int_equal(folded_node(folded, folded->op_nodes[op])->ref, op);
        for (int i = 0; i < op; i++)
            if (sample->needs[op][i] && !folded->hidden[i])
                assert_true(folded->op_nodes[i] < folded->op_nodes[op]);
    }
    for (int node = 0; node < folded->nodes.count; node++)
        if (folded_node(folded, node)->kind == FOLDED_OP)
            shown--;
    assert_int_equal(shown, 0);
}

TEST(each_op_comes_once_and_after_all_that_it_needs) {
    for_samples(check_order);
}

static void check_modules(const Sample *sample, const Folded *folded) {
    for (int op = 0; op < sample->count; op++) {
        int own = sample->model->graph->ops.items[op].module;
        if (folded->hidden[op])
            continue;
        const FoldedNode *node = folded_node(folded, folded->op_nodes[op]);
        int shown = node->module;
        assert_true(model_contains(sample->model, own, shown));
        for (int i = 0; shown != own && i < sample->count; i++)
            assert_true(
                model_contains(sample->model, own, sample->model->graph->ops.items[i].module));
        for (; node->parent != NONE; node = folded_node(folded, node->parent))
            assert_true(node->kind != FOLDED_MODULE ||
                        model_contains(sample->model, node->module, shown));
    }
}

TEST(only_an_op_without_a_module_is_shown_in_another) {
    for_samples(check_modules);
}

/* The child of `level` that holds the node, or NONE. */
static int child_with(const Folded *folded, int level, int node) {
    while (node != NONE && folded_node(folded, node)->parent != level)
        node = folded_node(folded, node)->parent;
    return node;
}

static int node_of(const Folded *folded, FoldedKind kind, int ref) {
    for (int node = 0; node < folded->nodes.count; node++)
        if (folded_node(folded, node)->kind == kind && folded_node(folded, node)->ref == ref)
            return node;
    return NONE;
}

static void expect_edge(const Sample *sample, const Folded *folded, FoldedLevel found, int level,
                        int user, int used, bool *real) {
    int value = sample->sources[used];
    if (value == NONE)
        return;
    int maker = node_of(folded, value < sample->count ? FOLDED_OP : FOLDED_INPUT, value);
    int from = child_with(folded, level, maker);
    int to = child_with(folded, level, user);
    int times = 0;
    for (int i = 0; i < found.count; i++)
        if (found.items[i].from == from && found.items[i].to == to &&
            found.items[i].value == value) {
            real[i] = true;
            times++;
        }
    assert_int_equal(times, from == to ? 0 : 1);
}

static void check_edges(const Sample *sample, const Folded *folded) {
    FoldedEdges *edges = folded_edges_new(folded);
    int last = sample->count - 1;
    for (int level = 0; level < folded->nodes.count; level++) {
        FoldedLevel found = folded_level(edges, level);
        bool real[MOST_NODES] = {0};
        for (int op = 0; op < sample->count; op++) {
            Indices inputs = sample->model->graph->ops.items[op].inputs;
            for (int i = 0; sample->roles[op] == COMPUTES && i < inputs.count; i++)
                expect_edge(sample, folded, found, level, node_of(folded, FOLDED_OP, op),
                            inputs.items[i], real);
        }
        expect_edge(sample, folded, found, level, node_of(folded, FOLDED_OUTPUT, last), last, real);
        for (int i = 0; i < found.count; i++)
            assert_true(real[i]);
    }
    folded_edges_free(edges);
}

TEST(every_edge_is_real_and_none_is_lost) {
    for_samples(check_edges);
}

/* A piece is a stretch of ops in one child of `parent`, or one op in none. */
typedef struct {
    int count;
    int of_op[MOST_OPS], modules[MOST_OPS];
} Pieces;

static int splits_seen;

static void check_pieces(const Sample *sample, const Pieces *pieces) {
    bool leads[MOST_OPS][MOST_OPS] = {0};
    for (int a = 0; a < sample->count; a++)
        for (int b = 0; b < sample->count; b++)
            if (sample->uses[b][a] && pieces->of_op[a] != NONE && pieces->of_op[b] != NONE)
                leads[pieces->of_op[a]][pieces->of_op[b]] = true;
    for (int via = 0; via < pieces->count; via++)
        for (int a = 0; a < via; a++)
            for (int b = via + 1; b < pieces->count; b++)
                leads[a][b] |= leads[a][via] && leads[via][b];
    for (int a = 0; a < pieces->count; a++)
        for (int b = a + 1; pieces->modules[a] != NONE && b < pieces->count; b++) {
            if (pieces->modules[b] != pieces->modules[a])
                continue;
            bool is_forced = false;
            for (int via = a + 1; via < b; via++)
                is_forced |= leads[a][via] && leads[via][b];
            assert_true(is_forced);
            splits_seen++;
        }
}

/* Each stretch of the ops in `parent` is a level of its own. */
static void check_splits_in(const Sample *sample, const Folded *folded, int parent) {
    Pieces pieces = {0};
    for (int node = 0; node < folded->nodes.count; node++) {
        const FoldedNode *own = folded_node(folded, node);
        if (own->kind != FOLDED_OP && own->kind != FOLDED_OUTPUT)
            continue;
        if (own->kind == FOLDED_OUTPUT || !model_contains(sample->model, parent, own->module)) {
            if (pieces.count)
                check_pieces(sample, &pieces);
            pieces.count = 0;
            continue;
        }
        for (int i = 0; !pieces.count && i < MOST_OPS; i++)
            pieces.of_op[i] = NONE;
        int child = own->module == parent ? NONE : own->module;
        while (child != NONE && model_module(sample->model, child)->parent != parent)
            child = model_module(sample->model, child)->parent;
        if (child == NONE || !pieces.count || pieces.modules[pieces.count - 1] != child)
            pieces.modules[pieces.count++] = child;
        pieces.of_op[own->ref] = pieces.count - 1;
    }
}

static void check_splits(const Sample *sample, const Folded *folded) {
    for (int parent = 0; parent < model_module_count(sample->model); parent++)
        check_splits_in(sample, folded, parent);
}

TEST(a_module_is_split_only_by_a_path_through_something_else) {
    for_samples(check_splits);
    assert_true(splits_seen > ROUNDS);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_op_comes_once_and_after_all_that_it_needs),
        cmocka_unit_test(only_an_op_without_a_module_is_shown_in_another),
        cmocka_unit_test(every_edge_is_real_and_none_is_lost),
        cmocka_unit_test(a_module_is_split_only_by_a_path_through_something_else),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
