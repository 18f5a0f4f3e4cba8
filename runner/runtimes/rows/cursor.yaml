title: cursor
