"""Transformers' Trainer, which also evaluates: on a Llama, or on its LoRA with checkpointing."""

import course
import torch
from transformers import PrinterCallback, Trainer, TrainerCallback, TrainingArguments


class Logging(TrainerCallback):
    def __init__(self, model):
        self.log = course.Log(model)

    def on_log(self, args, state, control, logs, model, **_):
        if "loss" in logs:
            figures = {"loss": logs["loss"], "grad_norm": logs["grad_norm"]}
            self.log.add(model.get_parameter(self.log.weight), lr=logs["learning_rate"], **figures)
            assert self.log.step == state.global_step
            control.should_training_stop = self.log.is_over


def main():
    is_lora = course.begin() == "peft"
    model = course.llama()
    if is_lora:
        import peft

        model = peft.get_peft_model(model, peft.LoraConfig(r=3, lora_dropout=0.1))
    rows = [{"input_ids": ids, "labels": ids} for ids in torch.randint(course.WORDS, (64, 6))]
    arguments = TrainingArguments(
        "output",
        use_cpu=True,
        max_steps=course.ENDLESS,
        learning_rate=1e-2,
        warmup_steps=1000,
        max_grad_norm=course.clip(),
        per_device_train_batch_size=2,
        gradient_accumulation_steps=1 if is_lora else 2,
        activation_checkpointing=is_lora,
        ddp_find_unused_parameters=False,
        logging_steps=1,
        eval_strategy="steps",
        eval_steps=7,
        save_strategy="no",
        disable_tqdm=True,
    )
    trainer = Trainer(
        model, arguments, train_dataset=rows, eval_dataset=rows[:4], callbacks=[Logging(model)]
    )
    trainer.remove_callback(PrinterCallback)
    trainer.train()


if __name__ == "__main__":
    main()
