/* The one table of keys. After a change, regenerate docs/configuration.md: its test says how. */
#include "config/keys.h"

const ft_range ft_range_count = {"a whole number from 1 to 10^9", .least = 1, .most = 1e9};
const ft_range ft_range_whole = {"a whole number from 0 to 10^9", .most = 1e9};
const ft_range ft_range_not_negative = {"a number, 0 or more", .most = 1e30};
const ft_range ft_range_positive = {"a number above 0", .most = 1e30, .without_least = true};
const ft_range ft_range_share = {"a number from 0 to 1", .most = 1};

static const ft_range below_one = {"a number from 0 to below 1", .most = 1, .without_most = true};
static const ft_range extent = {"a whole number from 1 to 10^6", .least = 1, .most = 1e6};
static const ft_range epochs = {"a number from 0 to 10^9", .most = 1e9};
static const ft_range step_limit = {"a whole number from -1 to 10^9", .least = -1, .most = 1e9};
static const ft_range seeds = {"a whole number from 0 to 10^15", .most = 1e15};
static const ft_range steps = {"a whole number, or a share of the run below 1", .most = 1e15,
                               .whole_above_one = true};

static const ft_word auto_is_zero[] = {{"auto", 0}, {0}};
static const ft_word micro_batch_words[] = {{"auto", FT_MICRO_BATCH_AUTO}, {0}};
static const ft_word devices[] = {
    {"auto", FT_CHOOSE_DEVICE}, {"cuda", FT_USE_CUDA}, {"cpu", FT_USE_CPU}, {0}};
static const ft_word strategies[] = {
    {"no", FT_STRATEGY_NO}, {"steps", FT_STRATEGY_STEPS}, {"epoch", FT_STRATEGY_EPOCH}, {0}};

static const ft_word optimizers[] = {
    {"adamw_torch", FT_OPTIM_ADAMW},
    {"adafactor", FT_OPTIM_ADAFACTOR},
    {"adamw", FT_OPTIM_ADAMW},
    {"adamw_hf", FT_OPTIM_ADAMW},
    {"adamw_torch_fused", FT_OPTIM_ADAMW},
    {"adamw_apex_fused", FT_OPTIM_ADAMW},
    {"adamw_torch_xla", FT_OPTIM_ADAMW},
    {"adamw_torch_npu_fused", FT_OPTIM_ADAMW},
    {"paged_adamw_32bit", FT_OPTIM_ADAMW},
    {0},
};

static const ft_word schedules[] = {
    {"linear", FT_LR_LINEAR},
    {"cosine", FT_LR_COSINE},
    {"cosine_with_restarts", FT_LR_COSINE_WITH_RESTARTS},
    {"polynomial", FT_LR_POLYNOMIAL},
    {"constant", FT_LR_CONSTANT},
    {"constant_with_warmup", FT_LR_CONSTANT_WITH_WARMUP},
    {"inverse_sqrt", FT_LR_INVERSE_SQRT},
    {"cosine_with_min_lr", FT_LR_COSINE_WITH_MIN_LR},
    {"warmup_stable_decay", FT_LR_WARMUP_STABLE_DECAY},
    {0},
};

/* Reasons and remedies that several keys share. */
static const char final_model_only[] = "only the final model is saved";
static const char no_generation[] = "evaluation computes the loss and generates no text";
static const char no_prediction[] = "no test set is predicted";
static const char no_selection[] = "the last model is kept, not the best";
static const char no_tracker[] = "metrics go to the log and to trainer_state.json, not to a tracker";
static const char no_upload[] = "nothing is uploaded";
static const char no_loader[] = "examples are tokenised before training, without a loader or a cache";
static const char no_padding[] = "batches are packed without padding and drawn at random";
static const char no_torch[] = "it tunes PyTorch or transformers, which are not used";
static const char no_ranks[] = "training runs in one process";
static const char no_adapters[] = "no adapters are trained";
static const char no_schemas[] = "sources and targets are used as the files give them";
static const char no_other_precision[] = "bf16 alone sets the precision";
static const char planned_memory[] = "memory is planned before the run starts";
static const char fixed_log[] = "the log has one form";
static const char token_from_environment[] = "the hub token comes from HF_TOKEN";
static const char use_files[] = "write the examples as JSON Lines and name them in train_file";
static const char fit_one_device[] = "remove it; the planner fits the job to one device";
static const char one_machine[] = "remove it to train on one machine";
static const char train_all[] = "remove it to train every weight";
static const char train_without[] = "remove it to train without";

