pkg_check_modules(XXHASH REQUIRED libxxhash>=0.8) # only its header is used

ft_add_library(train
  engine.c learning_rate.c loop.c output.c output_guard.c output_lock.c
  commands/doctor.c commands/generate.c commands/show_data.c commands/show_plan.c commands/train.c
  setup/adapters.c setup/agreement.c setup/describe.c setup/fitting.c setup/hardware.c setup/job.c
  checkpoint/checkpoint.c checkpoint/folders.c checkpoint/manifest.c checkpoint/progress_file.c
  checkpoint/resume.c checkpoint/resume_changes.c checkpoint/resume_choice.c
  evaluation/evaluation.c evaluation/generation.c evaluation/generation_settings.c
  evaluation/metrics.c evaluation/predictions.c evaluation/selection.c
  reports/chart.c reports/history.c reports/loss_chart.c reports/progress_line.c reports/reports.c
  reports/results.c reports/tensorboard.c
  bench/memory_bench.c bench/memory_chart.c bench/memory_report.c bench/speed_bench.c
  bench/speed_flops.c bench/speed_report.c)
target_link_libraries(ft_train PUBLIC ft_config ft_dist ft_plan ft_tasks)
target_include_directories(ft_train SYSTEM PRIVATE ${XXHASH_INCLUDE_DIRS})
