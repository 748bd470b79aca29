"""The 50-site digits example as a plain PyTorch loop on one core. It scores the test set after each round."""

import copy
import sys

import numpy as np
import torch
from torch import nn

torch.set_num_threads(1)
(x, y), (test_x, test_y) = (
    (torch.tensor(file["x"][:, None] / np.float32(255)), torch.tensor(file["y"]).long())
    for file in map(np.load, sys.argv[1:])
)
model = nn.Sequential(
    *(nn.Conv2d(1, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.Dropout(0.4)),
    *(nn.Conv2d(32, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.Dropout(0.3)),
    *(nn.Flatten(), nn.Linear(1568, 128), nn.ReLU(), nn.Dropout(0.1), nn.Linear(128, 64), nn.ReLU(), nn.Linear(64, 10)),
)
sites = torch.randperm(len(x))[:24000].chunk(50)
for _ in range(5):
    states = []
    for rows in sites:
        local = copy.deepcopy(model).train()
        optimiser = torch.optim.RMSprop(local.parameters(), 0.001)
        for batch in rows[torch.randperm(len(rows))].split(32):
            optimiser.zero_grad()
            nn.functional.cross_entropy(local(x[batch]), y[batch]).backward()
            optimiser.step()
        states.append(local.state_dict())
    model.load_state_dict({name: torch.stack([state[name] for state in states]).mean(0) for name in states[0]})
    with torch.no_grad():
        right = torch.cat([model.eval()(part).argmax(1) for part in test_x.split(256)]) == test_y
print(right.float().mean().item())
