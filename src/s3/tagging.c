/* The calls on an object's tags. */
#include "s3/handlers.h"
#include "s3/payload.h"
#include "s3/tags.h"
#include "s3/xml_writer.h"
#include "tier/objects.h"

enum {
	tagging_size_max = 64 * 1024
};

yields enum s3_error s3_put_tagging(struct s3_request *request)
{
	struct str document, tags;
	enum s3_error error =
		s3_receive_document(request, tagging_size_max, CHECKSUM_OF_BODY, &document);
	if (!error)
		error = s3_tags_from_xml(document, request->arena, &tags);
	if (error)
		return error;
	return s3_reply_outcome(
		request,
		tier_set_tags(request->tier, request->name, tags, request->identity.ticket), 200);
}

yields enum s3_error s3_get_tagging(struct s3_request *request)
{
	struct object_info info;
	enum status status = tier_stat(request->tier, request->name, request->arena, &info);
	if (status)
		return s3_error_from(status);
	struct text *out = &request->answer;
	xml_begin(out, STR("Tagging"));
	xml_open(out, STR("TagSet"));
	s3_tags_write(out, info.attributes.tags);
	xml_close(out, STR("TagSet"));
	return s3_reply_xml(request, STR("Tagging"));
}

yields enum s3_error s3_delete_tagging(struct s3_request *request)
{
	return s3_reply_outcome(
		request,
		tier_set_tags(request->tier, request->name, STR(""), request->identity.ticket),
		204);
}
