#include "agent/ggml/observer.h"

#include "agent/ggml/host.h"

static bool is_missing(const Pass *pass, int node) {
    return node != NONE && pass->copies[node].want && !pass->copies[node].is_taken;
}

static bool is_checked(const Observer *observer, int node) {
    bool looks = observer->is_armed && !observer->fault.pass;
    return looks && sentinel_checks(observer->pass->graph, node);
}

/* An input that is copied to a device is there only once an op has used it. */
static bool is_missing_copy(const Pass *pass, int node) {
    return is_missing(pass, node) && pass->graph->nodes.items[node].is_copy;
}

static bool wants(Observer *observer, int index) {
    Pass *pass = observer->pass;
    const Node *node = &pass->graph->nodes.items[index];
    if (is_checked(observer, index)) {
        sentinel_prepare(pass, index);
        return true;
    }
    for (int i = 0; i < node->input_count; i++)
        if (is_missing_copy(pass, node->inputs[i]))
            return true;
    return is_missing(pass, index);
}

static void take(Observer *observer, int index) {
    Pass *pass = observer->pass;
    const Node *node = &pass->graph->nodes.items[index];
    for (int i = 0; i < node->input_count; i++)
        if (is_missing_copy(pass, node->inputs[i]))
            pass_take(pass, node->inputs[i], node->tensor->src[i]);
    pass_take(pass, index, node->tensor);
    if (is_checked(observer, index))
        sentinel_check(pass, index, &observer->fault);
}

static bool observe(GgmlTensor *tensor, bool ask, void *data) {
    Observer *observer = data;
    int index = graph_find(observer->pass->graph, tensor);
    bool is_op = index != NONE && observer->pass->graph->nodes.items[index].kind == NODE_OP;
    double began = host_now();
    bool is_wanted = is_op && ask && wants(observer, index);
    if (is_op && !ask)
        take(observer, index);
    observer->seconds += host_now() - began;
    if (!ask)
        return !observer->is_programs_node ||
               observer->callback(tensor, false, observer->callback_data);
    observer->is_programs_node =
        observer->callback && observer->callback(tensor, true, observer->callback_data);
    return is_wanted || observer->is_programs_node;
}

void observer_begin(Observer *observer, GgmlScheduler *scheduler) {
    Pass *pass = observer->pass;
    if (!pass)
        return;
    observer->is_installed = observer->is_armed;
    for (int i = 0; i < pass->graph->nodes.count; i++) {
        const Node *node = &pass->graph->nodes.items[i];
        if (node->kind == NODE_LEAF && !node->is_copy && pass->copies[i].want) {
            if (!tensor_is_in_memory(node->tensor))
                ggml.sched_synchronize(scheduler); /* the last evaluation may still write to it */
            pass_take(pass, i, node->tensor);
        }
        observer->is_installed |= is_missing(pass, i);
    }
    if (observer->is_installed)
        ggml.sched_set_eval_callback(scheduler, observe, observer);
}

void observer_end(Observer *observer, GgmlScheduler *scheduler) {
    if (observer->is_installed)
        ggml.sched_set_eval_callback(scheduler, observer->callback, observer->callback_data);
}
