/*
 * What each blob says of itself, right after its data, so that objects can be found without the
 * index; and the frames that make it findable in a pack and in a blob's own file.
 */
#pragma once

#include "codec/crc.h"
#include "disk/frames.h"
#include "disk/label.h"

enum {
	block_shift = 16, /* of new blobs; a record may name a smaller one */
	block_size = 1 << block_shift,
	block_checksum_size = 4,
	blob_size_max = 64 * 1024 * 1024,
	pack_head_size = 16,
	pack_record_alignment = 8,
	packed_descriptor_size_max = 4096 - pack_head_size,
	trailer_alignment = 4096,
	trailer_size = 8192,
	compressed_trailer_size = trailer_size + blob_size_max / block_size * frame_end_size,
	part_list_entry_size = 18, /* a part's number, then its ETag's 16 bytes */
};

struct descriptor {
	struct store_id store;
	uint64_t blob_id;
	uint64_t write_id;    /* shared by the blobs of one PUT or part */
	uint64_t offset;      /* within that write */
	uint64_t upload_id;   /* 0 for a whole object */
	uint32_t part_number; /* 0 in an upload marks the list of parts that completed it */
	uint64_t written_ms;
	bool last;        /* the write was received whole and verified, and ends with this blob */
	bool conditional; /* with `last`: the commit that followed may well have been refused */
	bool cached;      /* a copy of bytes in a backing store, and no object of its own */
	uint32_t size;
	enum crc_kind crc_kind;
	uint8_t block_shift;
	struct str bucket, key;
	struct str block_checksums;
	/* Only in the last blob. The headers are left out if they would overfill the frame. */
	struct str etag, headers;
	struct str frame_ends; /* empty unless the blob is compressed */
	bool recipe;           /* its data is the extents that make up the write, in other blobs */
	bool gathered; /* ranges of another blob, which only recipes and manifests explain */
};

static inline uint64_t block_count_of(uint64_t size, unsigned shift)
{
	return (size + (UINT64_C(1) << shift) - 1) >> shift;
}

static inline uint32_t descriptor_stored_size(const struct descriptor *descriptor)
{
	return stored_size_of(descriptor->size, descriptor->frame_ends);
}

static inline uint32_t trailer_size_of(const struct descriptor *descriptor)
{
	return descriptor->frame_ends.size ? compressed_trailer_size : trailer_size;
}

/* Of the blob's own file. */
static inline uint64_t descriptor_file_size(const struct descriptor *descriptor)
{
	return align_up(descriptor_stored_size(descriptor), trailer_alignment) +
	       trailer_size_of(descriptor);
}

/* False unless `bytes` start with a whole descriptor. Its strings point into them. */
bool descriptor_decode(struct str bytes, struct descriptor *descriptor);

/*
 * Completes a pack's record around the data at record + pack_head_size, and returns its size. There
 * is room for packed_descriptor_size_max bytes after the data.
 */
size_t pack_record_frame(char *record, const struct descriptor *descriptor);

/* The size of the record whose head starts `bytes`, or 0 if none of this store's does. */
size_t pack_record_size(struct str bytes, const struct store_id *store);
/* No record starts at the first of these bytes: how many to skip before one may. */
size_t pack_gap_size(struct str bytes);

/* Decodes the descriptor of a record of that size. */
bool pack_record_describe(struct str record, struct descriptor *descriptor);

/* Fills the last trailer_size_of() bytes of a blob's file: the descriptor, then zeros. */
void trailer_frame(char *trailer, const struct descriptor *descriptor);
