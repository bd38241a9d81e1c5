/* Reads XML from a buffer, within fixed limits. A DOCTYPE, and so any entity, is refused. */
#pragma once

#include "base/str.h"
#include "s3/error.h"

enum {
	s3_xml_depth_max = 8,
	s3_xml_path_size_max = 256,
	s3_xml_text_size_max = 2048,
	s3_xml_parser_bytes_max = 256 * 1024, /* which also bounds a tag or comment */
};

/*
 * Called at the end of each element below the root, so after its children. `path` leads to it from
 * the root, as in "Object/Key", without namespace prefixes. An element has text or children, not
 * both. The strings last for the call. It must not yield.
 */
typedef enum s3_error s3_xml_visitor(void *context, struct str path, struct str text);

/* Yields only between slices of a long document. */
yields enum s3_error s3_xml_read(struct str document, struct str root, s3_xml_visitor *visit,
                                 void *context);

bool s3_xml_to_bool(struct str text, bool *value);
bool s3_xml_to_u64(struct str text, uint64_t *value); /* at most INT64_MAX */

/* Takes `step` off the front of `path`, if it is there. */
bool s3_xml_enter(struct str *path, struct str step);
