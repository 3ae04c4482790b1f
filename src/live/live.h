/* A running process as a Model. Everything here but the stamps and live_abandon may block, for as
 * long as the process shows signs of life: call it from a worker. docs/runs/protocol.md has the
 * wire.
 *
 * A live Model has connections of its own, which close when it is freed. Its structure is that of
 * one step. Its values are read when they are asked for, between two steps, and the process keeps
 * a copy of what is small or being scanned, so a tensor mostly stays as it was first seen. To
 * see newer values, call live_refresh. After the process has gone, reads fail with a
 * message and the rest of the model stands.
 *
 * A sharded tensor has the shape of the whole. Its values and statistics are put together from the
 * ranks that can be reached; if some cannot, that is one of the model's problems. */
#pragma once

#include "base/progress.h"
#include "live/status.h"
#include "model/model.h"

/* Fills a new model, and leaves it to be finished. `address` is what follows "live:": "" for the
 * only job, or a PID, socket path or HOST:PORT; then perhaps "#N" for the process's Nth model.
 * It waits for a process that has made no model yet, as long as for a step (see below).
 * Sets `channel`, and `find_unlisted` to live_find. */
bool live_load(Model *model, const char *address, Progress *progress, Error *error);

/* The rest take a model that is live. */

/* The process as it was at loading. Its address reaches the same rank again. */
const LiveProcess *live_process(const Model *model);

/* Ends the reads of this model, under way or to come, with "interrupted". From any thread. */
void live_abandon(const Model *model);

/* For reading a paused process once through: it then copies nothing for later reads. */
void live_spare_copies(const Model *model);

/* Why it has no graph, profile or activations, as a JAX process has none; else NULL. Any model. */
const char *live_why_no_ops(const Model *model);

/* Later reads see the process as it is then, not the copies that it has kept, and each tensor's
 * stamp starts again with its next read. Never blocks. Call it while nothing is being read. */
void live_refresh(const Model *model);

/* These wait for the process's next step, for up to TENSCOPE_TIMEOUT seconds (30), and the error
 * then says why nothing came. A paused process has its gradients at once, and the rest when it is
 * stepped. Each result holds a connection, of which a process takes 64. */

/* PATH@grad, PATH@exp_avg (any state of the optimizer), MODULE@input, MODULE@output (":1" for the
 * second tensor, or ".logits" for one by name; the root's is "@output"), or one of a LiveFault's.
 * It lives in `arena`, and its note starts with the step. */
const Tensor *live_find(const Model *model, const char *path, Arena *arena, Error *error);

/* A finished model of just the tensors that the globs name, such as "*.weight@grad", all from one
 * step. What had to be captured has statistics only. */
Model *live_select(const Model *model, char *const *globs, int count, Progress *progress,
                   Error *error);

/* The same with the values of all inputs, outputs and gradients, from one step, or it fails.
 * model_tensor() has them in the order in which they were made: inputs as calls begin, outputs as
 * they end, and then gradients against the forward pass. "@input.*" is all of the model's inputs,
 * by name. Weights and the optimizer's state come last, and are read only when asked for. */
Model *live_capture(const Model *model, char *const *globs, int count, Progress *progress,
                    Error *error);

/* The same, from a step that is not before this one. */
Model *live_capture_from(const Model *model, char *const *globs, int count, int64_t step,
                         Progress *progress, Error *error);

/* True for two live models of one process or one job, which take their steps together. */
bool live_keep_in_step(const Model *a, const Model *b);

/* The step that a model's structure, or what it has captured, is from. */
int64_t live_model_step(const Model *model);

/* A finished model like this one, with the graph of the next step: forward and backward ops. */
Model *live_record(const Model *model, Progress *progress, Error *error);

/* The same with each module's profile of the next step. With `graph` it takes two steps. Fails for
 * a model that is not live. */
Model *live_profile(const Model *model, bool graph, Progress *progress, Error *error);

/* When values were read. */
typedef struct {
    int64_t first, last; /* steps; NONE until something has been read, and for files */
    bool unsettled;      /* read while no step was ending, so perhaps in mid-update */
    bool partial;        /* statistics lack some shards */
} LiveStamp;

#define LIVE_STAMP_NONE ((LiveStamp){NONE, NONE, false, false})

/* Over the reads of any tensor, from its first after live_refresh. Never blocks. */
LiveStamp live_stamp(const Tensor *tensor);
void live_stamp_merge(LiveStamp *into, LiveStamp more);

/* Over the reads of all of a model's own tensors. It may be a file's. */
LiveStamp live_model_stamp(const Model *model);

/* Appends "step 41", "steps 41 to 43", and any caveat; nothing for LIVE_STAMP_NONE. */
void live_stamp_describe(Text *text, LiveStamp stamp);
