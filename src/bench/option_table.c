#include "bench/option_table.h"

/* clang-format off */
const struct workload_text workload_texts[] = {
	{"checkpoint", "saves and loads the MLPerf Llama 3 8B checkpoint shape", "--scale 2%"},
	{"small", "puts, gets and lists many small objects", "--size 112KiB --count 10k --keys random"},
	{"isolation", "tests whether one tenant suffers from another, and gives a verdict", "--burst load"},
	{"train", "emulates accelerators that load samples and save checkpoints", "--workload resnet50 --scale 1% --find-max"},
	{"weights", "loads a model's weights into serving replicas", "--scale 10% --replicas 4"},
	{"kv", "offloads, looks up and loads blocks of KV cache", "--scale 10% --block-size 8MiB"},
	{0},
};
/* clang-format on */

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
	{"signed", CHECKSUM_SHA256}, {"crc32", CHECKSUM_CRC32}, {0}};
static const struct choice key_orders[] = {
	{"sequential", KEYS_SEQUENTIAL}, {"random", KEYS_RANDOM}, {0}};

/* clang-format off */
const struct option option_table[] = {
	{"scale", "FRACTION", "of the full 104.7 GiB, such as 0.02, 2% or 1/50 (1)",
	 WORKLOAD_CHECKPOINT, KIND_FRACTION, AT(shape[SHAPE_SCALE]), scale_one, 1, UINT64_C(100) * scale_one},
	{"object-size", "SIZE", "instead, one object of this size for each rank",
	 WORKLOAD_CHECKPOINT, KIND_SIZE, AT(shape[SHAPE_OBJECT_SIZE]), 0, 1, 5 * TIB},
	{"ranks", "N", "ranks that save and load at once (8)",
	 WORKLOAD_CHECKPOINT, KIND_COUNT, AT(shape[SHAPE_RANKS]), 8, 1, 256},
	{"steps", "N", "checkpoints to save, and then to load (1)",
	 WORKLOAD_CHECKPOINT, KIND_COUNT, AT(shape[SHAPE_STEPS]), 1, 1, 1000},
	{"streams", "N", "requests in flight for each rank (2)",
	 WORKLOAD_CHECKPOINT, KIND_COUNT, AT(streams), 2, 1, 16},
	{"part-size", "SIZE", "of a save's parts (32MiB)",
	 WORKLOAD_CHECKPOINT, KIND_SIZE, AT(part_size), 32 * MIB, 5 * MIB, 5 * GIB},
	{"range-size", "SIZE", "of a load's ranges (128MiB)",
	 WORKLOAD_CHECKPOINT, KIND_SIZE, AT(range_size), 128 * MIB, 16 * KIB, 5 * TIB},
	{"aligned", NULL, "start ranges at multiples of their size",
	 WORKLOAD_CHECKPOINT, KIND_SWITCH, AT(aligned)},
	{"phases", "LIST", "of save, load, clean (save,load)",
	 WORKLOAD_CHECKPOINT, KIND_CHOICES, AT(phases), PHASE_WRITE | PHASE_READ, .choices = checkpoint_phases},

	{"size", "SIZE", "of each object (4KiB)",
	 WORKLOAD_SMALL, KIND_SIZE, AT(shape[SHAPE_SIZE]), 4 * KIB, 1, 5 * GIB},
	{"count", "N", "objects (10000)",
	 WORKLOAD_SMALL, KIND_COUNT, AT(shape[SHAPE_COUNT]), 10000, 1, 1000000000},
	{"keys", "ORDER", "sequential or random names (sequential)",
	 WORKLOAD_SMALL, KIND_CHOICE, AT(shape[SHAPE_KEYS]), KEYS_SEQUENTIAL, KEYS_SEQUENTIAL, KEYS_RANDOM, key_orders},
	{"folders", "N", "folders to spread the objects over (1)",
	 WORKLOAD_SMALL, KIND_COUNT, AT(shape[SHAPE_FOLDERS]), 1, 1, 1000},
	{"concurrency", "N", "requests in flight (64)",
	 WORKLOAD_SMALL, KIND_COUNT, AT(concurrency), 64, 1, threads_max},
	{"duration", "TIME", "get for this long, instead of each object once",
	 WORKLOAD_SMALL, KIND_DURATION, AT(duration_ms), 0, 1, 7 * 24 * 3600 * 1000},
	{"epoch", "N", "each has a shuffled order of its own (1)",
	 WORKLOAD_SMALL, KIND_COUNT, AT(epoch), 1, 1, 1000000},
	{"batch", "N", "get N objects a request, with Stoker's batch read",
	 WORKLOAD_SMALL, KIND_COUNT, AT(batch), 0, 1, 10000},
	{"append", NULL, "put --count more objects into a kept run",
	 WORKLOAD_SMALL, KIND_SWITCH, AT(append)},
	{"phases", "LIST", "of put, get, list, clean (put,get)",
	 WORKLOAD_SMALL, KIND_CHOICES, AT(phases), PHASE_WRITE | PHASE_READ, .choices = small_phases},

	{"mode", "MODE", "burst: serving beside a checkpoint; weights: 3:1 (burst)",
	 WORKLOAD_ISOLATION, KIND_CHOICE, AT(mode), MODE_BURST, .choices = modes},
	{"favoured-profile", "NAME", "the AWS profile with the serving key, or that of weight 3",
	 WORKLOAD_ISOLATION, KIND_TEXT, AT(profiles[0])},
	{"other-profile", "NAME", "that with the other key (on Stoker, two temporary keys)",
	 WORKLOAD_ISOLATION, KIND_TEXT, AT(profiles[1])},
	{"dataset-size", "SIZE", "of the objects that are read (1GiB)",
	 WORKLOAD_ISOLATION, KIND_SIZE, AT(dataset_size), GIB, MIB, TIB},
	{"read-size", "SIZE", "of each read (64KiB; with weights 1MiB)",
	 WORKLOAD_ISOLATION, KIND_SIZE, AT(read_size), 0, 1, 32 * MIB},
	{"duration", "TIME", "of serving alone, or of each phase of weights (5s)",
	 WORKLOAD_ISOLATION, KIND_DURATION, AT(duration_ms), 0, 1, 7 * 24 * 3600 * 1000},
	{"rate", "N", "serving reads a second (500)",
	 WORKLOAD_ISOLATION, KIND_COUNT, AT(rate), 500, 10, 1000000},
	{"burst", "KIND", "save or load, in objects of 32MiB (save)",
	 WORKLOAD_ISOLATION, KIND_CHOICE, AT(burst), PHASE_WRITE, .choices = bursts},
	{"burst-size", "SIZE", "of each of the two bursts (4GiB)",
	 WORKLOAD_ISOLATION, KIND_SIZE, AT(burst_size), 4 * GIB, MIB, TIB},
	{"streams", "N", "requests in flight in a burst (16)",
	 WORKLOAD_ISOLATION, KIND_COUNT, AT(burst_streams), 16, 1, 256},
	{"connections", "N", "of the heavy tenant; the light one has ten times as many (4)",
	 WORKLOAD_ISOLATION, KIND_COUNT, AT(connections), 4, 1, 256},
	{"phases", "LIST", "clean, to remove a kept run",
	 WORKLOAD_ISOLATION, KIND_CHOICES, AT(phases), PHASE_WRITE | PHASE_READ, .choices = isolation_phases},

	{"workload", "NAME", "resnet50, unet3d, retinanet or whisper (resnet50)",
	 WORKLOAD_TRAIN, KIND_CHOICE, AT(shape[SHAPE_JOB]), JOB_RESNET50, JOB_RESNET50, JOB_WHISPER, jobs},
	{"scale", "FRACTION", "of the dataset, the saves and the 10 minutes of compute (1)",
	 WORKLOAD_TRAIN, KIND_FRACTION, AT(shape[SHAPE_SCALE]), scale_one, 1, UINT64_C(100) * scale_one},
	{"accelerators", "N", "that train in step (1)",
	 WORKLOAD_TRAIN, KIND_COUNT, AT(accelerators), 1, 1, 1024},
	{"find-max", NULL, "search, from there, for the most that stay above the pass mark",
	 WORKLOAD_TRAIN, KIND_SWITCH, AT(find_max)},
	{"duration", "TIME", "of compute in a run, instead",
	 WORKLOAD_TRAIN, KIND_DURATION, AT(duration_ms), 0, 1, 7 * 24 * 3600 * 1000},
	{"saves", "N", "in a run, evenly spaced (2)",
	 WORKLOAD_TRAIN, KIND_COUNT, AT(saves), 2, 1, 100000},
	{"streams", "N", "reads in flight for each accelerator (by the workload)",
	 WORKLOAD_TRAIN, KIND_COUNT, AT(streams), 0, 1, 256},
	{"sample-size", "SIZE", "in place of the workload's",
	 WORKLOAD_TRAIN, KIND_SIZE, AT(shape[SHAPE_SAMPLE_SIZE]), 0, 1, GIB},
	{"step-time", "TIME", "likewise, to compute one batch",
	 WORKLOAD_TRAIN, KIND_DURATION, AT(step_ms), 0, 1, 7 * 24 * 3600 * 1000},
	{"save-size", "SIZE", "likewise, of one checkpoint",
	 WORKLOAD_TRAIN, KIND_SIZE, AT(save_size), 0, KIB, 10 * TIB},
	{"phases", "LIST", "of write, train, clean (write,train)",
	 WORKLOAD_TRAIN, KIND_CHOICES, AT(phases), PHASE_WRITE | PHASE_READ, .choices = train_phases},

	{"scale", "FRACTION", "of 8 billion parameters in BF16, 15 GiB (1)",
	 WORKLOAD_WEIGHTS, KIND_FRACTION, AT(shape[SHAPE_SCALE]), scale_one, 1, UINT64_C(100) * scale_one},
	{"replicas", "N", "that each load all of them at once (1)",
	 WORKLOAD_WEIGHTS, KIND_COUNT, AT(replicas), 1, 1, 256},
	{"streams", "N", "requests in flight for each replica (16)",
	 WORKLOAD_WEIGHTS, KIND_COUNT, AT(streams), 16, 1, 256},
	{"range-size", "SIZE", "of a load's ranges (8MiB)",
	 WORKLOAD_WEIGHTS, KIND_SIZE, AT(range_size), 8 * MIB, 16 * KIB, 5 * TIB},
	{"phases", "LIST", "of save, load, clean (save,load)",
	 WORKLOAD_WEIGHTS, KIND_CHOICES, AT(phases), PHASE_WRITE | PHASE_READ, .choices = checkpoint_phases},

	{"scale", "FRACTION", "of 65,536 tokens of an 8B model, 8 GiB (1)",
	 WORKLOAD_KV, KIND_FRACTION, AT(shape[SHAPE_SCALE]), scale_one, 1, UINT64_C(100) * scale_one},
	{"block-size", "SIZE", "of each value (2MiB, as in vLLM)",
	 WORKLOAD_KV, KIND_SIZE, AT(shape[SHAPE_BLOCK_SIZE]), 2 * MIB, 4 * KIB, GIB},
	{"concurrency", "N", "requests in flight (8)",
	 WORKLOAD_KV, KIND_COUNT, AT(concurrency), 8, 1, threads_max},
	{"phases", "LIST", "of put, get, clean (put,get)",
	 WORKLOAD_KV, KIND_CHOICES, AT(phases), PHASE_WRITE | PHASE_READ, .choices = kv_phases},

	{"payload", "KIND", "signed (SHA-256), or crc32 on an unsigned payload (signed)",
	 every_workload, KIND_CHOICE, AT(payload), CHECKSUM_SHA256, .choices = payloads},
	{"bucket", "NAME", "made if it is missing (stoker-bench)", every_workload, KIND_TEXT, AT(bucket)},
	{"prefix", "NAME", "an unused prefix, or that of a kept run (a new random one)",
	 every_workload, KIND_TEXT, AT(prefix)},
	{"keep", NULL, "leave the objects for a later run", every_workload, KIND_SWITCH, AT(keep)},
	{"no-retry", NULL, "fail at the first 503 or broken connection", every_workload, KIND_SWITCH, AT(no_retry)},
	{"endpoint", "URL", "the server (AWS_ENDPOINT_URL, or " S3CLIENT_LOCAL_ENDPOINT ")",
	 every_workload, KIND_TEXT, AT(flags.endpoint)},
	{"region", "NAME", "to sign for (AWS_REGION, or us-east-1)", every_workload, KIND_TEXT, AT(flags.region)},
	{"profile", "NAME", "in the AWS config and credentials files", every_workload, KIND_TEXT, AT(flags.profile)},
	{"ca-bundle", "FILE", "authorities to trust for https", every_workload, KIND_TEXT, AT(flags.ca_bundle)},
	{"json", NULL, "print the results as one JSON object", every_workload, KIND_SWITCH, AT(json)},
	{"help", NULL, "print this", every_workload, KIND_SWITCH, AT(help)},
	{0},
};
/* clang-format on */
