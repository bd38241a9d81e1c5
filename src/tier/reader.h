/*
 * store/reader.h for any bucket. Bytes that the drives lack, or hold damaged, come from the backing
 * store, all of one version: if another node replaces that one, the read ends in STATUS_CHANGED.
 * So does the read of a cache bucket's value that a drive has lost; opened again, it is a miss.
 */
#pragma once

#include "store/reader.h"
#include "tier/tier.h"

struct tier_reader;

enum tier_intent {
	INTENT_ANY_RANGE,
	INTENT_FROM_START, /* one request to the backing store brings the first bytes too */
	INTENT_WHOLE_COPY, /* fetches the whole object before it returns, for tier_reader_local */
	INTENT_WHOLE_IF_HERE, /* the same if that takes no fetch, and else INTENT_ANY_RANGE */
};

yields enum status tier_reader_open(struct tier *tier, struct object_name name,
                                    struct ticket ticket, enum tier_intent intent,
                                    struct tier_reader **reader);
/* The same for the version that `local` has open, which it takes over. */
yields enum status tier_reader_adopt(struct tier *tier, struct object_name name,
                                     struct ticket ticket, struct store_reader *local,
                                     struct tier_reader **reader);
const struct object_info *tier_reader_info(const struct tier_reader *reader);

/* As store_reader_part. An object that is not whole on this node has no parts. */
enum status tier_reader_part(struct tier_reader *reader, uint32_t number, struct part_info *part);

/* The store's reader, if the object is whole in the store. */
struct store_reader *tier_reader_local(struct tier_reader *reader);

/*
 * Before a range of the local object is shared by a copy, which reads nothing. A clean copy that is
 * damaged must not become the only one: it is dropped, and STATUS_CHANGED says to open it again.
 */
yields enum status tier_reader_verify(struct tier_reader *reader, uint64_t offset, uint64_t size);

/* Counts a read of the local object that its client makes itself. Selecting a range does so too. */
void tier_reader_count(struct tier_reader *reader, uint64_t offset, uint64_t size);

/*
 * The client is about to read `size` bytes from the start, and may go on to the next key. It may
 * read every key that shares the first `granted_size` bytes with this one.
 */
void tier_reader_note_start(struct tier_reader *reader, uint64_t size, size_t granted_size);

void tier_reader_select(struct tier_reader *reader, uint64_t offset, uint64_t size);
yields enum status tier_reader_next(struct tier_reader *reader, struct store_chunk *chunk);
yields void tier_reader_close(struct tier_reader *reader);
