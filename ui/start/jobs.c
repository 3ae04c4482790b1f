/* Fills the catalogue. Each place is searched by itself, so a slow one holds up no other. */
#include "io/local.h"
#include "source/finder.h"
#include "ui/start/start.h"

/* Goes from each step's job to the next. */
typedef struct {
    Arena arena;
    Finder finder;
    int delivered;
} Searching;

typedef struct {
    Job job;
    ShelfKind shelf;
    Searching *searching;
    LiveOffers offers;
} SearchJob;

static void search_done(Job *job) {
    SearchJob *search = (SearchJob *)job;
    if (search->searching) {
        finder_free(&search->searching->finder);
        arena_free(&search->searching->arena);
        free(search->searching);
    }
    vec_free(&search->offers);
}

static void start_job(Start *start, ShelfKind shelf, const JobOps *ops, Searching *searching) {
    SearchJob *search = job_new(start->list.screen.app, sizeof *search, ops, start);
    search->shelf = shelf;
    search->searching = searching;
    job_start(&search->job, &start->searches[shelf]);
}

static void complete_shelf(const SearchJob *search, const char *trouble) {
    Start *start = search->job.owner;
    Shelf *shelf = &start->catalogue.shelves[search->shelf];
    shelf->is_complete = true;
    shelf->trouble = *trouble ? arena_string(&start->catalogue.arena, trouble) : NULL;
    start_refresh(start);
}

static bool run_step(Job *job) {
    finder_step(&((SearchJob *)job)->searching->finder);
    return true;
}

static void deliver_step(Job *job) {
    SearchJob *search = (SearchJob *)job;
    Start *start = job->owner;
    Searching *searching = search->searching;
    const Finder *finder = &searching->finder;
    bool has_news = searching->delivered < finder->found.count;
    while (searching->delivered < finder->found.count) {
        const Found *found = &finder->found.items[searching->delivered++];
        catalogue_add(&start->catalogue, search->shelf, found->source, found->name);
    }
    if (finder->is_done) {
        complete_shelf(search, finder->trouble.text);
        return;
    }
    if (has_news)
        start_refresh(start);
    search->searching = NULL;
    start_job(start, search->shelf, job->ops, searching);
    start->searches[search->shelf]->started = job->started; /* to the user it is one wait */
}

static bool run_processes(Job *job) {
    return live_list(&((SearchJob *)job)->offers, &job->progress, &job->error);
}

static void deliver_processes(Job *job) {
    const SearchJob *search = (const SearchJob *)job;
    catalogue_add_processes(&((Start *)job->owner)->catalogue, &search->offers);
    complete_shelf(search, job->ok ? "" : job->error.text);
}

static Searching *searching_in(FindIn place) {
    Searching *searching = mem_new(Searching);
    searching->finder = (Finder){.store = local_store_new(&searching->arena), .place = place};
    return searching;
}

void start_search(Start *start) {
    static const JobOps steps = {
        .doing = "looking", .run = run_step, .deliver = deliver_step, .done = search_done};
    static const JobOps processes = {.doing = "looking",
                                     .run = run_processes,
                                     .deliver = deliver_processes,
                                     .done = search_done};
    start_stop_jobs(start);
    list_set_notice(&start->list, STYLE_PLAIN, NULL); /* its rows refer to the catalogue */
    catalogue_free(&start->catalogue);
    start->has_moved = false;
    catalogue_add(&start->catalogue, SHELF_SAMPLE, SOURCE_SAMPLE, "digits.onnx");
    start->catalogue.shelves[SHELF_SAMPLE].is_complete = true;
    start_job(start, SHELF_FOLDER, &steps, searching_in(FIND_IN_FOLDER));
    start_job(start, SHELF_HUB_CACHE, &steps, searching_in(FIND_IN_HUB_CACHE));
    start_job(start, SHELF_OLLAMA, &steps, searching_in(FIND_IN_OLLAMA));
    start_job(start, SHELF_PROCESSES, &processes, NULL);
    start_refresh(start);
}

typedef struct {
    Job job;
    char *source;
    Glance glance;
    Glance *result; /* in the catalogue, so only for the loop */
} ReadJob;

static bool run_read(Job *job) {
    ReadJob *read = (ReadJob *)job;
    glance_at_source(&read->glance, read->source, &job->progress);
    return true;
}

static void deliver_read(Job *job) {
    ReadJob *read = (ReadJob *)job;
    *read->result = read->glance;
    read->glance = (Glance){0};
}

static void read_done(Job *job) {
    free(((ReadJob *)job)->source);
    glance_free(&((ReadJob *)job)->glance);
}

/* A reader that has started is left to finish: one that is stuck would keep its worker anyway. */
static void read_if_possible(Start *start, const Node *node) {
    static const JobOps ops = {
        .doing = "reading", .run = run_read, .deliver = deliver_read, .done = read_done};
    if (!node || node->kind != ROW_ITEM || start->catalogue.items.items[node->ref].glance)
        return;
    for (int i = 0; i < READERS; i++) {
        if (start->readers[i])
            continue;
        ReadJob *read = job_new(start->list.screen.app, sizeof *read, &ops, start);
        read->source = mem_string(start->catalogue.items.items[node->ref].source);
        read->result = catalogue_start_glance(&start->catalogue, node->ref);
        job_start(&read->job, &start->readers[i]);
        return;
    }
}

void start_read_rows_in_view(Start *start) {
    const List *list = &start->list;
    const Outline *outline = list->outline;
    read_if_possible(start, start_node(start));
    for (int row = list->top; row < MIN(list->top + list->rows.height, outline->rows.count); row++)
        read_if_possible(start, &outline->nodes.items[outline->rows.items[row]]);
}

void start_stop_jobs(Start *start) {
    for (ShelfKind shelf = 0; shelf < SHELF_COUNT; shelf++)
        job_cancel(&start->searches[shelf]);
    for (int i = 0; i < READERS; i++)
        job_cancel(&start->readers[i]);
}
