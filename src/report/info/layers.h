/* What a model is made of, in the words of a paper. Both leave out what is not known. */
#pragma once

#include "architecture/blueprint/blueprint.h"
#include "lines/page.h"

/* The attention, MLP, norms and positions of the main stack. */
void layers_add_section(Page *page, const Blueprint *blueprint);

/* How the model's parameters are shared among embeddings, attention, MLPs and so on. */
void shares_add_section(Page *page, const Model *model);
