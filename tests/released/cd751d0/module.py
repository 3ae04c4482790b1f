"""A PyTorch module that learns nothing, until a file named `sicken` appears."""

import os
import time

import torch


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = torch.nn.Linear(3, 2)
        self.fc.weight.data = torch.arange(6.0).reshape(2, 3)
        self.fc.bias.data = torch.ones(2)
        self.register_buffer("scale", torch.full((2,), 2.0))

    def forward(self, x):
        return (self.fc(x) * self.scale).sqrt()


model = Net()
optimizer = torch.optim.Adam(model.parameters(), lr=0, betas=(0.0, 0.0))
sick = False
while not sick:
    time.sleep(0.02)
    sick = os.path.exists("sicken")
    optimizer.zero_grad()
    model(torch.tensor([[1.0, -1.0 if sick else 1.0, 0.0]]) * 4).sum().backward()
    optimizer.step()
