"""Adding up the parts of one member, each scaled by how well it does on validation data."""

import numpy as np
from numpy.typing import NDArray

from seqflow.jobs.classifier.calibration import Blend, Logits, Targets


def stack(parts: dict[str, Logits], targets: Targets) -> tuple[dict[str, float], NDArray[np.float32], Logits]:
    """Each part's scale, a bias, and the sum. Only sigmoids need the bias; a softmax's is left to the combiner."""
    blend = Blend.fit(parts, targets)
    bias = np.array(blend.bias, np.float32) * blend.sigmoid
    return blend.weights, bias, np.asarray(sum(blend.weights[name] * own for name, own in parts.items()) + bias)
