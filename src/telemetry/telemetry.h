/*
 * Counters and histograms for the whole process. Any thread adds to a shard of its own, so the
 * data path shares no cache line; a reading sums the shards.
 */
#pragma once

#include "base/base.h"

/* X(constant, name, help) */
#define TELEMETRY_COUNTERS(X)                                                                      \
	X(CONNECTIONS_OPENED, "connections_opened", "Connections accepted")                        \
	X(CONNECTIONS_CLOSED, "connections_closed", "Connections closed")                          \
	X(CONNECTIONS_REFUSED, "connections_refused", "Connections turned away at the cap")        \
	X(REQUESTS, "requests", "Requests answered")                                               \
	X(CLIENT_ERRORS, "client_errors", "Answers with a 4xx status")                             \
	X(SERVER_ERRORS, "server_errors", "Answers with a 5xx status")                             \
	X(RESP_COMMANDS, "resp_commands", "Commands at the Redis door")                            \
	X(RESP_ERRORS, "resp_errors", "Error replies at the Redis door")                           \
	X(LOCAL_READS, "local_reads", "Reads that local clients made themselves")                  \
	X(LOCAL_BYTES, "local_bytes", "Bytes that local clients read themselves")                  \
	X(RECEIVED_BYTES, "received_bytes", "Bytes of request bodies")                             \
	X(SENT_BYTES, "sent_bytes", "Bytes of answer bodies")                                      \
	X(DRIVE_READS, "drive_reads", "Reads from the drives")                                     \
	X(DRIVE_READ_BYTES, "drive_read_bytes", "Bytes read from the drives")                      \
	X(DRIVE_WRITES, "drive_writes", "Writes to the drives")                                    \
	X(DRIVE_WRITTEN_BYTES, "drive_written_bytes", "Bytes written to the drives")               \
	X(DRIVE_SYNCS, "drive_syncs", "Syncs of data files and folders")                           \
	X(DRIVE_ERRORS, "drive_errors", "Failed calls on the drives")                              \
	X(SERVING_BYTES, "serving_bytes", "Drive traffic of the serving class")                    \
	X(TRAINING_BYTES, "training_bytes", "Drive traffic of the training class")                 \
	X(BACKGROUND_BYTES, "background_bytes", "Drive traffic of the background class")           \
	X(SCHED_WAITS, "sched_waits", "I/Os that waited for their turn at a drive")                \
	X(SHARE_WAITS, "share_waits", "Waits of a key that was ahead of its weight")               \
	X(SLOWED_REQUESTS, "slowed_requests", "Requests refused for being over a key's limits")    \
	X(POOL_WAITS, "pool_waits", "Requests that waited for a buffer")                           \
	X(PACK_BATCHES, "pack_batches", "Batches of small blobs written")                          \
	X(PACKED_BLOBS, "packed_blobs", "Small blobs written")                                     \
	X(COMMITS, "commits", "Index transactions synced")                                         \
	X(COMMITTED_CHANGES, "committed_changes", "Changes in those transactions")                 \
	X(CACHE_HITS, "cache_hits", "Blocks served from RAM")                                      \
	X(CACHE_MISSES, "cache_misses", "Blocks served from the drives")                           \
	X(KV_FOUND, "kv_found", "Lookups in cache buckets that found a value")                     \
	X(KV_MISSED, "kv_missed", "Lookups in cache buckets that found none")                      \
	X(RANGE_READS, "range_reads", "Reads of up to 1 MiB that end before their object")         \
	X(SEQUENTIAL_READS, "sequential_reads", "Those that began where the last one ended")       \
	X(ORDERED_READS, "ordered_reads", "Reads of objects in the order of their keys")           \
	X(READAHEAD_BYTES, "readahead_bytes", "Bytes read ahead of sequential ranges")             \
	X(DAMAGED_BLOCKS, "damaged_blocks", "Blocks that failed their checksum")                   \
	X(SCRUBBED_BYTES, "scrubbed_bytes", "Bytes verified by the scrub")                         \
	X(RECLAIMED_BYTES, "reclaimed_bytes", "Bytes of files removed from the drives")            \
	X(COMPACTED_BYTES, "compacted_bytes", "Bytes moved out of sparse packs")                   \
	X(ENCODED_BYTES, "encoded_bytes", "Bytes of blobs that were compressed")                   \
	X(DECODED_BYTES, "decoded_bytes", "Bytes read from compressed blobs")                      \
	X(HASHED_BYTES, "hashed_bytes", "Bytes that deduplication has looked up")                  \
	X(GATHERED_BYTES, "gathered_bytes", "Bytes moved out of blobs that were partly unused")    \
	X(BACKING_REQUESTS, "backing_requests", "Calls on backing stores")                         \
	X(BACKING_ERRORS, "backing_errors", "Calls that a backing store failed or refused")        \
	X(FETCHED_BYTES, "fetched_bytes", "Bytes read from backing stores")                        \
	X(DRAINED_BYTES, "drained_bytes", "Bytes written to backing stores")                       \
	X(TIER_HIT_BYTES, "tier_hit_bytes", "Bytes of backed buckets read from this node")         \
	X(TIER_MISS_BYTES, "tier_miss_bytes", "Bytes of backed buckets fetched for their reader")  \
	X(EVICTED_BYTES, "evicted_bytes", "Bytes of clean copies dropped from the drives")         \
	X(HEALED_COPIES, "healed_copies", "Damaged copies dropped, to be fetched again")           \
	X(ROOM_WAITS, "room_waits", "Writes that waited for eviction or the drain")                \
	X(SPILLED_BYTES, "spilled_bytes", "Bytes of cache buckets written to the drives")          \
	X(SPILL_WAITS, "spill_waits", "Times that a write to a cache bucket waited for RAM")       \
	X(EXPIRED_OBJECTS, "expired_objects", "Objects deleted by lifecycle rules")

#define TELEMETRY_HISTOGRAMS(X)                                                                    \
	X(REQUEST_NS, "request", "Time from a request's head to the end of its answer")            \
	X(DRIVE_READ_NS, "drive_read", "Time of a read at the drive")                              \
	X(DRIVE_WRITE_NS, "drive_write", "Time of a write at the drive")                           \
	X(DRIVE_SYNC_NS, "drive_sync", "Time of a sync")                                           \
	X(BACKING_NS, "backing", "Time of a call on a backing store")                              \
	X(COMMIT_NS, "commit", "Time of an index transaction")

#define X(constant, name, help) COUNTER_##constant,
enum counter {
	TELEMETRY_COUNTERS(X) counter_count
};
#undef X
#define X(constant, name, help) HISTOGRAM_##constant,
enum histogram {
	TELEMETRY_HISTOGRAMS(X) histogram_count
};
#undef X

/* Bin N counts the values below 2^N that no earlier bin does; the last counts all the rest. */
enum {
	histogram_bins = 40
};

struct histogram_reading {
	uint64_t bins[histogram_bins];
	uint64_t count, sum;
};

struct telemetry_label {
	const char *name, *help;
};

void telemetry_add(enum counter counter, uint64_t amount);
void telemetry_observe(enum histogram histogram, uint64_t value);

uint64_t telemetry_counter(enum counter counter);
void telemetry_histogram(enum histogram histogram, struct histogram_reading *reading);

struct telemetry_label telemetry_counter_label(enum counter counter);
struct telemetry_label telemetry_histogram_label(enum histogram histogram);
