"""int8 keys and values, whose real values are (int8 + offset) * scale.

No cache is converted. The keys' scale goes into the query, and their offset adds one number to all
of a query's scores. The values' scale and offset apply to the output, which is a mean of values.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from foothill.composite import rules
from foothill.composite.attention import layouts
from foothill.composite.attention.inference_rules import Inference
from foothill.core.errors import AclError, require

_BY_TOKEN_AND_HEAD = 3


def channel_shapes(heads: int, width: int) -> dict[str, tuple[int, ...]]:
    """The shape of a scale or an offset that goes with each layout."""
    return {"BNSD": (heads, 1, width), "BSND": (heads, width), "BSH": (heads * width,)}


class Scales(NamedTuple):
    key_antiquant_scale: Tensor | None
    key_antiquant_offset: Tensor | None
    value_antiquant_scale: Tensor | None
    value_antiquant_offset: Tensor | None
    dequant_scale_query: Tensor | None
    query_quant_mode: int

    def of_caches(self) -> dict[str, Tensor | None]:
        return {name: getattr(self, name) for name in self._fields if "antiquant" in name}

    def check(self, a: Inference) -> None:
        if a.query.dtype == torch.int8:
            self._check_int8_query(a)
        else:
            rules.absent("unless query is int8", dequant_scale_query=self.dequant_scale_query)
            rules.choice("unless query is int8, query_quant_mode", self.query_quant_mode, (0,))
        if a.key.dtype != torch.int8:
            rules.absent("unless key and value are int8", **self.of_caches())
            return
        require(
            key_antiquant_scale=self.key_antiquant_scale,
            value_antiquant_scale=self.value_antiquant_scale,
        )
        rules.floats(**self.of_caches())
        if a.query.dtype == torch.int8:
            return
        rules.absent(
            "with int8 keys and a float query: that is not implemented", key_rope=a.key_rope
        )
        for name, tensor in self.of_caches().items():
            cache = name.partition("_")[0]
            width = a.key_sizes(cache, getattr(a, cache)).width
            rules.shape(name, tensor, *channel_shapes(a.key_heads, width).values())

    def _check_int8_query(self, a: Inference) -> None:
        if self.dequant_scale_query is None:
            raise AclError(
                "query is int8; it must be a float type, unless npu_fused_infer_attention_score_v2 "
                "is given its dequant_scale_query"
            )
        require(query_rope=a.query_rope)
        rules.dtype("key", a.key, torch.int8)
        mode = self.query_quant_mode
        rules.choice("with an int8 query, query_quant_mode", mode, (_BY_TOKEN_AND_HEAD,))
        rules.floats(dequant_scale_query=self.dequant_scale_query)
        rows = layouts.shape_in(a.layout.replace("H", "ND"), a.query_sizes())[:-1]
        rules.shape("dequant_scale_query", self.dequant_scale_query, rows, (*rows, 1))
        rules.shape("key_antiquant_scale", self.key_antiquant_scale, (1,), ())
        rules.shape("value_antiquant_scale", self.value_antiquant_scale, (1,), ())
        rules.absent(
            "with an int8 query",
            key_antiquant_offset=self.key_antiquant_offset,
            value_antiquant_offset=self.value_antiquant_offset,
        )

    def fold_into(self, a: Inference, query: Tensor) -> Tensor:
        """The query, as BNSD, whose product with the int8 keys gives the real scores."""
        if (by_row := self.dequant_scale_query) is not None:
            by_row = by_row.reshape(*a.query.shape[:-1], a.num_heads if "H" in a.layout else 1)
            query = query * layouts.as_bnsd(by_row.float(), a.layout, a.num_heads)
        scale = self.key_antiquant_scale
        return query if scale is None else query * _by_query_head(a, scale)

    def finish(self, a: Inference, operands: dict[str, Tensor]) -> None:
        """Corrects the float32 output and the statistics, in place."""
        out, maximum, sees_keys = operands["out"], operands["maximum"], operands["total"] != 0
        if self.key_antiquant_offset is not None:
            terms = operands["query"] * _by_query_head(a, self.key_antiquant_offset)
            maximum += (a.scale * terms.sum(-1, keepdim=True)).where(sees_keys, 0)
        if self.value_antiquant_offset is not None:
            out += _by_query_head(a, self.value_antiquant_offset).where(sees_keys, 0)
        if self.value_antiquant_scale is not None:
            out *= _by_query_head(a, self.value_antiquant_scale)


def _by_query_head(a: Inference, channels: Tensor) -> Tensor:
    """A scale or an offset in float32, so that it broadcasts to (query heads, 1, width)."""
    if channels.numel() == 1:
        return channels.float().reshape(1, 1, 1)
    by_key_head = channels.float().reshape(a.key_heads, 1, -1)
    return by_key_head.repeat_interleave(a.num_heads // a.key_heads, 0)
