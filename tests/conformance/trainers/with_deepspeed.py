"""DeepSpeed's ZeRO, with accumulated gradients."""

import course
import deepspeed
from deepspeed.utils import safe_get_full_fp32_param


def main():
    stage = int(course.begin().removeprefix("zero"))
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False  # nothing is to be compiled
    net = course.Net()
    log = course.Log(net)
    zero = {"stage": stage, "reduce_bucket_size": 1000, "allgather_bucket_size": 1000}
    zero.update(stage3_param_persistence_threshold=8, stage3_prefetch_bucket_size=100)
    config = {"train_micro_batch_size_per_gpu": 2, "gradient_accumulation_steps": 2}
    config.update(zero_optimization=zero, gradient_clipping=course.clip())
    optimizer, schedule = course.adam(net)
    engine, *_ = deepspeed.initialize(
        model=net, optimizer=optimizer, lr_scheduler=schedule, config=config
    )
    while not log.is_over:
        figures = {"loss": 0, "lr": engine.get_lr()[0]}
        for _ in range(2):
            loss = engine(course.batch())
            engine.backward(loss)
            engine.step()
            figures["loss"] += loss.item() / 2
        weight = safe_get_full_fp32_param(net.get_parameter(log.weight))
        log.add(weight, grad_norm=engine.get_global_grad_norm(), **figures)
        assert log.step == engine.global_steps


if __name__ == "__main__":
    main()
