/* What a live job sends, through real sockets. The input is what rank 0 answers on each of its
 * connections and then, after a line of dashes, what a second rank does. Each is frames; one that
 * starts with a brace is a line of JSON with its data after a tab, and is given its lengths here.
 */
#include "architecture/guess.h"
#include "io/path.h"
#include "live/processes.h"
#include "report/run/live.h"
#include "report/run/processes.h"
#include "tests/fuzz/targets.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

enum { WIDTH = 100, HEIGHT = 30, RANKS = 2, TENSORS = 2, AXES = 3, SIDE = 3 };

#define RANK_END "\n--------\n"

typedef struct {
    Text answers[RANKS];
    struct sockaddr_un addresses[RANKS];
    struct pollfd servers[RANKS];
    IntVec connections;
    uv_thread_t thread;
} Job;

static Text frame_lines(Input input) {
    Text bytes = {0};
    while (input.size && *input.data == '{') {
        Input data = input_take(&input, "\n", 1), json = input_take(&data, "\t", 1);
        text_append(&bytes, (const char *)(uint32_t[]){json.size, data.size}, 2 * sizeof(uint32_t));
        text_append(&bytes, json.data, json.size);
        text_append(&bytes, data.data, data.size);
    }
    text_append(&bytes, input.data, input.size);
    return bytes;
}

/* Each connection gets all of the answers and then its end, so the viewer never has to wait. */
static void serve(void *context) {
    Job *job = context;
    while (poll(job->servers, RANKS, -1) < 0 || !(job->servers[0].revents & POLLHUP))
        for (int rank = 0; rank < RANKS; rank++) {
            int connection = accept(job->servers[rank].fd, NULL, NULL);
            if (connection < 0)
                continue;
            const Text *answers = &job->answers[rank];
            send(connection, answers->data, answers->length, MSG_NOSIGNAL | MSG_DONTWAIT);
            shutdown(connection, SHUT_WR);
            vec_push(&job->connections, connection);
        }
}

static void start_job(Job *job, const char *sockets, Input input) {
    require(mkdir(sockets, 0700) == 0);
    for (int rank = 0; rank < RANKS; rank++) {
        job->answers[rank] = frame_lines(input_take(&input, RANK_END, strlen(RANK_END)));
        struct sockaddr_un *address = &job->addresses[rank];
        address->sun_family = AF_UNIX;
        int length =
            snprintf(address->sun_path, sizeof address->sun_path, "%s/%d.sock", sockets, rank + 1);
        int server = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
        require(length < (int)sizeof address->sun_path && server >= 0);
        require(!bind(server, (struct sockaddr *)address, sizeof *address) && !listen(server, 8));
        job->servers[rank] = (struct pollfd){server, POLLIN, 0};
    }
    require(uv_thread_create(&job->thread, serve, job) == 0);
}

static void end_job(Job *job, const char *sockets) {
    shutdown(job->servers[0].fd, SHUT_RDWR);
    uv_thread_join(&job->thread);
    for (int i = 0; i < job->connections.count; i++)
        close(job->connections.items[i]);
    vec_free(&job->connections);
    for (int rank = 0; rank < RANKS; rank++) {
        close(job->servers[rank].fd);
        unlink(job->addresses[rank].sun_path);
        text_free(&job->answers[rank]);
    }
    rmdir(sockets);
}

static void list_processes(void) {
    LiveOffers offers = {0};
    live_list(&offers, NULL, &(Error){0});
    use_outline(&processes_table_new(&offers)->outline);
    vec_free(&offers);
}

/* One request for its statistics, and one for a corner, read backwards. */
static void read_tensor(const Tensor *tensor) {
    const Array *array = tensor_array(tensor);
    Error error;
    Stats stats;
    if (!array_check_readable(array, &error) || !array->count || array->rank > AXES)
        return;
    if (array->reader->ops->stats && array->reader->ops->stats(array, &stats, &error))
        require(stats.count <= array->count && stats.max_at < array->count);
    Window window;
    for (int axis = 0; axis < array->rank; axis++) {
        int64_t count = MIN(array->shape[axis], SIDE);
        window.axes[axis] = (Range){count - 1, count, -1};
    }
    void *out = mem_resize(NULL, window_count(&window, array->rank), repr_size(array->dtype->repr));
    array_read_window(array, &window, out, &error);
    free(out);
}

static Model *load_and_read(void) {
    Error error;
    Model *model = model_new("live:1");
    if (!live_load(model, "1", NULL, &error)) {
        model_release(model);
        return NULL;
    }
    model_finish(model, &guesses_from_names);
    for (int i = 0; i < MIN(model_tensor_count(model), TENSORS); i++)
        read_tensor(model_tensor(model, i));
    Line line = {0};
    live_add_stamp(&line, "", live_model_stamp(model));
    line_free(&line);
    Arena arena = {0};
    const Tensor *found = live_find(model, "w@grad", &arena, &error);
    if (found)
        read_tensor(found);
    arena_free(&arena);
    return model;
}

typedef struct {
    LiveWatch *watch;
    Model *model;
} Viewer;

static void show(const Viewer *viewer) {
    const LiveState *state = live_watch_state(viewer->watch);
    Line line = {0};
    live_add_badge(&line, &state->process.status, WIDTH);
    live_status_describe(&line.text, &live_watch_foremost(viewer->watch)->status);
    line_free(&line);
    Chart chart = {.run = &state->run, .width = WIDTH};
    chart_go_to_event(&chart, 1);
    use_outline(&run_overview_new(&chart, state, NULL, HEIGHT, true).page->outline);
    if (!viewer->model)
        return;
    Subject subject = {.model = viewer->model};
    Outline *modules = live_modules_new(&subject, live_watch_faulty(viewer->watch));
    modules->width = WIDTH;
    live_modules_update(modules, &state->history);
    for (int node = 0; node < MIN(modules->nodes.count, HEIGHT); node++) {
        live_modules_explain(modules, node, &line);
        line_free(&line);
    }
    use_outline(modules);
}

static void react(void *context, LiveEvent event) {
    Viewer *viewer = context;
    const LiveState *state = live_watch_state(viewer->watch);
    if (event == LIVE_CONNECTED) {
        live_watch_step(viewer->watch, 1);
    } else if (!state->ranks.count || state->process.status.phase > LIVE_SILENT) {
        show(viewer);
        live_watch_stop(viewer->watch);
    }
}

static void follow(Model *model) {
    uv_loop_t loop;
    require(uv_loop_init(&loop) == 0);
    Viewer viewer = {.model = model};
    viewer.watch = live_watch_start(&loop, "1", react, &viewer);
    live_watch_recall(viewer.watch);
    uv_run(&loop, UV_RUN_DEFAULT);
    require(uv_loop_close(&loop) == 0);
}

void fuzz_frames(const char *folder, Input input) {
    Arena arena = {0};
    const char *sockets = path_join(&arena, folder, "tenscope");
    setenv("XDG_RUNTIME_DIR", folder, 1); /* the viewer then finds no sockets but these */
    Job job = {0};
    start_job(&job, sockets, input);
    list_processes();
    Model *model = load_and_read();
    follow(model);
    model_release(model);
    end_job(&job, sockets);
    arena_free(&arena);
}
