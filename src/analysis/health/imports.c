/* The rule for pickles that import more than data needs. */
#include "analysis/health/rules.h"
#include "architecture/purpose.h"
#include "base/indices.h"

enum { MOST_NAMED = 6 };

/* By file, and in each the most alarming first, so that no number of harmless names hides it. */
static int by_file_and_alarm(int a, int b, void *context) {
    const ModelImport *imports = context;
    if (imports[a].file != imports[b].file)
        return COMPARE(imports[a].file, imports[b].file);
    return COMPARE(purpose_of_import(imports[a].name), purpose_of_import(imports[b].name));
}

static void add_finding(const Check *check, const int *order, int count) {
    const ModelImport *imports = check->model->imports.items;
    int named = 0;
    Text names = {0};
    for (; named < count; named++) {
        const char *name = imports[order[named]].name;
        if (named >= MOST_NAMED && purpose_of_import(name) != IMPORT_SYSTEM)
            break;
        if (named)
            text_add(&names, named == count - 1 ? " and " : ", ");
        text_add(&names, name);
    }
    if (named < count)
        text_addf(&names, " and %d more", count - named);
    Finding finding = source_finding(SEVERITY_WARNING, RULE_IMPORT);
    const ModelImport *worst = &imports[order[0]];
    finding.file = health_name_file(check->health, check->model->files.items[worst->file].path);
    if (purpose_of_import(worst->name) == IMPORT_LAYER)
        health_add(check, finding,
                   "holds whole modules, so it needs weights_only=False: imports %s", names.data);
    else
        health_add(check, finding, "loading it in Python would import, and may run, %s",
                   names.data);
    text_free(&names);
}

void health_find_imports(const Check *check) {
    ModelImport *imports = check->model->imports.items;
    int count = check->model->imports.count;
    int *order = sorted_indices(count, by_file_and_alarm, imports);
    int end = 0;
    for (int start = 0; start < count; start = end) {
        while (end < count && imports[order[end]].file == imports[order[start]].file)
            end++;
        add_finding(check, order + start, end - start);
    }
    free(order);
}
