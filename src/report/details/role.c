/* What a module or a tensor is for, by its name. */
#include "architecture/names/roles.h"
#include "report/details/details.h"

static void add_role(Page *page, Role role) {
    if (!role.slot)
        return;
    Line *line = page_add(page);
    line_add(line, STYLE_PLAIN, slot_phrase(role.slot));
    if (role.layer != NONE)
        line_add_fact(line, STYLE_DIM, "layer %d", role.layer);
    if (role.expert != NONE)
        line_add_fact(line, STYLE_DIM, "expert %d", role.expert);
}

void details_add_role(Page *page, Target target) {
    const Model *model = page->outline.subject->model;
    if (target.kind == TARGET_TENSOR)
        add_role(page, role_of_tensor(model, model_tensor(model, target.index)));
    else if (!model_module(model, target.index)->child_count)
        add_role(page, role_of_module(model, target.index));
}
