"""Attention."""

from torch.nn.attention import SDPBackend, sdpa_kernel

from library import tg
from op_db_entries.registry import Differs, entry


def with_second_derivatives(op, *arguments, **options):
    """PyTorch's fused kernel has none."""
    with sdpa_kernel(SDPBackend.MATH):
        return op(*arguments, **options)


def with_mild_scores(query):
    """The samples' scores lie dozens apart, so a weight rounds to 1 and its gradient cancels, in PyTorch too."""
    return query / 16


@entry("nn.functional.scaled_dot_product_attention", reference=with_second_derivatives, temper=with_mild_scores)
def attention(query, key, value, attn_mask=None, dropout_p=0, is_causal=False, enable_gqa=False):
    if dropout_p:
        raise Differs("other random values")
    options = {"mask": attn_mask, "causal": is_causal, "enable_gqa": enable_gqa}
    return tg.scaled_dot_product_attention(query, key, value, options)
