"""PyTorch's scaled_dot_product_attention."""

import harness
import torch
from torch.nn.functional import scaled_dot_product_attention


def attend(q, k, v, causal):
    q, k, v = (torch.from_numpy(x)[None].clone() for x in (q, k, v))  # clone aligns them
    with torch.inference_mode():
        return harness.best_of(lambda: scaled_dot_product_attention(q, k, v, is_causal=bool(causal)))


harness.serve(attend)
