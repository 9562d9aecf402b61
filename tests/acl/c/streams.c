/* Order, events, and the refusal of whatever lacks a synchronisation. */
#include <math.h>
#include <unistd.h>

#include "support.h"

SCENARIO(missing_synchronisation_is_refused_however_threads_run) {
  aclrtStream stream = new_stream(), other = new_stream();
  for (int round = 0; round < 40; ++round) {
    const Job job = planned_job(4, 1);
    float host = -1;
    OK(launch(&job, stream));
    if (round % 2) usleep(20000);  // long enough for the work to be done
    REFUSED(aclrtMemcpy(&host, 4, job.result + 3, 4, D2H), INVALID, "not been synchronised");
    REFUSED(aclrtMemcpyAsync(&host, 4, job.result, 4, D2H, other), INVALID, "gradInput");
    REFUSED(aclrtMemcpy(job.result, 4, &host, 4, H2D), INVALID, "writes");
    REFUSED(aclrtMemset(job.matrix, 4, 0, 4), INVALID, "reads");
    OK(aclrtSynchronizeStream(other));
    OK(aclrtSynchronizeStream(NULL));
    REFUSED(aclrtMemcpy(&host, 4, job.result, 4, D2H), INVALID, "aclnnExpSegsumBackward");
    EXPECT(host == -1 && fetch(job.matrix) == 1);
    OK(round % 4 < 2 ? aclrtSynchronizeStream(stream) : aclrtSynchronizeDevice());
    EXPECT(fetch(job.result + 2) == 4);
  }
}

SCENARIO(only_the_bytes_in_use_are_guarded) {
  Job job = planned_job(4, 1);
  float* spaced = device_floats(8, 7);
  const int64_t shape[] = {1, 1, 4}, strides[] = {0, 0, 2};
  job.output = aclCreateTensor(shape, 3, ACL_FLOAT, strides, 0, ACL_FORMAT_ND, NULL, 0, spaced);
  OK(plan(&job));
  OK(launch(&job, new_stream()));
  float host;
  EXPECT(fetch(spaced + 3) == 7);
  REFUSED(aclrtMemcpy(&host, 4, spaced + 4, 4, D2H), INVALID, "synchronised");
}

SCENARIO(work_on_one_stream_is_in_order) {
  aclrtStream stream = new_stream();
  const Job job = planned_job(4, 0);
  float *pinned = NULL, ordinary[16];
  OK(aclrtMallocHost((void**)&pinned, 16));
  for (int i = 0; i < 16; ++i) ordinary[i] = 2;
  OK(aclrtMemcpyAsync(job.matrix, 64, ordinary, 64, H2D, stream));
  memset(ordinary, 0, 64);  // the call has finished with it
  occupy(stream);
  OK(launch(&job, stream));
  OK(aclrtMemcpyAsync(pinned, 16, job.result, 16, D2H, stream));
  REFUSED(aclrtMemcpy(ordinary, 16, pinned, 16, H2H), INVALID, "aclrtMemcpyAsync");
  OK(aclrtSynchronizeStream(stream));
  EXPECT(pinned[1] == 12 && pinned[2] == 16);
}

SCENARIO(an_event_covers_only_what_came_before_it) {
  aclrtStream stream = new_stream();
  const Job before = planned_job(4, 1), after = planned_job(4, 1);
  float host;
  occupy(stream);
  OK(launch(&before, stream));
  aclrtEvent event = recorded_on(stream);
  OK(launch(&after, stream));
  OK(aclrtSynchronizeEvent(event));
  EXPECT(fetch(before.result + 1) == 3);
  REFUSED(aclrtMemcpy(&host, 4, after.result, 4, D2H), INVALID, "synchronised");
}

SCENARIO(events_order_a_chain_of_streams) {
  aclrtStream first = new_stream(), second = new_stream(), third = new_stream();
  const Job job = planned_job(4, 0);
  occupy(first);
  OK(aclrtMemcpyAsync(job.matrix, 64, device_floats(16, 3), 64, D2D, first));
  aclrtEvent filled = recorded_on(first);
  REFUSED(launch(&job, third), NN_INVALID, "gradOutput touches");
  REFUSED(launch(&job, NULL), NN_INVALID, "synchronised");
  OK(aclrtStreamWaitEvent(second, filled));
  OK(aclrtDestroyEvent(filled));
  OK(aclrtStreamWaitEvent(third, recorded_on(second)));
  OK(launch(&job, third));
  OK(aclrtSynchronizeStream(third));
  EXPECT(fetch(job.matrix) == 3 && fetch(job.result + 2) == 36);
}

