#include "formats/torch/dialect.h"

static const char *const wrappers[] = {
    "torch.Size",
    "torch.jit._pickle.build_intlist",
    "torch.jit._pickle.build_doublelist",
    "torch.jit._pickle.build_boollist",
    "torch.jit._pickle.build_tensorlist",
    "torch.jit._pickle.restore_type_tag",
    NULL,
};

/* Old versions keep a class with its source: (["module",] class, file, source). */
static Pickled *persistent_class(const Pickled *id) {
    bool is_labelled = pickle_is(pickle_item(id, 0), PICKLE_TEXT);
    Pickled *class = pickle_item(id, is_labelled ? 1 : 0);
    return pickle_is(class, PICKLE_GLOBAL) ? class : NULL;
}

const PickleDialect torch_dialect = {wrappers, persistent_class};
