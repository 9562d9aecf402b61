// One kernel on one stream, as the checks see it: `check` comes before it runs, and `finish` after.
#pragma once

#include "poison.h"
#include "starting.h"

namespace foothill::npu {

class Launch {
 public:
  Launch(const char* name, Stream& stream) : actor{name, &stream, here()} { start(); }

  void add_result(const at::Tensor& tensor) {
    const auto is_it = [&](const Operand& operand) { return operand.tensor.is_same(tensor); };
    if (std::ranges::none_of(operands, is_it)) operands.push_back({"result", tensor, kOverwrite});
  }

  // Reports a race with earlier work.
  void check() const {
    if (stream_count == 1) return;
    std::optional<Fault> fault;
    {
      const std::lock_guard lock(*order_mutex);
      for (const Operand& operand : operands) {
        if ((fault = race_of(operand))) break;
      }
    }
    if (fault) fault->report();
  }

  // Records what it has touched.
  void finish() const {
    follow_poison();
    std::optional<Fault> fault;
    {
      const std::lock_guard lock(*order_mutex);
      const Stamp stamp = actor.stream->clock.advance(actor.stream->index);
      for (const auto& [name, tensor, use] : operands) {
        Block* const block = block_under(tensor);
        if (use.writes && tensor.numel()) {
          block ? block->stamp.note_write() : ValueStamp::note_write_to_any_block();
        }
        if (!block || !(use.reads || use.writes)) continue;
        if (use.writes && !fault) fault = block->history.find_reuse(actor);
        block->history.add({actor, stamp, Footprint(tensor), use}, tensor);
      }
    }
    if (fault) fault->report();
  }

  Actor actor;
  c10::SmallVector<Operand, 6> operands;  // every npu tensor among the arguments, in order

 private:
  std::optional<Fault> race_of(const Operand& operand) const {
    const Block* const block = block_under(operand.tensor);
    if (!block || !(operand.use.reads || operand.use.writes)) return std::nullopt;
    const Access next{actor, {}, Footprint(operand.tensor), operand.use};
    const Access* const old = block->history.find_race(next);
    if (!old) return std::nullopt;
    return Fault{old->actor.stream->group.empty() ? "race" : "race with a collective",
                 {tensor_fact(operand.tensor, operand.name, actor.name), "First: " + old->text(),
                  "Then: " + next.text()}};
  }

  static bool may_read_poison(const Operand& operand) {
    return operand.use.reads && may_hold_poison(operand.tensor);
  }

  // Values are read only if an input has a tag, and a tensor that is indexed is never searched.
  void follow_poison() const {
    const bool is_suspect = std::ranges::any_of(operands, may_read_poison);
    for (const auto& [name, tensor, use] : operands) {
      if (!use.writes || !block_under(tensor)) continue;
      if (use.is_by_index && may_hold_poison(tensor)) continue;
      const Operand* const source =
          is_suspect && (use.is_by_index || holds_poison(tensor)) ? source_of_poison() : nullptr;
      if (!source) {
        note_clean_write(tensor);
      } else if (!may_hold_poison(tensor)) {
        pass_tag(source->tensor, tensor);
      }
    }
  }

  const Operand* source_of_poison() const {
    const auto found = std::ranges::find_if(operands, [](const Operand& operand) {
      return may_read_poison(operand) && (operand.use.is_by_index || holds_poison(operand.tensor));
    });
    return found == operands.end() ? nullptr : found;
  }
};

}  // namespace foothill::npu
