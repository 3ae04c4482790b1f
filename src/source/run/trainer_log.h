/* The scalars that transformers' Trainer keeps in trainer_state.json. */
#pragma once

#include "source/run/run.h"

bool trainer_log_read(const Model *model, Run *run, RunCursor *cursor, Error *error);
