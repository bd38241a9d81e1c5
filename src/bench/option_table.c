#include "bench/option_table.h"

#include "bench/option_values.h"

#define TERMS(...) (&(const struct number_terms){__VA_ARGS__})

enum {
	week_ms = 7 * 24 * 3600 * 1000
};

static const struct choice checkpoint_phases[] = {
	{"save", PHASE_WRITE}, {"load", PHASE_READ}, {"clean", PHASE_CLEAN}, {0}};
static const struct choice small_phases[] = {{"put", PHASE_WRITE},
                                             {"get", PHASE_READ},
                                             {"list", PHASE_LIST},
                                             {"clean", PHASE_CLEAN},
                                             {0}};
static const struct choice isolation_phases[] = {{"clean", PHASE_CLEAN}, {0}};
static const struct choice train_phases[] = {
	{"write", PHASE_WRITE}, {"train", PHASE_READ}, {"clean", PHASE_CLEAN}, {0}};
static const struct choice kv_phases[] = {
	{"put", PHASE_WRITE}, {"get", PHASE_READ}, {"clean", PHASE_CLEAN}, {0}};
static const struct choice jobs[] = {{"resnet50", JOB_RESNET50},
                                     {"unet3d", JOB_UNET3D},
                                     {"retinanet", JOB_RETINANET},
                                     {"whisper", JOB_WHISPER},
                                     {0}};
static const struct choice modes[] = {{"burst", MODE_BURST}, {"weights", MODE_WEIGHTS}, {0}};
static const struct choice bursts[] = {{"save", PHASE_WRITE}, {"load", PHASE_READ}, {0}};
static const struct choice payloads[] = {
	{"signed", CHECKSUM_SHA256}, {"crc32", CHECKSUM_CRC32}, {"md5", CHECKSUM_MD5}, {0}};
static const struct choice key_orders[] = {
	{"sequential", KEYS_SEQUENTIAL}, {"random", KEYS_RANDOM}, {0}};

/* clang-format off */
#define COMMON_OPTIONS \
	{"payload", "KIND", "signed (SHA-256), or crc32 or md5 on an unsigned payload (signed)", \
	 option_choice, AT(payload), TERMS(CHECKSUM_SHA256, .choices = payloads)}, \
	{"bucket", "NAME", "Made if it is missing (stoker-bench)", \
	 option_text, AT(bucket)}, \
	{"prefix", "NAME", "An unused prefix, or that of a kept run (a new random one)", \
	 option_text, AT(prefix)}, \
	{"keep", NULL, "Leave the objects for a later run", \
	 option_switch, AT(keep)}, \
	{"no-retry", NULL, "Fail at the first 503 or broken connection", \
	 option_switch, AT(no_retry)}, \
	{"endpoint", "URL", "The server (AWS_ENDPOINT_URL, or the local one)", \
	 option_text, AT(flags.endpoint)}, \
	{"region", "NAME", "To sign for (AWS_REGION, or us-east-1)", \
	 option_text, AT(flags.region)}, \
	{"profile", "NAME", "In the AWS config and credentials files", \
	 option_text, AT(flags.profile)}, \
	{"ca-bundle", "FILE", "Authorities to trust for https", \
	 option_text, AT(flags.ca_bundle)}, \
	{"json", NULL, "Print the results as one JSON object", \
	 option_switch, AT(json)}

static const struct option_spec checkpoint_options[] = {
	{"scale", "FRACTION", "Of the full 104.7 GiB, such as 0.02, 2% or 1/50 (1)",
	 option_fraction, AT(shape[SHAPE_SCALE]), TERMS(scale_one, 1, UINT64_C(100) * scale_one)},
	{"object-size", "SIZE", "Instead, one object of this size for each rank",
	 option_size, AT(shape[SHAPE_OBJECT_SIZE]), TERMS(0, 1, 5 * TIB)},
	{"ranks", "N", "Ranks that save and load at once (8)",
	 option_count, AT(shape[SHAPE_RANKS]), TERMS(8, 1, 256)},
	{"steps", "N", "Checkpoints to save, and then to load (1)",
	 option_count, AT(shape[SHAPE_STEPS]), TERMS(1, 1, 1000)},
	{"streams", "N", "Requests in flight for each rank (2)",
	 option_count, AT(streams), TERMS(2, 1, 16)},
	{"part-size", "SIZE", "Of a save's parts (32MiB)",
	 option_size, AT(part_size), TERMS(32 * MIB, 5 * MIB, 5 * GIB)},
	{"range-size", "SIZE", "Of a load's ranges (128MiB)",
	 option_size, AT(range_size), TERMS(128 * MIB, 16 * KIB, 5 * TIB)},
	{"aligned", NULL, "Start ranges at multiples of their size",
	 option_switch, AT(aligned)},
	{"phases", "LIST", "Of save, load, clean (save,load)",
	 option_choices, AT(phases), TERMS(PHASE_WRITE | PHASE_READ, .choices = checkpoint_phases)},
	COMMON_OPTIONS,
};

