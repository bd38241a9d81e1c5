#include "base/env_file.h"

struct str env_file_find(struct str content, struct str name)
{
	struct str found = STR_NONE;
	if (str_starts_with(content, STR("\xef\xbb\xbf")))
		content = str_skip(content, 3);
	while (content.data) {
		struct str line = str_trim(str_cut(&content, '\n'));
		if (str_starts_with(line, STR("export ")))
			line = str_skip(line, sizeof("export"));
		if (!str_equal(str_trim(str_cut(&line, '=')), name))
			continue;
		line = str_trim(line);
		if (str_starts_with(line, STR("'")) || str_starts_with(line, STR("\""))) {
			char quote = line.data[0];
			line = str_skip(line, 1);
			found = str_cut(&line, quote);
		} else {
			found = str_cut(&line, ' ');
		}
	}
	return found;
}
