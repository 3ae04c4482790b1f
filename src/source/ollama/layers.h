/* The layers of one of Ollama's models, as one model. */
#pragma once

#include "source/ollama/store.h"
#include "source/opening.h"

/* `name` is what follows "ollama:". A projector or an adapter becomes a part of that name. */
bool open_ollama(const Opening *opening, const char *name, Error *error);
