/* How S3 spells checksums, ETags and upload ids. Pure functions. */
#pragma once

#include "s3/phrase.h"
#include "store/object.h"

enum {
	s3_checksum_kinds = CHECKSUM_MD5 + 1
};

struct str s3_checksum_algorithm(enum checksum_kind kind); /* CRC32 */
struct str s3_checksum_header(enum checksum_kind kind);    /* x-amz-checksum-crc32 */
struct str s3_checksum_element(enum checksum_kind kind);   /* ChecksumCRC32 */
struct str s3_checksum_type(bool composite);               /* FULL_OBJECT */

/* Each gives CHECKSUM_NONE for a name that it does not know. */
enum checksum_kind s3_checksum_from_algorithm(struct str name);
enum checksum_kind s3_checksum_from_header(struct str name);
enum checksum_kind s3_checksum_from_element(struct str name);

/* In base64. A composite checksum ends in "-N" unless `part_count` is 0. */
struct phrase s3_checksum_format(const struct checksum *checksum, uint32_t part_count);
bool s3_checksum_parse(enum checksum_kind kind, struct str text, struct checksum *checksum);

struct phrase s3_etag_format(const struct etag *etag); /* with its quotes */

/* Of one width, so that ids sort as text the way that they do as numbers. */
struct phrase s3_upload_id_format(uint64_t id);
bool s3_upload_id_parse(struct str text, uint64_t *id);
