#include "agent/ggml/orders.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Order *orders;

void orders_post(Order *order) {
    pthread_mutex_lock(&lock);
    order->next = orders;
    orders = order;
    pthread_mutex_unlock(&lock);
}

Pass *order_result(Order *order) {
    Pass *pass = order->pass;
    return pass && pass->is_done ? pass : NULL;
}

void orders_withdraw(Order *order) {
    pthread_mutex_lock(&lock);
    Order **link = &orders;
    while (*link && *link != order)
        link = &(*link)->next;
    if (*link)
        *link = order->next;
    pthread_mutex_unlock(&lock);
    pass_release(atomic_exchange(&order->pass, NULL));
}

bool orders_are_waiting(void) {
    pthread_mutex_lock(&lock);
    const Order *order = orders;
    while (order && (order->is_sample || order->pass))
        order = order->next;
    pthread_mutex_unlock(&lock);
    return order;
}

bool order_fits(const Order *order, const Stage *stage) {
    for (int i = 0; i < order->port_count; i++) {
        const Port *port = &order->ports[i];
        if (port->stage && port->stage != stage->kind)
            return false;
        if (port->decode_number && port->decode_number != stage->number)
            return false;
    }
    return true;
}

bool order_pick(const Order *order, const Graph *graph, Picks *picks, Error *error) {
    for (int i = 0; i < order->port_count; i++)
        if (!port_pick(&order->ports[i], graph, picks, error))
            return false;
    return true;
}

static bool is_due(const Order *order, const Model *model, const Stage *stage, int64_t step,
                   bool is_on_cpu) {
    if (order->pass || order->model != model || step < order->at ||
        (order->is_sample && !is_on_cpu))
        return false;
    for (int i = 0; i < order->port_count; i++)
        if (order->ports[i].decode_number && !order->has_seen_prefill)
            return false;
    return order_fits(order, stage);
}

bool orders_want(const Model *model, const Stage *stage, int64_t step, bool is_on_cpu) {
    bool any = false;
    pthread_mutex_lock(&lock);
    for (Order *order = orders; order; order = order->next) {
        order->has_seen_prefill |= order->model == model && stage->kind == STAGE_PREFILL;
        any |= is_due(order, model, stage, step, is_on_cpu);
    }
    pthread_mutex_unlock(&lock);
    return any;
}

/* A long prompt comes in parts, and the last layer is empty in all but the last. */
static bool comes_later(const Picks *picks, const Graph *graph) {
    for (int i = 0; graph->stage.outputs == 0 && i < picks->count; i++)
        if (!form_count(&graph->nodes.items[picks->items[i].node].form))
            return true;
    return false;
}

/* One with a wrong name is taken too, and the viewer's thread then says what is wrong. */
static void take(Order *order, Pass *pass) {
    Picks picks = {0};
    bool found = order_pick(order, pass->graph, &picks, &(Error){0});
    if (!found || !comes_later(&picks, pass->graph)) {
        for (int i = 0; found && i < picks.count; i++)
            pass_want(pass, picks.items[i].node, order->want);
        order->pass = pass_retain(pass);
    }
    vec_free(&picks);
}

void orders_take(Pass *pass, bool is_on_cpu) {
    const Graph *graph = pass->graph;
    pthread_mutex_lock(&lock);
    for (Order *order = orders; order; order = order->next)
        if (is_due(order, pass->model, &graph->stage, graph->step, is_on_cpu))
            take(order, pass);
    pthread_mutex_unlock(&lock);
}
