/*
 * Turns one write's bytes into durable blobs. A small write is one blob in a pack. A large one is
 * cut into blobs with files of their own, on KNOB_STRIPE_COUNT drives in turn, and written while
 * more arrives. Until a commit claims them, a crash leaves only files whose ids are listed as
 * reserved.
 */
#pragma once

#include "disk/blob_file.h"
#include "store/internal.h"
#include "store/writer.h"

enum {
	ingest_depth_max = 8,
	/* Those being written, the one that fills, and one that is being synced. */
	ingest_files_open_max = ingest_depth_max + 2
};

struct new_blob {
	uint64_t id;
	uint64_t offset; /* within the write */
	uint32_t size;
	struct place place;
	uint64_t file_bytes;
};

struct ingest_write {
	struct buffer buffer;
	struct iovec pieces[2];
	struct transfer transfer;
	size_t blob;
};

struct ingest {
	struct store *store;
	struct write_request request;
	uint64_t write_id;
	enum status failure; /* once set, the write is lost */

	uint64_t size;
	uint64_t crc;       /* of the whole blocks */
	uint64_t block_crc; /* of the bytes after them */
	struct text block_checksums;

	struct buffer buffer; /* being filled */
	size_t start, fill, limit;
	bool packed;
	struct packer *packer;
	struct pack *pack;

	struct new_blob *blobs;
	size_t blob_count;
	struct text extents; /* of all the blobs, once they are finished */
	uint64_t blob_end;   /* where in the write the last blob will be full */
	struct ingest_stream *stream;
};

yields enum status ingest_begin(struct ingest *ingest, struct store *store,
                                const struct write_request *request);
yields enum status ingest_space(struct ingest *ingest, void **space, size_t *size);
void ingest_advance(struct ingest *ingest, size_t size);
/* Space and advance, for bytes that are in memory already. */
yields enum status ingest_bytes(struct ingest *ingest, struct str bytes);
uint64_t ingest_crc(const struct ingest *ingest);

/* What the last blob's descriptor says of the whole write. */
struct ingest_summary {
	struct etag etag;
	struct str headers;
	bool conditional;
};

/* Writes what is left, and syncs it all. */
yields enum status ingest_finish(struct ingest *ingest, const struct ingest_summary *summary);

/* Within the commit: adds the blobs' records, each with one reference for `extents` to hold. */
enum status ingest_claim(const struct ingest *ingest, struct index_txn *txn);

/* That, and a manifest of them under the write's id, with one reference for the caller to hold. */
enum status ingest_claim_manifest(const struct ingest *ingest, struct index_txn *txn);

/* Unless they were `claimed`, the blobs' files are handed over for removal. */
yields void ingest_end(struct ingest *ingest, bool claimed);
