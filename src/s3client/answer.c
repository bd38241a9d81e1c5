#include "s3client/answer.h"

#include <expat.h>

#include "base/text.h"

struct walk {
	XML_Parser parser;
	const char *root;
	void (*visit)(void *context, struct str path, struct str text);
	void *context;
	struct text path, text;
	unsigned depth;
	bool refused; /* expat may still call a handler after it was told to stop */
};

static void refuse(struct walk *walk)
{
	walk->refused = true;
	XML_StopParser(walk->parser, XML_FALSE);
}

static void on_start(void *context, const char *name, const char **attributes)
{
	(void)attributes;
	struct walk *walk = context;
	if (walk->depth++) {
		text_append_char(&walk->path, '/');
		text_append(&walk->path, str_from(name));
	} else if (strcmp(name, walk->root)) {
		refuse(walk);
	}
	if (walk->path.size > answer_path_size_max)
		refuse(walk);
	walk->text.size = 0;
}

static void on_end(void *context, const char *name)
{
	struct walk *walk = context;
	if (walk->refused || !--walk->depth)
		return;
	walk->visit(walk->context, str_skip(text_str(&walk->path), 1), text_str(&walk->text));
	walk->path.size -= strlen(name) + 1;
	walk->text.size = 0;
}

static void on_text(void *context, const char *text, int size)
{
	struct walk *walk = context;
	text_append(&walk->text, (struct str){text, (size_t)size});
}

static void on_doctype(void *context, const char *name, const char *system_id,
                       const char *public_id, int has_subset)
{
	(void)name, (void)system_id, (void)public_id, (void)has_subset;
	refuse(context);
}

bool answer_walk(struct str document, const char *root,
                 void (*visit)(void *context, struct str path, struct str text), void *context)
{
	struct walk walk = {XML_ParserCreate(NULL), root, visit, context};
	if (!walk.parser)
		return false;
	XML_SetUserData(walk.parser, &walk);
	XML_SetElementHandler(walk.parser, on_start, on_end);
	XML_SetCharacterDataHandler(walk.parser, on_text);
	XML_SetStartDoctypeDeclHandler(walk.parser, on_doctype);
	/* During a slow call, servers send spaces to keep the connection alive. */
	document = str_trim(document);
	bool parsed = XML_Parse(walk.parser, document.data, (int)document.size, XML_TRUE) ==
	              XML_STATUS_OK;
	XML_ParserFree(walk.parser);
	text_free(&walk.path);
	text_free(&walk.text);
	return parsed;
}
