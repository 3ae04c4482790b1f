#include "live/frame.h"
#include "live/watch.h"
#include "report/run/live.h"
#include "tests/unit/unit.h"

#include <math.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

static const cJSON *parsed(Arena *arena, const char *text) {
    const cJSON *json = json_parse(arena, text, strlen(text), &(Error){0});
    assert_non_null(json);
    return json;
}

static void a_frame_waits_for_its_last_byte(void **state) {
    (void)state;
    static const char bytes[] = "\7\0\0\0\2\0\0\0{\"a\":1}xynext";
    Arena arena = {0};
    Frame frame;
    Error error;
    for (size_t size = 0; size < sizeof bytes; size++) {
        assert_true(frame_parse(bytes, size, &arena, &frame, &error));
        assert_int_equal(frame.size, size < 17 ? 0 : 17);
    }
    assert_int_equal(json_int(frame.json, "a", 0), 1);
    assert_memory_equal(frame.data, "xy", frame.data_size);
    assert_false(frame_parse("\1\0\0\x10\0\0\0\0", 8, &arena, &frame, &error));
    assert_false(frame_parse("\0\0\0\0\1\0\0\1", 8, &arena, &frame, &error));
    assert_false(frame_parse("\0\0\0\0\0\0\0\0", 8, &arena, &frame, &error));
    arena_free(&arena);
}

static void shards_add_up_at_one_step(void **state) {
    (void)state;
    static const char *const sample =
        "{\"step\":%d,\"sharded\":true,\"modules\":[[\"a\",%d,null,1,%d],3,[]]}";
    Arena arena = {0};
    History history = {0};
    const cJSON *early = parsed(&arena, arena_printf(&arena, sample, 1, 100, 100));
    assert_false(history_add_sample(&history, early, true, 2));
    const cJSON *own = parsed(&arena, arena_printf(&arena, sample, 2, 9, 4));
    assert_false(history_add_sample(&history, own, true, 2));
    const cJSON *other = parsed(&arena, arena_printf(&arena, sample, 2, 16, 100));
    assert_true(history_add_sample(&history, other, false, 2));
    const Series *measures = history.modules.items[0].measures;
    assert_true(measures[MEASURE_WEIGHT].latest == 5 && measures[MEASURE_ACTIVATION].latest == 2);
    assert_true(measures[MEASURE_UPDATE].latest == sqrt(2.0 / 25));
    assert_int_equal(measures[MEASURE_GRADIENT].count, 0);
    history_free(&history);
    arena_free(&arena);
}

static void history_is_bounded(void **state) {
    (void)state;
    Arena arena = {0};
    History history = {0};
    for (int i = 0; i < 1000; i++) {
        const char *event = arena_printf(&arena, "{\"scalars\":{\"loss\":%d,\"%d\":0}}", i, i);
        history_add_step(&history, parsed(&arena, event));
    }
    const Series *loss = &history.scalars.items[0].series;
    assert_int_equal(history.scalars.count, LIMIT_LIVE_SCALARS);
    assert_int_equal(loss->count, SERIES_LENGTH);
    assert_true(loss->values[0] == 1000 - SERIES_LENGTH && loss->latest == 999);
    history_free(&history);
    arena_free(&arena);
}

/* A falling loss, in batches of three steps, with one spike and one dip. */
static void a_narrow_sparkline_keeps_spikes_and_dips(void **state) {
    (void)state;
    Series highs = {.count = 100};
    float lows[100];
    for (int step = 0; step < 300; step++) {
        float loss = (float)(1000 - step + (step == 250 ? 100 : 0) - (step == 100 ? 500 : 0));
        highs.values[step / 3] = fmaxf(highs.values[step / 3], loss);
        lows[step / 3] = step % 3 ? fminf(lows[step / 3], loss) : loss;
    }
    Sparkline sparkline = sparkline_of(&highs, lows, 10, 0);
    assert_true(sparkline.heights[0] == 1 && sparkline.heights[3] == 0); /* 1000 and 400 */
    assert_true(sparkline.heights[8] == (850.0 - 400) / 600);
}

typedef struct {
    char folder[64], sockets[80];
    uv_thread_t thread;
    LiveWatch *watch;
    Text story;
} Scene;

static int listen_as(const Scene *scene, int pid, struct sockaddr_un *address) {
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    snprintf(address->sun_path, sizeof address->sun_path, "%s/%d.sock", scene->sockets, pid);
    int server = socket(AF_UNIX, SOCK_STREAM, 0);
    if (server < 0 || bind(server, (struct sockaddr *)address, sizeof *address) ||
        listen(server, 4))
        abort();
    return server;
}

/* Greets connections until one subscribes, then ends as a killed process does. */
static void play_agent(const Scene *scene, int pid) {
    struct sockaddr_un address;
    int server = listen_as(scene, pid, &address);
    char hello[256] = "", request[256];
    hello[0] = (char)snprintf(hello + 8, sizeof hello - 8,
                              "{\"protocol\":1,\"process\":{\"pid\":%d,\"command\":\"a.py\"},"
                              "\"status\":{\"state\":\"running\",\"step\":%d0}}",
                              pid, pid);
    for (bool subscribed = false; !subscribed;) {
        int viewer = accept(server, NULL, NULL);
        recv(viewer, request, sizeof request, 0);
        send(viewer, hello, 8 + hello[0], MSG_NOSIGNAL);
        subscribed = recv(viewer, request, sizeof request, 0) > 0;
        close(viewer);
    }
    close(server);
    unlink(address.sun_path);
}

static void play_run_and_restart(void *scene) {
    play_agent(scene, 1);
    play_agent(scene, 2);
}

static void narrate(void *context, LiveEvent event) {
    Scene *scene = context;
    const LiveProcess *process = &live_watch_state(scene->watch)->process;
    if (event == LIVE_FAILED)
        return;
    text_addf(&scene->story, "%s ", process->address);
    live_status_describe(&scene->story, &process->status);
    text_add(&scene->story, "; ");
    if (process->pid == 2)
        live_watch_stop(scene->watch);
}

static void a_watch_follows_a_restart(void **state) {
    (void)state;
    Scene scene = {.folder = "/tmp/tenscope-test-XXXXXX"};
    assert_non_null(mkdtemp(scene.folder));
    snprintf(scene.sockets, sizeof scene.sockets, "%s/tenscope", scene.folder);
    assert_int_equal(mkdir(scene.sockets, 0700), 0);
    setenv("XDG_RUNTIME_DIR", scene.folder, 1);
    uv_loop_t loop;
    uv_loop_init(&loop);
    uv_thread_create(&scene.thread, play_run_and_restart, &scene);
    scene.watch = live_watch_start(&loop, "1", narrate, &scene);
    uv_run(&loop, UV_RUN_DEFAULT);
    uv_thread_join(&scene.thread);
    assert_string_equal(scene.story.data,
                        "1 running, step 10; 1 lost the connection after step 10; "
                        "2 running, step 20; ");
    assert_int_equal(uv_loop_close(&loop), 0);
    assert_int_equal(rmdir(scene.sockets) || rmdir(scene.folder), 0);
    text_free(&scene.story);
}

int main(void) {
    json_init();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_frame_waits_for_its_last_byte),
        cmocka_unit_test(shards_add_up_at_one_step),
        cmocka_unit_test(history_is_bounded),
        cmocka_unit_test(a_narrow_sparkline_keeps_spikes_and_dips),
        cmocka_unit_test(a_watch_follows_a_restart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
