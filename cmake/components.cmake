# Stoker's parts, and which of them each may use. The build, the installed
# package and the check of includes all follow this table.

set(stoker_all_components "")

# Declares a part after those that it uses. Sets stoker_NAME_folder, and
# stoker_NAME_closure to the part and all that lie below it.
macro(stoker_component name folder)
  list(APPEND stoker_all_components ${name})
  set(stoker_${name}_folder ${folder})
  set(stoker_${name}_closure "")
  foreach(used ${ARGN})
    list(APPEND stoker_${name}_closure ${stoker_${used}_closure})
  endforeach()
  list(APPEND stoker_${name}_closure ${name})
  list(REMOVE_DUPLICATES stoker_${name}_closure)
endmacro()

#                name          folder                uses
stoker_component(workspace     workspace)
stoker_component(data_workers  data_workers          workspace)
stoker_component(readers       data_workers/readers  data_workers)
stoker_component(collectives   collectives           workspace)
stoker_component(nets          nets                  collectives)
stoker_component(onnx          nets/onnx             nets)
stoker_component(training      training              readers nets onnx)
stoker_component(gpu           gpu                   nets)
stoker_component(cli           cli                   training)

# The folders within each part. A folder may include the headers of those to its
# right. Files at the top of a part may include all, and no folder includes them.
set(stoker_workspace_subfolders    queue timeline tensor base)
set(stoker_data_workers_subfolders transforms plugins serving coordinator sampling batching workers)
set(stoker_readers_subfolders      arrow_module inspect formats images sequences records columns
                                   storage options)
set(stoker_collectives_subfolders  launch store gloo threads engine transport)
set(stoker_nets_subfolders         cost builder autodiff executor ops analysis cpu backend symbolic)
set(stoker_training_subfolders     job_file profile run checkpoint)
set(stoker_gpu_subfolders          module feed nccl backend kernels runtime)
# The same rule holds within a folder that has such a list.
set(stoker_readers_images_subfolders folders transforms codecs)

# The private headers, and folders of them, that a part may take from another part.
set(stoker_all_may_include workspace/base workspace/tensor)
set(stoker_data_workers_may_include workspace/queue/batch_data.h workspace/queue/batch_ring.h)
set(stoker_readers_may_include
  data_workers/batching/padding.h data_workers/plugins/open_plugin.h data_workers/sampling/cursor.h
  data_workers/sampling/prefetch.h data_workers/workers/call.h)
set(stoker_onnx_may_include
  nets/analysis nets/backend/shapes.h nets/executor/net_blob.h nets/executor/step.h
  nets/ops/expansions.h nets/ops/optimize.h)
set(stoker_training_may_include
  nets/analysis nets/backend/shapes.h nets/executor/fuse.h collectives/transport/end_cause.h
  nets/onnx/model_files.h data_workers/sampling/source_kind.h
  data_workers/readers/option_table.h data_workers/readers/options/option_errors.h
  data_workers/readers/storage/encoding.h data_workers/readers/storage/paths.h
  data_workers/readers/storage/remote data_workers/readers/storage/scheme.h
  data_workers/readers/unaugmented.h)
set(stoker_cli_may_include
  data_workers/readers/storage/remote training/checkpoint/model_storage.h
  data_workers/readers/option_table.h data_workers/readers/options/option_errors.h)
set(stoker_gpu_may_include
  nets/backend collectives/transport collectives/device_hooks.h workspace/timeline/collector.h)
