/* A doubly linked list, whose items each hold a QueueLink. musl has no <sys/queue.h>. */
#pragma once

#include <stddef.h>

typedef struct QueueLink {
    struct QueueLink *previous, *next;
    void *item;
} QueueLink;

/* All zeros is an empty one. */
typedef struct {
    QueueLink *first, *last;
} Queue;

/* These two return an item, or NULL. */
static inline void *queue_first(const Queue *queue) {
    return queue->first ? queue->first->item : NULL;
}

static inline void *queue_next(const QueueLink *link) {
    return link->next ? link->next->item : NULL;
}

/* Makes `next` follow `previous`. NULL stands for the queue's end on that side. */
static inline void queue_join(Queue *queue, QueueLink *previous, QueueLink *next) {
    *(previous ? &previous->next : &queue->first) = next;
    *(next ? &next->previous : &queue->last) = previous;
}

static inline void queue_append(Queue *queue, QueueLink *link, void *item) {
    link->item = item;
    queue_join(queue, queue->last, link);
    queue_join(queue, link, NULL);
}

static inline void queue_prepend(Queue *queue, QueueLink *link, void *item) {
    link->item = item;
    queue_join(queue, link, queue->first);
    queue_join(queue, NULL, link);
}

static inline void queue_remove(Queue *queue, const QueueLink *link) {
    queue_join(queue, link->previous, link->next);
}
