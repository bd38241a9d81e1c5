#include "s3/xml_reader.h"

#include <expat.h>
#include <malloc.h>
#include <stdlib.h>

#include "runtime/runtime.h"

enum {
	slice_size = 16 * 1024
};

struct reader {
	XML_Parser parser;
	struct str root;
	s3_xml_visitor *visit;
	void *context;
	enum s3_error error;
	size_t parser_bytes;

	unsigned depth;
	size_t parent_path_sizes[s3_xml_depth_max];
	size_t path_size, text_size;
	bool in_leaf;
	char path[s3_xml_path_size_max];
	char text[s3_xml_text_size_max];
};

/* Expat's allocator takes no context. Other fibers share this, so it is set after every yield. */
static _Thread_local struct reader *running;

static void *bounded_realloc(void *memory, size_t size)
{
	size_t others = running->parser_bytes - malloc_usable_size(memory);
	if (size > s3_xml_parser_bytes_max || others + size > s3_xml_parser_bytes_max)
		return NULL;
	memory = must_realloc(memory, max_u64(size, 1));
	running->parser_bytes = others + malloc_usable_size(memory);
	return memory;
}

static void *bounded_malloc(size_t size)
{
	return bounded_realloc(NULL, size);
}

static void bounded_free(void *memory)
{
	running->parser_bytes -= malloc_usable_size(memory);
	free(memory);
}

/* Expat may call a handler or two after this, so each looks at the error first. */
static void stop_if(struct reader *reader, enum s3_error error)
{
	reader->error = error;
	if (error)
		XML_StopParser(reader->parser, XML_FALSE);
}

static enum s3_error push(struct reader *reader, struct str name)
{
	if (!reader->depth++)
		return str_equal(name, reader->root) ? S3_OK : S3_BAD_XML;
	if (reader->depth > s3_xml_depth_max ||
	    name.size >= sizeof(reader->path) - reader->path_size)
		return S3_XML_LIMIT;
	reader->parent_path_sizes[reader->depth - 1] = reader->path_size;
	if (reader->path_size)
		reader->path[reader->path_size++] = '/';
	memcpy(reader->path + reader->path_size, name.data, name.size);
	reader->path_size += name.size;
	return S3_OK;
}

static void on_start(void *argument, const char *name, const char **attributes)
{
	(void)attributes;
	struct reader *reader = argument;
	if (reader->error)
		return;
	if (str_trim((struct str){reader->text, reader->text_size}).size) {
		stop_if(reader, S3_BAD_XML);
		return;
	}
	const char *colon = strrchr(name, ':');
	reader->text_size = 0;
	reader->in_leaf = true;
	stop_if(reader, push(reader, str_from(colon ? colon + 1 : name)));
}

static void on_end(void *argument, const char *name)
{
	(void)name;
	struct reader *reader = argument;
	if (reader->error || !--reader->depth)
		return;
	stop_if(reader,
	        reader->visit(reader->context, (struct str){reader->path, reader->path_size},
	                      (struct str){reader->text, reader->text_size}));
	reader->path_size = reader->parent_path_sizes[reader->depth];
	reader->text_size = 0;
	reader->in_leaf = false;
}

static void on_text(void *argument, const char *text, int size)
{
	struct reader *reader = argument;
	if (reader->error)
		return;
	if (!reader->in_leaf) {
		stop_if(reader,
		        str_trim((struct str){text, (size_t)size}).size ? S3_BAD_XML : S3_OK);
		return;
	}
	if ((size_t)size > sizeof(reader->text) - reader->text_size) {
		stop_if(reader, S3_XML_LIMIT);
		return;
	}
	memcpy(reader->text + reader->text_size, text, (size_t)size);
	reader->text_size += (size_t)size;
}

static void on_doctype(void *reader, const char *name, const char *system_id, const char *public_id,
                       int has_subset)
{
	(void)name, (void)system_id, (void)public_id, (void)has_subset;
	stop_if(reader, S3_XML_DOCTYPE);
}

static yields enum s3_error parse(struct reader *reader, struct str document)
{
	for (;;) {
		struct str slice = str_head(document, slice_size);
		document = str_skip(document, slice_size);
		if (XML_Parse(reader->parser, slice.data, (int)slice.size, !document.size) !=
		    XML_STATUS_OK)
			break;
		if (!document.size)
			return S3_OK;
		fiber_be_fair();
		running = reader;
	}
	if (reader->error)
		return reader->error;
	return XML_GetErrorCode(reader->parser) == XML_ERROR_NO_MEMORY ? S3_XML_LIMIT : S3_BAD_XML;
}

yields enum s3_error s3_xml_read(struct str document, struct str root, s3_xml_visitor *visit,
                                 void *context)
{
	static const XML_Memory_Handling_Suite allocator = {bounded_malloc, bounded_realloc,
	                                                    bounded_free};
	struct reader reader = {.root = root, .visit = visit, .context = context};
	running = &reader;
	reader.parser = XML_ParserCreate_MM(NULL, &allocator, NULL);
	assert(reader.parser);
	XML_SetUserData(reader.parser, &reader);
	XML_SetElementHandler(reader.parser, on_start, on_end);
	XML_SetCharacterDataHandler(reader.parser, on_text);
	XML_SetStartDoctypeDeclHandler(reader.parser, on_doctype);
	enum s3_error error = parse(&reader, str_trim(document));
	XML_ParserFree(reader.parser);
	running = NULL;
	return error;
}

bool s3_xml_to_bool(struct str text, bool *value)
{
	text = str_trim(text);
	*value = str_equal_nocase(text, STR("true")) || str_equal(text, STR("1"));
	return *value || str_equal_nocase(text, STR("false")) || str_equal(text, STR("0"));
}

bool s3_xml_to_u64(struct str text, uint64_t *value)
{
	return str_to_u64(str_trim(text), value) && *value <= INT64_MAX;
}

bool s3_xml_enter(struct str *path, struct str step)
{
	if (!str_starts_with(*path, step))
		return false;
	*path = str_skip(*path, step.size);
	return true;
}
