pkg_check_modules(XXHASH REQUIRED libxxhash>=0.8) # only its header is used

ft_add_library(train adapters.c agreement.c describe.c doctor.c engine.c fitting.c generate.c generation.c
               generation_settings.c hardware.c history.c job.c learning_rate.c loop.c
               memory_bench.c memory_chart.c memory_report.c output.c progress.c
               results.c show_data.c show_plan.c train.c
               speed_bench.c speed_flops.c speed_report.c
               chart.c loss_chart.c reports.c tensorboard.c
               checkpoint.c checkpoint_manifest.c checkpoint_progress.c checkpoint_store.c
               output_lock.c resume.c resume_changes.c resume_choice.c
               evaluation.c metrics.c predictions.c selection.c)
target_link_libraries(ft_train PUBLIC ft_config ft_dist ft_plan ft_tasks)
target_include_directories(ft_train SYSTEM PRIVATE ${XXHASH_INCLUDE_DIRS})
