/* Graph capture, virtual memory, and the queries that llama.cpp makes as it starts. */
#include "support.h"

#define BEGIN(stream) aclmdlRICaptureBegin(stream, ACL_MODEL_RI_CAPTURE_MODE_GLOBAL)

static aclmdlRI captured(Job* job, float* copy, aclrtStream stream) {
  aclmdlRI graph = NULL;
  OK(BEGIN(stream));
  OK(launch(job, stream));
  OK(aclrtMemcpyAsync(copy, 16, job->result, 16, D2D, stream));
  OK(aclmdlRICaptureEnd(stream, &graph));
  return graph;
}

SCENARIO(a_graph_runs_only_when_executed_and_reads_present_values) {
  Job job = planned_job(4, 1);
  float* copy = device_floats(4, 7);
  aclrtStream stream = new_stream(), other = new_stream();
  OK(launch(&job, NULL));
  OK(plan(&job)); /* so the captured call is a repeat */
  aclmdlRI graph = captured(&job, copy, stream);
  OK(aclDestroyTensor(job.input));
  EXPECT(fetch(copy + 1) == 7);
  for (int value = 1; value < 4; ++value) {
    OK(aclrtMemcpy(job.matrix, 64, device_floats(16, value), 64, D2D));
    OK(aclmdlRIExecuteAsync(graph, value % 2 ? stream : other));
    OK(aclrtSynchronizeDevice());
    EXPECT(fetch(copy + 1) == 3 * value * value);
  }
  OK(aclrtMemset(copy, 16, 0, 16));
  occupy(stream);
  OK(aclmdlRIExecuteAsync(graph, stream));
  OK(aclmdlRIDestroy(graph));
  REFUSED(aclmdlRIExecuteAsync(graph, stream), INVALID, "has been destroyed");
  OK(aclrtSynchronizeStream(stream));
  EXPECT(fetch(copy + 1) == 27);
}

SCENARIO(a_graph_is_refused_for_a_race_or_freed_memory) {
  Job job = planned_job(4, 1);
  float *copy = device_floats(4, 7), value;
  aclrtStream stream = new_stream(), other = new_stream();
  aclmdlRI graph = captured(&job, copy, stream);
  OK(aclmdlRIExecuteAsync(graph, stream));
  REFUSED(aclrtMemcpy(&value, 4, copy, 4, D2H), INVALID, "aclrtMemcpyAsync writes");
  REFUSED(aclmdlRIExecuteAsync(graph, other), INVALID, "has not been synchronised");
  OK(aclrtSynchronizeStream(stream));
  OK(aclrtMemset(job.result, 16, 0, 16));
  OK(aclrtFree(copy));
  REFUSED(aclmdlRIExecuteAsync(graph, stream), INVALID, "the graph's aclrtMemcpyAsync, dst lies");
  EXPECT(fetch(job.result + 1) == 0); /* none of it has run */
}

SCENARIO(what_a_capture_cannot_take) {
  aclrtStream stream = new_stream();
  aclrtEvent event = recorded_on(stream);
  aclmdlRI graph;
  float value = 0, *memory = device_memory(4);
  REFUSED(BEGIN(NULL), INVALID, "the default one");
  REFUSED(aclmdlRICaptureBegin(stream, 5), INVALID, "mode is 5");
  REFUSED(aclmdlRICaptureEnd(stream, &graph), INVALID, "is not capturing");
  OK(aclrtSynchronizeStream(stream));
  OK(BEGIN(stream));
  REFUSED(BEGIN(stream), INVALID, "is capturing");
  REFUSED(aclrtSynchronizeStream(stream), INVALID, "is capturing");
  REFUSED(aclrtSynchronizeDevice(), INVALID, "is capturing");
  REFUSED(aclrtRecordEvent(event, stream), INVALID, "is capturing");
  REFUSED(aclrtStreamWaitEvent(stream, event), INVALID, "is capturing");
  REFUSED(aclrtMemcpyAsync(memory, 4, &value, 4, H2D, stream), INVALID, "program's own memory");
  OK(aclmdlRICaptureEnd(stream, &graph));
  OK(aclmdlRIExecuteAsync(graph, stream));
  OK(BEGIN(stream));
  REFUSED(aclmdlRIExecuteAsync(graph, stream), INVALID, "is capturing");
  REFUSED(aclrtDestroyStream(stream), INVALID, "is capturing");
  REFUSED(aclrtMemcpy(memory, 4, &value, 4, H2D), INVALID, "is capturing");
  OK(aclrtCreateEvent(&event));
  REFUSED(aclrtStreamWaitEvent(stream, event), INVALID, "is capturing");
  OK(aclrtSetDevice(0));
  REFUSED(aclrtResetDevice(0), INVALID, "is capturing");
  OK(aclFinalize());
}

SCENARIO(a_graph_needs_its_workspace) {
  Job job = planned_job(4, 1);
  aclrtStream stream = new_stream();
  aclmdlRI graph = captured(&job, device_memory(16), stream);
  OK(aclmdlRIExecuteAsync(graph, stream));
  OK(aclrtFree(job.workspace));
  REFUSED(aclmdlRIExecuteAsync(graph, stream), INVALID, "workspace lies in");
}

static aclrtPhysicalMemProp on_device = {ACL_MEM_HANDLE_TYPE_NONE,
                                         ACL_MEM_ALLOCATION_TYPE_PINNED,
                                         ACL_HBM_MEM_HUGE,
                                         {0, ACL_MEM_LOCATION_TYPE_DEVICE},
                                         0};
