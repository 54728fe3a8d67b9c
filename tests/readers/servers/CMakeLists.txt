# Benchmarks use the relay too, so it is optimised in every build.
add_library(stoker_test_servers STATIC connection.cc http_server.cc minio.cc nginx.cc relay.cc server_process.cc)
stoker_apply_settings(stoker_test_servers)
target_compile_options(stoker_test_servers PRIVATE -O2)
target_link_libraries(stoker_test_servers PUBLIC Threads::Threads)

add_executable(stoker_relay relay_main.cc)
stoker_apply_settings(stoker_relay)
target_link_libraries(stoker_relay PRIVATE stoker_test_servers)
add_dependencies(stoker_tests stoker_relay)
