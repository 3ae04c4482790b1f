/* What the Plan screen's keys do to its workload. */
#pragma once

#include "analysis/fit/workload.h"
#include "ui/keys.h"

/* False for an action that is not one of those. A context that is not given stays so. */
bool plan_key_apply(Workload *work, Action action);
