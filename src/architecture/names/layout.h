/* Where a model keeps the weight of each slot: the same answers for a folder and for its GGUF.
 * It is made by one walk over the modules, on any thread, and does not change. */
#pragma once

#include "architecture/names/leaves.h"
#include "architecture/names/roles.h"

/* Each is NONE if there is none. A parameter that stands alone, as a class token or a router's bias
 * does, is a `weight`, and `module` is the one that it lies in. */
typedef struct {
    int module;
    int weight, bias; /* tensors */
} Weights;

typedef struct {
    int module;
    int number;       /* in its name; a file may lack some layers, or start at 1 */
    int expert_list;  /* the module whose children are its experts; NONE if stacked, or if none */
    int expert_count; /* listed, or along the first axis of a stacked weight */
    int first, end;   /* private */
} Layer;

/* A list of layers in which attention, another mixer or an MLP was recognised. */
typedef struct {
    int list;          /* the module whose children they are */
    int home;          /* the highest module that holds this stack and no other */
    StackKind kind;    /* as the names above it say: Llama's is STACK_UNNAMED */
    Modality modality; /* by those names, or else by its embeddings */
    int layer_count;
    Layer *layers;
    LayerScan scanned; /* each of the layers then stands for that many */
} Stack;

typedef struct {
    const Model *model;
    int root; /* the part's module */
    int stack_count;
    Stack *stacks; /* in the order of the tree */
    struct Findings *findings;
} Layout;

/* The model must outlive it. */
Layout *layout_new(const Model *model, const ModelPart *part);
void layout_free(Layout *layout);

/* `layer` is an index in the stack's `layers`. For a SLOT_EXPERT_ slot, this is the weight that
 * holds all experts, or else the first expert's. */
Weights layout_in_layer(const Layout *layout, int stack, int layer, Slot slot);

/* Of a layer that has an `expert_list`. */
Weights layout_in_expert(const Layout *layout, int stack, int layer, int expert, Slot slot);

/* Outside the layers: in the stack's home, or else in no stack's, as T5's `shared` is. With NONE
 * for the stack: in no stack's home, or else in any. */
Weights layout_outside(const Layout *layout, int stack, Slot slot);

/* Only in the stack's home; with NONE, only in no stack's. */
Weights layout_at_home(const Layout *layout, int stack, Slot slot);
