sumac_library(sumac_engine
  SOURCES completion.cc cpu_backend.cc cpu_stream.cc devices.cc engine.cc gpu_job.cc machine.cc
          piped_stream.cc placement.cc preload.cc self_check.cc slab_fold.cc slab_job.cc
          slab_sinks.cc slab_window.cc sweep_job.cc sweep_layout.cc sweep_sink.cc thread_pool.cc
          waiting_pool.cc
  DEPS sumac_cpu sumac_cuda sumac_query sumac_states absl::any_invocable Threads::Threads)

sumac_library(sumac_memory_budget SOURCES memory_budget.cc DEPS sumac_tensor)
