"""Losses and targets, as pure functions of tensors with a row for each transition.

Logits, masks, log-probabilities and action values are [row, action]. All else is [row].
A loss is one number.
"""

import torch
from torch import Tensor

_ILLEGAL = -1e9  # Not minus infinity, whose product with a probability of 0 is NaN.
_LARGEST_WEIGHT = 100.0
_LARGEST_LOG_RATIO = 20.0


def masked_log_softmax(logits: Tensor, mask: Tensor) -> Tensor:
    # Transposed, because torch is several times slower along a short last dimension.
    return logits.masked_fill(~mask, _ILLEGAL).T.contiguous().log_softmax(dim=0).T


def chosen(values: Tensor, actions: Tensor) -> Tensor:
    """From [row, action] and [row], each row's value of its own action."""
    return values.gather(1, actions[:, None])[:, 0]


def entropy(log_probabilities: Tensor) -> Tensor:
    return -(log_probabilities.exp() * log_probabilities).sum() / len(log_probabilities)


def cross_entropy(log_probabilities: Tensor, labels: Tensor, labelled: Tensor) -> Tensor:
    """The mean over the rows that are `labelled`."""
    return -(chosen(log_probabilities, labels * labelled) * labelled).sum() / labelled.sum().clamp(min=1)


def kl_divergence(old_log_probabilities: Tensor, log_probabilities: Tensor) -> Tensor:
    terms = old_log_probabilities.exp() * (old_log_probabilities - log_probabilities)  # [row, action]
    return terms.sum() / len(terms)


def standardised(values: Tensor) -> Tensor:
    return (values - values.mean()) / (values.std(correction=0) + 1e-8)


def clipped_policy_loss(
    taken: Tensor, proximal: Tensor, behaviour: Tensor, advantage: Tensor, clip: float
) -> Tensor:
    """PPO's surrogate (arXiv 1707.06347), from an action's log-probabilities under three policies.

    The ratio to the proximal policy is clipped, and the behaviour policy weights the sample
    (arXiv 2110.00641). In plain PPO those two are the same.
    """
    ratio = (taken - proximal).clamp(max=_LARGEST_LOG_RATIO).exp()  # [row]
    weight = (proximal - behaviour).exp().clamp(max=_LARGEST_WEIGHT)  # [row]
    return -(weight * torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)).mean()


def value_loss(value: Tensor, target: Tensor) -> Tensor:
    return 0.5 * ((value - target) ** 2).mean()


def clipped_value_loss(value: Tensor, old_value: Tensor, target: Tensor, clip: float) -> Tensor:
    """Gains nothing from moving a value further than `clip` from its old one."""
    clipped = old_value + (value - old_value).clamp(-clip, clip)
    return 0.5 * torch.maximum((value - target) ** 2, (clipped - target) ** 2).mean()


def approximate_kl(log_ratio: Tensor) -> Tensor:
    return (log_ratio.exp() - 1 - log_ratio).mean()


def explained_variance(value: Tensor, target: Tensor) -> Tensor:
    return 1 - (target - value).var(correction=0) / target.var(correction=0).clamp(min=1e-12)


def q_target(
    reward: Tensor, discount: Tensor, next_values: Tensor, choosing_values: Tensor, next_mask: Tensor
) -> Tensor:
    """The next legal action is picked by `choosing_values`, and valued by `next_values`.

    From two networks, that is double Q-learning (van Hasselt et al. 2016, arXiv 1509.06461).
    """
    best = choosing_values.masked_fill(~next_mask, _ILLEGAL).argmax(dim=1)  # [row]
    return (reward + discount * chosen(next_values, best)).detach()
