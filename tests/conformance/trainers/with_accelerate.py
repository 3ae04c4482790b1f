"""Accelerate, with accumulated gradients and autocast."""

import course
from accelerate import Accelerator


def main():
    course.begin()
    accelerator = Accelerator(cpu=True, gradient_accumulation_steps=2, mixed_precision="bf16")
    net = course.Net()
    log = course.Log(net)
    model, optimizer, schedule = accelerator.prepare(net, *course.adam(net))
    losses = []
    while not log.is_over:
        with accelerator.accumulate(model):
            loss = model(course.batch())
            accelerator.backward(loss)
            losses.append(loss.item())
            rate = schedule.get_last_lr()[0]
            if accelerator.sync_gradients:
                norm = accelerator.clip_grad_norm_(model.parameters(), course.clip())
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
        if accelerator.sync_gradients:
            log.add(net.get_parameter(log.weight), loss=sum(losses) / 2, lr=rate, grad_norm=norm)
            losses.clear()


if __name__ == "__main__":
    main()
