/* An order for modules that is known from elsewhere than their source, as from a recording. */
#pragma once

#include "model/model.h"

/* As model_finish, but siblings stand by their ranks, which are by module. Those that have none
 * (NONE, or past the end) follow in their usual order. Numbered siblings stay in theirs. */
void model_finish_ranked(Model *model, const Guesses *guesses, const IntVec *ranks);
