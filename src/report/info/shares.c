#include "base/number.h"
#include "model/totals.h"
#include "report/info/layers.h"

enum { COUNT_END = 20, SHARE_END = 28, BAR_COLUMNS = 20 };

/* Slots are in the order of a forward pass, so each group is a range of them. */
static const struct {
    const char *name;
    Slot first, last;
} groups[] = {
    {"embeddings", SLOT_CLASS_TOKEN, SLOT_POSITION_EMBEDDING},
    {"attention", SLOT_QKV, SLOT_ATTENTION_OUTPUT},
    {"state space", SLOT_STATE_IN, SLOT_STATE_OUT},
    {"convolution", SLOT_SHORT_IN, SLOT_SHORT_OUT},
    {"cross-attn", SLOT_CROSS_QKV, SLOT_CROSS_OUTPUT},
    {"MLP", SLOT_GATE_UP, SLOT_DOWN},
    {"experts", SLOT_EXPERT_GATE_UP, SLOT_SHARED_DOWN},
    {"head", SLOT_HEAD_DENSE, SLOT_CLASSIFIER},
    {"other", SLOT_NONE, SLOT_COUNT},
};

enum { GROUPS = COUNT_OF(groups), OTHER = GROUPS - 1 };

static int group_of(Slot slot) {
    int group = 0;
    while (slot < groups[group].first || slot > groups[group].last)
        group++;
    return group;
}

void shares_add_section(Page *page, const Model *model) {
    const Totals *all = model_totals(model);
    if (all->undecoded || all->unshaped)
        return;
    Totals totals[GROUPS] = {0};
    RoleTrail trail = {0};
    for (int i = 0; i < model_tensor_count(model); i++) {
        const Tensor *tensor = model_tensor(model, i);
        totals_add_tensor(&totals[group_of(role_of_next_tensor(model, tensor, &trail).slot)],
                          tensor);
    }
    int64_t params = all->by_kind[KIND_PARAMETER];
    if (totals[OTHER].by_kind[KIND_PARAMETER] >= params / 2) /* the names say too little */
        return;
    page_begin_section(page, "Params", true);
    for (int i = 0; i < GROUPS; i++) {
        double count = (double)totals[i].by_kind[KIND_PARAMETER];
        if (!count)
            continue;
        Line *line = page_add(page);
        line_add(line, STYLE_DIM, groups[i].name);
        line_add_right(line, STYLE_PLAIN, number_scaled(count).text, COUNT_END);
        line_add_right(line, STYLE_PLAIN, number_percent(count / (double)params).text, SHARE_END);
        line_space(line, 1);
        line_add_bar(line, STYLE_ACCENT, count / (double)params, BAR_COLUMNS);
    }
    outline_end(&page->outline);
}
