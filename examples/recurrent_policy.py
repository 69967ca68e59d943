"""Recurrent PPO in a corridor, where a cue at the start says which way to turn at the end.

    python examples/recurrent_policy.py

A rollout holds many episodes. With `resets`, learning from it is one call of the layer, and not one
for each step.
"""

import torch
from torch import nn
from torch.distributions import Categorical

import recurra.nn

STEPS, CORRIDORS, HIDDEN = 64, 16, 32


class Policy(nn.Module):
    def __init__(self):
        super().__init__()
        self.memory = recurra.nn.LSTM(2, HIDDEN)
        self.actor = nn.Linear(HIDDEN, 2)

    def forward(self, observations, state, starts):
        """`starts` [steps, corridors] is true where an observation is an episode's first."""
        output, state = self.memory(observations, state, resets=starts)
        return Categorical(logits=self.actor(output)), state


class Corridors:
    """An observation is the cue, ±1 at the start and else 0, and whether the end is reached."""

    def __init__(self):
        self.left, self.cues = torch.zeros(CORRIDORS, dtype=torch.int64), torch.zeros(CORRIDORS)

    def observe(self):
        starts = self.left == 0
        self.cues = torch.where(starts, torch.randn(CORRIDORS).sign(), self.cues)
        self.left = torch.where(starts, torch.randint(3, 8, (CORRIDORS,)), self.left) - 1
        return torch.stack([self.cues * starts, (self.left == 0).float()], 1), starts

    def reward(self, turns):
        return (self.left == 0) * self.cues * (2 * turns - 1)


@torch.no_grad()
def rollout(policy, corridors, state):
    steps = []
    for _ in range(STEPS):
        observation, starts = corridors.observe()
        choice, state = policy(observation[None], state, starts[None])
        turns = choice.sample()
        reward = corridors.reward(turns[0])
        steps.append((observation, starts, turns[0], choice.log_prob(turns)[0], reward))
    return *map(torch.stack, zip(*steps, strict=True)), state


def train(rounds=25):
    """Gives the share of right turns in the last rollout."""
    policy, corridors, state = Policy(), Corridors(), None
    optimiser = torch.optim.Adam(policy.parameters(), 0.01)
    for _ in range(rounds):
        observations, starts, turns, before, rewards, following = rollout(policy, corridors, state)
        for _ in range(4):
            ratios = (policy(observations, state, starts)[0].log_prob(turns) - before).exp()
            # Only the last turn of an episode matters, so its reward is its advantage.
            gains = torch.minimum(ratios * rewards, ratios.clamp(0.8, 1.2) * rewards)
            optimiser.zero_grad()
            (-gains.mean()).backward()
            optimiser.step()
        state = following
    return float((rewards > 0).sum() / (rewards != 0).sum())


if __name__ == "__main__":
    torch.manual_seed(0)
    print(f"Right turns: {train():.0%}")
