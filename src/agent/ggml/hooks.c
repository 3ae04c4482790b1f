/* The functions that the agent takes the place of, which are all that it exports. Nothing runs
 * before one of them is called, so a process without ggml is left alone. */
#include "agent/ggml/control.h"
#include "agent/ggml/evaluation.h"
#include "agent/ggml/host.h"
#include "agent/ggml/listener.h"

#include <errno.h>
#include <unistd.h>

#define HOOK __attribute__((visibility("default")))

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *library; /* the ggml that was called first; a process may hold several */
static bool is_listening;
static atomic_bool is_off;
static _Thread_local bool is_warming_up;

typedef struct {
    const void *caller;
    void *function;
    bool is_watched; /* it is of the ggml that the agent knows */
} Original;

static void leave_child_alone(void) {
    is_off = true; /* any lock may be held by a thread that the child does not have */
    listener_abandon();
}

static void stay_out(const Error *error) {
    is_off = true;
    host_say("%s, so the process is not watched", error->text);
}

static bool adopt(const void *function) {
    void *own = host_library_at(function);
    Error error;
    pthread_mutex_lock(&lock);
    if (!library && !is_off) {
        library = own;
        pthread_atfork(NULL, NULL, leave_child_alone);
        if (!ggml_bind(own, &error))
            stay_out(&error);
    }
    bool is_adopted = own == library;
    pthread_mutex_unlock(&lock);
    return is_adopted;
}

static const Original *resolve(Original *original, const char *name, const void *caller) {
    if (original->caller != caller) {
        int before = errno;
        void *function = host_original(name, caller);
        if (function != original->function)
            original->is_watched = !is_off && strncmp(name, "gg", 2) == 0 && adopt(function);
        original->caller = caller;
        original->function = function;
        errno = before;
    }
    return original;
}

/* Declares `original`, the function that the hook replaces, and `is_watched`. */
#define FIND_ORIGINAL(hook)                                                      \
    static _Thread_local Original cache;                                         \
    const Original *found = resolve(&cache, #hook, __builtin_return_address(0)); \
    __typeof__(hook) *original = (__typeof__(hook) *)found->function;            \
    bool is_watched = found->is_watched && !is_off

static void start_listening(void) {
    Error error;
    pthread_mutex_lock(&lock);
    bool is_first = !is_listening;
    is_listening = true;
    pthread_mutex_unlock(&lock);
    if (!is_first)
        return;
    const char *breaks = getenv("TENSCOPE_BREAK_ON_NAN");
    control_arm(breaks && *breaks && strcmp(breaks, "0") != 0);
    if (listener_start(&error))
        host_say("to look inside, run tenscope attach %d", (int)getpid());
    else
        stay_out(&error);
}

__attribute__((destructor)) static void end(void) {
    listener_stop();
}

HOOK Gguf *gguf_init_from_file(const char *path, GgufOptions options) {
    FIND_ORIGINAL(gguf_init_from_file);
    Gguf *header = original(path, options);
    if (is_watched && header && options.context && *options.context)
        models_read_header(path, header, *options.context);
    return header;
}

HOOK void gguf_free(Gguf *header) {
    FIND_ORIGINAL(gguf_free);
    if (is_watched && header)
        models_free_header(header);
    original(header);
}

HOOK void ggml_backend_buffer_set_usage(GgmlBuffer *buffer, int usage) {
    FIND_ORIGINAL(ggml_backend_buffer_set_usage);
    original(buffer, usage);
    /* llama.cpp first measures a model, with empty buffers, to see how much of it fits. */
    if (is_watched && usage == GGML_USAGE_WEIGHTS && ggml.buffer_get_size(buffer)) {
        models_add_buffer(buffer);
        start_listening();
    }
}

HOOK void ggml_backend_buffer_free(GgmlBuffer *buffer) {
    FIND_ORIGINAL(ggml_backend_buffer_free);
    if (is_watched && buffer)
        models_free_buffer(buffer);
    original(buffer);
}

/* A new context reserves memory for its largest graph, which shows the weights of an idle one. */
HOOK bool ggml_backend_sched_reserve(GgmlScheduler *scheduler, GgmlGraph *graph) {
    FIND_ORIGINAL(ggml_backend_sched_reserve);
    Model *model = is_watched ? models_of_graph(graph) : NULL;
    if (model)
        model_learn(model, graph);
    model_release(model);
    return original(scheduler, graph);
}

HOOK void ggml_backend_sched_set_eval_callback(GgmlScheduler *scheduler, GgmlCallback *callback,
                                               void *data) {
    FIND_ORIGINAL(ggml_backend_sched_set_eval_callback);
    if (is_watched)
        evaluation_set_callback(scheduler, callback, data);
    original(scheduler, callback, data);
}

HOOK int ggml_backend_sched_graph_compute_async(GgmlScheduler *scheduler, GgmlGraph *graph) {
    FIND_ORIGINAL(ggml_backend_sched_graph_compute_async);
    if (!is_watched)
        return original(scheduler, graph);
    return evaluation_run(scheduler, graph, original, is_warming_up);
}

HOOK void ggml_backend_sched_synchronize(GgmlScheduler *scheduler) {
    FIND_ORIGINAL(ggml_backend_sched_synchronize);
    double since = host_now();
    original(scheduler);
    if (is_watched)
        evaluation_synchronized(scheduler, since);
}

HOOK void ggml_backend_sched_free(GgmlScheduler *scheduler) {
    FIND_ORIGINAL(ggml_backend_sched_free);
    if (is_watched && scheduler)
        evaluation_forget(scheduler);
    original(scheduler);
}

HOOK void llama_set_warmup(void *context, bool is_on) {
    FIND_ORIGINAL(llama_set_warmup);
    is_warming_up = is_on && !is_off;
    (void)is_watched;
    original(context, is_on);
}