static const struct option_spec small_options[] = {
	{"size", "SIZE", "Of each object (4KiB)",
	 option_size, AT(shape[SHAPE_SIZE]), TERMS(4 * KIB, 1, 5 * GIB)},
	{"count", "N", "Objects (10000)",
	 option_count, AT(shape[SHAPE_COUNT]), TERMS(10000, 1, 1000000000)},
	{"keys", "ORDER", "sequential or random names (sequential)",
	 option_choice, AT(shape[SHAPE_KEYS]), TERMS(KEYS_SEQUENTIAL, KEYS_SEQUENTIAL, KEYS_RANDOM, key_orders)},
	{"folders", "N", "Folders to spread the objects over (1)",
	 option_count, AT(shape[SHAPE_FOLDERS]), TERMS(1, 1, 1000)},
	{"concurrency", "N", "Requests in flight (64)",
	 option_count, AT(concurrency), TERMS(64, 1, threads_max)},
	{"duration", "TIME", "Get for this long, instead of each object once",
	 option_duration, AT(duration_ms), TERMS(0, 1, week_ms)},
	{"rate", "N", "Gets a second, instead of as many as possible",
	 option_count, AT(rate), TERMS(0, 1, 1000000)},
	{"epoch", "N", "Each has a shuffled order of its own (1)",
	 option_count, AT(epoch), TERMS(1, 1, 1000000)},
	{"batch", "N", "Get N objects a request, with Stoker's batch read",
	 option_count, AT(batch), TERMS(0, 1, 10000)},
	{"append", NULL, "Put --count more objects into a kept run",
	 option_switch, AT(append)},
	{"phases", "LIST", "Of put, get, list, clean (put,get)",
	 option_choices, AT(phases), TERMS(PHASE_WRITE | PHASE_READ, .choices = small_phases)},
	COMMON_OPTIONS,
};

static const struct option_spec isolation_options[] = {
	{"mode", "MODE", "burst: serving beside a checkpoint; weights: 3:1 (burst)",
	 option_choice, AT(mode), TERMS(MODE_BURST, .choices = modes)},
	{"favoured-profile", "NAME", "The AWS profile with the serving key, or that of weight 3",
	 option_text, AT(profiles[0])},
	{"other-profile", "NAME", "That with the other key (on Stoker, two temporary keys)",
	 option_text, AT(profiles[1])},
	{"dataset-size", "SIZE", "Of the objects that are read (1GiB)",
	 option_size, AT(dataset_size), TERMS(GIB, MIB, TIB)},
	{"read-size", "SIZE", "Of each read (64KiB; with weights 1MiB)",
	 option_size, AT(read_size), TERMS(0, 1, 32 * MIB)},
	{"duration", "TIME", "Of serving alone, or of each phase of weights (5s)",
	 option_duration, AT(duration_ms), TERMS(0, 1, week_ms)},
	{"rate", "N", "Serving reads a second (500)",
	 option_count, AT(rate), TERMS(500, 10, 1000000)},
	{"burst", "KIND", "save or load, in objects of 32MiB (save)",
	 option_choice, AT(burst), TERMS(PHASE_WRITE, .choices = bursts)},
	{"burst-size", "SIZE", "Of each of the two bursts (4GiB)",
	 option_size, AT(burst_size), TERMS(4 * GIB, MIB, TIB)},
	{"streams", "N", "Requests in flight in a burst (16)",
	 option_count, AT(burst_streams), TERMS(16, 1, 256)},
	{"connections", "N", "Of the heavy tenant; the light one has ten times as many (4)",
	 option_count, AT(connections), TERMS(4, 1, 256)},
	{"phases", "LIST", "clean, to remove a kept run",
	 option_choices, AT(phases), TERMS(PHASE_WRITE | PHASE_READ, .choices = isolation_phases)},
	COMMON_OPTIONS,
};