SCENARIO(elapsed_time) {
  aclrtStream stream = new_stream();
  aclrtEvent start = recorded_on(stream), unused = NULL;
  float forwards = 0, backwards = 0;
  occupy(stream);
  aclrtEvent end = recorded_on(stream);
  REFUSED(aclrtEventElapsedTime(&forwards, start, end), INVALID, "not been synchronised");
  OK(aclrtSynchronizeEvent(end));
  OK(aclrtEventElapsedTime(&forwards, start, end));
  OK(aclrtEventElapsedTime(&backwards, end, start));
  EXPECT(forwards > 0 && backwards == -forwards);
  OK(aclrtCreateEvent(&unused));
  OK(aclrtStreamWaitEvent(stream, unused));
  REFUSED(aclrtEventElapsedTime(&forwards, start, unused), INVALID, "never been recorded");
}

SCENARIO(a_failure_waits_for_the_next_synchronisation) {
  aclrtStream stream = new_stream();
  const int64_t width = 4;
  float* sum = device_floats(4, 7);
  aclTensor* rows[] = {NULL, NULL, NULL};
  void* data[] = {device_floats(4, 0), device_memory(4), sum};
  for (int i = 0; i < 3; ++i) {
    rows[i] =
        aclCreateTensor(&width, 1, i == 1 ? ACL_INT8 : ACL_FLOAT, NULL, 0, 2, NULL, 0, data[i]);
  }
  uint64_t size = 0;
  aclOpExecutor* executor = NULL;
  aclrtEvent earlier = recorded_on(stream);
  OK(aclnnAddRmsNormQuantGetWorkspaceSize(rows[0], rows[0], rows[0], rows[0], NULL, NULL, NULL, -1,
                                          1e-6, true, rows[1], rows[1], rows[2], &size, &executor));
  OK(aclSetAclOpExecutorRepeatable(executor));
  void* workspace = device_memory(size);
  REFUSED(aclnnAddRmsNormQuant(workspace, size, executor, NULL), NN_INVALID, "scales1 holds a 0");
  OK(aclnnAddRmsNormQuant(workspace, size, executor, stream));
  OK(aclrtSynchronizeEvent(earlier));
  REFUSED(aclrtSynchronizeStream(stream), NN_INVALID, "scales1 holds a 0");
  OK(aclrtSynchronizeStream(stream));
  OK(aclnnAddRmsNormQuant(workspace, size, executor, stream));
  aclrtEvent between = recorded_on(stream);
  OK(aclnnAddRmsNormQuant(workspace, size, executor, stream));
  usleep(50000);  // both have failed by now
  aclrtStream follower = new_stream();
  OK(aclrtStreamWaitEvent(follower, between));
  REFUSED(aclrtSynchronizeStream(follower), NN_INVALID, "scales1");
  OK(aclrtSynchronizeStream(follower));
  OK(aclrtSynchronizeEvent(between));
  REFUSED(aclrtSynchronizeDevice(), NN_INVALID, "scales1");
  EXPECT(fetch(sum) == 7);
}

SCENARIO(freeing_what_queued_work_uses_is_safe) {
  aclrtStream stream = new_stream();
  const Job job = planned_job(512, 1);
  float* kept = device_memory(2048);
  occupy(stream);
  OK(launch(&job, stream));
  OK(aclrtMemcpyAsync(kept, 2048, job.result, 2048, D2D, stream));
  release(&job);
  for (int i = 0; i < 1100; ++i) OK(aclrtFree(device_memory(2048)));
  OK(aclrtDestroyStream(stream));
  EXPECT(fetch(kept + 256) == 256 * 256);
}

SCENARIO(a_repeatable_executor_outlives_its_descriptors) {
  const Job job = planned_job(4, 1);
  OK(aclSetAclOpExecutorRepeatable(job.executor));
  OK(aclDestroyTensor(job.input));
  OK(aclDestroyTensor(job.output));
  for (int value = 1; value < 4; ++value) {
    OK(aclrtMemcpy(job.matrix, 64, device_floats(16, value), 64, D2D));
    OK(launch(&job, NULL));
    EXPECT(fetch(job.result + 2) == 4 * value * value);
  }
  OK(aclDestroyAclOpExecutor(job.executor));
  REFUSED(launch(&job, NULL), NN_INVALID, "destroyed");
}

SCENARIO(fresh_memory_reads_as_nan) {
  union {
    aclFloat16 half;
    float single;
    double wide;
  } value;
  OK(aclrtMemcpy(&value, 8, (char*)device_memory(5000) + 4992, 8, D2H));
  EXPECT(isnan(aclFloat16ToFloat(value.half)) && isnan(value.single) && isnan(value.wide));
}
