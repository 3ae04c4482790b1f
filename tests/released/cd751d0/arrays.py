"""Plain arrays that stay as they are, until a file named `sicken` appears."""

import os
import time

import numpy as np
import tenscope

weights = {"fc": {"weight": np.arange(6, dtype="f4").reshape(2, 3), "bias": np.ones(2, "f4")}}
gradients = {"fc": {"weight": np.full((2, 3), 0.5, "f4"), "bias": np.full(2, -2, "f4")}}
tenscope.watch(weights, {"grad": gradients})
sick = False
while not sick:
    time.sleep(0.02)
    if sick := os.path.exists("sicken"):
        weights["fc"]["bias"][1] = np.nan
    tenscope.step(loss=0.25)
