#include "report/catalogue/catalogue.h"

int catalogue_add(Catalogue *catalogue, ShelfKind shelf, const char *source, const char *name) {
    Arena *arena = &catalogue->arena;
    vec_push(&catalogue->items,
             {arena_string(arena, source), arena_string(arena, name), shelf, NULL});
    catalogue->shelves[shelf].count++;
    return catalogue->items.count - 1;
}

Glance *catalogue_start_glance(Catalogue *catalogue, int item) {
    Listed *listed = &catalogue->items.items[item];
    listed->glance = arena_new(&catalogue->arena, Glance);
    return listed->glance;
}

static void add_process(Catalogue *catalogue, const LiveOffer *offer, int model) {
    LiveProcess process = offer->process;
    process.model = model;
    Text source = {0};
    text_add(&source, "live:");
    live_process_add_address(&source, &process);
    const char *name = arena_printf(&catalogue->arena, "%s %s", source.data, process.command);
    int item = catalogue_add(catalogue, SHELF_PROCESSES, source.data, name);
    glance_at_process(catalogue_start_glance(catalogue, item), offer, model);
    text_free(&source);
}

void catalogue_add_processes(Catalogue *catalogue, const LiveOffers *offers) {
    for (int i = 0; i < offers->count; i++) {
        if (!live_starts_job(offers, i))
            continue;
        for (int model = 0; model < MAX(offers->items[i].model_count, 1); model++)
            add_process(catalogue, &offers->items[i], model);
    }
}

bool catalogue_is_complete(const Catalogue *catalogue) {
    for (ShelfKind shelf = 0; shelf < SHELF_COUNT; shelf++)
        if (!catalogue->shelves[shelf].is_complete)
            return false;
    return true;
}

bool catalogue_is_empty(const Catalogue *catalogue) {
    return catalogue_is_complete(catalogue) &&
           catalogue->items.count == catalogue->shelves[SHELF_SAMPLE].count;
}

void catalogue_free(Catalogue *catalogue) {
    for (int i = 0; i < catalogue->items.count; i++)
        if (catalogue->items.items[i].glance)
            glance_free(catalogue->items.items[i].glance);
    vec_free(&catalogue->items);
    arena_free(&catalogue->arena);
    *catalogue = (Catalogue){0};
}

bool catalogue_is_path(const char *typed) {
    return *typed == '/' || *typed == '~' || text_starts(typed, "./") || text_starts(typed, "..");
}
