#include "architecture/wrappers.h"

#include "base/text.h"

const char *const wrapper_prefixes[] = {
    "module.", "_orig_mod.", "base_layer.", "_fsdp_wrapped_module.", "_checkpoint_wrapped_module.",
    NULL,
};

static const char *const holders[] = {"model",      "module",  "_orig_mod",
                                      "base_model", "thinker", NULL};

bool wrapper_is_base_model(const char *prefix) {
    return text_equal(prefix, "model.");
}

bool wrapper_holds_model(const char *label) {
    return text_index(label, holders) != NONE;
}
