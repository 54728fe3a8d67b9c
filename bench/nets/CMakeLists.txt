find_package(hwy REQUIRED)
stoker_add_benchmark(nets stoker::nets stoker::data_workers hwy::hwy)
