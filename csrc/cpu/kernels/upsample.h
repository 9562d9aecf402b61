#pragma once

#include <vector>

#include "layout.h"

namespace foothill {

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

}  // namespace foothill
