// Keeps the memory of large NumPy results that have been freed, for the next results. See pool.py.
//
// It is a NumPy memory handler (NEP 49), so a result owns its data like any other array. NumPy
// calls the handler with the GIL held, which protects the pool.
#include <nanobind/nanobind.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <list>

namespace foothill {
namespace nb = nanobind;
namespace {

// Each block begins with its size. The data follows on the next cache line.
struct alignas(64) Block {
  size_t bytes;  // of the data

  static Block* of(void* data) { return static_cast<Block*>(data) - 1; }
};

// Never freed, since arrays can outlive static destructors. The oldest comes first.
auto& idle = *new std::list<std::pair<void*, size_t>>;
size_t idle_bytes = 0, most_idle_bytes = 0;

void trim_to(size_t limit) {
  for (; idle_bytes > limit; idle.pop_front()) {
    munmap(idle.front().first, sizeof(Block) + idle.front().second);
    idle_bytes -= idle.front().second;
  }
}

void* map(size_t bytes) {
  if (bytes > SIZE_MAX - sizeof(Block)) return nullptr;
  void* memory = mmap(nullptr, sizeof(Block) + bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return memory == MAP_FAILED ? nullptr : new (memory) Block{bytes} + 1;
}

void* allocate(void*, size_t bytes) {
  const auto found =
      std::find_if(idle.rbegin(), idle.rend(), [&](auto& block) { return block.second == bytes; });
  if (found == idle.rend()) return map(bytes);
  void* const memory = found->first;
  idle.erase(std::next(found).base());
  idle_bytes -= bytes;
  return new (memory) Block{bytes} + 1;
}

void* allocate_zeros(void*, size_t count, size_t size) {
  size_t bytes;
  return __builtin_mul_overflow(count, size, &bytes) ? nullptr : map(bytes);
}

// Linux may take an idle block's pages whenever it needs them, so its size is kept outside it.
void release(void*, void* data, size_t) {
  if (!data) return;
  Block* const block = Block::of(data);
  const size_t bytes = block->bytes;
  if (bytes > most_idle_bytes || madvise(block, sizeof(Block) + bytes, MADV_FREE)) {
    munmap(block, sizeof(Block) + bytes);
    return;
  }
  idle.emplace_back(block, bytes);
  idle_bytes += bytes;
  trim_to(most_idle_bytes);
}

void* reallocate(void*, void* data, size_t bytes) {
  void* const moved = map(bytes);
  if (moved && data) {
    std::memcpy(moved, data, std::min(bytes, Block::of(data)->bytes));
    munmap(Block::of(data), sizeof(Block) + Block::of(data)->bytes);
  }
  return moved;
}

// NumPy's PyDataMem_Handler, in its version 1.
struct {
  char name[127] = "foothill";
  uint8_t version = 1;
  void* context = nullptr;
  decltype(&allocate) malloc = allocate;
  decltype(&allocate_zeros) calloc = allocate_zeros;
  decltype(&reallocate) realloc = reallocate;
  decltype(&release) free = release;
} handler;

}  // namespace

void bind_numpy_pool(nb::module_& module) {
  // `api` is NumPy's table of C functions. Arrays that `make` creates use the pool.
  module.def("with_numpy_pool", [](nb::capsule api, size_t limit, nb::callable make) {
    constexpr int kSetHandler = 304;
    const auto set_handler =
        reinterpret_cast<PyObject* (*)(PyObject*)>(static_cast<void**>(api.data())[kSetHandler]);
    static PyObject* const ours = PyCapsule_New(&handler, "mem_handler", nullptr);
    most_idle_bytes = limit;
    const nb::object previous = nb::steal(set_handler(ours));
    if (!previous) throw nb::python_error();
    const nb::object array = nb::steal(PyObject_CallNoArgs(make.ptr()));
    {
      const nb::error_scope keep_the_error;
      Py_XDECREF(set_handler(previous.ptr()));
    }
    if (!array) throw nb::python_error();
    return array;
  });
  module.def("empty_numpy_pool", [] { trim_to(0); });
}

}  // namespace foothill
