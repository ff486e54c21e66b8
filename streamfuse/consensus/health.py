"""The numbers behind the weights, for many streams at once."""

from dataclasses import dataclass

import numpy as np

from streamfuse.consensus.ledger import ENOUGH, EVIDENCE
from streamfuse.consensus.probes import BACKED, MASS, SPENT, SURENESS
from streamfuse.core.arrays import F64, I64, Bools
from streamfuse.learning.profiles import Profiles


@dataclass(frozen=True)
class Health:
    """Arrays by stream and source. NaN for too little evidence, or for drift without a model.

    Attributes:
        weights: those of the next frame, if every source reports.
        trust: from 0 to 1: what agreement alone makes of a source. It is what a shadow has earned.
        alarms: values of `Alarm`.
        agreement: the share of its confidence that its closest unrelated source backs.
        agreement_drift: that share, less what it was when the model was fitted.
        confidence_drift: likewise, for the mean confidence of its boxes.
        related: whether another source is of its family, declared or found to be a near-copy.
        learned: what each stream has learned of its sources.
    """

    streams: tuple[str, ...]
    sources: tuple[str, ...]
    weights: F64
    trust: F64
    alarms: I64
    agreement: F64
    agreement_drift: F64
    confidence_drift: F64
    related: Bools
    learned: Profiles


def backed_shares(sums: F64) -> F64:
    """By source and other source, for ledgers of any leading shape."""
    return _share(sums[..., BACKED], sums[..., SPENT], sums[..., EVIDENCE])


def mean_confidence(sums: F64) -> F64:
    """By source, with each box counted by its mass."""
    own = np.diagonal(sums, axis1=-3, axis2=-2)
    return _share(own[..., SURENESS, :], own[..., MASS, :], own[..., EVIDENCE, :])


def closest(shares: F64, peers: Bools) -> F64:
    best: F64 = np.fmax.reduce(np.where(peers, shares, np.nan), axis=-1, initial=np.nan)
    return best


def _share(part: F64, whole: F64, evidence: F64) -> F64:
    share = np.minimum(part / np.maximum(whole, 1e-300), 1.0)
    return np.where(evidence >= ENOUGH, share, np.nan)
