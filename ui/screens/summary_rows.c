#include "ui/screens/summary_rows.h"

#include "lines/search.h"
#include "report/describe.h"
#include "report/summary/summary.h"

void summary_rows_start(SummaryRows *rows, Table *table, const SummaryChoice *choice) {
    summary_rows_free(rows);
    rows->choice = choice;
    rows->table = table;
    run_range(table->outline.subject->model, choice->module.index, choice->module.run, &rows->first,
              &rows->end);
    rows->next = rows->first;
}

static void pick(SummaryRows *rows, int count) {
    const Model *model = rows->table->outline.subject->model;
    IntVec batch = {0};
    for (int i = 0; i < count && rows->next < rows->end; i++) {
        int tensor = model->order[rows->next++];
        if (model_tensor(model, tensor)->piece_of == NONE)
            vec_push(&batch, tensor);
    }
    if (rows->choice->filter)
        tensors_filter(model, rows->choice->filter, &batch);
    for (int i = 0; i < batch.count; i++) {
        vec_push(&rows->tensors, batch.items[i]);
        summary_count(rows->table, batch.items[i]);
    }
    vec_free(&batch);
}

static int column_titled(const Table *table, const char *title) {
    for (int column = 0; column < table->column_count; column++)
        if (text_equal(table->columns[column].title, title))
            return column;
    return NONE;
}

bool summary_rows_step(SummaryRows *rows, int count) {
    if (rows->next < rows->end) {
        pick(rows, count);
        return false;
    }
    if (!rows->fill) {
        int column = column_titled(rows->table, rows->choice->sort);
        rows->fill = table_fill_new(rows->table, &rows->tensors, column, rows->choice->reversed);
    }
    return table_fill_step(rows->fill, count);
}

/* Picking and filling each count as half. */
double summary_rows_fraction(const SummaryRows *rows) {
    double picked = (double)(rows->next - rows->first) / MAX(rows->end - rows->first, 1);
    double filled = rows->fill ? table_fill_fraction(rows->fill) : 0;
    return (picked + filled) / 2;
}

void summary_rows_free(SummaryRows *rows) {
    table_fill_free(rows->fill);
    outline_free((Outline *)rows->table);
    vec_free(&rows->tensors);
    *rows = (SummaryRows){0};
}
