/* The file in each drive's folder that names its format, its store and its place in that store. */
#pragma once

#include "base/text.h"

enum {
	store_id_size = 16,
	label_format_version = 1,
	label_size_max = 4096
};

struct store_id {
	uint8_t bytes[store_id_size];
};

struct label {
	struct store_id store;
	uint32_t drive;
};

enum label_verdict {
	LABEL_VALID,
	LABEL_DAMAGED,
	LABEL_TOO_NEW, /* a format version or required feature that this release does not know */
};

void label_encode(const struct label *label, struct text *out);
enum label_verdict label_decode(struct str text, struct label *label);
