// Reads launches that recorder.py writes, and runs each on every instruction set. For each it
// writes back the outcome, and the memory as the kernel left it.
#include <cfenv>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "buffer.h"
#include "float_mode.h"
#include "isa.h"
#include "plans.h"
#include "threads.h"

namespace foothill {
namespace {

void read_bytes(void* to, size_t bytes) {
  if (std::fread(to, 1, bytes, stdin) != bytes) std::exit(0);
}

// Converts to the next value of the input, as whatever type is asked for.
struct Next {
  template <class T>
  operator T() const {
    return read(static_cast<T*>(nullptr));
  }

  // std::optional would take a Next as its value.
  template <class T>
  std::optional<T> optional() const {
    return next<std::optional<T>>();
  }

 private:
  template <class T>
  static T next() {
    return read(static_cast<T*>(nullptr));
  }

  template <class T>
  static T read(T*) {
    std::conditional_t<std::is_same_v<T, double>, double, int64_t> word;
    read_bytes(&word, sizeof word);
    return static_cast<T>(word);
  }
  template <class T>
  static std::vector<T> read(std::vector<T>*) {
    std::vector<T> items;
    for (auto count = next<int64_t>(); count > 0; --count) items.push_back(next<T>());
    return items;
  }
  template <class T>
  static std::optional<T> read(std::optional<T>*) {
    return next<bool>() ? std::optional<T>(next<T>()) : std::nullopt;
  }
  template <class T>
  static std::pair<T, T> read(std::pair<T, T>*) {
    return {next<T>(), next<T>()};
  }
  static std::string read(std::string*) { return "refused"; }
  static Axes read(Axes*) { return Axes(next<std::vector<std::pair<int64_t, int64_t>>>()); }
  static Matrix read(Matrix*) { return {next<Type>(), next<Axes>(), next<Axes>()}; }
  static Volume read(Volume*) {
    return {next<Type>(), next<Axes>(), next<int64_t>(), next<int64_t>(), next<Axes>()};
  }
  static Heads read(Heads*) {
    return {next<Type>(), next<int64_t>(), next<int64_t>(), next<int64_t>(), next<Axes>()};
  }
  static Sequence read(Sequence*) {
    Sequence sequence;
    read_bytes(&sequence, sizeof sequence);
    return sequence;
  }
  static Paging read(Paging*) { return {next<Matrix>(), next<int64_t>(), next<int64_t>()}; }
  static Spans read(Spans*) { return {next<std::vector<int32_t>>(), next<std::vector<int32_t>>()}; }
} constexpr next;

constexpr int64_t kGuard = 2 * kCacheLine;
constexpr char kGuardByte = 0x5A;

// Memory that one or more operands lie in, as far from a cache line as it was in the recording.
struct Block {
  int64_t shift = next, size = next;
  std::vector<char> before = std::vector<char>(size);
  Buffer<char> buffer{shift + size + 2 * kGuard};

  char* start() const { return buffer.data() + kGuard + shift; }

  void restore() const {
    std::memset(start() - kGuard, kGuardByte, size + 2 * kGuard);
    std::copy(before.begin(), before.end(), start());
  }

  bool has_its_guards() const {
    const auto is_intact = [](char* guard) {
      return std::count(guard, guard + kGuard, kGuardByte) == kGuard;
    };
    return is_intact(start() - kGuard) && is_intact(start() + size);
  }
};

// Modes that a kernel must not inherit.
void set_hostile_float_mode() {
  std::fesetround(FE_TOWARDZERO);
#ifdef __aarch64__
  constexpr unsigned kFlushToZero = 1 << 24, kDefaultNan = 1 << 25, kAlternativeHalf = 1 << 26;
  __builtin_aarch64_set_fpcr(__builtin_aarch64_get_fpcr() | kFlushToZero | kDefaultNan |
                             kAlternativeHalf);
#endif
}

template <class Plan>
void replay(const Plan& plan) {
  std::vector<Block> blocks;
  for (int64_t count = next; count > 0; --count) {
    Block& block = blocks.emplace_back();
    read_bytes(block.before.data(), block.size);
  }
  const std::vector<std::pair<int64_t, int64_t>> places = next;
  Addresses addresses{};
  for (size_t i = 0; i < places.size(); ++i) {
    if (places[i].first >= 0) addresses[i] = blocks[places[i].first].start() + places[i].second;
  }
  for (const Isa isa : supported_isas()) {
    for (const Block& block : blocks) block.restore();
    set_active_isa(isa);
    enum { kDone, kRefused, kWroteOutside } outcome = kDone;
    try {
      const StandardFloatMode mode;
      run(plan, addresses);
    } catch (const Refusal&) {
      outcome = kRefused;
    }
    for (const Block& block : blocks) outcome = block.has_its_guards() ? outcome : kWroteOutside;
    std::putchar(outcome);
    for (const Block& block : blocks) std::fwrite(block.start(), 1, block.size, stdout);
  }
}

}  // namespace
}  // namespace foothill

int main() {
  using namespace foothill;
  set_hostile_float_mode();
  set_thread_limit(3);
  for (const Isa isa : supported_isas()) std::printf("%d ", static_cast<int>(isa));
  std::puts("");
  while (std::fflush(stdout) == 0) {
    switch (const int64_t kernel = next; kernel) {
      case 0: replay(AddRmsNormQuantPlan{next, next, next, next, next}); break;
      case 1: replay(UpsamplePlan{next, next, next, next, next, next, next}); break;
      case 2: replay(ExpSegsumPlan{next, next}); break;
      case 3: replay(ExpSegsumBackwardPlan{next, next, next}); break;
      case 4: replay(NormPlan{next, next}); break;
      case 5: replay(PrefixNormsPlan{next, next}); break;
      case 6: replay(HiFloat8Plan{next, next}); break;
      case 7: replay(DynamicQuantPlan{next, next, next}); break;
      case 8: replay(RmsNormBackwardPlan{next, next, next, next, next, next}); break;
      case 9: replay(SwigluPlan{next, next}); break;
      case 10: replay(SwigluBackwardPlan{next, next, next}); break;
      case 11: replay(RotaryPlan{next, next, next, next, next, next}); break;
      case 12: replay(Int8ProductPlan{next, next, next, next, next}); break;
      case 13: replay(DequantizePlan{next}); break;
      case 14: replay(IndexedCopyPlan{next, next, next, next, next, next}); break;
      case 15:
        replay(AttentionPlan{next, next, next, next, next, next.optional<Paging>(), next});
        break;
      case 16: replay(FloatProductPlan{next, next, next, next}); break;
      case 17: replay(ElementwisePlan{next, next, next}); break;
      default: return 1;
    }
  }
}