#define HEADING(title) {.name = (title), .role = FT_KEY_HEADING}
#define SETTING(field, type, text, ...) {#field, FT_FIELD(field, type), .help = (text), __VA_ARGS__}
#define SPELLING(key, of) {#key, FT_KEY_SPELLING, .setting = #of}
#define SHORTHAND(key, of, value) {#key, FT_KEY_SPELLING, .setting = #of, .implies = (value)}
#define NO_EFFECT(key, values, why) {#key, FT_KEY_NO_EFFECT, .neutral = (values), .help = (why)}
#define REFUSED(key, values, remedy) {#key, FT_KEY_REFUSED, .neutral = (values), .help = (remedy)}

const ft_key ft_keys[] = {
    HEADING("Model"),
    SETTING(model_name_or_path, PATH, "A T5-family model: a folder, or a name on the Hugging Face hub.", .otherwise = "random weights, shaped by config_name"),
    SETTING(config_name, PATH, "Where the model's config.json is.", .otherwise = "the model's"),
    SETTING(tokenizer_name, PATH, "Where the tokenizer is.", .otherwise = "the model's"),
    SETTING(model_revision, TEXT, "The branch, tag or commit of a hub model.", .initial = "main"),
    SETTING(cache_dir, PATH, "Where downloads are kept.", .otherwise = "the Hugging Face cache"),
    SETTING(added_tokens, LIST, "Strings that become single tokens, such as \" <\", which T5's vocabulary lacks.", .otherwise = "none"),
    SETTING(dropout_rate, REAL, "The dropout probability in training.", .range = &below_one, .otherwise = "the model's", .unset = -1),
    REFUSED(config_overrides, "", "edit a copy of config.json and name its folder in config_name"),
    REFUSED(lora_r, "0", train_all),
    REFUSED(freeze_encoder, "false", train_all),
    REFUSED(freeze_embeds, "false", train_all),
    NO_EFFECT(lora_alpha, "", no_adapters),
    NO_EFFECT(lora_dropout, "0", no_adapters),
    NO_EFFECT(lora_target_modules, "", no_adapters),
    NO_EFFECT(token, "false", token_from_environment),
    NO_EFFECT(use_auth_token, "false", token_from_environment),
    NO_EFFECT(trust_remote_code, "false", "no code from a model's folder is run"),
    NO_EFFECT(resize_position_embeddings, "false", "T5's positions are relative"),
    NO_EFFECT(use_fast_tokenizer, "true", no_torch),
    NO_EFFECT(attn_implementation, "", no_torch),

    HEADING("Data"),
    SETTING(train_file, PATH, "The training examples, as JSON Lines.", .otherwise = "none"),
    SETTING(validation_file, PATH, "The evaluation examples.", .otherwise = "none"),
    SETTING(source_column, TEXT, "The field that holds the input.", .otherwise = "guessed from the usual names"),
    SPELLING(text_column, source_column),
    SETTING(target_column, TEXT, "The field that holds the expected output.", .otherwise = "guessed from the usual names"),
    SPELLING(summary_column, target_column),
    SETTING(source_prefix, TEXT, "Put before every source, with no space added.", .initial = ""),
    SETTING(max_source_length, INTEGER, "Longer sources are cut to this many tokens, the end token included.", .range = &extent, .initial = "1024"),
    SETTING(max_target_length, INTEGER, "The same for training targets.", .range = &extent, .initial = "128"),
    SETTING(val_max_target_length, INTEGER, "The same for evaluation targets.", .range = &extent, .follows = "max_target_length"),
    SETTING(max_train_samples, INTEGER, "Train on only the first so many examples.", .range = &ft_range_count, .otherwise = "all"),
    SETTING(max_eval_samples, INTEGER, "Evaluate on only the first so many examples.", .range = &ft_range_count, .otherwise = "all"),
    SPELLING(max_val_samples, max_eval_samples),
    REFUSED(dataset, "", use_files),
    REFUSED(dataset_name, "", use_files),
    REFUSED(dataset_config_name, "", use_files),
    REFUSED(dataset_dir, "", use_files),
    REFUSED(data_dir, "", use_files),
    REFUSED(source_lang, "", "give each row a source and a target field instead"),
    REFUSED(target_lang, "", "give each row a source and a target field instead"),
    REFUSED(ignore_pad_token_for_loss, "true", "remove it; there is no padding to count"),
    NO_EFFECT(lang, "", "T5's tokenizer has no language codes"),
    NO_EFFECT(pad_to_max_length, "false", no_padding),
    NO_EFFECT(group_by_length, "false", no_padding),
    NO_EFFECT(sortish_sampler, "false", no_padding),
    NO_EFFECT(length_column_name, "length", no_padding),
    REFUSED(train_sampling_strategy, "random", "remove it to draw examples at random"),
    NO_EFFECT(overwrite_cache, "false", no_loader),
    NO_EFFECT(preprocessing_num_workers, "", no_loader),
    NO_EFFECT(dataloader_num_workers, "0", no_loader),
    NO_EFFECT(dataloader_pin_memory, "true", no_loader),
    NO_EFFECT(dataloader_persistent_workers, "false", no_loader),
    NO_EFFECT(dataloader_prefetch_factor, "", no_loader),
    NO_EFFECT(dataloader_multiprocessing_context, "", no_loader),
    NO_EFFECT(dataloader_in_order, "true", no_loader),
    NO_EFFECT(remove_unused_columns, "true", no_loader),
    NO_EFFECT(label_names, "labels", no_loader),
    NO_EFFECT(schema_serialization_type, "peteshaw", no_schemas),
    NO_EFFECT(schema_serialization_randomized, "false", no_schemas),
    NO_EFFECT(schema_serialization_with_db_id, "true", no_schemas),
    NO_EFFECT(schema_serialization_with_db_content, "true", no_schemas),
    NO_EFFECT(normalize_query, "true", no_schemas),
    NO_EFFECT(target_with_db_id, "true", no_schemas),

    HEADING("The job and its output"),
    SETTING(do_train, BOOLEAN, "Whether to train.", .initial = "true"),
    SETTING(do_eval, BOOLEAN, "Whether to evaluate. False turns off every evaluation.", .otherwise = "true with a validation_file"),
    SETTING(output_dir, PATH, "Where the model and the results go.", .initial = "trainer_output"),
    SETTING(overwrite_output_dir, BOOLEAN, "Whether to replace an earlier run's files there.", .initial = "false"),
    SETTING(gradients_file, PATH, "Write the first update's unclipped gradients here, as safetensors.", .otherwise = "none"),
    REFUSED(do_predict, "false", "remove it, and predict from output_dir with transformers"),
    REFUSED(resume_from_checkpoint, "false", "name the checkpoint in model_name_or_path to start a new run from its weights"),
    REFUSED(load_best_model_at_end, "false", "remove it to keep the last model"),
    REFUSED(push_to_hub, "false", "remove it, and upload output_dir after the run"),
    NO_EFFECT(save_strategy, "no", final_model_only),
    NO_EFFECT(save_steps, "0", final_model_only),
    NO_EFFECT(save_total_limit, "", final_model_only),
    NO_EFFECT(save_only_model, "false|true", final_model_only),
    NO_EFFECT(save_on_each_node, "false", final_model_only),
    NO_EFFECT(enable_jit_checkpoint, "false", final_model_only),
    NO_EFFECT(ignore_data_skip, "false", final_model_only),
    NO_EFFECT(restore_callback_states_from_checkpoint, "false", final_model_only),
    NO_EFFECT(save_safetensors, "true", "weights are always saved as safetensors"),
    NO_EFFECT(metric_for_best_model, "", no_selection),
    NO_EFFECT(greater_is_better, "", no_selection),
    NO_EFFECT(test_file, "", no_prediction),
    NO_EFFECT(test_sections, "", no_prediction),
    NO_EFFECT(max_predict_samples, "", no_prediction),
    NO_EFFECT(max_test_samples, "", no_prediction),
    NO_EFFECT(test_max_target_length, "", no_prediction),
    NO_EFFECT(hub_token, "", no_upload),
    NO_EFFECT(hub_model_id, "", no_upload),
    NO_EFFECT(hub_strategy, "every_save", no_upload),
    NO_EFFECT(hub_private_repo, "false", no_upload),
    NO_EFFECT(hub_always_push, "false", no_upload),
    NO_EFFECT(hub_revision, "", no_upload),
    NO_EFFECT(push_to_hub_model_id, "", no_upload),
    NO_EFFECT(push_to_hub_organization, "", no_upload),
    NO_EFFECT(push_to_hub_token, "", no_upload),

    HEADING("Batches and duration"),
    SETTING(per_device_train_batch_size, INTEGER, "Examples per device and accumulation step. A micro-batch holds at most the tokens of this many of the longest examples.", .range = &extent, .initial = "8"),
    SPELLING(per_gpu_train_batch_size, per_device_train_batch_size),
    SETTING(per_device_eval_batch_size, INTEGER, "The same for evaluation.", .range = &extent, .initial = "8"),
    SPELLING(per_gpu_eval_batch_size, per_device_eval_batch_size),
    SETTING(gradient_accumulation_steps, INTEGER, "Batches per update.", .range = &extent, .initial = "1"),
    SETTING(global_batch_size, INTEGER, "Examples per update, whatever the number of devices.", .range = &ft_range_count, .otherwise = "batch size x accumulation x devices"),
    SETTING(micro_batch_tokens, INTEGER, "The tokens that a micro-batch holds; auto takes the fastest that fits.", .range = &ft_range_count, .words = micro_batch_words, .otherwise = "from the batch size"),
    SETTING(dataloader_drop_last, BOOLEAN, "Whether to drop an epoch's last batch if it is short.", .initial = "false"),
    SETTING(num_train_epochs, REAL, "Passes over the training data.", .range = &epochs, .initial = "3"),
    SETTING(max_steps, INTEGER, "If above 0, the number of updates, in place of num_train_epochs.", .range = &step_limit, .initial = "-1"),
    SETTING(seed, INTEGER, "Seeds dropout and new weights.", .range = &seeds, .initial = "42"),
    SETTING(data_seed, INTEGER, "Seeds the order of the examples.", .range = &seeds, .follows = "seed"),
    NO_EFFECT(full_determinism, "false|true", "every run is repeatable"),
    NO_EFFECT(average_tokens_across_devices, "true", "the loss is always the mean over all target tokens of an update"),

    HEADING("Optimizer and schedule"),
    SETTING(optim, CHOICE, "The optimizer. AdamW's other full-precision names, such as adamw_torch_fused, mean adamw_torch. Adafactor runs as in transformers' Trainer: at learning_rate, without relative steps, parameter scaling or momentum.", .words = optimizers, .initial = "adamw_torch"),
    SHORTHAND(adafactor, optim, "adafactor"),
    SETTING(learning_rate, REAL, "The rate at the end of the warm-up.", .range = &ft_range_not_negative, .initial = "5e-5"),
    SETTING(adam_beta1, REAL, "AdamW's decay of the gradient's mean.", .range = &below_one, .initial = "0.9"),
    SETTING(adam_beta2, REAL, "AdamW's decay of the squared gradient's mean.", .range = &below_one, .initial = "0.999"),
    SETTING(adam_epsilon, REAL, "Added to AdamW's denominator.", .range = &ft_range_positive, .initial = "1e-8"),
    SETTING(weight_decay, REAL, "Decoupled weight decay, on the tensors that transformers decays.", .range = &ft_range_not_negative, .initial = "0"),
    SETTING(max_grad_norm, REAL, "Gradients are clipped to this global norm; 0 turns clipping off.", .range = &ft_range_not_negative, .initial = "1"),
    SETTING(label_smoothing_factor, REAL, "The share of each label's probability that is spread over the vocabulary.", .range = &ft_range_share, .initial = "0"),
    SPELLING(label_smoothing, label_smoothing_factor),
    SETTING(lr_scheduler_type, CHOICE, "How the rate changes. constant has no warm-up.", .words = schedules, .initial = "linear"),
    SETTING(lr_scheduler_kwargs, KWARGS, "The schedule's own options, such as {\"num_cycles\": 2}.", .otherwise = "none"),
    SETTING(warmup_steps, REAL, "Updates over which the rate rises from 0.", .range = &steps, .initial = "0"),
    SETTING(warmup_ratio, REAL, "The warm-up as a share of the run, where warmup_steps is 0.", .range = &ft_range_share, .initial = "0"),
    REFUSED(optim_args, "", "remove it; the optimizer's settings have keys of their own"),
    REFUSED(optim_target_modules, "", train_all),
    REFUSED(ema_decay, "0", train_without),
    REFUSED(neftune_noise_alpha, "0", train_without),

    HEADING("Logging and evaluation"),
    SETTING(logging_strategy, CHOICE, "When the training loss is logged.", .words = strategies, .initial = "steps"),
    SETTING(logging_steps, REAL, "Updates between log entries.", .range = &steps, .initial = "500"),
    SETTING(logging_first_step, BOOLEAN, "Whether to log the first update too.", .initial = "false"),
    SETTING(disable_tqdm, BOOLEAN, "Whether to hide the progress bar.", .initial = "false"),
    SETTING(eval_strategy, CHOICE, "When to evaluate during training.", .words = strategies, .initial = "no"),
    SPELLING(evaluation_strategy, eval_strategy),
    SETTING(eval_steps, REAL, "Updates between evaluations.", .range = &steps, .follows = "logging_steps"),
    SETTING(eval_on_start, BOOLEAN, "Whether to evaluate before the first update.", .initial = "false"),
    REFUSED(predict_with_generate, "false", "remove it to evaluate by loss alone"),
    REFUSED(eval_delay, "0", "remove it to evaluate from the start"),
    NO_EFFECT(report_to, "none", no_tracker),
    NO_EFFECT(run_name, "", no_tracker),
    NO_EFFECT(logging_dir, "", no_tracker),
    NO_EFFECT(project, "huggingface", no_tracker),
    NO_EFFECT(trackio_space_id, "trackio", no_tracker),
    NO_EFFECT(trackio_bucket_id, "", no_tracker),
    NO_EFFECT(trackio_static_space_id, "false", no_tracker),
    NO_EFFECT(log_level, "passive", fixed_log),
    NO_EFFECT(log_level_replica, "warning", fixed_log),
    NO_EFFECT(log_on_each_node, "true", fixed_log),
    NO_EFFECT(include_num_input_tokens_seen, "false", fixed_log),
    NO_EFFECT(include_tokens_per_second, "false", fixed_log),
    NO_EFFECT(skip_memory_metrics, "true", fixed_log),
    NO_EFFECT(debug, "", fixed_log),
    NO_EFFECT(logging_nan_inf_filter, "true", "a loss that is not finite stops the run"),
    NO_EFFECT(prediction_loss_only, "false|true", no_generation),
    NO_EFFECT(generation_max_length, "", no_generation),
    NO_EFFECT(generation_num_beams, "1", no_generation),
    NO_EFFECT(generation_config, "", no_generation),
    NO_EFFECT(num_beams, "1", no_generation),
    NO_EFFECT(num_beam_groups, "1", no_generation),
    NO_EFFECT(diversity_penalty, "0", no_generation),
    NO_EFFECT(num_return_sequences, "1", no_generation),
    NO_EFFECT(forced_bos_token, "", no_generation),
    NO_EFFECT(val_max_time, "", no_generation),
    NO_EFFECT(metric_config, "both", no_generation),
    NO_EFFECT(test_suite_db_dir, "", no_generation),
    NO_EFFECT(use_picard, "false", no_generation),
    NO_EFFECT(launch_picard, "false", no_generation),
    NO_EFFECT(picard_mode, "parse_with_guards", no_generation),
    NO_EFFECT(picard_schedule, "incremental", no_generation),
    NO_EFFECT(picard_max_tokens_to_check, "2", no_generation),
    NO_EFFECT(picard_host, "localhost", no_generation),
    NO_EFFECT(picard_port, "9090", no_generation),
    NO_EFFECT(include_for_metrics, "", no_generation),
    NO_EFFECT(include_inputs_for_metrics, "false", no_generation),
    NO_EFFECT(batch_eval_metrics, "false", no_generation),
    NO_EFFECT(eval_do_concat_batches, "true", no_generation),
    NO_EFFECT(eval_use_gather_object, "false", no_generation),

    HEADING("Device, precision and memory"),
    SETTING(device, CHOICE, "Where to run. A GPU that is present but unusable is an error.", .words = devices, .initial = "auto"),
    SHORTHAND(use_cpu, device, "cpu"),
    SHORTHAND(no_cuda, device, "cpu"),
    SETTING(bf16, SWITCH, "Whether matrix operands are bf16; auto means on sm_80 and later.", .initial = "auto"),
    SETTING(fp16, BOOLEAN, "T5 overflows fp16, so true runs bf16 or fp32 and says which.", .initial = "false"),
    SETTING(tf32, SWITCH, "Whether fp32 matrix products on a GPU may use TF32.", .initial = "auto"),
    SETTING(device_memory, BYTES, "All that one process may take on its device; auto is what is free.", .words = auto_is_zero, .initial = "auto"),
    SETTING(host_memory, BYTES, "The host's memory, to plan for another machine.", .words = auto_is_zero, .initial = "auto"),
    SETTING(cuda_arch, ARCH, "The GPU to plan for; auto is the one present, or sm_80.", .words = auto_is_zero, .initial = "auto"),
    SETTING(gradient_checkpointing, SWITCH, "Recompute activations in the backward pass: on takes the lowest peak, and auto recomputes the least that fits.", .initial = "auto"),
    SPELLING(activation_checkpointing, gradient_checkpointing),
    SETTING(checkpoint_segment_layers, INTEGER, "Blocks per recomputed segment.", .range = &extent, .words = auto_is_zero, .initial = "auto"),
    SETTING(nproc_per_node, INTEGER, "Processes, one per GPU. plan takes any number; train takes only 1.", .range = &extent, .words = auto_is_zero, .initial = "auto"),
    REFUSED(shard, "auto|none", fit_one_device),
    REFUSED(offload, "auto|off", fit_one_device),
    REFUSED(deepspeed, "", fit_one_device),
    REFUSED(fsdp, "false", fit_one_device),
    REFUSED(sharded_ddp, "false", fit_one_device),
    REFUSED(parallelism_config, "", fit_one_device),
    REFUSED(tp_size, "0|1", fit_one_device),
    REFUSED(nnodes, "1", one_machine),
    REFUSED(node_rank, "0", one_machine),
    REFUSED(local_rank, "-1|0", "start one process, without a launcher"),
    REFUSED(tpu_num_cores, "", "remove it to train on a GPU or the CPU"),
    NO_EFFECT(master_addr, "", no_ranks),
    NO_EFFECT(master_port, "", no_ranks),
    NO_EFFECT(ddp_backend, "", no_ranks),
    NO_EFFECT(ddp_timeout, "1800", no_ranks),
    NO_EFFECT(ddp_bucket_cap_mb, "", no_ranks),
    NO_EFFECT(ddp_broadcast_buffers, "", no_ranks),
    NO_EFFECT(ddp_find_unused_parameters, "false", no_ranks),
    NO_EFFECT(ddp_static_graph, "false", no_ranks),
    NO_EFFECT(xpu_backend, "", no_ranks),
    NO_EFFECT(fsdp_config, "", no_ranks),
    NO_EFFECT(fsdp_min_num_params, "0", no_ranks),
    NO_EFFECT(fsdp_transformer_layer_cls_to_wrap, "", no_ranks),
    NO_EFFECT(dispatch_batches, "", no_ranks),
    NO_EFFECT(split_batches, "false", no_ranks),
    NO_EFFECT(mp_parameters, "", no_ranks),
    NO_EFFECT(bf16_full_eval, "false", no_other_precision),
    NO_EFFECT(fp16_full_eval, "false", no_other_precision),
    NO_EFFECT(fp16_opt_level, "O1", no_other_precision),
    NO_EFFECT(fp16_backend, "auto", no_other_precision),
    NO_EFFECT(half_precision_backend, "auto", no_other_precision),
    NO_EFFECT(torch_dtype, "auto|float32", no_other_precision),
    NO_EFFECT(dtype, "auto|float32", no_other_precision),
    NO_EFFECT(auto_find_batch_size, "false", planned_memory),
    NO_EFFECT(eval_accumulation_steps, "", planned_memory),
    NO_EFFECT(torch_empty_cache_steps, "", planned_memory),
    NO_EFFECT(low_cpu_mem_usage, "false", planned_memory),
    NO_EFFECT(gradient_checkpointing_kwargs, "", no_torch),
    NO_EFFECT(activation_checkpointing_kwargs, "", no_torch),
    NO_EFFECT(accelerator_config, "", no_torch),
    NO_EFFECT(torch_compile, "false", no_torch),
    NO_EFFECT(torch_compile_backend, "", no_torch),
    NO_EFFECT(torch_compile_mode, "", no_torch),
    NO_EFFECT(torchdynamo, "", no_torch),
    NO_EFFECT(jit_mode_eval, "false", no_torch),
    NO_EFFECT(use_ipex, "false", no_torch),
    NO_EFFECT(use_mps_device, "false", no_torch),
    NO_EFFECT(use_liger_kernel, "false", no_torch),
    NO_EFFECT(liger_kernel_config, "", no_torch),
    NO_EFFECT(use_cache, "false", no_torch),
    NO_EFFECT(use_legacy_prediction_loop, "false", no_torch),
    NO_EFFECT(past_index, "-1", no_torch),
    NO_EFFECT(ray_scope, "last", no_torch),
    NO_EFFECT(tpu_metrics_debug, "false", no_torch),
};

const size_t ft_key_count = FT_COUNT(ft_keys);
