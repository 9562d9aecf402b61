#pragma once

#include <optional>
#include <vector>

#include "layout.h"

namespace foothill {

// A tensor as (batch, heads, positions, width). In a paged cache, blocks take the batch's place.
struct Heads {
  Type type;
  int64_t batch_stride, head_stride, position_stride;
  Axes columns;
};

// Its query i sees its key j if lowest <= j - i <= highest.
struct Sequence {
  int64_t batch, first_query, queries;
  int64_t first_key, keys;  // in the same batch, or in its row of the block table
  int64_t lowest, highest;
};

struct Paging {
  Matrix block_table;  // a row for each sequence
  int64_t blocks, block_size;
};

// out = softmax(scale * query @ key.T + bias) @ value. Query head n uses key head n / group.
// Rows that lie in no sequence are neither read nor written.
struct AttentionPlan {
  enum Operand {
    kQuery,
    kKey,
    kValue,
    kOut,
    // Optional: more columns of the query and the key.
    kQueryRope,
    kKeyRope,
    // Optional: each query's largest score, and its sum of exp(score - largest), in every column.
    kMaximum,
    kTotal,
    // Optional: a column for each of a sequence's keys. Where it is -inf, the key is hidden.
    kBias,
    // For the backward only.
    kGradOut,
    kGradQuery,
    kGradKey,
    kGradValue,
    kBlockTable,
  };

  std::vector<std::optional<Heads>> operands;  // by Operand, without the block table
  std::vector<Sequence> sequences;
  int64_t key_heads, group;
  double scale;
  std::optional<Paging> paging;
  // The backward reads out and the statistics, and writes three gradients. It has no ropes,
  // bias or paging.
  bool is_backward;
};

}  // namespace foothill
