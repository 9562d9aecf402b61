// What each kernel needs to know, apart from addresses. Python has made every check by now.
#pragma once

#include <array>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "layout.h"

namespace foothill {

// One for each operand, in the order that the plan lists. An absent operand's is null.
using Addresses = std::array<char*, 16>;

// Steps drop out with their operands: the add with x2 and x, the normalisation with gamma, and the
// quantisation with scales1, which leaves y1 in x1's type. A y1 of uint8 or int32 needs a plan
// without gamma.
struct AddRmsNormQuantPlan {
  enum Operand {
    kX1,
    kX2,
    kGamma,
    kBeta,
    kScales1,
    kZeros1,
    kScales2,
    kZeros2,
    kY1,
    kY2,
    kX,
    kRstd
  };

  // By Operand. A parameter is a single row, broadcast to the normalised width.
  std::vector<std::optional<Matrix>> operands;
  double epsilon;
  bool divide, stepwise;
  // For scales1 and scales2: what to say if it divides and holds a zero.
  std::vector<std::string> zero_scale_messages;
};

// Thrown before anything is written.
struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A batch of depth x height lines. A line holds width x channels elements.
struct Volume {
  Type type;
  Axes batch;
  int64_t depth_stride, height_stride;
  Axes line;
};

// Target index i draws on the source indices from begin[i] up to end[i]. Neither ever falls.
struct Spans {
  // Empty spans follow the last one, so that a vector can be loaded at any index.
  static constexpr int64_t kPadding = 16;
  std::vector<int32_t> begin, end;

  Spans(std::vector<int32_t> begins, std::vector<int32_t> ends)
      : begin(std::move(begins)), end(std::move(ends)) {
    const int32_t last = end.back();
    begin.resize(begin.size() + kPadding, last);
    end.resize(end.size() + kPadding, last);
  }

  int64_t count() const { return static_cast<int64_t>(begin.size()) - kPadding; }
  Range operator[](int64_t index) const { return {begin[index], end[index]}; }
};

// Serves both directions: the backward adds up each box of spans, and the forward, whose boxes
// hold one element, copies its bits.
struct UpsamplePlan {
  Volume source, target;
  Spans depth, height, width;
  int64_t channels;
  bool copies_bits;
};

// The rows of a batch of L x L matrices are the rows of one tall matrix.
struct ExpSegsumPlan {
  Matrix x, out;
};

struct ExpSegsumBackwardPlan {
  Matrix grad_output, output, grad_input;
};

// `out` has a row of one column for each row of `a`.
struct NormPlan {
  Matrix a, out;
};

// The operands are the single row `a`, then `count` rising int64 lengths and float32 results.
struct PrefixNormsPlan {
  Matrix a;
  int64_t count;
};

// Two single rows, one of them HiFloat8.
struct HiFloat8Plan {
  Matrix from, to;
};

// The benchmark's floor: moves bytes and computes nothing. Reads come before writes.
struct TrafficPlan {
  std::vector<int64_t> read_bytes, written_bytes;
  bool bypass_cache;
};

// The benchmark's yardstick: the C library's memcpy on each thread. Operands: from, to.
struct MemcpyPlan {
  int64_t bytes;
};

}  // namespace foothill