static size_t step;

static char* reservation(void) {
  size_t free_bytes = 0, total = 0;
  void* base = NULL;
  OK(aclrtGetMemInfo(ACL_HBM_MEM, &free_bytes, &total));
  OK(aclrtMemGetAllocationGranularity(&on_device, ACL_RT_MEM_ALLOC_GRANULARITY_RECOMMENDED, &step));
  EXPECT(4 * step < free_bytes && free_bytes <= total);
  OK(aclrtReserveMemAddress(&base, free_bytes, 0, NULL, 1));
  return base;
}

static aclrtDrvMemHandle mapped_at(char* address) {
  aclrtDrvMemHandle handle = NULL;
  OK(aclrtMallocPhysical(&handle, step, &on_device, 0));
  OK(aclrtMapMem(address, step, 0, handle, 0));
  return handle;
}

SCENARIO(a_tensor_spans_pieces_only_while_both_are_mapped) {
  char* base = reservation();
  Job job = planned_job(4, 1);
  aclrtStream stream = new_stream();
  aclrtDrvMemHandle first = mapped_at(base);
  job.output = floats_at(job.result = (float*)(base + step - 8), 3, 4);
  REFUSED(plan(&job), NN_INVALID, "is not mapped");
  aclrtDrvMemHandle second = mapped_at(base + step);
  EXPECT(fetch(job.result) != fetch(job.result));
  for (int i = 0; i < 2; ++i) OK(plan(&job) || launch(&job, stream));
  REFUSED(aclrtUnmapMem(base + step), INVALID, "has not been synchronised");
  OK(aclrtSynchronizeStream(stream));
  OK(plan(&job));
  OK(aclrtUnmapMem(base + step));
  REFUSED(launch(&job, stream), NN_INVALID, "is not mapped");
  REFUSED(plan(&job), NN_INVALID, "is not mapped");
  OK(aclrtMapMem(base + 3 * step, step, 0, second, 0));
  EXPECT(fetch(job.result + 1) == 3 && fetch((float*)(base + 3 * step)) == 4);
  OK(aclrtFreePhysical(first));
  EXPECT(fetch(job.result + 1) == 3);
  OK(aclrtUnmapMem(base) || aclrtUnmapMem(base + 3 * step) || aclrtFreePhysical(second));
  OK(aclrtReleaseMemAddress(base));
  REFUSED(aclrtMemset(base, 1, 0, 1), INVALID, "has been freed");
}

SCENARIO(mistakes_with_virtual_memory) {
  char* base = reservation();
  aclrtDrvMemHandle handle = mapped_at(base), spare;
  void* address;
  REFUSED(aclrtMallocPhysical(&spare, step + 1, &on_device, 0), INVALID, "multiple of");
  REFUSED(aclrtMallocPhysical(&spare, step, NULL, 0), INVALID, "prop is missing");
  REFUSED(aclrtMallocPhysical(&spare, step << 30, &on_device, 0), ACL_ERROR_BAD_ALLOC, "are free");
  OK(aclrtMallocPhysical(&spare, step, &on_device, 0));
  size_t free_bytes, total;
  aclrtDrvMemHandle large;
  OK(aclrtGetMemInfo(ACL_HBM_MEM, &free_bytes, &total));
  int granted = 0; /* pieces count against the free memory before they are mapped */
  while (granted < 9 && !aclrtMallocPhysical(&large, total / step / 4 * step, &on_device, 0))
    ++granted;
  EXPECT(granted < 5);
  REFUSED(aclrtMapMem(base, step, 0, spare, 0), INVALID, "would overlap");
  REFUSED(aclrtMapMem(base + step, step, 0, handle, 0), INVALID, "mapped already");
  REFUSED(aclrtMapMem(base + step + 64, step, 0, spare, 0), INVALID, "multiple of");
  REFUSED(aclrtMapMem(base + step, 2 * step, 0, spare, 0), INVALID, "size is");
  REFUSED(aclrtMapMem(device_memory(step), step, 0, spare, 0), INVALID, "live reservation");
  REFUSED(aclrtUnmapMem(base + step), INVALID, "aclrtMapMem was given");
  REFUSED(aclrtReleaseMemAddress(base), INVALID, "is still mapped");
  REFUSED(aclrtFree(base), INVALID, "aclrtReleaseMemAddress");
  REFUSED(aclrtReserveMemAddress(&address, step, 0, base, 0), INVALID, "wanted");
  OK(aclrtReserveMemAddress(&address, step / 2, 0, NULL, 0));
  REFUSED(aclrtMapMem(address, step, 0, spare, 0), INVALID, "must lie within");
  on_device.location.id = 1;
  REFUSED(aclrtMallocPhysical(&spare, step, &on_device, 0), INVALID, "location.id is 1");
  OK(aclFinalize());
}

SCENARIO(the_chip_and_its_peers) {
  int32_t can = 1;
  EXPECT(strcmp(aclrtGetSocName(), "Ascend910B3") == 0);
  EXPECT(aclrtDeviceCanAccessPeer(&can, 0, 0) == ACL_SUCCESS && can == 0);
  REFUSED(aclrtDeviceCanAccessPeer(&can, 0, 1), INVALID, "peer is 1");
  REFUSED(aclrtDeviceEnablePeerAccess(0, 0), INVALID, "the current device");
}
