#include "repair/pass.h"

#include <stdarg.h>
#include <stdio.h>

enum {
	fault_size_max = 2048
};

void pass_fault_in(struct pass *pass, enum finding_kind kind, struct str bucket, struct str key,
                   const char *format, ...)
{
	struct audit *audit = pass->audit;
	audit->summary.faults++;
	audit->summary.damaged_objects += kind == FINDING_DAMAGED;
	audit->index_is_damaged |= kind == FINDING_INDEX;
	audit->has_damaged_copies |= kind == FINDING_CACHED;
	if (audit->silent_kinds >> kind & 1)
		return;
	char text[fault_size_max];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	site_report(pass->site, kind, bucket, key, "%s", text);
}

void pass_undecodable(struct pass *pass, enum index_table table)
{
	pass_fault(pass, FINDING_INDEX, "a row of the table %s cannot be decoded",
	           tree_table_name(table));
	pass->sound = false;
}

void pass_correct(struct pass *pass, enum index_table table, struct str key, struct text *record)
{
	wire_put(&pass->audit->corrections, table, 1);
	wire_put_str(&pass->audit->corrections, key, 2);
	wire_put_str(&pass->audit->corrections, text_str(record), 4);
	text_free(record);
}

enum status pass_check_extent(struct extent extent, void *context)
{
	struct pass *pass = context;
	struct blob_record blob;
	if (extent.blob_id == LOST_BLOB) {
		problem_set(&pass->cause, "an earlier repair could not find all of its data");
		return STATUS_DAMAGED;
	}
	if (catalog_blob(pass->tree, extent.blob_id, &pass->bytes, &blob)) {
		pass->audit->index_is_damaged = true;
		return STATUS_DAMAGED;
	}
	/* Another range of a damaged blob may be whole, so it is read again for this one. */
	if (!ids_count(&pass->damaged_blobs, extent.blob_id) &&
	    (uint64_t)extent.offset + extent.size <= blob.size)
		return STATUS_OK;
	enum status status = data_read(&pass->reader, &blob, extent, NULL, NULL);
	if (status)
		pass->cause = pass->reader.fault;
	return status;
}

bool pass_object_is_whole(struct pass *pass, const struct object_record *object)
{
	problem_set(&pass->cause, "the index has lost some of its records");
	if (!catalog_visit_extents(pass->tree, object, pass_check_extent, pass))
		return true;
	if (tree_has(pass->tree, TABLE_CONTENT, ROW(key_of_manifest(object->manifest_id))))
		pass->audit->index_is_damaged = true;
	return false;
}