static const struct option_spec train_options[] = {
	{"workload", "NAME", "resnet50, unet3d, retinanet or whisper (resnet50)",
	 option_choice, AT(shape[SHAPE_JOB]), TERMS(JOB_RESNET50, JOB_RESNET50, JOB_WHISPER, jobs)},
	{"scale", "FRACTION", "Of the dataset, the saves and the 10 minutes of compute (1)",
	 option_fraction, AT(shape[SHAPE_SCALE]), TERMS(scale_one, 1, UINT64_C(100) * scale_one)},
	{"accelerators", "N", "That train in step (1)",
	 option_count, AT(accelerators), TERMS(1, 1, 1024)},
	{"find-max", NULL, "Search, from there, for the most that stay above the pass mark",
	 option_switch, AT(find_max)},
	{"duration", "TIME", "Of compute in a run, instead",
	 option_duration, AT(duration_ms), TERMS(0, 1, week_ms)},
	{"saves", "N", "In a run, evenly spaced (2)",
	 option_count, AT(saves), TERMS(2, 1, 100000)},
	{"save-folders", "N", "That the saves go to in turn (2)",
	 option_count, AT(save_folders), TERMS(2, 1, 100000)},
	{"one-file", NULL, "Save one object in parts, instead of 8 shards",
	 option_switch, AT(one_file)},
	{"epoch", "N", "To begin with (1)",
	 option_count, AT(epoch), TERMS(1, 1, 1000000)},
	{"streams", "N", "Reads in flight for each accelerator (by the workload)",
	 option_count, AT(streams), TERMS(0, 1, 256)},
	{"sample-size", "SIZE", "In place of the workload's",
	 option_size, AT(shape[SHAPE_SAMPLE_SIZE]), TERMS(0, 1, GIB)},
	{"batch", "N", "Likewise, samples in one batch",
	 option_count, AT(batch), TERMS(0, 1, 10000)},
	{"step-time", "TIME", "Likewise, to compute one batch",
	 option_duration, AT(step_ms), TERMS(0, 1, week_ms)},
	{"save-size", "SIZE", "Likewise, of one checkpoint",
	 option_size, AT(save_size), TERMS(0, KIB, 10 * TIB)},
	{"phases", "LIST", "Of write, train, clean (write,train)",
	 option_choices, AT(phases), TERMS(PHASE_WRITE | PHASE_READ, .choices = train_phases)},
	COMMON_OPTIONS,
};

static const struct option_spec weights_options[] = {
	{"scale", "FRACTION", "Of 8 billion parameters in BF16, 15 GiB (1)",
	 option_fraction, AT(shape[SHAPE_SCALE]), TERMS(scale_one, 1, UINT64_C(100) * scale_one)},
	{"replicas", "N", "That each load all of them at once (1)",
	 option_count, AT(replicas), TERMS(1, 1, 256)},
	{"streams", "N", "Requests in flight for each replica (16)",
	 option_count, AT(streams), TERMS(16, 1, 256)},
	{"range-size", "SIZE", "Of a load's ranges (8MiB)",
	 option_size, AT(range_size), TERMS(8 * MIB, 16 * KIB, 5 * TIB)},
	{"phases", "LIST", "Of save, load, clean (save,load)",
	 option_choices, AT(phases), TERMS(PHASE_WRITE | PHASE_READ, .choices = checkpoint_phases)},
	COMMON_OPTIONS,
};

static const struct option_spec kv_options[] = {
	{"scale", "FRACTION", "Of 65,536 tokens of an 8B model, 8 GiB (1)",
	 option_fraction, AT(shape[SHAPE_SCALE]), TERMS(scale_one, 1, UINT64_C(100) * scale_one)},
	{"block-size", "SIZE", "Of each value (2MiB, as in vLLM)",
	 option_size, AT(shape[SHAPE_BLOCK_SIZE]), TERMS(2 * MIB, 4 * KIB, GIB)},
	{"concurrency", "N", "Requests in flight (8)",
	 option_count, AT(concurrency), TERMS(8, 1, threads_max)},
	{"phases", "LIST", "Of put, get, clean (put,get)",
	 option_choices, AT(phases), TERMS(PHASE_WRITE | PHASE_READ, .choices = kv_phases)},
	COMMON_OPTIONS,
};

#define WORKLOAD(name, summary, example) \
	{#name, summary, \
	 {"stoker bench " #name " [OPTION]...", summary ".\n" BENCH_ABOUT, \
	  name##_options, COUNT_OF(name##_options), NULL, "stoker bench " #name " " example}}

const struct workload_text workload_texts[workload_count] = {
	WORKLOAD(checkpoint, "Save and load the MLPerf Llama 3 8B checkpoint shape",
	         "--scale 2%"),
	WORKLOAD(small, "Put, get and list many small objects",
	         "--size 112KiB --count 10k --keys random"),
	WORKLOAD(isolation, "Test whether one tenant suffers from another, and give a verdict",
	         "--burst load"),
	WORKLOAD(train, "Emulate accelerators that load samples and save checkpoints",
	         "--workload resnet50 --scale 1% --find-max"),
	WORKLOAD(weights, "Load a model's weights into serving replicas",
	         "--scale 10% --replicas 4"),
	WORKLOAD(kv, "Offload, look up and load blocks of KV cache",
	         "--scale 10% --block-size 8MiB"),
};
/* clang-format on */
