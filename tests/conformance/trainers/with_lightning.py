"""Lightning, which runs both passes inside the optimizer's step, and validates now and then."""

import course
import lightning
import torch
from lightning.pytorch.utilities import grad_norm
from torch.utils.data import DataLoader


class Lit(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = course.Net()
        self.own_log = course.Log(self)

    def configure_optimizers(self):
        optimizer, schedule = course.adam(self)
        return [optimizer], [{"scheduler": schedule, "interval": "step"}]

    def training_step(self, ids):
        return self.net(ids)

    def validation_step(self, ids):
        self.log("validation", self.net(ids), sync_dist=True)

    def on_before_optimizer_step(self, optimizer):
        norm = grad_norm(self, 2)["grad_2.0_norm_total"]
        self.figures = {"grad_norm": norm, "lr": optimizer.param_groups[0]["lr"]}

    def on_train_batch_end(self, outputs, *_):
        log = self.own_log
        log.add(self.get_parameter(log.weight), loss=outputs["loss"], **self.figures)
        assert log.step == self.global_step
        self.trainer.should_stop = log.is_over


def main():
    course.begin()
    rows = torch.randint(course.WORDS, (28, 6))
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=2,
        strategy="ddp",
        max_epochs=course.ENDLESS,
        gradient_clip_val=course.clip(),
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    trainer.fit(Lit(), DataLoader(rows, 2, shuffle=True), DataLoader(rows[:4], 2))


if __name__ == "__main__":
    main()
